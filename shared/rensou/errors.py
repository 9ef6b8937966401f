"""Errors that are reported to the user, as opposed to internal errors."""


class RensouError(Exception):
    """An error with a one-line message that states the cause. The CLI prints it and exits."""


class InvalidError(RensouError, ValueError):
    """The input is invalid. The message starts with the field name, as in `url: ...`."""


class TooLargeError(RensouError):
    """The input exceeds a documented limit."""


class UnavailableError(RensouError):
    """A dependency is temporarily unavailable, so a retry may succeed."""


class StaleStoreError(UnavailableError):
    """Redis is reachable but may lag behind the log, so its data cannot be trusted yet."""
