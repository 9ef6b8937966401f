"""Replaces a partition's state in Redis with a snapshot."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import batched, chain

import msgspec

from rensou.store import records
from rensou.store.fence import Command, FencedJob, run_fenced, split_command
from rensou.store.partition import PartitionStore
from rensou.worker.fold import DerivedIndex
from rensou.worker.snapshot import Page

RESTORE_FIELD = "restore"
"""A checkpoint field that exists until a restore is complete. Its value fences the writes."""
# Readers parse it as 0, but the fence of a batch compares strings, so no batch can be written.
_OFFSET_DURING_RESTORE = "00"
_OWNERS_PER_CALL = 32
_COMMANDS_PER_CALL = 5000

_decode_page = msgspec.msgpack.Decoder(Page).decode


class StateRestorer:
    """Performs one restore. After a crash, the next restore deletes the partial state."""

    def __init__(self, store: PartitionStore, derived_index: DerivedIndex | None) -> None:
        self._store, self._derived_index = store, derived_index
        self._token = secrets.token_hex(8)

    def restore_state(self, stored_offset: str, pages: Iterable[bytes]) -> None:
        """Replace the partition's state with `pages`. With no `pages`, it is left empty.

        Raises `FencedError` if the checkpoint's offset is not `stored_offset`, or if another
        restore begins.
        """
        store, key = self._store, self._store.checkpoint_key
        begin_commands: list[Command] = [
            ("DEL", key, store.change_log_key, store.tombstones_key),
            ("HSET", key, "offset", _OFFSET_DURING_RESTORE, RESTORE_FIELD, self._token),
        ]
        run_fenced(store.redis, FencedJob(key, "offset", stored_offset, begin_commands))
        self._delete_owners()
        page = Page([])
        for encoded in pages:
            page = _decode_page(encoded)
            self._run_in_batches(self._build_record_commands(page))
        if derived_index := self._derived_index:
            for records_by_owner in self._read_owners():
                self._run_in_batches(
                    command
                    for owner, owner_records in records_by_owner.items()
                    for command in derived_index.build_keys(store, owner, owner_records)
                )
        self._run_in_batches(_build_hset(store.tombstones_key, page.forgotten))
        self._run_commands([("DEL", key), *_build_hset(key, page.checkpoint)])

    def _run_commands(self, commands: Sequence[Command]) -> None:
        job = FencedJob(self._store.checkpoint_key, RESTORE_FIELD, self._token, commands)
        run_fenced(self._store.redis, job)

    def _run_in_batches(self, commands: Iterable[Command]) -> None:
        for batch in batched(commands, _COMMANDS_PER_CALL, strict=False):
            self._run_commands(batch)

    def _read_owners(self) -> Iterator[dict[str, list[records.Record]]]:
        """Yield the records by owner, in batches. The lists are empty without a `DerivedIndex`."""
        store = self._store
        for owners in batched(set(store.list_owners()), _OWNERS_PER_CALL, strict=False):
            records_by_owner: dict[str, list[records.Record]] = {owner: [] for owner in owners}
            for values_by_owner in store.scan_hashes(owners) if self._derived_index else ():
                for owner, values in values_by_owner.items():
                    records_by_owner[owner] += _decode_records(values.values())
            yield records_by_owner

    def _delete_owners(self) -> None:
        store = self._store
        for records_by_owner in self._read_owners():
            commands: list[Command] = []
            for owner, owner_records in records_by_owner.items():
                if self._derived_index:
                    commands += self._derived_index.delete_keys(store, owner, owner_records)
                commands += ("DEL", store.get_records_key(owner)), ("SREM", store.owners_key, owner)
            self._run_commands(commands)

    def _build_record_commands(self, page: Page) -> Iterator[Command]:
        """Yield the commands that apply the changes in `page`.

        An owner is in the owner set whenever it has a hash, so that the next restore finds it.
        """
        store = self._store
        for owner, values in page.changes:
            if values is None:
                yield from (
                    ("DEL", store.get_records_key(owner)),
                    ("SREM", store.owners_key, owner),
                )
            else:
                yield "SADD", store.owners_key, owner
                yield from _build_hset(store.get_records_key(owner), values)


def _build_hset(key: str, values: dict[bytes, bytes]) -> Iterator[Command]:
    return split_command("HSET", key, list(chain.from_iterable(values.items())))


def _decode_records(values: Iterable[bytes]) -> list[records.Record]:
    decoded = []
    for value in values:
        with suppress(ValueError, msgspec.DecodeError):
            decoded.append(records.decode(value))
    return decoded
