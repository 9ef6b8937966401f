"""Reads the JSON that the Backup command in Firefox's library writes."""

from collections.abc import Iterator
from typing import Any

from rensou.importers.base import Format, Row
from rensou.importers.json_stream import format_scalar, has_key, read_records
from rensou.importers.source import Source


def _matches_format(source: Source) -> bool:
    return has_key(source, "type") and "x-moz-place" in source.head


def _read_rows(source: Source) -> Iterator[Row]:
    for root in read_records(source):
        yield from _walk_node(root, ())


def _walk_node(node: dict[str, Any], folders: tuple[str, ...]) -> Iterator[Row]:
    title = format_scalar(node.get("title"))
    if node.get("type") == "text/x-moz-place":
        annotations = _filter_objects(node.get("annos"))
        yield Row(
            url=format_scalar(node.get("uri")),
            title=title,
            text="\n".join(
                format_scalar(annotation.get("value"))
                for annotation in annotations
                if annotation.get("name") == "bookmarkProperties/description"
            ),
            time=format_scalar(node.get("dateAdded")),
            tags=tuple(format_scalar(node.get("tags")).split(",")),
            folders=folders,
        )
    for child in _filter_objects(node.get("children")):
        yield from _walk_node(child, folders if "root" in node else (*folders, title))


def _filter_objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


FORMAT = Format("Firefox backup", _matches_format, _read_rows)
