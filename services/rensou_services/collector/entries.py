"""Converts a feed's entries to `page` events.

feedparser is slow and trusts its input, so it runs in a subprocess, which cannot block a query, has
time and memory limits, and uses no memory between polls.
"""

import asyncio
import calendar
import os
import resource
import signal
import sys
from contextlib import suppress
from io import BytesIO
from typing import Any

import msgspec

from rensou.errors import InvalidError
from rensou.formats import FORMAT
from rensou.times import UNDATED

MAX_ENTRIES = 5000
MAX_CONTENT_LENGTH = 200_000

_PARSE_TIMEOUT_SECONDS = 60
_MAX_MEMORY_BYTES = 2**30


class ParsedFeed(msgspec.Struct):
    title: str | None
    events: list[dict[str, Any]]
    is_feed: bool = True


async def parse_feed_in_subprocess(body: bytes, url: str, content_type: str) -> ParsedFeed:
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__),
        stdin=pipe,
        stdout=pipe,
        stderr=asyncio.subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        output, _ = await child.communicate(msgspec.msgpack.encode([body, url, content_type]))
    finally:
        if child.returncode is None:
            child.kill()
    if child.returncode:
        raise InvalidError("the feed is malformed, or parsing it exceeded the time or memory limit")
    parsed_feed = msgspec.msgpack.decode(output, type=ParsedFeed)
    if not parsed_feed.is_feed:
        raise InvalidError("the response is not an RSS or Atom feed")
    return parsed_feed


def parse_feed(body: bytes, url: str, content_type: str) -> ParsedFeed:
    import feedparser

    headers = {"content-location": url, "content-type": content_type}
    parsed = feedparser.parse(
        BytesIO(body), response_headers=headers, sanitize_html=False, resolve_relative_uris=False
    )
    events = [
        _build_page_event(entry) for entry in parsed.entries[:MAX_ENTRIES] if entry.get("link")
    ]
    return ParsedFeed(_extract_title(parsed.feed), events, bool(parsed.get("version")))


def _build_page_event(entry: Any) -> dict[str, Any]:
    event = {"type": "page", "url": entry.link, "title": _extract_title(entry)}
    # Prefer `published`, so that an edit does not make an old entry recent. `entry.get` would warn
    # about a missing `updated`.
    if date := entry.get("published_parsed") or dict(entry).get("updated_parsed"):
        event["time"] = calendar.timegm(date) if date.tm_year >= 1970 else UNDATED
        if event["time"] == UNDATED:
            # Without `format`, a time of 0 would be treated as omitted, and default to now.
            event["format"] = FORMAT
    parts = [*entry.get("content", ()), entry.get("summary_detail")]
    if part := next((part for part in parts if part and part.get("value")), None):
        event["html" if "html" in part.type else "text"] = part.value[:MAX_CONTENT_LENGTH]
    return event


def _extract_title(item: Any) -> str | None:
    from lxml.html import document_fromstring

    title = item.get("title", "")[:2000]
    if "html" in item.get("title_detail", {}).get("type", ""):
        title = document_fromstring(f"<p>{title}").text_content()
    return " ".join(title.split()) or None


def _run_subprocess() -> None:
    signal.alarm(_PARSE_TIMEOUT_SECONDS)
    os.nice(10)
    with suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY_BYTES, _MAX_MEMORY_BYTES))
    parsed_feed = parse_feed(*msgspec.msgpack.decode(sys.stdin.buffer.read()))
    sys.stdout.buffer.write(msgspec.msgpack.encode(parsed_feed))


if __name__ == "__main__":
    _run_subprocess()
