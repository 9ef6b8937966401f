"""Reads JSON history from Google Takeout (`History.json`, `MyActivity.json`) or Safari."""

from collections.abc import Iterator
from urllib.parse import parse_qs

from rensou.importers.base import Format, Row
from rensou.importers.json_stream import format_scalar, has_key, read_records
from rensou.importers.source import Source

_GOOGLE_REDIRECT = "https://www.google.com/url?"


def _matches_format(source: Source) -> bool:
    return has_key(source, "Browser History|time_usec|titleUrl")


def _read_rows(source: Source) -> Iterator[Row]:
    for visit in read_records(source, "Browser History", "history"):
        url, title = format_scalar(visit.get("url")), format_scalar(visit.get("title"))
        if "titleUrl" in visit:
            url, title = format_scalar(visit["titleUrl"]), title.removeprefix("Visited ")
            if url.startswith(_GOOGLE_REDIRECT):
                url = parse_qs(url.removeprefix(_GOOGLE_REDIRECT)).get("q", [url])[0]
        if visit.get("destination_url"):
            source.skipped["redirect hop"] += 1
        elif format_scalar(visit.get("page_transition")).endswith("SUBFRAME"):
            source.skipped["frame or download"] += 1
        else:
            time = format_scalar(visit.get("time_usec") or visit.get("time"))
            yield Row(url=url, type="view", title=title, time=time)


FORMAT = Format("JSON history", _matches_format, _read_rows)
