"""Reads Rensou's own exports, whose lines are already events and are forwarded unchanged."""

from collections.abc import Generator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from rensou.errors import InvalidError, TooLargeError
from rensou.events.log_files import read_log_file
from rensou.importers.source import MAX_ROWS

FORMAT_NAME = "Rensou export"

_EXPORTED_TYPES = frozenset(
    {"bookmark", "text", "view", "page", "unbookmark", "dismiss", "block", "unblock", "erasure"}
)


class _ExportedEvent(msgspec.Struct):
    """The fields that every line of an export has."""

    type: str
    time: float
    format: int
    user: str = ""
    url: str = ""
    private: bool | None = None


def is_export(path: Path) -> bool:
    """Return whether the first line of `path` is a line of an export."""
    with closing(_generate_events(path)) as events:
        try:
            return next(events, None) is not None
        except InvalidError, TooLargeError:
            return False


def read_export(path: Path) -> list[dict[str, Any]]:
    """Return the events of the export at `path`. Raise `RensouError` if it is truncated."""
    if len(events := list(islice(_generate_events(path), MAX_ROWS + 1))) > MAX_ROWS:
        raise TooLargeError(f"more than {MAX_ROWS:,} events: use `rensou replay`")
    return events


def _generate_events(path: Path) -> Generator[dict[str, Any]]:
    with path.open("rb") as file:
        for line_number, line in read_log_file(file, allow_array=False):
            try:
                event: dict[str, Any] = msgspec.json.decode(line)
                common_fields = msgspec.convert(event, _ExportedEvent)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise InvalidError(
                    f"line {line_number} is truncated or malformed: {error}"
                ) from None
            # Without `private` a bookmark would be public, which a file must state explicitly.
            lacks_privacy = common_fields.type == "bookmark" and common_fields.private is None
            if common_fields.type not in _EXPORTED_TYPES or lacks_privacy:
                raise InvalidError(f"line {line_number} is not from an export: use `rensou replay`")
            yield event
