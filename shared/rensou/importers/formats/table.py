"""Reads CSV and TSV with a URL column, from Pocket, Raindrop, Instapaper or a spreadsheet."""

import csv
import re
from collections.abc import Iterator
from itertools import islice

from rensou.errors import InvalidError
from rensou.importers.base import Format, Row
from rensou.importers.fields import build_row, map_field_indexes, normalize_field_name
from rensou.importers.source import MAX_RECORD_LENGTH, Source, build_truncation_error

_MAX_HEADER_LINE = 30
# Pocket and Raindrop columns that are ignored without a warning.
_IGNORED_COLUMNS = ("", "id", "status", "cover", "highlights", "favorite")

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_LENGTH))


def _find_header(source: Source) -> tuple[list[str], str] | None:
    """Return the cells and the delimiter of the first line with a URL column, or `None`.

    The delimiter that gives the most columns is chosen.
    """
    if re.match(r"<|[\[\s]*\{", source.head):
        return None
    for line in source.head.splitlines()[:_MAX_HEADER_LINE]:
        splits = [(_parse_cells([line], delimiter), delimiter) for delimiter in ",\t;|"]
        if candidates := [split for split in splits if "url" in map_field_indexes(tuple(split[0]))]:
            return max(candidates, key=lambda split: len(split[0]))
    return None


def _parse_cells(lines: list[str], delimiter: str, strict: bool = False) -> list[str]:
    return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict), [])


def _read_rows(source: Source) -> Iterator[Row]:
    header, delimiter = _find_header(source) or ([], ",")
    columns = map_field_indexes(tuple(header))
    names = [normalize_field_name(name) for name in header]
    if duplicates := [names[i] for i in columns.values() if names.count(names[i]) > 1]:
        raise InvalidError(f"two columns are named {duplicates[0]!r}")
    # Pocket joins tags with `|`, and Raindrop with commas; in both a tag may contain spaces.
    separator = "|" if "timeadded" in names else "," if "excerpt" in names else ""
    is_after_header, row_count = False, 0
    for line_number, cells, is_unterminated in _read_records(source, delimiter):
        if [normalize_field_name(cell) for cell in cells[:2]] == names[:2]:
            is_after_header = True
        elif is_after_header and any(cell.strip() for cell in cells):
            if is_unterminated and len(cells) <= max(columns.values()):
                raise build_truncation_error(f"inside line {line_number}")
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InvalidError(
                    f"line {line_number} has {len(cells)} fields and the header {len(header)}: "
                    f"quote any field that contains {delimiter!r}"
                )
            row = build_row(
                {name: cells[i] for name, i in columns.items() if i < len(cells)}, source
            )
            if separator and isinstance(row.tags, str):
                row.tags = tuple(row.tags.split(separator))
            row_count += 1
            yield row
    if not is_after_header:
        raise InvalidError("the header is inside a quoted field")
    unused_columns = (
        column_name
        for i, column_name in enumerate(header)
        if names[i] not in _IGNORED_COLUMNS and i not in columns.values()
    )
    for name in islice(unused_columns, 20):
        source.warnings[f"column {name[:40]!r} not used"] += row_count


def _read_records(source: Source, delimiter: str) -> Iterator[tuple[int, list[str], bool]]:
    """Yield each record's first line number, its cells, and whether it lacks a final newline."""
    record_lines: list[str] = []
    is_exhausted = False

    def generate_lines() -> Iterator[str]:
        nonlocal is_exhausted
        for line in source.read_lines():
            record_lines.append(line)
            yield line
        is_exhausted = True

    reader = csv.reader(generate_lines(), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        line_number = reader.line_num - len(record_lines) + 1
        if is_exhausted:
            raise build_truncation_error(f"inside the quotes that open on line {line_number}")
        # A stray quote is harmless within a line, but across lines it merges rows into one field.
        if len(record_lines) > 1:
            try:
                _parse_cells(record_lines, delimiter, strict=True)
            except csv.Error:
                raise InvalidError(f"line {line_number} has a quote that is not closed") from None
        yield line_number, cells, not record_lines[-1].endswith("\n")
        record_lines.clear()
        source.end_record()


FORMAT = Format("CSV", lambda source: _find_header(source) is not None, _read_rows)
