"""Event log files (JSON Lines or a JSON array, optionally gzipped) and the markers of an export."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from io import BufferedReader
from pathlib import Path

import msgspec

from rensou.errors import InvalidError, RensouError, TooLargeError
from rensou.json_depth import check_json_depth

MAX_EVENT_BYTES = 7 * 2**20

NumberedLine = tuple[int, bytes]

_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_BYTES = 2**16
_MAX_ARRAY_BYTES = 256 * 2**20
_MAX_ARRAY_VALUES = 20_000_000
_EXPORT_MARK = re.compile(rb'"export_(start|end)"\s*:')

_InputFile = BufferedReader | gzip.GzipFile


def remove_byte_order_mark(data: bytes) -> bytes:
    """Return `data` without a leading UTF-8 byte-order mark.

    Unlike the `utf-8-sig` codec, this does not decode `data`, so invalid UTF-8 in one event does
    not reject the others.
    """
    return data.removeprefix(codecs.BOM_UTF8)


def mark_export(events: Iterator[dict[str, object]]) -> Iterator[dict[str, object]]:
    """Add `export_start` to the first of `events`, and `export_end` to the last."""
    if (previous := next(events, None)) is not None:
        previous["export_start"] = True
        for event in events:
            yield previous
            previous = event
        yield previous | {"export_end": True}


def has_export_mark(line: bytes) -> bool:
    return _EXPORT_MARK.search(line) is not None


def check_export_marks(lines: Iterable[NumberedLine]) -> Iterator[NumberedLine]:
    """Yield `lines`, then raise `InvalidError` if an export started among them and did not end."""
    open_export_count = line_number = 0
    for line_number, line in lines:
        if b'"export_' in line:
            marks = _EXPORT_MARK.findall(line)
            open_export_count += marks.count(b"start") - marks.count(b"end")
        yield line_number, line
    if open_export_count > 0:
        raise InvalidError(
            f"the export is truncated: it ends at line {line_number} without export_end"
        )


def read_log(path: Path) -> Iterator[NumberedLine]:
    """Yield each event as one line of JSON, with its line number or its 1-based array position.

    A `path` of `-` means standard input. Error messages start with `path`.
    """
    with open(0 if str(path) == "-" else path, "rb") as raw_file:  # noqa: PTH123
        try:
            yield from read_log_file(raw_file)
        except RensouError as error:
            raise RensouError(f"{path}: {error}") from None


def read_log_file(raw_file: BufferedReader, allow_array: bool = True) -> Iterator[NumberedLine]:
    """Yield the numbered events of the open `raw_file`, as `read_log` does for a path."""
    file: _InputFile = (
        gzip.GzipFile(fileobj=raw_file) if raw_file.peek(2).startswith(_GZIP_MAGIC) else raw_file
    )
    try:
        prefix = file.peek(3)[:3]
        file.read(len(prefix) - len(remove_byte_order_mark(prefix)))
        first_character = file.peek(_CHUNK_BYTES).lstrip()[:1]
        if first_character not in (b"", b"{", b"[" if allow_array else b""):
            raise InvalidError("neither JSON Lines nor a JSON array of events in UTF-8")
        yield from check_export_marks(
            (_read_array if first_character == b"[" else _read_lines)(file)
        )
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InvalidError(f"the gzip data is truncated or malformed ({error})") from None


def _read_lines(file: _InputFile) -> Iterator[NumberedLine]:
    for line_number, line in enumerate(iter(partial(file.readline, MAX_EVENT_BYTES + 3), b""), 1):
        if len(line) > MAX_EVENT_BYTES + 2:
            raise TooLargeError(f"line {line_number} is longer than {MAX_EVENT_BYTES >> 20} MiB")
        if line := remove_byte_order_mark(line).strip():
            yield line_number, line


def _read_array(file: _InputFile) -> Iterator[NumberedLine]:
    data = file.read(_MAX_ARRAY_BYTES + 1)
    if len(data) > _MAX_ARRAY_BYTES or data.count(b",") > _MAX_ARRAY_VALUES:
        raise TooLargeError(
            f"a JSON array may have {_MAX_ARRAY_BYTES >> 20} MiB and {_MAX_ARRAY_VALUES:,} values; "
            "JSON Lines have no such limit"
        )
    try:
        items = msgspec.json.decode(data, type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        check_json_depth(data, "the array")
        raise InvalidError(f"the JSON array is malformed: {error}") from None
    for item_number, item in enumerate(items, 1):
        # JSON has line breaks only between its tokens.
        yield item_number, b" ".join(bytes(item).splitlines())
