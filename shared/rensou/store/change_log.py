"""The change log: a Redis stream of the records that each batch changed, for followers.

An entry's id is the log offset after its batch, and its `start` is the offset before. A follower's
position is therefore a log offset, and a missing entry is detectable.
"""

import time

import msgspec

from rensou.errors import UnavailableError
from rensou.store.connection import Redis, is_cluster, read_replication_ids, translate_redis_errors
from rensou.store.fence import Command
from rensou.store.keys import Keys
from rensou.store.layout import Positions

_MAX_ENTRIES_PER_READ = 64
_CLUSTER_POLL_INTERVAL_SECONDS = 0.005


class ChangeLogEntry(msgspec.Struct, array_like=True):
    start: int
    end: int
    send_time: float
    """The time at which ingest sent the oldest event of the batch."""
    records: list[bytes]


_decode_entry = msgspec.msgpack.Decoder(ChangeLogEntry).decode


def build_append_command(key: str, entry: ChangeLogEntry) -> Command:
    return "XADD", key, f"{entry.end}-0", "entry", msgspec.msgpack.encode(entry)


def build_trim_command(key: str, position: int) -> Command:
    """Return the command that deletes the entries that a follower at `position` has applied."""
    return "XTRIM", key, "MINID", f"{position}-1"


class ChangeLogReader:
    def __init__(self, redis: Redis, keys: Keys) -> None:
        self.redis, self.keys = redis, keys
        self._replication_ids: frozenset[str] | None = None

    def begin_snapshot(self) -> None:
        """Record the replication ids, so that `read_entries` can detect a later restart or
        failover.

        Call this before reading the positions and the records of a snapshot.
        """
        self._replication_ids = read_replication_ids(self.redis)

    def read_entries(
        self, positions: Positions, timeout: float
    ) -> dict[tuple[str, int], list[ChangeLogEntry]]:
        """Return the entries after `positions`, blocking for up to `timeout` seconds until one
        exists.

        Raise `UnavailableError` once if Redis has restarted or failed over since the last
        `read_entries` or `begin_snapshot`. Offsets cannot reveal that: a change log that was rolled
        back may have reached the same offset again, while the caller has records that Redis has
        lost.
        """
        service_partition_by_key = {
            self.keys.get_change_log_key(*service_partition): service_partition
            for service_partition in positions
        }
        last_id_by_key = {
            key: f"{positions[service_partition]}-0"
            for key, service_partition in service_partition_by_key.items()
        }
        with translate_redis_errors():
            if is_cluster(self.redis):
                streams = self._poll_cluster(last_id_by_key, timeout)
            else:
                streams = self.redis.xread(
                    last_id_by_key, _MAX_ENTRIES_PER_READ, max(1, int(timeout * 1000))
                )
        previous_ids, self._replication_ids = (
            self._replication_ids,
            read_replication_ids(self.redis),
        )
        if previous_ids not in (None, self._replication_ids):
            raise UnavailableError("Redis has restarted or failed over, and may have lost writes")
        return {
            service_partition_by_key[key.decode()]: [
                _decode_entry(fields[b"entry"]) for _, fields in entries
            ]
            for key, entries in streams or ()
        }

    def _poll_cluster(
        self, last_id_by_key: dict[str, str], timeout: float
    ) -> list[tuple[bytes, list[tuple[bytes, dict[bytes, bytes]]]]]:
        """Poll the streams, because Redis Cluster cannot block on keys in several hash slots."""
        deadline = time.monotonic() + timeout
        while True:
            pipeline = self.redis.pipeline(transaction=False)
            for key, last_id in last_id_by_key.items():
                pipeline.xrange(key, f"({last_id}", count=_MAX_ENTRIES_PER_READ)
            replies = zip(last_id_by_key, pipeline.execute(), strict=True)
            streams = [(key.encode(), entries) for key, entries in replies if entries]
            if streams or time.monotonic() > deadline:
                return streams
            time.sleep(_CLUSTER_POLL_INTERVAL_SECONDS)

    def is_trimmed_to(self, positions: Positions) -> bool:
        """Return whether every entry up to `positions` has been trimmed."""
        with translate_redis_errors():
            return not any(
                self.redis.xrange(
                    self.keys.get_change_log_key(*service_partition), "-", f"{position}-0", count=1
                )
                for service_partition, position in positions.items()
            )
