"""Reads a JSON array of bookmarks with the same fields as a table, such as a Delicious export."""

from collections.abc import Iterator

from rensou.importers.base import Format, Row
from rensou.importers.fields import build_row_from_record
from rensou.importers.json_stream import format_scalar, has_key, read_records
from rensou.importers.source import Source


def _read_rows(source: Source) -> Iterator[Row]:
    for record in read_records(source):
        row = build_row_from_record(
            {key: format_scalar(value) for key, value in record.items()}, source
        )
        for key, value in record.items():
            if key.lower() == "tags" and isinstance(value, list):
                row.tags = tuple(map(format_scalar, value))
        source.owner = source.owner or format_scalar(record.get("owner"))
        yield row


def _matches_format(source: Source) -> bool:
    is_json_lines = has_key(source, "type") and source.head.partition("\n")[0].rstrip().endswith(
        "}"
    )
    return has_key(source, "url|href|link") and (source.head.startswith("[") or is_json_lines)


FORMAT = Format("JSON bookmarks", _matches_format, _read_rows)
