"""Random access to one partition, outside any consumer group."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from kafka import KafkaConsumer, TopicPartition, errors

from rensou.errors import UnavailableError
from rensou.log.kafka_client import (
    CONNECT_TIMEOUT_MS,
    REQUEST_TIMEOUT_MS,
    Client,
    create_client,
    translate_kafka_errors,
)
from rensou.settings import Settings

_POLL_TIMEOUT_MS = 100
_MAX_POLL_RECORDS = 8


class PartitionReader:
    def __init__(self, consumer: Client, partition: TopicPartition) -> None:
        self._consumer, self._partition = consumer, partition

    def get_bounds(self) -> tuple[int, int]:
        """Return the partition's first retained offset and the offset of its next record."""
        partition = self._partition
        first = self._consumer.beginning_offsets([partition], CONNECT_TIMEOUT_MS)[partition]
        return first, self._consumer.end_offsets([partition], CONNECT_TIMEOUT_MS)[partition]

    def read_values(self, start: int, end: int) -> Iterator[bytes]:
        """Yield the value at each offset from `start` up to, not including, `end`."""
        self._consumer.seek(self._partition, start)
        while start < end:
            for message in self._poll_messages(min(end - start, _MAX_POLL_RECORDS)):
                start = message.offset + 1
                yield bytes(message.value or b"")

    def _poll_messages(self, max_count: int) -> list[Client]:
        deadline = time.monotonic() + 2 * REQUEST_TIMEOUT_MS / 1000
        while time.monotonic() < deadline:
            if messages := self._consumer.poll(_POLL_TIMEOUT_MS, max_count).get(self._partition):
                return list(messages)
        raise UnavailableError(f"Kafka is unavailable: no records from {self._partition.topic}")


@contextmanager
def open_partition(settings: Settings, topic_name: str, index: int) -> Iterator[PartitionReader]:
    """Open a partition with a new consumer, which has no stale metadata of a deleted topic."""
    consumer = create_client(
        KafkaConsumer,
        settings,
        enable_auto_commit=False,
        auto_offset_reset="none",
        fetch_max_wait_ms=10,
        metrics_enabled=False,
    )
    try:
        with translate_kafka_errors():
            consumer.assign([partition := TopicPartition(topic_name, index)])
            yield PartitionReader(consumer, partition)
    finally:
        with suppress(errors.KafkaError):
            consumer.close(autocommit=False, timeout_ms=CONNECT_TIMEOUT_MS)
