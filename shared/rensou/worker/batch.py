"""Converts one batch of a partition's events into a single atomic write."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from rensou.events.validated import Event
from rensou.formats import FORMAT
from rensou.responses import SupersededReason
from rensou.store import change_log, records
from rensou.store.decoding import decode_valid_records
from rensou.store.fence import Command, FencedJob, split_command
from rensou.store.fields import get_field, get_owner, get_user_owner
from rensou.store.partition import PartitionStore
from rensou.store.receipts import build_receipt_commands
from rensou.store.records import NEVER, Block, Bookmark, Record, Resource, build_record_field
from rensou.store.resources import USER_RESOURCE_KINDS
from rensou.store.tombstones import Tombstone
from rensou.worker.clock import reuse_capped_time
from rensou.worker.erasure import build_tombstone, is_erased, is_repeated
from rensou.worker.fold import NO_SLOT, DerivedIndex, Fold, PartitionState, RecordsByField

logger = logging.getLogger(__name__)

ERASURE_EVENT_TYPES = ("forget", "unforget", "erasure")


class EventRange(NamedTuple):
    """Consecutive events of one partition."""

    events: list[Event]
    end_offset: int
    """The log offset after the last event."""
    sent_at: float
    """The time at which ingest sent the oldest event."""


class Batch:
    """The changes that one `EventRange` makes to a partition.

    The caller runs `read_job`, passes the replies to `apply_events`, and runs the result of
    `build_write_job`.
    """

    def __init__(
        self,
        store: PartitionStore,
        state: PartitionState,
        fold: Fold,
        derived_index: DerivedIndex | None,
        event_range: EventRange,
    ) -> None:
        self.failures: list[tuple[int, Event, Exception]] = []
        self.erased_users: list[str] = []
        self.ignored_count = self.change_log_bytes = 0
        self.partition, self.event_range = store.partition, event_range
        self._store, self._state, self._fold, self._derived_index = (
            store,
            state,
            fold,
            derived_index,
        )
        self._commands: list[Command] = []
        self._stored_records: dict[str, RecordsByField] = defaultdict(dict)
        self._current_records: dict[str, RecordsByField] = defaultdict(dict)
        self._superseded: list[tuple[str, int, SupersededReason]] = []
        self._tombstone_by_user: dict[str, Tombstone | None] = {"": None}
        self._relevant_events: list[tuple[int, Event, str, Sequence[bytes]]] = []
        self._read_commands: list[tuple[str, tuple[Any, ...]]] = []
        state.clock.adjust_event_times(event_range.events)
        self.read_job = self._build_read_job()

    def _build_read_job(self) -> FencedJob:
        fields_by_owner: dict[str, list[bytes]] = defaultdict(list)
        may_be_capped = self._state.clock.may_be_capped
        for index, event in enumerate(self.event_range.events):
            try:
                owner, fields = self._locate_event(event)
            except Exception as error:
                self._record_failure(index, event, error)
                continue
            if fields or event.type in ERASURE_EVENT_TYPES:
                self._relevant_events.append((index, event, owner, fields))
                fields_by_owner[owner] += fields
                if may_be_capped(event):
                    fields_by_owner[owner].append(build_record_field("c", event.page))
        key_prefix = self._store.get_records_key("")
        self._read_commands = [
            (owner, command)
            for owner, fields in fields_by_owner.items()
            for command in split_command("HMGET", key_prefix + owner, fields)
        ]
        return self._store.build_fenced_job(
            self._state.offset, [command for _, command in self._read_commands]
        )

    def _locate_event(self, event: Event) -> tuple[str, Sequence[bytes]]:
        """Return the owner and the fields of the records that `event` may change."""
        if event.service == self._store.service:
            record = records.decode(event.record)
            return get_owner(record), [get_field(record)]
        return get_user_owner(event.user), self._fold.get_fields(event)

    def apply_events(self, replies: list[list[bytes | None]]) -> None:
        self._load_records(replies)
        has_tombstones = bool(self._state.tombstones.by_hash)
        for index, event, owner, fields in self._relevant_events:
            if event.type == "forget" or event.type == "unforget":
                # These read Redis, and an outage must not turn them into dead letters.
                self._apply_forget_or_unforget(event)
                has_tombstones = True
                continue
            try:
                if event.record:
                    self._restore_record(event, self._current_records[owner], fields)
                    has_tombstones = bool(self._state.tombstones.by_hash)
                elif has_tombstones and is_erased(event, self._find_tombstone(event.user)):
                    self.ignored_count += 1
                    self._report_superseded(event, "forgotten")
                else:
                    self._fold_event(event, self._current_records[owner], fields)
            except Exception as error:
                self._record_failure(index, event, error)

    def build_write_job(self) -> FencedJob:
        """Return the job that stores the changes, a change log entry and the new offset."""
        store, state, (_, end_offset, sent_at) = self._store, self._state, self.event_range
        changed, clock = self._get_changed_records(), state.clock
        commands: list[Command] = [
            (
                *("HSET", store.checkpoint_key, "offset", end_offset, "format", FORMAT),
                *("latest_time", repr(clock.latest_time)),
                *("latest_future_time", repr(clock.latest_future_time)),
            ),
            ("HSETNX", store.checkpoint_key, "secret", state.tombstones.secrets[0]),
            *self._commands,
            *build_receipt_commands(store.keys, store.partition, self._superseded),
        ]
        if self._derived_index:
            commands += self._derived_index.build_update_commands(
                store, state, self._stored_records, changed
            )
        published_records = [records.encode(records.Erasure(user)) for user in self.erased_users]
        key_prefix = store.get_records_key("")
        for owner, owner_records in changed.items():
            field_values: list[bytes] = []
            for field, record in owner_records.items():
                published_records.append(encoded := records.encode(record))
                field_values += field, encoded
            commands += split_command("HSET", key_prefix + owner, field_values)
        commands += split_command("SADD", store.owners_key, list(changed))
        if self.erased_users:
            commands.append(("HSET", store.checkpoint_key, "erased", end_offset))
        entry = change_log.ChangeLogEntry(state.offset, end_offset, sent_at, published_records)
        commands.append(change_log.build_append_command(store.change_log_key, entry))
        self.change_log_bytes = sum(map(len, published_records))
        return store.build_fenced_job(state.offset, commands)

    def _get_changed_records(self) -> dict[str, RecordsByField]:
        changed = dict(self._current_records)
        for owner, stored in self._stored_records.items():
            changed[owner] = {
                field: record
                for field, record in changed[owner].items()
                # A resource may have been stored before the worker ran, and not published yet.
                if record != stored.get(field) or type(record) is Resource
            }
        return {owner: owner_records for owner, owner_records in changed.items() if owner_records}

    def _load_records(self, replies: list[list[bytes | None]]) -> None:
        """Decode `replies`. An undecodable value counts as missing, so the event replaces it."""
        for (owner, command), values in zip(self._read_commands, replies, strict=True):
            for field, value in zip(command[2:], values, strict=True) if any(values) else ():
                for record in decode_valid_records([value]) if value else ():
                    self._stored_records[owner][field] = self._current_records[owner][field] = (
                        record
                    )

    def _fold_event(
        self, event: Event, owner_records: RecordsByField, fields: Sequence[bytes]
    ) -> None:
        if self._state.clock.may_be_capped(event):
            field = build_record_field("c", event.page)
            if capped_times := reuse_capped_time(event, owner_records.get(field)):
                owner_records[field] = capped_times
        self._fold.apply_event(event, fields, owner_records)
        if event.receipt and self._fold.is_superseded(event, fields, owner_records):
            self._report_superseded(event, "newer_event")

    def _restore_record(
        self, event: Event, owner_records: RecordsByField, fields: Sequence[bytes]
    ) -> None:
        """Store the tombstone or the record that `event` carries, unless a newer one is stored."""
        if event.type == "erasure":
            user_hash, tombstone = msgspec.json.decode(event.record, type=tuple[str, Tombstone])
            self._commands += self._state.tombstones.restore_tombstone(user_hash, tombstone)
            self._tombstone_by_user = {"": None}
            return
        record, old_record = records.decode(event.record), owner_records.get(fields[0])
        if isinstance(record, Resource):
            record.time = event.time
        elif isinstance(record, Bookmark):
            record.slot = old_record.slot if isinstance(old_record, Bookmark) else NO_SLOT
        if getattr(record, "time", NEVER) >= getattr(old_record, "time", NEVER):
            owner_records[fields[0]] = record

    def _report_superseded(self, event: Event, reason: SupersededReason) -> None:
        if event.receipt:
            self._superseded.append((*event.receipt, reason))

    def _record_failure(self, index: int, event: Event, error: Exception) -> None:
        logger.error("cannot process a %.20s event: %s", event.type, type(error).__name__)
        self.failures.append((index, event, error))

    def _find_tombstone(self, user: str) -> Tombstone | None:
        if user not in self._tombstone_by_user:
            self._tombstone_by_user[user] = self._state.tombstones.find_by_user(user)
        return self._tombstone_by_user[user]

    def _apply_forget_or_unforget(self, event: Event) -> None:
        new_tombstone = old_tombstone = self._find_tombstone(event.user)
        if event.type == "unforget":
            new_tombstone = old_tombstone and replace(old_tombstone, lifted=True)
        elif is_repeated(event, old_tombstone):
            self._report_superseded(event, "repeated_forget")
        else:
            new_tombstone = build_tombstone(event, old_tombstone, self._erase_records(event))
            self._erase_resources(event)
        if new_tombstone and new_tombstone != old_tombstone:
            self._commands += self._state.tombstones.update_user(event.user, new_tombstone)
            self._tombstone_by_user.pop(event.user, None)

    def _read_owner_records(self, owner: str) -> list[Record]:
        return list(
            decode_valid_records(v for values in self._store.scan_records([owner]) for v in values)
        )

    def _erase_records(self, forget: Event) -> list[Record]:
        """Delete the records of the user of `forget`, and return them."""
        store, owner = self._store, get_user_owner(forget.user)
        stored_records = [] if forget.user in self.erased_users else self._read_owner_records(owner)
        if self._derived_index:
            self._commands += self._derived_index.build_erase_commands(
                store, self._state, owner, stored_records
            )
        self._commands += ("DEL", store.get_records_key(owner)), ("SREM", store.owners_key, owner)
        self._stored_records.pop(owner, None)
        erased_records = [*stored_records, *self._current_records.pop(owner, {}).values()]
        self.erased_users.append(forget.user)
        block = next(
            (record for record in reversed(erased_records) if isinstance(record, Block)), None
        )
        if forget.keeps_block and block and block.active:
            self._current_records[owner][get_field(block)] = block
        return erased_records

    def _erase_resources(self, forget: Event) -> None:
        for kind in USER_RESOURCE_KINDS:
            owner_records = self._current_records[kind]
            for field, record in (
                {get_field(r): r for r in self._read_owner_records(kind)} | owner_records
            ).items():
                if isinstance(record, Resource) and record.user == forget.user:
                    owner_records[field] = Resource(kind, record.id, max(record.time, forget.time))
