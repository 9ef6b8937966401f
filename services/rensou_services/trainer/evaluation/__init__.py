"""`rensou evaluate`: held-out quality, by the code that serves, with no server."""
