"""The worker's main loop: consumes the log, writes batches and trims the change log."""

import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import msgspec

from rensou import metrics
from rensou.backends import Backends
from rensou.errors import UnavailableError
from rensou.events.validated import Event, decode_log_record
from rensou.events.writing import convert_to_wire_fields
from rensou.log import Reader, Record, Topic
from rensou.store.dead_letters import Letter
from rensou.store.fence import FencedError, FencedJob, run_fenced_jobs
from rensou.store.layout import read_stored_positions
from rensou.store.members import HeartbeatPublisher
from rensou.store.partition import PartitionStore
from rensou.worker.batch import ERASURE_EVENT_TYPES, Batch, EventRange
from rensou.worker.fold import DerivedIndex, Fold, PartitionState
from rensou.worker.trimming import Trimmer

if TYPE_CHECKING:
    from rensou.worker.compaction import Compactor
    from rensou.worker.recovery import Recovery

logger = logging.getLogger(__name__)

# Redis blocks other clients while it runs a batch. Each user in a batch costs four commands, so a
# lagging worker catches up faster with large batches.
MAX_BATCH_EVENTS = 50_000
_COMMIT_INTERVAL_SECONDS = 0.25
_THREAD_COUNT = 2
_MIN_PARALLEL_BYTES = 50_000


class Worker:
    def __init__(
        self,
        backends: Backends,
        service: str,
        fold: Fold,
        derived_index: DerivedIndex | None = None,
    ) -> None:
        self.service = service
        self.problem: str | None = "starting"
        self._backends, self._fold, self._derived_index = backends, fold, derived_index
        self._allow_oom = not backends.settings.kafka
        self._states: dict[int, PartitionState] = {}
        self._trimmer = Trimmer(backends, service)
        self._executor = ThreadPoolExecutor(_THREAD_COUNT, service)
        self._recovery: Recovery | None = None
        self._compactor: Compactor | None = None

    def run(self, stop: threading.Event) -> None:
        """Run until `stop` is set. Raises non-retryable errors, such as `LogGapError`."""
        backends = self._backends
        if not (
            reader := backends.join_consumer_group(
                Topic.LOG, self.service, stop, self._load_resume_offset
            )
        ):
            return
        heartbeat = HeartbeatPublisher(backends.redis, backends.keys, self.service)
        last_commit_time = 0.0
        try:
            if backends.settings.kafka:
                self._start_kafka_tasks()
            while not stop.is_set():
                try:
                    if time.monotonic() - last_commit_time > _COMMIT_INTERVAL_SECONDS:
                        self._trim_and_commit(reader)
                        last_commit_time = time.monotonic()
                    self._poll_and_process(reader)
                    is_restoring = self._recovery and self._recovery.is_restoring
                    self.problem = "restoring a snapshot" if is_restoring else None
                except UnavailableError as error:
                    self._handle_outage(reader, error)
                    stop.wait(0.3)
                compaction_problem = self._compactor.problem if self._compactor else None
                heartbeat.member.problem = self.problem or compaction_problem
        finally:
            self._executor.shutdown()
            reader.close()
            if self._recovery and self._compactor:
                self._recovery.close()
                self._compactor.close()
            heartbeat.close()

    def _start_kafka_tasks(self) -> None:
        # Imported here, so that a worker on Redis Streams does not load the Kafka client.
        from rensou.log.kafka import KafkaLog
        from rensou.worker.compaction import Compactor
        from rensou.worker.recovery import Recovery

        log = self._backends.log
        assert isinstance(log, KafkaLog)
        self._recovery = Recovery(log, self._get_store, self._derived_index)
        self._compactor = Compactor(log, self.service, self._get_store, self._trimmer)

    def _handle_outage(self, reader: Reader, error: UnavailableError) -> None:
        if self.problem != str(error):
            logger.warning("%s is waiting: %s", self.service, error)
        self.problem = str(error)
        metrics.OUTAGES.labels(self.service).inc()
        # A write that timed out may have been applied, so the offsets are read from Redis again.
        for partition in reader.get_assigned_partitions():
            reader.rewind(partition)

    def _get_store(self, partition: int) -> PartitionStore:
        redis, keys = self._backends.redis, self._backends.keys
        return PartitionStore(redis, keys, self.service, partition, self._allow_oom)

    def _load_resume_offset(self, partition: int) -> int:
        self._backends.ensure_layout()
        if self._recovery:
            previous = self._states.get(partition)
            self._recovery.prepare_partition(partition, previous.offset if previous else 0)
        state = self._states[partition] = PartitionState.read_from_store(self._get_store(partition))
        self._trimmer.reset_partition(partition, state.offset)
        return state.offset

    def _poll_and_process(self, reader: Reader) -> None:
        records_by_partition = reader.poll(_COMMIT_INTERVAL_SECONDS)
        if self._compactor:
            for partition, records in records_by_partition.items():
                self._compactor.count_records(partition, records)
        if (
            sum(
                len(record.value) for records in records_by_partition.values() for record in records
            )
            < _MIN_PARALLEL_BYTES
        ):
            fenced_partitions = self._process_records(records_by_partition)
        else:
            # With threads, Redis runs one partition's batch while the next one is computed.
            jobs = [
                self._executor.submit(self._process_records, {p: records_by_partition[p]})
                for p in records_by_partition
            ]
            wait(jobs)
            fenced_partitions = [partition for job in jobs for partition in job.result()]
        for partition in fenced_partitions:
            reader.rewind(partition)

    def _process_records(self, records_by_partition: dict[int, list[Record]]) -> list[int]:
        """Apply the records, and return the partitions that were fenced and must be reread.

        The partitions share their round trips to Redis.
        """
        try:
            for event_ranges in zip_longest(
                *(
                    self._decode_event_ranges(p, records)
                    for p, records in records_by_partition.items()
                )
            ):
                self._write_batches(
                    [
                        self._build_batch(p, event_range)
                        for p, event_range in zip(records_by_partition, event_ranges, strict=True)
                        if event_range
                    ]
                )
        except FencedError:
            return list(records_by_partition)
        return []

    def _decode_event_ranges(self, partition: int, records: list[Record]) -> Iterator[EventRange]:
        events: list[Event] = []
        oldest_sent_at = float("inf")
        for record in records:
            try:
                # An empty record only makes a broker start a new segment.
                sent_at, decoded_events = (
                    decode_log_record(record.value) if record.value else (record.time, [])
                )
                events += decoded_events
                oldest_sent_at = min(oldest_sent_at, sent_at)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                text = record.value.decode(errors="replace")
                self._write_dead_letters(
                    [(f"{partition}-{record.offset}", text, f"not a batch: {error}")]
                )
            if len(events) >= MAX_BATCH_EVENTS or record is records[-1]:
                yield EventRange(events, record.offset + 1, min(oldest_sent_at, record.time))
                events, oldest_sent_at = [], float("inf")

    def _build_batch(self, partition: int, event_range: EventRange) -> Batch:
        store, state = self._get_store(partition), self._states[partition]
        if any(event.type in ERASURE_EVENT_TYPES for event in event_range.events):
            # The worker that rebuilds an emptied Redis generates a new tombstone secret.
            offset, state = state.offset, PartitionState.read_from_store(store)
            if state.offset != offset:
                raise FencedError
            self._states[partition] = state
        return Batch(store, state, self._fold, self._derived_index, event_range)

    def _write_batches(self, batches: list[Batch]) -> None:
        for batch, replies in zip(
            batches, self._run_jobs([b.read_job for b in batches]), strict=True
        ):
            if replies is None:
                raise FencedError
            batch.apply_events(replies)
            self._update_dead_letters(batch)
        write_replies = self._run_jobs([batch.build_write_job() for batch in batches])
        for batch, replies in zip(batches, write_replies, strict=True):
            if replies is not None:
                self._record_written_batch(batch)
        if None in write_replies:
            raise FencedError

    def _run_jobs(self, jobs: list[FencedJob]) -> list[list[Any] | None]:
        return run_fenced_jobs(self._backends.redis, jobs, self._allow_oom)

    def _update_dead_letters(self, batch: Batch) -> None:
        batch_id = f"{batch.partition}-{self._states[batch.partition].offset}"
        self._write_dead_letters(
            [
                (
                    f"{batch_id}-{index}",
                    msgspec.json.encode(convert_to_wire_fields(event)).decode(),
                    f"{type(error).__name__}: {error}"[:300],
                )
                for index, event, error in batch.failures
            ]
        )
        for user in batch.erased_users:
            self._backends.dead_letters.forget_user(self.service, user)

    def _record_written_batch(self, batch: Batch) -> None:
        events, end_offset, _ = batch.event_range
        self._states[batch.partition].offset = end_offset
        self._trimmer.record_entry(batch.partition, end_offset, batch.change_log_bytes)
        applied_count = len(events) - batch.ignored_count - len(batch.failures)
        metrics.APPLIED.labels(self.service, "applied").inc(applied_count)
        if batch.ignored_count:
            metrics.APPLIED.labels(self.service, "ignored").inc(batch.ignored_count)
        metrics.BATCH_SIZE.labels(self.service).observe(len(events))

    def _write_dead_letters(self, failures: list[tuple[str, str, str]]) -> None:
        if failures:
            self._backends.dead_letters.add_letters(
                [
                    Letter(f"{self.service}-{letter_id}", self.service, time.time(), error, event)
                    for letter_id, event, error in failures
                ]
            )
            metrics.APPLIED.labels(self.service, "dead").inc(len(failures))

    def _trim_and_commit(self, reader: Reader) -> None:
        """Rewind partitions whose stored offset has changed, trim the change logs, and commit."""
        assigned_partitions = [
            (self.service, p) for p in reader.get_assigned_partitions() if p in self._states
        ]
        stored_offsets, offsets = (
            read_stored_positions(self._backends.redis, self._backends.keys, assigned_partitions),
            {},
        )
        for (_, partition), offset in stored_offsets.items():
            if offset == self._states[partition].offset:
                offsets[partition] = offset
            else:
                reader.rewind(partition)
        reader.commit(self._trimmer.trim_change_logs(offsets))
        if self._recovery and self._compactor:
            self._compactor.set_partitions(offsets)
            if not self._recovery.mark_caught_up(offsets):
                # An emptied Redis also needs its layout, even if no offset has changed.
                self._backends.ensure_layout()
