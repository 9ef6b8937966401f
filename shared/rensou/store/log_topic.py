"""The metadata in Redis about the Kafka topic that the stored offsets refer to."""

from rensou.store.connection import Redis, translate_redis_errors
from rensou.store.keys import Keys
from rensou.store.layout import KAFKA, WORKERS

TOPIC_FIELD = "log_topic"
"""The checkpoint's field with the topic id that its offset belongs to. Absent in format 1."""


def read_partition_count(redis: Redis, keys: Keys) -> int | None:
    """Return the partition count of the Kafka log whose state is in Redis, or `None`."""
    with translate_redis_errors():
        log_kind, partition_count = redis.hmget(keys.get_layout_key(), "log", "partitions")
    return int(partition_count) if partition_count and log_kind == KAFKA.encode() else None


def read_topic_offsets(redis: Redis, keys: Keys, partition_count: int) -> dict[str, int]:
    """Return a stored offset for each topic id that some checkpoint names."""
    with translate_redis_errors():
        pipeline = redis.pipeline(transaction=False)
        for service in WORKERS:
            for partition in range(partition_count):
                pipeline.hmget(keys.get_checkpoint_key(service, partition), TOPIC_FIELD, "offset")
        replies = pipeline.execute()
    return {topic_id.decode(): int(offset or 0) for topic_id, offset in replies if topic_id}
