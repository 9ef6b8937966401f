"""Reads the entries of an RSS or Atom file, such as a Hatena Bookmark export, as bookmarks."""

import html
import re
from collections.abc import Iterator
from copy import deepcopy
from io import BytesIO
from typing import Any

from lxml import etree

from rensou.errors import InvalidError
from rensou.importers.base import Format, Row
from rensou.importers.source import Source
from rensou.importers.xml_stream import get_root_name, read_elements

_HATENA_URL = re.compile(r"https?://b\.hatena\.ne\.jp/")
_MARKUP = re.compile(r"</?[A-Za-z!][^<>]*>")


def _read_rows(source: Source) -> Iterator[Row]:
    # feedparser accepts truncated input and expands entities, so the strict reader validates first.
    for _ in read_elements(source):
        pass
    for entry in _parse_entries(source):
        yield Row(
            url=_get_bookmarked_url(entry),
            title=_get_plain_text(entry, "title"),
            text=_get_plain_text(entry, "summary"),
            time=entry.get("published") or dict(entry).get("updated", ""),
            # Categories are treated as folders: read-later services put a status such as `Unread`
            # here.
            folders=tuple(tag.get("term") or "" for tag in entry.get("tags", ())),
        )


def _parse_entries(source: Source) -> Iterator[Any]:
    import feedparser

    try:
        for feed in map(BytesIO, _split_feed(source)):
            yield from feedparser.parse(
                feed, sanitize_html=False, resolve_relative_uris=False
            ).entries
    except etree.XMLSyntaxError as error:
        raise InvalidError(f"the XML is malformed: {error.msg!r}") from None
    except (AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        # feedparser propagates these exceptions for unexpected nesting.
        raise InvalidError("the feed's element structure is not valid RSS or Atom") from error


def _split_feed(source: Source) -> Iterator[bytes]:
    """Split the feed into small documents, since feedparser keeps its input in memory."""
    parser = etree.XMLPullParser(
        tag=("{*}item", "{*}entry"), encoding="utf-8", resolve_entities=False
    )
    for index, chunk in enumerate(source.read_chunks()):
        parser.feed((chunk if index else chunk.lstrip()).encode())
        if entries := [entry for _, entry in parser.read_events()]:
            source.end_record()
            root = entries[0].getroottree().getroot()
            feed = etree.Element(root.tag, root.attrib, root.nsmap)
            feed.extend(map(deepcopy, entries))
            for entry in entries:
                entry.clear(keep_tail=True)
            yield etree.tostring(feed)
    parser.close()


def _get_bookmarked_url(entry: Any) -> str:
    """Return the entry's link, or for Hatena the `related` link, which is the saved page.

    Hatena's main link points to its own page about the bookmark.
    """
    link: str = entry.get("link", "")
    if _HATENA_URL.match(link):
        related = (
            candidate for candidate in entry.get("links", ()) if candidate.get("rel") == "related"
        )
        return next((candidate.get("href", "") for candidate in related), link)
    return link


def _get_plain_text(entry: Any, name: str) -> str:
    text: str = entry.get(name, "")
    if entry.get(f"{name}_detail", {}).get("type") == "text/plain":
        return text
    return " ".join(html.unescape(_MARKUP.sub(" ", re.sub(r"&#\d{8,}", "", text))).split())


FORMAT = Format("feed", lambda source: get_root_name(source) in ("rss", "feed", "rdf"), _read_rows)
