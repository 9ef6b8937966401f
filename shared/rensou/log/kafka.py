"""The Kafka backend of the event log."""

import threading
from collections.abc import Sequence
from functools import partial

from kafka import KafkaConsumer, TopicPartition

from rensou.errors import UnavailableError
from rensou.log.base import Reader, ResumeCallback, Topic
from rensou.log.checks import check_records
from rensou.log.kafka_catalog import TopicCatalog
from rensou.log.kafka_client import (
    Client,
    acquire_with_timeout,
    create_client,
    translate_kafka_errors,
)
from rensou.log.kafka_producer import MAX_VALUE_BYTES, SharedProducer
from rensou.log.kafka_reader import KafkaReader, fetch_partition_bounds
from rensou.log.kafka_topics import TopicInfo, get_topic_name
from rensou.settings import Settings
from rensou.store.connection import Redis


class KafkaLog:
    """A `Log` on Kafka. Offsets of `Topic.LOG` include the base offset of its generation."""

    def __init__(self, settings: Settings, redis: Redis | None) -> None:
        self.settings = settings
        self._producer = SharedProducer(settings)
        try:
            self.catalog = TopicCatalog(settings, redis, self._producer)
        except BaseException:
            self._producer.disconnect()
            raise
        self._offset_consumer: Client = None
        self._offset_consumer_topic_ids: dict[Topic, str] = {}
        self._offset_consumer_lock = threading.Lock()

    def get_partition_count(self, topic: Topic) -> int:
        return self.catalog.get_cached_topic(topic).partition_count

    def append(self, topic: Topic, records: Sequence[tuple[int, bytes]]) -> dict[int, int]:
        check_records(records, self.get_partition_count(topic), MAX_VALUE_BYTES)
        if not records:
            return {}
        name = get_topic_name(self.settings, topic)
        # If the topic id changed, the records may be in either topic, so they are sent again.
        # Duplicates have no effect.
        for _ in range(2):
            info = self.catalog.get_cached_topic(topic)
            end_offsets = self._producer.send_records(name, records)
            if self.catalog.fetch_topic(topic).id == info.id:
                return {partition: info.base_offset + end for partition, end in end_offsets.items()}
        raise UnavailableError(f"Kafka is unavailable: the topic {name} is being recreated")

    def get_bounds(self, topic: Topic) -> dict[int, tuple[int, int]]:
        return self.fetch_bounds(topic)[1]

    def fetch_bounds(self, topic: Topic) -> tuple[TopicInfo, dict[int, tuple[int, int]]]:
        """Return the metadata of `topic` and the result of `get_bounds` for that topic id."""
        name, info = get_topic_name(self.settings, topic), self.catalog.fetch_topic(topic)
        partitions = [TopicPartition(name, p) for p in range(info.partition_count)]
        with acquire_with_timeout(self._offset_consumer_lock), translate_kafka_errors():
            if self._offset_consumer_topic_ids.get(topic, info.id) != info.id:
                self._close_offset_consumer()
            self._offset_consumer_topic_ids[topic] = info.id
            self._offset_consumer = self._offset_consumer or create_client(
                KafkaConsumer,
                self.settings,
                isolation_level="read_committed",
                metrics_enabled=False,
            )
            offsets = fetch_partition_bounds(self._offset_consumer, partitions)
        self.require_topic_id(topic, info.id)
        base = info.base_offset
        return info, {p: (base + first, base + end) for p, (first, end) in offsets.items()}

    def require_topic_id(self, topic: Topic, expected_id: str) -> None:
        """Raise `UnavailableError` if the topic has been recreated since it had `expected_id`."""
        if self.catalog.fetch_topic(topic).id != expected_id:
            name = get_topic_name(self.settings, topic)
            raise UnavailableError(f"Kafka is unavailable: the topic {name} is being recreated")

    def create_reader(
        self, topic: Topic, group: str, resume: ResumeCallback | None = None
    ) -> Reader:
        fetch_topic = partial(self.catalog.fetch_topic, topic)
        return KafkaReader(self.settings, topic, group, resume, fetch_topic)

    def close(self) -> None:
        self._producer.disconnect()
        self.catalog.close()
        with self._offset_consumer_lock:
            self._close_offset_consumer()

    def _close_offset_consumer(self) -> None:
        if self._offset_consumer:
            self._offset_consumer.close()
        self._offset_consumer, self._offset_consumer_topic_ids = None, {}
