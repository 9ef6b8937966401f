"""Bounds the size of Rensou's topics and erases forgotten users from them, in a worker thread.

Each partition gets a snapshot every third of `erasure_period`, whether or not a user was forgotten.
The schedule therefore needs no state except the time of the last snapshot. The first snapshot to
start after a `forget` replaces every record of the user. The next one also moves the start of each
topic past the segment that contained them, which the broker then removes from its disk.
"""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from rensou.errors import RensouError, UnavailableError
from rensou.log.base import LOG_GROUPS, Record, Topic
from rensou.log.kafka import KafkaLog
from rensou.log.kafka_snapshots import (
    Snapshot,
    SnapshotAbortedError,
    SnapshotWriter,
    find_latest_snapshot,
    get_state_partition,
)
from rensou.log.kafka_topics import TopicInfo
from rensou.log.kafka_truncation import delete_dead_letters, delete_relayed_events, truncate_topic
from rensou.store.partition import PartitionStore
from rensou.worker.snapshot import StateCopier
from rensou.worker.trimming import Trimmer

logger = logging.getLogger(__name__)

MIN_LOG_BYTES = 32 * 2**20
"""A log partition is compacted early once it exceeds both this size and twice its snapshot's."""
_CHECK_INTERVAL_SECONDS = 1.0
_GRACE_PERIOD_SECONDS = 600.0
_MAX_RETRY_DELAY_SECONDS = 3600.0
_ERROR_LOG_INTERVAL_SECONDS = 3600.0

_Bounds = dict[int, tuple[int, int]]


class _Failure(NamedTuple):
    retry_at: float
    retry_delay: float
    message: str | None
    """Set if only the operator can correct the cause."""


class Compactor:
    def __init__(
        self,
        log: KafkaLog,
        service: str,
        get_store: Callable[[int], PartitionStore],
        trimmer: Trimmer,
    ) -> None:
        self.problem: str | None = None
        """The reason that records cannot be deleted, if the operator must correct it."""
        self._log, self._service, self._get_store, self._trimmer = log, service, get_store, trimmer
        self._erasure_period = log.settings.erasure_period
        self._partitions: list[int] = []
        self._record_counts: Counter[int] = Counter()
        self._record_bytes: Counter[int] = Counter()
        self._snapshot_cache: dict[int, tuple[object, Snapshot | None]] = {}
        self._failures: dict[tuple[str, int], _Failure] = {}
        self._logged_at: dict[str, float] = {}
        self._overdue_since: dict[tuple[str, int], float] = {}
        self._probed_partitions: set[int] = set()
        self._inputs_truncated_at = -math.inf
        self._closed = threading.Event()
        self._executor = ThreadPoolExecutor(1, "compactor")
        self._job = self._executor.submit(self._run_until_closed)

    def set_partitions(self, partitions: Collection[int]) -> None:
        """Set the partitions that the worker owns. Raises the error that ended the thread."""
        self._partitions = sorted(partitions)
        if self._job.done():
            self._job.result()

    def count_records(self, partition: int, records: Sequence[Record]) -> None:
        """Sample the sizes of `records`, from which the size of the partition is estimated."""
        self._record_counts[partition] += len(records)
        self._record_bytes[partition] += sum(len(record.value) for record in records)

    def close(self) -> None:
        self._closed.set()
        self._executor.shutdown()

    def _run_until_closed(self) -> None:
        while not self._closed.wait(min(_CHECK_INTERVAL_SECONDS, self._erasure_period / 12)):
            if self._partitions:
                self._run_step("partitions", 0, self._compact_partitions)
            is_due = time.monotonic() - self._inputs_truncated_at >= self._erasure_period / 6
            # Only one worker truncates the events and dead-letter topics.
            if is_due and self._service == LOG_GROUPS[0] and 0 in self._partitions:
                before_time = time.time() - self._erasure_period / 2
                results = [
                    self._run_step("events", 0, partial(delete_relayed_events, self._log)),
                    self._run_step("dead", 0, partial(delete_dead_letters, self._log, before_time)),
                ]
                if all(results):
                    self._inputs_truncated_at = time.monotonic()
            self.problem = next((f.message for f in self._failures.values() if f.message), None)

    def _run_step(self, step_name: str, partition: int, step: Callable[[], None]) -> bool:
        """Run `step` unless it is backing off after a failure. Returns whether it succeeded."""
        key, message = (step_name, partition), None
        failure = self._failures.get(key)
        if self._closed.is_set() or (failure and time.monotonic() < failure.retry_at):
            return False
        try:
            step()
        except (UnavailableError, SnapshotAbortedError) as error:
            logger.debug("%s will retry the compaction of %s: %s", self._service, key, error)
        except RensouError as error:
            message = f"forgotten users stay readable in Kafka, and its topics grow: {error}"
            self._log_error(message)
        else:
            self._failures.pop(key, None)
            return True
        # Only a failed snapshot is expensive to retry, since it leaves unused records in Kafka.
        limit = min(
            _MAX_RETRY_DELAY_SECONDS if step_name == "snapshot" else 30.0, self._erasure_period / 12
        )
        delay = min(2 * failure.retry_delay if failure else _CHECK_INTERVAL_SECONDS, limit)
        self._failures[key] = _Failure(time.monotonic() + delay, delay, message)
        return False

    def _log_error(self, message: str) -> None:
        if time.monotonic() - self._logged_at.get(message, -math.inf) > _ERROR_LOG_INTERVAL_SECONDS:
            self._logged_at[message] = time.monotonic()
            logger.error("%s", message)

    def _compact_partitions(self) -> None:
        partitions = self._partitions
        for step_name, partition in list(self._failures):
            if step_name in ("truncate", "snapshot") and partition not in partitions:
                del self._failures[step_name, partition]
        state, state_bounds = self._log.fetch_bounds(Topic.STATE)
        log, log_bounds = self._log.fetch_bounds(Topic.LOG)
        for partition in partitions:
            snapshots = {
                service: self._find_snapshot(service, partition, state, state_bounds)
                for service in LOG_GROUPS
            }
            first, end = log_bounds[partition]
            truncate = partial(
                self._truncate_partition, partition, snapshots, state_bounds, log, first
            )
            is_truncated = self._run_step("truncate", partition, truncate)
            snapshot = snapshots[self._service]
            is_expired = self._get_snapshot_age(snapshot) >= self._erasure_period / 3
            # More snapshots would only fill the disk while the old ones cannot be deleted.
            is_due = is_truncated and (
                is_expired or self._is_log_oversized(partition, snapshot, end)
            )
            cannot_rebuild = (snapshot.log_offset if snapshot else 0) < first
            if end and (is_due or cannot_rebuild) and partition in self._partitions:
                write = partial(self._write_snapshot, partition, first, is_expired)
                self._run_step("snapshot", partition, write)
            if first < end:
                self._report_overdue(partition, snapshots)

    def _find_snapshot(
        self, service: str, partition: int, state: TopicInfo, state_bounds: _Bounds
    ) -> Snapshot | None:
        index = get_state_partition(service, partition)
        first, end = state_bounds[index]
        version = state.id, first, end
        if index not in self._snapshot_cache or self._snapshot_cache[index][0] != version:
            snapshot = find_latest_snapshot(self._log, index) if first < end else None
            self._snapshot_cache[index] = version, snapshot
        return self._snapshot_cache[index][1]

    def _get_snapshot_age(self, snapshot: Snapshot | None) -> float:
        generation = self._log.catalog.generation
        return time.time() - (snapshot.started_at if snapshot else generation.created_at)

    def _is_log_oversized(self, partition: int, snapshot: Snapshot | None, log_end: int) -> bool:
        offset, state_bytes = (snapshot.log_offset, snapshot.byte_count) if snapshot else (0, 0)
        mean_bytes = self._record_bytes[partition] / max(self._record_counts[partition], 1)
        return (log_end - offset) * mean_bytes > max(MIN_LOG_BYTES, 2 * state_bytes)

    def _report_overdue(self, partition: int, snapshots: dict[str, Snapshot | None]) -> None:
        """Log an error if another service's snapshot is older than `erasure_period`.

        A grace period allows for the snapshot that follows a restart or a partition's first record.
        """
        now = time.monotonic()
        for service, snapshot in snapshots.items():
            key = service, partition
            if service == self._service or self._get_snapshot_age(snapshot) <= self._erasure_period:
                self._overdue_since.pop(key, None)
            elif now - self._overdue_since.setdefault(key, now) > min(
                _GRACE_PERIOD_SECONDS, self._erasure_period
            ):
                self._log_error(
                    f"forgotten users stay readable in Kafka: {service} has written no snapshot "
                    f"of partition {partition} within --erasure-period"
                )

    def _truncate_partition(
        self,
        partition: int,
        snapshots: dict[str, Snapshot | None],
        state_bounds: _Bounds,
        log: TopicInfo,
        log_first: int,
    ) -> None:
        """Delete the service's older snapshots, and the log records that all snapshots cover."""
        service_snapshot = snapshots[self._service]
        if (
            service_snapshot
            and service_snapshot.start_offset > state_bounds[service_snapshot.state_partition][0]
        ):
            offsets = {service_snapshot.state_partition: service_snapshot.start_offset}
            truncate_topic(self._log, Topic.STATE, service_snapshot.topic_id, offsets)
        offset = min(snapshot.log_offset if snapshot else 0 for snapshot in snapshots.values())
        # The first call may delete nothing, but reports a missing permission at startup.
        if offset > log_first or partition not in self._probed_partitions:
            offsets = {partition: max(offset, log_first) - log.base_offset}
            truncate_topic(self._log, Topic.LOG, log.id, offsets)
            self._probed_partitions.add(partition)

    def _write_snapshot(self, partition: int, log_first: int, rolls_segment: bool) -> None:
        store = self._get_store(partition)
        if store.read_checkpoint().offset < max(log_first, 1):
            # The worker has yet to restore the partition, or to move to a recreated topic.
            return
        if rolls_segment:
            # A broker closes a segment older than `segment.ms` only when a record arrives.
            self._log.append(Topic.LOG, [(partition, b"")])
        writer = SnapshotWriter(self._log, get_state_partition(self._service, partition))

        def write_page(page: bytes) -> None:
            if self._closed.is_set():
                raise SnapshotAbortedError("the worker is stopping")
            writer.write_page(page)

        try:
            pin_change_log = partial(self._trimmer.pin_change_log, partition)
            offset = StateCopier(store, write_page, pin_change_log).copy_state()
        finally:
            self._trimmer.unpin_change_log(partition)
        if offset > self._log.get_bounds(Topic.LOG)[partition][1]:
            raise SnapshotAbortedError("the stored offset is past the end of the log")
        writer.commit(offset)
