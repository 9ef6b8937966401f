"""Copies a partition's state out of Redis while its worker continues to write.

The scan of the records is interleaved with the change log. Applied in order, the last value of
each field is then its value at the final offset, regardless of races with the writes.
"""

import secrets
from collections.abc import Callable
from itertools import batched
from typing import Any

import msgspec

from rensou.log.kafka_snapshots import SnapshotAbortedError
from rensou.store import records
from rensou.store.caught_up import CAUGHT_UP_FIELD, read_server_id
from rensou.store.change_log import ChangeLogReader
from rensou.store.connection import translate_redis_errors
from rensou.store.fence import Command, FencedError, FencedJob, run_fenced
from rensou.store.fields import get_field, get_owner, get_user_owner
from rensou.store.partition import PartitionStore

_PAGE_BYTES = 400_000
_FENCE_FIELD = "snapshot"
_TRANSIENT_FIELDS = (_FENCE_FIELD.encode(), CAUGHT_UP_FIELD.encode())

Change = tuple[str, dict[bytes, bytes] | None]
"""An owner with records to store by field, or with `None` if its hash is to be deleted."""


class Page(msgspec.Struct, array_like=True):
    """Part of a snapshot. Only the last page has the two hashes."""

    changes: list[Change]
    checkpoint: dict[bytes, bytes] = {}
    forgotten: dict[bytes, bytes] = {}


class StateCopier:
    """Makes one copy of a partition's state.

    `pin_change_log(offset)` must prevent trimming of the change log entries after `offset`.
    """

    def __init__(
        self,
        store: PartitionStore,
        write_page: Callable[[bytes], None],
        pin_change_log: Callable[[int], None],
    ) -> None:
        self._store, self._write_page, self._pin_change_log = store, write_page, pin_change_log
        # A restore, a flush of Redis or another copier removes or replaces the stored token.
        self._token = secrets.token_hex(8)
        self._changes: list[Change] = []
        self._buffered_bytes = self._position = 0

    def copy_state(self) -> int:
        """Write the pages and return their log offset, or raise `SnapshotAbortedError`."""
        store = self._store
        server_id = read_server_id(store.redis, store.checkpoint_key)
        self._pin_change_log(0)
        with translate_redis_errors():
            store.redis.hset(store.checkpoint_key, _FENCE_FIELD, self._token)
        self._position = self._read_offset()
        if not self._position:
            raise SnapshotAbortedError("Redis has been emptied")
        for values_by_owner in store.scan_hashes(store.list_owners()):
            # The whole scan reply must precede the change log entries, which may be newer.
            for owner, values in values_by_owner.items():
                self._add_change(owner, values)
            self._copy_change_log(self._read_offset())
        replies = self._run_commands(
            ("HGETALL", store.checkpoint_key), ("HGETALL", store.tombstones_key)
        )
        checkpoint, forgotten = (dict(batched(reply, 2, strict=True)) for reply in replies)
        self._copy_change_log(int(checkpoint[b"offset"]))
        if read_server_id(store.redis, store.checkpoint_key) != server_id:
            raise SnapshotAbortedError("Redis has restarted or failed over")
        for field in _TRANSIENT_FIELDS:
            checkpoint.pop(field, None)
        self._write_page(msgspec.msgpack.encode(Page(self._changes, checkpoint, forgotten)))
        return self._position

    def _run_commands(self, *commands: Command) -> list[Any]:
        job = FencedJob(self._store.checkpoint_key, _FENCE_FIELD, self._token, commands)
        try:
            return run_fenced(self._store.redis, job)
        except FencedError:
            raise SnapshotAbortedError("the checkpoint has been replaced") from None

    def _read_offset(self) -> int:
        return int(self._run_commands(("HGET", self._store.checkpoint_key, "offset"))[0] or 0)

    def _add_change(self, owner: str, values: dict[bytes, bytes] | None) -> None:
        self._changes.append((owner, values))
        self._buffered_bytes += len(owner) + sum(map(len, (values or {}).values()))
        if self._buffered_bytes >= _PAGE_BYTES:
            self._write_page(msgspec.msgpack.encode(Page(self._changes)))
            self._changes, self._buffered_bytes = [], 0

    def _copy_change_log(self, end_offset: int) -> None:
        store = self._store
        change_log_reader, change_log_id = (
            ChangeLogReader(store.redis, store.keys),
            (store.service, store.partition),
        )
        while self._position != end_offset:
            entries = change_log_reader.read_entries({change_log_id: self._position}, 0).get(
                change_log_id, []
            )
            if not (entries := [entry for entry in entries if entry.end <= end_offset]):
                raise SnapshotAbortedError("the change log does not reach the stored offset")
            for entry in entries:
                if entry.start != self._position:
                    raise SnapshotAbortedError("the change log has been trimmed")
                for value in entry.records:
                    self._add_change(*_decode_change(value))
                self._position = entry.end
        self._pin_change_log(self._position)


def _decode_change(value: bytes) -> Change:
    try:
        record = records.decode(value)
    except ValueError, msgspec.DecodeError:
        # The next attempt gets it from the scan, which does not decode.
        raise SnapshotAbortedError("a record in the change log cannot be decoded") from None
    if isinstance(record, records.Erasure):
        return get_user_owner(record.user), None
    return get_owner(record), {get_field(record): value}
