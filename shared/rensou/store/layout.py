"""The storage layout, which every process must verify before it accesses the store."""

from typing import NamedTuple

from rensou.errors import RensouError
from rensou.formats import FORMAT, require_format
from rensou.store.connection import Redis, translate_redis_errors
from rensou.store.keys import Keys

CLUSTER_STATS = "cluster-stats"
USERMODEL = "usermodel"
WORKERS = (CLUSTER_STATS, USERMODEL)

KAFKA = "Kafka"
STREAMS = "Redis Streams"

Positions = dict[tuple[str, int], int]
"""For each worker service and partition, the next offset of the log."""

MIGRATING = "migrating"
"""The field of the layout that is set until a migration has finished."""


class Layout(NamedTuple):
    partition_count: int
    needs_migration: bool
    is_kafka: bool


def ensure_layout(redis: Redis, keys: Keys, log_kind: str, partition_count: int) -> None:
    """Write the layout if Redis has none. Raise `RensouError` if the stored one is incompatible."""
    required_layout = {"format": str(FORMAT), "log": log_kind, "partitions": str(partition_count)}
    with translate_redis_errors():
        stored_layout = _read_layout_fields(redis, keys)
        if not stored_layout.keys() >= required_layout.keys():
            for name, value in required_layout.items():
                redis.hsetnx(keys.get_layout_key(), name, value)
            stored_layout = _read_layout_fields(redis, keys)
    require_format(int(stored_layout["format"]), "Redis")
    if (stored_layout["log"], stored_layout["partitions"]) != (log_kind, str(partition_count)):
        raise RensouError(
            f"Redis contains the state of a {stored_layout['log']} log with "
            f"{stored_layout['partitions']} partitions, not of a {log_kind} log with "
            f"{partition_count}: export it, and replay that under a new --prefix"
        )


def _read_layout_fields(redis: Redis, keys: Keys) -> dict[str, str]:
    return {
        name.decode(): value.decode()
        for name, value in redis.hgetall(keys.get_layout_key()).items()
    }


def read_layout(redis: Redis, keys: Keys) -> Layout | None:
    """Return the layout, or `None` until a process that reads the log has written it."""
    with translate_redis_errors():
        fields = _read_layout_fields(redis, keys)
    stored_format = int(fields.get("format", FORMAT))
    require_format(stored_format, "Redis")
    if "partitions" not in fields:
        return None
    needs_migration = stored_format < FORMAT or MIGRATING in fields
    return Layout(int(fields["partitions"]), needs_migration, fields.get("log") == KAFKA)


def read_stored_partition_count(redis: Redis, keys: Keys) -> int:
    """Return the partition count, or 0 until a process that reads the log has stored it."""
    layout = read_layout(redis, keys)
    return layout.partition_count if layout else 0


def can_be_rebuilt(redis: Redis, keys: Keys) -> bool:
    """Return whether the log is outside Redis, so that workers can restore data that Redis
    loses.
    """
    with translate_redis_errors():
        return _read_layout_fields(redis, keys).get("log") == KAFKA


def read_stored_positions(
    redis: Redis, keys: Keys, service_partitions: list[tuple[str, int]], field: str = "offset"
) -> Positions:
    """Return the checkpoint's `field` for each `(service, partition)` pair.

    `field` is `offset`, or `erased` for the offset after the last batch that erased a user.
    """
    with translate_redis_errors():
        pipeline = redis.pipeline(transaction=False)
        for service_partition in service_partitions:
            pipeline.hget(keys.get_checkpoint_key(*service_partition), field)
        return {
            service_partition: int(offset or 0)
            for service_partition, offset in zip(
                service_partitions, pipeline.execute(), strict=True
            )
        }
