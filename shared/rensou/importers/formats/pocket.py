"""Reads Pocket's and Instapaper's HTML: a heading for each folder, then a list of links."""

import re
from collections.abc import Iterator

from rensou.importers.base import Format, Row
from rensou.importers.html_stream import read_tokens
from rensou.importers.source import Source, build_truncation_error


def _matches_format(source: Source) -> bool:
    signature = r"<title>\s*(?:pocket|instapaper:) export|<a\s[^<>]*time_added="
    return source.head.startswith("<") and bool(re.search(signature, source.head, re.IGNORECASE))


def _read_rows(source: Source) -> Iterator[Row]:
    folder, is_closed = "", False
    for tag, attributes, text in read_tokens(source):
        source.end_record()
        is_closed = is_closed or tag in ("/body", "/html")
        if tag == "h1":
            folder = text
        elif tag == "a":
            yield Row(
                url=attributes.get("href", ""),
                title=text,
                time=attributes.get("time_added", ""),
                tags=tuple(attributes.get("tags", "").split(",")),
                folders=(folder,),
            )
    if not is_closed:
        raise build_truncation_error("before </html>")


FORMAT = Format("Pocket or Instapaper HTML", _matches_format, _read_rows)
