"""The format version of stored data: log records, Redis keys and exports."""

from rensou.errors import RensouError

FORMAT = 2


class NewerFormatError(RensouError):
    pass


def require_format(stored_format: int, source_name: str) -> None:
    """Raise `NewerFormatError`, naming `source_name`, if `stored_format` exceeds `FORMAT`."""
    if stored_format > FORMAT:
        raise NewerFormatError(
            f"{source_name} contains data of format {stored_format}, "
            f"but this Rensou reads up to {FORMAT}: upgrade it"
        )
