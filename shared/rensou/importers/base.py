"""The interface between a file format and the importer."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec

from rensou.importers.source import Source


class Row(msgspec.Struct, gc=False):
    """One unvalidated record of a file. `rensou.importers.plan` validates and merges rows."""

    url: str
    type: str = "bookmark"
    """An event type, or `feed` for a subscription."""
    title: str = ""
    text: str = ""
    time: str | float = ""
    tags: str | tuple[str, ...] = ()
    """A string is an unsplit field, whose separator is detected from the whole file."""
    folders: tuple[str, ...] = ()
    private: bool | None = None
    """`None` if the file has no privacy flag for this row."""
    user: str = ""
    replaces_tags: bool = False
    """Whether the row is a log entry, whose tags replace those of earlier rows."""


class Format(NamedTuple):
    name: str
    matches: Callable[[Source], bool]
    """Returns whether a file has this format, given `Source.head` or `Source.prefix_bytes`."""
    read_rows: Callable[[Source], Iterator[Row]]
    """Raises `RensouError` if the file is malformed or truncated."""
