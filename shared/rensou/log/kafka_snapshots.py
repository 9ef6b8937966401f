"""Snapshots in `PREFIX.state`, which has a partition for each worker service and log partition.

A snapshot is a sequence of messages at consecutive offsets, the last of which has its summary. A
writer that crashes leaves a sequence with no summary, and concurrent writers leave sequences whose
offsets are not consecutive. Readers ignore both, so complete snapshots never overlap.
"""

import time
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from rensou.errors import UnavailableError
from rensou.formats import FORMAT, require_format
from rensou.log.base import LOG_GROUPS, Topic
from rensou.log.kafka import KafkaLog
from rensou.log.kafka_partition import PartitionReader, open_partition
from rensou.log.kafka_topics import get_topic_name

_CHUNK_BYTES = 2**19


class SnapshotAbortedError(Exception):
    """The snapshot would be inconsistent. Readers ignore the messages already written."""


class _Summary(msgspec.Struct, array_like=True):
    log_offset: int
    started_at: float
    byte_count: int


class _Versioned(msgspec.Struct, array_like=True):
    format: int


class _Message(_Versioned):
    start_offset: int
    """The offset of the snapshot's first message, which identifies it. -1 in that message."""
    index: int
    chunk: bytes = b""
    ends_page: bool = False
    summary: _Summary | None = None


class Snapshot(NamedTuple):
    topic_id: str
    state_partition: int
    start_offset: int
    end_offset: int
    log_offset: int
    """The snapshot reflects exactly the log records before this offset."""
    started_at: float
    byte_count: int


def get_state_partition(service: str, partition: int) -> int:
    """Return the partition of `PREFIX.state` for the snapshots of `service` and `partition`.

    Partition 0 is reserved for the log's generations.
    """
    return 1 + partition * len(LOG_GROUPS) + LOG_GROUPS.index(service)


def find_latest_snapshot(
    log: KafkaLog, state_partition: int, before_offset: int | None = None
) -> Snapshot | None:
    """Return the last complete snapshot. Raises `TopicAccessError` if the topic is unusable."""
    topic_id, name = (
        log.catalog.fetch_topic(Topic.STATE).id,
        get_topic_name(log.settings, Topic.STATE),
    )
    snapshot = None
    with open_partition(log.settings, name, state_partition) as reader:
        first, end = reader.get_bounds()
        if result := _find_summary(reader, first, end if before_offset is None else before_offset):
            start, end, summary = result
            fields = msgspec.structs.astuple(summary)
            snapshot = Snapshot(topic_id, state_partition, start, end, *fields)
    log.require_topic_id(Topic.STATE, topic_id)
    return snapshot


def read_pages(log: KafkaLog, snapshot: Snapshot) -> Iterator[bytes]:
    """Yield the pages as they were written. They are valid only if the iteration ends normally."""
    name, chunks = get_topic_name(log.settings, Topic.STATE), []
    with open_partition(log.settings, name, snapshot.state_partition) as reader:
        for value in reader.read_values(snapshot.start_offset + 1, snapshot.end_offset):
            message = _decode_message(value)
            if not message or message.start_offset != snapshot.start_offset:
                raise UnavailableError(f"Kafka is unavailable: a snapshot in {name} has changed")
            chunks.append(message.chunk)
            if message.ends_page:
                yield b"".join(chunks)
                chunks.clear()
    log.require_topic_id(Topic.STATE, snapshot.topic_id)


class SnapshotWriter:
    """Writes one snapshot. Its methods raise `SnapshotAbortedError` on a concurrent write."""

    def __init__(self, log: KafkaLog, state_partition: int) -> None:
        self._log, self._partition = log, state_partition
        self._started_at, self._byte_count, self._message_count = time.time(), 0, 1
        self._start_offset = self._append_message(_Message(FORMAT, -1, 0))

    def write_page(self, page: bytes) -> None:
        """Append `page`, which may be larger than a Kafka record."""
        self._byte_count += len(page)
        for start in range(0, len(page), _CHUNK_BYTES):
            end = start + _CHUNK_BYTES
            self._append_chunk(page[start:end], end >= len(page))

    def commit(self, log_offset: int) -> None:
        """Complete the snapshot, unless the log may already be truncated past `log_offset`."""
        previous = find_latest_snapshot(self._log, self._partition, self._start_offset)
        if previous and previous.log_offset > log_offset:
            raise SnapshotAbortedError("Redis is older than the previous snapshot")
        self._append_chunk(b"", False, _Summary(log_offset, self._started_at, self._byte_count))

    def _append_chunk(self, chunk: bytes, ends_page: bool, summary: _Summary | None = None) -> None:
        index = self._message_count
        self._message_count += 1
        message = _Message(FORMAT, self._start_offset, index, chunk, ends_page, summary)
        if self._append_message(message) != self._start_offset + index:
            raise SnapshotAbortedError("another worker is writing to the same partition")

    def _append_message(self, message: _Message) -> int:
        record = self._partition, msgspec.msgpack.encode(message)
        return self._log.append(Topic.STATE, [record])[self._partition] - 1


def _find_summary(
    reader: PartitionReader, first: int, end: int
) -> tuple[int, int, _Summary] | None:
    """Search backwards from `end`, and return the bounds and summary of a complete snapshot."""
    while end > first:
        (value,) = reader.read_values(end - 1, end)
        message = _decode_message(value)
        if not message or not message.index or message.start_offset + message.index != end - 1:
            end -= 1
        elif message.summary and message.start_offset >= first:
            return message.start_offset, end, message.summary
        else:
            end = message.start_offset
    return None


def _decode_message(value: bytes) -> _Message | None:
    try:
        require_format(msgspec.msgpack.decode(value, type=_Versioned).format, "A snapshot")
        return msgspec.msgpack.decode(value, type=_Message)
    except msgspec.DecodeError:
        return None
