"""The interface that the Kafka and Redis Streams backends both implement."""

from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple, Protocol

from rensou.errors import RensouError, UnavailableError

MAX_RECORD_BYTES = 8 * 2**20


class Topic(StrEnum):
    """A topic of the log. Its Kafka name is `PREFIX.value`. Redis Streams has only `LOG`."""

    EVENTS = "events"
    """JSON events from external producers."""
    LOG = "log"
    """Batches of validated events, partitioned by user."""
    DEAD = "dead"
    """Dead letters: records that cannot be processed."""
    STATE = "state"
    """Snapshots of Redis, which replace the start of `LOG`, and the generations of `LOG`."""


LOG_GROUPS = ("cluster-stats", "usermodel")
"""The consumer groups of `Topic.LOG`. Redis Streams deletes a record once all have committed it."""


class Record(NamedTuple):
    offset: int
    """Increases from 0 within a partition, possibly with gaps."""
    time: float
    """The append time, in Unix seconds."""
    value: bytes


class LogFullError(UnavailableError):
    """The records waiting to be sent or consumed exceed `Settings.backlog_mb`."""


class LogGapError(RensouError):
    """The log does not contain the offset that a reader must resume from."""


class ResumePendingError(Exception):
    """Raised by a `ResumeCallback` whose store is not ready.

    A Kafka reader invokes the callback again at the next poll.
    """


ResumeCallback = Callable[[int], int]
"""Takes a partition and returns the next offset to read, from the consumer's offset store."""


class Reader(Protocol):
    """A member of a consumer group, whose members share the partitions. Not thread-safe.

    Two members may briefly both be assigned the same partition, so the caller must fence its writes
    by offset.
    """

    def poll(self, timeout: float) -> dict[int, list[Record]]:
        """Return the next records by partition as soon as there are any, or `{}` after `timeout`.

        One call returns a bounded number of bytes. Raises `LogGapError`, and `UnavailableError`
        during an outage, after which the call may be retried. Exceptions from the `ResumeCallback`
        propagate.
        """

    def get_assigned_partitions(self) -> set[int]:
        """Return the partitions that are currently assigned to this member."""

    def rewind(self, partition: int) -> None:
        """Make the next `poll` look up the resume offset of `partition` again."""

    def commit(self, offsets: Mapping[int, int]) -> None:
        """Commit the next offset to read in each partition. Inexpensive, and ignores failures."""

    def close(self) -> None:
        """Leave the group, so that its partitions are reassigned immediately."""


class Log(Protocol):
    """A thread-safe event log. Every method raises `UnavailableError` during an outage."""

    def get_partition_count(self, topic: Topic) -> int:
        """Return the number of partitions of `topic`."""

    def append(self, topic: Topic, records: Sequence[tuple[int, bytes]]) -> dict[int, int]:
        """Durably append `(partition, value)` pairs, in order within each partition.

        Returns, for each partition written, the offset after its last record. Fails within about
        ten seconds, with `LogFullError`, `UnavailableError` or `TooLargeError`; some of the
        records may have been stored despite the failure.
        """

    def get_bounds(self, topic: Topic) -> dict[int, tuple[int, int]]:
        """Return each partition's first retained offset and the offset of its next record."""

    def create_reader(
        self, topic: Topic, group: str, resume: ResumeCallback | None = None
    ) -> Reader:
        """Join the consumer group `group`.

        Without `resume`, reading starts at the group's committed offsets, or at the oldest record
        if there are none.
        """

    def close(self) -> None: ...
