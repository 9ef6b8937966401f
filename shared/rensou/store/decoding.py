"""Decoding of stored records for readers that must not stop at a malformed one."""

from collections.abc import Iterable, Iterator

import msgspec

from rensou.store.records import Record, decode


def decode_valid_records(values: Iterable[bytes]) -> Iterator[Record]:
    """Yield the records in `values` that decode. Recommenders report the others."""
    for value in values:
        try:
            yield decode(value)
        except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
            continue
