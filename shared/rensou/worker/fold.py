"""The interfaces that a worker service implements. The rest of a worker is shared."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from rensou.events.validated import Event
from rensou.store.fence import Command
from rensou.store.partition import PartitionStore
from rensou.store.records import Record
from rensou.store.tombstones import Tombstones
from rensou.worker.clock import PartitionClock

RecordsByField = dict[bytes, Record]
"""A subset of one owner's records, by hash field."""

NO_SLOT = -1
"""The slot of a new bookmark, until `DerivedIndex` assigns one."""


@dataclass
class PartitionState:
    """A partition's state in Redis at `offset`. The fenced write verifies that it is current."""

    offset: int
    tombstones: Tombstones
    clock: PartitionClock
    slot_counts: dict[str, int] = field(default_factory=dict)
    """The slot count by owner, cached for the owners that `DerivedIndex` has looked up."""

    @classmethod
    def read_from_store(cls, store: PartitionStore) -> PartitionState:
        checkpoint = store.read_checkpoint()
        clock = PartitionClock(checkpoint.latest_time, checkpoint.latest_future_time)
        return cls(checkpoint.offset, Tombstones.read_from_store(store), clock)


class Fold(Protocol):
    """Pure functions that apply events to records.

    The resulting records do not depend on the order in which differently timed events are applied.
    """

    def get_fields(self, event: Event) -> Sequence[bytes]:
        """Return the hash fields of the event's owner that `event` may change."""

    def apply_event(self, event: Event, fields: Sequence[bytes], records: RecordsByField) -> None:
        """Store the result of `event` in `records`. Existing records must not be mutated."""

    def is_superseded(self, event: Event, fields: Sequence[bytes], records: RecordsByField) -> bool:
        """Return, after `apply_event`, whether `event` is an edit that a newer one superseded."""


class DerivedIndex(Protocol):
    """Redis keys that are derived from the records and written in the same atomic call."""

    def build_update_commands(
        self,
        store: PartitionStore,
        state: PartitionState,
        stored: Mapping[str, RecordsByField],
        changed: Mapping[str, RecordsByField],
        /,
    ) -> list[Command]:
        """Return the commands that update the index from `stored` to `changed`.

        Both mappings are keyed by owner. This method may fill in fields of the changed records.
        """

    def build_erase_commands(
        self, store: PartitionStore, state: PartitionState, owner: str, records: Iterable[Record], /
    ) -> list[Command]:
        """Return the commands that delete everything derived from `records`."""

    def delete_keys(
        self, store: PartitionStore, owner: str, records: Iterable[Record]
    ) -> list[Command]:
        """Return the commands that delete the owner's keys before a snapshot is restored."""

    def build_keys(
        self, store: PartitionStore, owner: str, records: Iterable[Record]
    ) -> list[Command]:
        """Return the commands that create the owner's keys from all of its restored records."""
