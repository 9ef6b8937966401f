"""Reads Pinboard's JSON and XML, and the Delicious API's XML, on which Pinboard's is based."""

from collections.abc import Iterator, Mapping

from rensou.importers.base import Format, Row
from rensou.importers.fields import build_row
from rensou.importers.json_stream import format_scalar, has_key, read_records
from rensou.importers.source import Source
from rensou.importers.xml_stream import get_root_name, read_elements

# `description` is the title; the description is `extended`.
_FIELDS = {"href": "url", "description": "title", "extended": "text"}
_FIELDS |= {name: name for name in ("time", "shared", "private")}


def _read_json(source: Source) -> Iterator[Row]:
    for post in read_records(source, "posts"):
        yield _build_post_row({key.lower(): value for key, value in post.items()}, "tags", source)


def _read_xml(source: Source) -> Iterator[Row]:
    for name, attributes in read_elements(source):
        if name == "posts":
            source.owner = attributes.get("user", "")
        elif name == "post":
            yield _build_post_row(attributes, "tag", source)


def _build_post_row(post: Mapping[str, object], tag_field: str, source: Source) -> Row:
    row = build_row(
        {canonical_name: format_scalar(post.get(name)) for name, canonical_name in _FIELDS.items()},
        source,
    )
    tags = post.get(tag_field)
    row.tags = tuple(
        map(format_scalar, tags) if isinstance(tags, list) else format_scalar(tags).split()
    )
    return row


def _matches_json_format(source: Source) -> bool:
    return (
        has_key(source, "href") and has_key(source, "description") and not has_key(source, "title")
    )


JSON = Format("Pinboard JSON", _matches_json_format, _read_json)
XML = Format("Pinboard XML", lambda source: get_root_name(source) == "posts", _read_xml)
