"""The worker framework, which applies each event of the log to the records exactly once."""
