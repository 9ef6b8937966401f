"""Reads the `Bookmarks` file in a profile of Chrome, Edge, Brave or Vivaldi."""

from collections.abc import Iterator

from rensou.errors import InvalidError
from rensou.importers.base import Format, Row
from rensou.importers.dates import convert_webkit_time
from rensou.importers.json_stream import format_scalar, has_key, read_records
from rensou.importers.source import Source


def _read_rows(source: Source) -> Iterator[Row]:
    # A folder's name comes after its children, so the whole tree is loaded.
    for document in read_records(source):
        if not isinstance(roots := document.get("roots"), dict):
            raise InvalidError("roots: expected Chrome's folders of bookmarks")
        for name, root in roots.items():
            if isinstance(root, dict) and name != "trash":
                yield from _walk_nodes(root.get("children"), ())


def _walk_nodes(nodes: object, folders: tuple[str, ...]) -> Iterator[Row]:
    for node in nodes if isinstance(nodes, list) else ():
        if not isinstance(node, dict):
            continue
        name, date_added = format_scalar(node.get("name")), format_scalar(node.get("date_added"))
        if node.get("type") == "folder":
            yield from _walk_nodes(node.get("children"), (*folders, name))
        else:
            time = convert_webkit_time(float(date_added)) if date_added.isdecimal() else date_added
            yield Row(url=format_scalar(node.get("url")), title=name, time=time, folders=folders)


FORMAT = Format("Chrome bookmarks", lambda source: has_key(source, "roots"), _read_rows)
