"""Validates events and appends them to the log."""
