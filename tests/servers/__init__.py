"""Real servers for tests, each on free loopback ports and in its own temporary directory."""
