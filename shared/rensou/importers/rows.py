"""Row validation and merging, which are the same for every format."""

import re
import time

from rensou.errors import InvalidError
from rensou.events.wire import MAX_TAGS
from rensou.importers.base import Row
from rensou.importers.dates import parse_date
from rensou.importers.source import Source
from rensou.names import parse_user
from rensou.times import UNDATED, DateOrder
from rensou.urls import extract_host, parse_url

_ROW_TYPES = ("bookmark", "unbookmark", "view", "dismiss", "page", "feed")
USERLESS_TYPES = ("page", "feed")
_LOCAL_HOST = re.compile(r"(.*\.)?localhost(\.localdomain)?|127(\.\d+){3}|0\.0\.0\.0|\[::1?\]")
_LOCAL_HOST_PREFILTER = re.compile(r"localhost|127\.|0\.0|\[")
_SECONDS_PER_DAY = 86_400
_MAX_JOINED_TEXT_LENGTH = 20_000


def merge_rows(first: Row, second: Row) -> Row:
    """Merge two rows for one page into the newer one, which is private if either row is."""
    older, newer = (first, second) if float(first.time) <= float(second.time) else (second, first)
    newer.title = newer.title or older.title
    if older.type != newer.type or (newer.replaces_tags and newer.time != older.time):
        newer.text = newer.text or older.text
        newer.private = older.private if newer.private is None else newer.private
        return newer
    # One tag over the limit is enough for the summary to report that the limit was exceeded.
    newer.tags = tuple(dict.fromkeys((*first.tags, *second.tags)))[: MAX_TAGS + 1]
    if len(older.text) + len(newer.text) > _MAX_JOINED_TEXT_LENGTH:
        newer.text = max(newer.text, older.text, key=len)
    elif older.text not in newer.text:
        newer.text = f"{newer.text}\n{older.text}".strip()
    if older.private or newer.private is None:
        newer.private = older.private
    return newer


def validate_row(row: Row, default_user: str) -> int:
    """Normalise `row` in place and return its page id.

    Raise `InvalidError`, whose message is the reason to skip the row, if it is invalid.
    """
    if row.type not in _ROW_TYPES:
        raise InvalidError("type: not one of " + ", ".join(_ROW_TYPES[:-1]))
    if not row.url.strip():
        raise InvalidError("url: missing")
    row.url, page = parse_url(row.url.strip())
    if row.type == "view" and _is_local_url(row.url):
        raise InvalidError("visit to localhost")
    row.user = "" if row.type in USERLESS_TYPES else parse_user(row.user or default_user)
    return page


def _is_local_url(url: str) -> bool:
    # The regex search is much faster than parsing the host.
    return bool(
        _LOCAL_HOST_PREFILTER.search(url.lower()) and _LOCAL_HOST.fullmatch(extract_host(url))
    )


def resolve_time(value: str | float, order: DateOrder, source: Source) -> float:
    seconds = parse_date(value, order)
    if seconds is None:
        source.warnings["unreadable date, imported as undated"] += 1
    elif seconds > time.time() + _SECONDS_PER_DAY:
        # The server would clamp it to the current time, so each import would overwrite later edits.
        source.warnings["date in the future, imported as undated"] += 1
    else:
        return seconds
    return UNDATED
