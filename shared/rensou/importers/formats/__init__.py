"""The registry of importable formats."""

from rensou.errors import InvalidError
from rensou.importers.base import Format
from rensou.importers.formats import (
    chrome,
    feed,
    firefox,
    history,
    json_list,
    netscape,
    opml,
    pinboard,
    pocket,
    table,
    takeout,
)
from rensou.importers.source import Source

# The first matching format reads a file, so the least specific formats come last.
FORMATS = (
    history.FORMAT,
    opml.FORMAT,
    feed.FORMAT,
    pinboard.XML,
    netscape.FORMAT,
    pocket.FORMAT,
    takeout.FORMAT,
    chrome.FORMAT,
    firefox.FORMAT,
    pinboard.JSON,
    json_list.FORMAT,
    table.FORMAT,
)

_UNSUPPORTED_FORMAT_HINTS = {
    b"PK\x03\x04": "a ZIP archive or a spreadsheet: unpack it, or save it as CSV",
    b"\x1f\x8b": "a gzip archive: unpack it first",
    b"mozLz40": "a compressed Firefox backup: use Backup in Firefox's library, which writes JSON",
    b"bplist": "a property list: use File > Export in Safari",
}


def detect_format(source: Source) -> Format:
    if not source.head:
        raise InvalidError("the file is empty")
    for magic_number, hint in _UNSUPPORTED_FORMAT_HINTS.items():
        if source.prefix_bytes.startswith(magic_number):
            raise InvalidError(f"the file is {hint}")
    for candidate in FORMATS:
        if candidate.matches(source):
            return candidate
    raise InvalidError(
        "unknown format, or truncated: expected a bookmark export, browser history, a feed, OPML, "
        "or CSV with a `url` column"
    )
