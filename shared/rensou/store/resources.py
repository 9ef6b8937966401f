"""Tokens and feed subscriptions: records that are written through the log and read by id."""

import time
from collections.abc import Sequence

from rensou.errors import StaleStoreError
from rensou.events.validated import (
    Event,
    TimestampSource,
    compute_user_partition,
    encode_log_records,
)
from rensou.log import Log, Topic
from rensou.store import records
from rensou.store.caught_up import is_caught_up
from rensou.store.connection import Redis, translate_redis_errors
from rensou.store.decoding import decode_valid_records
from rensou.store.keys import Keys
from rensou.store.layout import CLUSTER_STATS, Layout, read_layout
from rensou.store.records import Resource
from rensou.times import UNDATED

TOKENS = "tokens"
FEEDS = "feeds"
USER_RESOURCE_KINDS = (TOKENS,)
"""The kinds in which `forget` looks for a user's resources."""

# ARGV is the field, its expected value, and the new value.
_COMPARE_AND_SET = """
if (redis.call('HGET', KEYS[1], ARGV[1]) or '') == ARGV[2] then
  redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
end
"""


class Resources:
    """The resources of one kind. Every method blocks.

    Reads raise `StaleStoreError` while Redis may be missing a deletion that is in Kafka.
    """

    def __init__(self, redis: Redis, keys: Keys, kind: str) -> None:
        self.redis, self.keys, self.kind = redis, keys, kind
        self._layout: Layout | None = None

    def find_by_id(self, id: str) -> Resource | None:
        """Return the resource with this `id`, unless it is unknown or deleted."""
        return next(iter(self.find_by_ids([id])), None)

    def find_by_ids(self, ids: Sequence[str]) -> list[Resource]:
        """Return the resources with these `ids` that are not deleted."""
        return self._read_partitions("HMGET", *ids)

    def list_all(self) -> list[Resource]:
        """Return every resource that is not deleted."""
        return self._read_partitions("HVALS")

    def put_value(
        self, log: Log, id: str, value: bytes, user: str = "", now: float = UNDATED
    ) -> None:
        """Store `value`, or delete the resource if `value` is empty, with immediate effect.

        Without `now`, the value is undated, so any other version of the resource supersedes it.
        """
        resource = Resource(self.kind, id, UNDATED, user, value)
        encoded, partition_count = records.encode(resource), log.get_partition_count(Topic.LOG)
        key = self._get_key(compute_user_partition(user, partition_count))
        with translate_redis_errors():
            stored_value = self.redis.hget(key, id) if now else None
        timestamp_source = TimestampSource.ARRIVAL if now else TimestampSource.EXPLICIT
        event = Event("record", now, timestamp_source, user, service=CLUSTER_STATS, record=encoded)
        log.append(Topic.LOG, encode_log_records([event], partition_count, time.time()))
        # The worker may lag. If it has written this field in the meantime, its value is newer.
        with translate_redis_errors():
            self.redis.eval(_COMPARE_AND_SET, 1, key, id, stored_value or b"", encoded)

    def _get_key(self, partition: int) -> str:
        return self.keys.get_records_key(CLUSTER_STATS, partition, self.kind)

    def _read_partitions(self, command: str, *arguments: str) -> list[Resource]:
        layout = self._layout or read_layout(self.redis, self.keys)
        if layout is None or layout.needs_migration:
            raise StaleStoreError(f"the {self.kind} cannot be read yet: Redis is being set up")
        self._layout, partitions = layout, range(layout.partition_count)
        service_partitions = [(CLUSTER_STATS, partition) for partition in partitions]
        if layout.is_kafka and not is_caught_up(self.redis, self.keys, service_partitions):
            raise StaleStoreError(
                f"the {self.kind} cannot be read until Redis catches up with Kafka"
            )
        pipeline = self.redis.pipeline(transaction=False)
        for partition in partitions:
            pipeline.execute_command(command, self._get_key(partition), *arguments)
        with translate_redis_errors():
            values = [value for reply in pipeline.execute() for value in reply if value]
        return [
            record
            for record in decode_valid_records(values)
            if isinstance(record, Resource) and record.value
        ]
