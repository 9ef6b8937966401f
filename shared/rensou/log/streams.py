"""The Redis Streams backend, which retains a record until every worker has stored its effects."""

import logging
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any
from uuid import uuid4

from rensou.errors import UnavailableError
from rensou.log import streams_lua as lua
from rensou.log.base import LOG_GROUPS, LogFullError, Reader, Record, ResumeCallback, Topic
from rensou.log.checks import build_gap_error, check_records
from rensou.settings import Settings
from rensou.store.connection import Redis, is_cluster, translate_redis_errors
from rensou.store.keys import Keys

logger = logging.getLogger(__name__)

LEASE_SECONDS = 3.0
"""The partitions of a dead member are reassigned after this long."""
MAX_POLL_INTERVAL_SECONDS = 300.0
"""A live member that has not polled for this long also loses its partitions."""
MAX_POLL_BYTES = 4 * 2**20
MAX_POLL_RECORDS = 2000
_MAX_BLOCK_SECONDS = 0.25


class StreamsLog:
    def __init__(self, settings: Settings, redis: Redis) -> None:
        self.redis = redis
        self.keys = Keys(settings.prefix)
        self._backlog_mb = settings.backlog_mb
        self._partition_count = settings.partitions
        self._partition_count = self.run_script(lua.CREATE)

    def run_script(self, script: str, *arguments: object, group: str = "") -> Any:
        keys = [self.keys.get_log_state_key(), self.keys.get_log_members_key(group)]
        keys += map(self.keys.get_log_stream_key, range(self._partition_count))
        with translate_redis_errors():
            return self.redis.eval(script, len(keys), *keys, self._partition_count, *arguments)

    def read_state_fields(self, *fields: str) -> list[int]:
        with translate_redis_errors():
            return [
                int(value or 0) for value in self.redis.hmget(self.keys.get_log_state_key(), fields)
            ]

    def get_partition_count(self, topic: Topic) -> int:
        if topic != Topic.LOG:
            raise ValueError(f"Redis Streams has no topic {topic}")
        return self._partition_count

    def append(self, topic: Topic, records: Sequence[tuple[int, bytes]]) -> dict[int, int]:
        check_records(records, self.get_partition_count(topic))
        if not records:
            return {}
        end_offsets = self.run_script(
            lua.APPEND, self._backlog_mb * 2**20, *chain.from_iterable(records)
        )
        if end_offsets is None:
            raise LogFullError(f"the log is full: the backlog limit is {self._backlog_mb} MB")
        return {partition: end for (partition, _), end in zip(records, end_offsets, strict=True)}

    def get_bounds(self, topic: Topic) -> dict[int, tuple[int, int]]:
        partitions = range(self.get_partition_count(topic))
        offsets = self.read_state_fields(
            *(f"{name}:{p}" for p in partitions for name in ("first", "end"))
        )
        return {p: (offsets[2 * p], offsets[2 * p + 1]) for p in partitions}

    def create_reader(
        self, topic: Topic, group: str, resume: ResumeCallback | None = None
    ) -> Reader:
        return StreamsReader(self, self.get_partition_count(topic), group, resume)

    def close(self) -> None:
        """Do nothing, since the caller owns the Redis connection."""


class StreamsReader:
    """A `Reader` on Redis Streams.

    Each of the n live members is assigned every n-th partition, by the rank of its member id.
    """

    def __init__(
        self, log: StreamsLog, partition_count: int, group: str, resume: ResumeCallback | None
    ) -> None:
        self._log = log
        self._partitions = range(partition_count)
        self._group = group
        self._get_resume_offset = resume or self._read_committed_offset
        self._member_id = uuid4().hex.encode()
        self._epoch = b""
        self._assigned_partitions: set[int] = set()
        self._positions: dict[int, int] = {}
        self._last_poll_time = time.monotonic()
        self._closed = threading.Event()
        self._heartbeat_thread = threading.Thread(
            target=self._run_heartbeat_loop, name=f"lease {group}", daemon=True
        )
        self._heartbeat_thread.start()

    def poll(self, timeout: float) -> dict[int, list[Record]]:
        self._last_poll_time = time.monotonic()
        deadline = self._last_poll_time + timeout
        while True:
            for partition in self._assigned_partitions - self._positions.keys():
                self._positions[partition] = self._get_resume_offset(partition)
            records_by_partition = self._read_records()
            if records_by_partition is None:
                continue
            records_by_partition = records_by_partition or self._wait_for_records(
                min(_MAX_BLOCK_SECONDS, deadline - time.monotonic())
            )
            for partition, records in records_by_partition.items():
                self._positions[partition] = records[-1].offset + 1
            if records_by_partition or time.monotonic() >= deadline:
                return records_by_partition

    def get_assigned_partitions(self) -> set[int]:
        return set(self._assigned_partitions)

    def rewind(self, partition: int) -> None:
        self._positions.pop(partition, None)

    def commit(self, offsets: Mapping[int, int]) -> None:
        # An offset beyond this reader's position predates a data loss in Redis, and committing it
        # would delete unread records.
        valid_offsets = [
            (p, offset) for p, offset in offsets.items() if offset <= self._positions.get(p, -1)
        ]
        if valid_offsets:
            with suppress(UnavailableError):
                group_names = " ".join(LOG_GROUPS)
                self._log.run_script(
                    lua.COMMIT, self._epoch, self._group, group_names, *chain(*valid_offsets)
                )

    def close(self) -> None:
        self._closed.set()
        self._heartbeat_thread.join()
        self._assigned_partitions = set()
        with suppress(UnavailableError), translate_redis_errors():
            self._log.redis.zrem(self._log.keys.get_log_members_key(self._group), self._member_id)

    def _read_committed_offset(self, partition: int) -> int:
        return max(
            self._log.read_state_fields(
                f"committed:{self._group}:{partition}", f"first:{partition}"
            )
        )

    def _renew_lease(self) -> None:
        self._log.run_script(
            lua.RENEW, self._member_id, int(LEASE_SECONDS * 1000), group=self._group
        )

    def _run_heartbeat_loop(self) -> None:
        # This runs in a thread, so that the lease does not expire during a slow batch.
        while not self._closed.wait(LEASE_SECONDS / 3):
            if time.monotonic() - self._last_poll_time < MAX_POLL_INTERVAL_SECONDS:
                with suppress(UnavailableError):
                    self._renew_lease()

    def _read_records(self) -> dict[int, list[Record]] | None:
        """Return the records at the current positions, or `None` if stale positions were reset."""
        positions = list(self._positions.items())
        epoch, members, partition_replies = self._log.run_script(
            lua.READ, MAX_POLL_BYTES, MAX_POLL_RECORDS, *chain(*positions), group=self._group
        )
        if self._member_id not in members:
            self._positions.clear()
            self._renew_lease()
            return None
        assigned_partitions = set(
            self._partitions[sorted(members).index(self._member_id) :: len(members)]
        )
        if (epoch, assigned_partitions) != (self._epoch, self._assigned_partitions):
            retained_partitions = assigned_partitions if epoch == self._epoch else set()
            self._positions = {p: offset for p, offset in positions if p in retained_partitions}
            self._epoch, self._assigned_partitions = epoch, assigned_partitions
            return None
        records = {}
        for (partition, offset), (first, end, entries) in zip(
            positions, partition_replies, strict=True
        ):
            if not first <= offset <= end:
                # Another member may have advanced the stored offset, which is not a gap.
                self.rewind(partition)
                if self._get_resume_offset(partition) != offset:
                    return None
                if offset < first and is_cluster(self._log.redis):
                    self._skip_lost_records(partition, offset, first)
                    return None
                raise build_gap_error("the log in Redis", partition, offset, first, end)
            if entries:
                records[partition] = [
                    _build_record(entry_id, *fields) for entry_id, fields in entries
                ]
        return records

    def _skip_lost_records(self, partition: int, offset: int, first: int) -> None:
        """Resume at `first` after the group's state shard has failed over to a stale replica."""
        logger.error(
            "a Redis failover has lost the writes of %s for partition %d, offsets %d to %d, which "
            "the log no longer retains: send the latest events again",
            self._group,
            partition,
            offset,
            first - 1,
        )
        self._positions[partition] = first

    def _wait_for_records(self, timeout: float) -> dict[int, list[Record]]:
        """Block for new records. Return at most one per partition, since its size is unknown."""
        if timeout <= 0 or not self._positions:
            time.sleep(max(timeout, 0))
            return {}
        partition_by_key = {
            self._log.keys.get_log_stream_key(p).encode(): p for p in self._positions
        }
        start_ids = {key: f"{self._positions[p]}-0" for key, p in partition_by_key.items()}
        with translate_redis_errors():
            reply = self._log.redis.xread(start_ids, count=1, block=int(timeout * 1000) + 1)
        records = {
            partition_by_key[key]: _build_record(entry_id, *fields.popitem())
            for key, [(entry_id, fields)] in reply
        }
        return {p: [record] for p, record in records.items() if record.offset == self._positions[p]}


def _build_record(entry_id: bytes, milliseconds: bytes, value: bytes) -> Record:
    return Record(int(entry_id.partition(b"-")[0]), int(milliseconds) / 1000, value)
