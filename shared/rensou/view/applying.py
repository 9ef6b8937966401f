"""Decodes stored records in batches, and applies them to a view."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack

from rensou.store.records import Record, decode
from rensou.view.view import View

Watcher = Callable[[View, list[Record]], AbstractContextManager[None]]
"""Returns a context manager that is entered around the application of the records."""

Batch = tuple[str, list[bytes]]
"""A worker service, and encoded records of it."""


def split_records(records: Iterable[bytes], byte_count: int) -> Iterator[list[bytes]]:
    """Yield `records` in lists of about `byte_count` bytes."""
    batch, size = [], 0
    for record in records:
        batch.append(record)
        size += len(record)
        if size >= byte_count:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def apply_batch(view: View, batch: Batch, watchers: Sequence[Watcher] = ()) -> list[Record]:
    """Apply `batch` and return its records. If this raises, `view` may be partly changed."""
    service, encoded = batch
    records = list(map(decode, encoded))
    with ExitStack() as stack:
        for watcher in watchers:
            stack.enter_context(watcher(view, records))
        view.apply_records(service, records)
    view.texts.update_documents()
    return records
