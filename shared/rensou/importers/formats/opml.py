"""Reads OPML, the format in which feed readers export their subscriptions."""

from collections.abc import Iterator

from rensou.importers.base import Format, Row
from rensou.importers.source import Source
from rensou.importers.xml_stream import get_root_name, read_elements


def _read_rows(source: Source) -> Iterator[Row]:
    for name, attributes in read_elements(source):
        if name == "outline" and "xmlurl" in attributes:
            title = attributes.get("title") or attributes.get("text", "")
            yield Row(url=attributes["xmlurl"], type="feed", title=title)
        elif name == "outline" and attributes.keys() & {"url", "htmlurl"}:
            source.skipped["outline with no feed address"] += 1


FORMAT = Format("OPML", lambda source: get_root_name(source) == "opml", _read_rows)
