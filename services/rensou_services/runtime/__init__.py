"""Process management: the supervisor, the roles of a process, and the private Redis."""
