"""A Kafka consumer group member that can resume from externally stored offsets."""

import logging
import math
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

from kafka import (
    ConsumerRebalanceListener,
    KafkaConsumer,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor

from rensou.log.base import LogGapError, Record, ResumeCallback, ResumePendingError, Topic
from rensou.log.checks import build_gap_error
from rensou.log.kafka_client import (
    CONNECT_TIMEOUT_MS,
    Client,
    create_client,
    translate_kafka_errors,
)
from rensou.log.kafka_topics import TopicInfo, get_topic_name
from rensou.settings import Settings

logger = logging.getLogger(__name__)

MAX_POLL_BYTES = 4 * 2**20
MAX_POLL_RECORDS = 4096
BROKER_CHECK_INTERVAL_SECONDS = 3.0
"""A reader checks that the brokers are reachable after this long without a response."""
_FETCH_TIMEOUT_MS = 100
_TOPIC_CHECK_INTERVAL_SECONDS = 1.0


def fetch_partition_bounds(
    consumer: Client, partitions: list[TopicPartition]
) -> dict[int, tuple[int, int]]:
    first = consumer.beginning_offsets(partitions, CONNECT_TIMEOUT_MS)
    end = consumer.end_offsets(partitions, CONNECT_TIMEOUT_MS)
    return {
        topic_partition.partition: (first[topic_partition], end[topic_partition])
        for topic_partition in partitions
    }


def get_committed_offset(commit: OffsetAndMetadata | None, topic_id: str) -> int | None:
    """Return the offset of `commit`, unless it was made for a deleted topic of the same name."""
    if commit is None or commit.offset < 0:
        return None
    is_stale = (commit.metadata or "").startswith("topic:") and commit.metadata[6:] != topic_id
    return None if is_stale else int(commit.offset)


class _Assignment(ConsumerRebalanceListener):  # type: ignore[misc]
    """Pauses newly assigned partitions until the reader has set their positions.

    The callbacks run on the client's network thread during `poll`. The `ResumeCallback` may block
    or fail, so it runs on the reader's thread instead. Partitions at or above `partition_limit`
    stay paused.
    """

    def __init__(self, consumer: Client, partition_limit: float) -> None:
        self._consumer, self._partition_limit = consumer, partition_limit
        self.partitions: set[int] = set()
        self.pending_seeks: set[int] = set()

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self.partitions, self.pending_seeks = set(), set()

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        for topic_partition in assigned:
            # This placeholder is never fetched. Without a position, the client would look one up.
            self._consumer.seek(topic_partition, 0)
        self.partitions = {p.partition for p in assigned if p.partition < self._partition_limit}
        self.pending_seeks = set(self.partitions)


class KafkaReader:
    """A `Reader` on Kafka. Only the offsets of its public methods include the base offset."""

    def __init__(
        self,
        settings: Settings,
        topic: Topic,
        group: str,
        resume: ResumeCallback | None,
        fetch_topic: Callable[[], TopicInfo],
    ) -> None:
        self._settings, self._group, self._get_resume_offset = settings, group, resume
        self._topic_name, self._fetch_topic = get_topic_name(settings, topic), fetch_topic
        self._uses_added_partitions = topic == Topic.EVENTS
        self._max_record_count = 8
        self._join_group(fetch_topic())

    def _join_group(self, info: TopicInfo) -> None:
        session_ms = int(self._settings.kafka_session * 1000)
        self._consumer = create_client(
            KafkaConsumer,
            self._settings,
            group_id=f"{self._settings.prefix}.{self._group}",
            session_timeout_ms=session_ms,
            # Members detect a rebalance from a heartbeat response.
            heartbeat_interval_ms=min(500, session_ms // 3),
            # Range assignment would give some members only the unused trailing partitions.
            partition_assignment_strategy=(RoundRobinPartitionAssignor, RangePartitionAssignor),
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            max_partition_fetch_bytes=2**19,
            fetch_max_bytes=MAX_POLL_BYTES,
            # A partition that has unread records when a fetch is sent waits for the next fetch.
            fetch_max_wait_ms=_FETCH_TIMEOUT_MS,
            metrics_enabled=False,
        )
        self._topic_info = info
        # The first check also loads the topic's metadata, without which a join assigns nothing.
        self._last_response_time = self._topic_checked_at = -math.inf
        # By partition: the offset that was out of range, and the end of the uncommitted records.
        self._rejected_offsets: dict[int, int] = {}
        self._uncommitted_end_offsets: dict[int, int] = {}
        partition_limit = math.inf if self._uses_added_partitions else info.partition_count
        self._assignment = _Assignment(self._consumer, partition_limit)
        self._consumer.subscribe([self._topic_name], listener=self._assignment)

    def poll(self, timeout: float) -> dict[int, list[Record]]:
        deadline = time.monotonic() + timeout
        with translate_kafka_errors():
            while True:
                if time.monotonic() - self._topic_checked_at > _TOPIC_CHECK_INTERVAL_SECONDS:
                    self._rejoin_if_recreated()
                    self._commit_positions()
                self._check_brokers()
                self._seek_new_partitions()
                remaining_ms = max(0.0, deadline - time.monotonic()) * 1000
                # The client restarts a join that completes while no poll is in progress.
                records_by_partition = self._fetch_records(
                    min(remaining_ms, _FETCH_TIMEOUT_MS)
                    if self.get_assigned_partitions()
                    else _FETCH_TIMEOUT_MS
                )
                if records_by_partition and self._is_from_same_topic(records_by_partition):
                    self._last_response_time = time.monotonic()
                    return records_by_partition
                if time.monotonic() >= deadline:
                    return {}

    def get_assigned_partitions(self) -> set[int]:
        return set(self._assignment.partitions)

    def rewind(self, partition: int) -> None:
        self._assignment.pending_seeks |= {partition} & self._assignment.partitions

    def commit(self, offsets: Mapping[int, int]) -> None:
        base_offset = self._topic_info.base_offset
        kafka_offsets = {
            p: end - base_offset
            for p, end in offsets.items()
            if p in self.get_assigned_partitions() and end >= base_offset
        }
        for partition, offset in kafka_offsets.items():
            if offset >= self._uncommitted_end_offsets.get(partition, math.inf):
                del self._uncommitted_end_offsets[partition]
        self._send_commit(kafka_offsets)

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=CONNECT_TIMEOUT_MS)

    def _send_commit(self, offsets: Mapping[int, int]) -> None:
        metadata = f"topic:{self._topic_info.id}"
        commits = {
            TopicPartition(self._topic_name, partition): OffsetAndMetadata(offset, metadata, -1)
            for partition, offset in offsets.items()
        }
        if commits:
            with suppress(errors.KafkaError):
                self._consumer.commit_async(commits)

    def _commit_positions(self) -> None:
        """Commit past transaction markers and aborted records, which the caller never receives.

        This also retries a failed commit.
        """
        if self._get_resume_offset:
            return
        committable_partitions = (
            self.get_assigned_partitions()
            - self._assignment.pending_seeks
            - self._uncommitted_end_offsets.keys()
        )
        positions = {}
        for partition in committable_partitions:
            # A rebalance on the network thread may revoke the partition at any time.
            with suppress(errors.IllegalStateError, KeyError):
                topic_partition = TopicPartition(self._topic_name, partition)
                positions[partition] = self._consumer.position(topic_partition, _FETCH_TIMEOUT_MS)
        self._send_commit({p: position for p, position in positions.items() if position})

    def _rejoin_if_recreated(self) -> bool:
        """Rejoin the group if the topic id has changed, and return whether it has.

        A changed topic id invalidates the client's positions.
        """
        info = self._fetch_topic()
        self._topic_checked_at = time.monotonic()
        if info.id == self._topic_info.id:
            return False
        stale_consumer = self._consumer
        self._join_group(info)
        with suppress(errors.KafkaError):
            stale_consumer.close(autocommit=False, timeout_ms=CONNECT_TIMEOUT_MS)
        return True

    def _is_from_same_topic(self, records_by_partition: dict[int, list[Record]]) -> bool:
        """Return whether the topic id is unchanged, and if so mark the records as uncommitted.

        The client fetches by name, so it reads a recreated topic from the deleted topic's position.
        """
        try:
            if self._rejoin_if_recreated():
                return False
        except BaseException:
            for partition in records_by_partition:
                self.rewind(partition)
            raise
        for partition, records in records_by_partition.items():
            self._uncommitted_end_offsets[partition] = (
                records[-1].offset + 1 - self._topic_info.base_offset
            )
        return True

    def _seek_new_partitions(self) -> None:
        for partition in sorted(self._assignment.pending_seeks):
            topic_partition = TopicPartition(self._topic_name, partition)
            try:
                offset = self._get_start_offset(topic_partition)
            except ResumePendingError:
                self._consumer.pause(topic_partition)
                continue
            self._consumer.seek(topic_partition, offset)
            self._consumer.resume(topic_partition)
            self._uncommitted_end_offsets.pop(partition, None)
            self._assignment.pending_seeks.discard(partition)

    def _get_start_offset(self, topic_partition: TopicPartition) -> int:
        if not self._get_resume_offset:
            return self._get_group_offset(topic_partition)
        partition = topic_partition.partition
        # An offset of an earlier generation precedes every record of this one.
        offset = max(self._get_resume_offset(partition) - self._topic_info.base_offset, 0)
        if self._rejected_offsets.pop(partition, None) == offset:
            first, end = fetch_partition_bounds(self._consumer, [topic_partition])[partition]
            if not first <= offset <= end and self._fetch_topic().id == self._topic_info.id:
                raise build_gap_error(self._topic_name, partition, offset, first, end)
        return offset

    def _get_group_offset(self, topic_partition: TopicPartition) -> int:
        """Return the committed offset if it is in range, else the partition's first offset."""
        commit = self._consumer.committed(
            topic_partition, metadata=True, timeout_ms=CONNECT_TIMEOUT_MS
        )
        offset = get_committed_offset(commit, self._topic_info.id)
        partition = topic_partition.partition
        first, end = fetch_partition_bounds(self._consumer, [topic_partition])[partition]
        if offset is None:
            return first
        if offset < first:
            logger.error(
                "offsets %d to %d of partition %d of %s were deleted before they were read, and "
                "any events among them are lost: resuming at offset %d",
                *(offset, first - 1, partition, self._topic_name, first),
            )
        elif offset > end:
            logger.error(
                "partition %d of %s ends at offset %d, before the committed offset %d: reading "
                "it again from offset %d",
                *(partition, self._topic_name, end, offset, first),
            )
        return offset if first <= offset <= end else first

    def _fetch_records(self, timeout_ms: float) -> dict[int, list[Record]]:
        # If a poll ends during a rebalance that a metadata update triggered, the client never
        # completes the rebalance and stops fetching.
        if self._consumer._coordinator.rejoining:
            self._consumer._coordinator.request_rejoin()
        try:
            batches = self._consumer.poll(timeout_ms, self._max_record_count)
        except errors.LogTruncationError as error:
            if self._rejoin_if_recreated():
                return {}
            if self._get_resume_offset:
                raise LogGapError(
                    f"the log is shorter than the stored offset: Kafka has lost records of "
                    f"{self._topic_name} that were already read"
                ) from error
            self._assignment.pending_seeks |= self._assignment.partitions
            return {}
        except errors.OffsetOutOfRangeError as error:
            if not self._rejoin_if_recreated():
                for topic_partition, offset in error.args[0].items():
                    self._rejected_offsets[topic_partition.partition] = offset
                    self.rewind(topic_partition.partition)
            return {}
        records_by_partition = {
            topic_partition.partition: [
                _build_record(message, self._topic_info.base_offset) for message in messages
            ]
            for topic_partition, messages in batches.items()
        }
        if records_by_partition:
            # The client limits compressed bytes only, so limit the record count by record size.
            max_record_bytes = max(
                len(record.value) for records in records_by_partition.values() for record in records
            )
            self._max_record_count = max(
                1,
                min(
                    2 * self._max_record_count,
                    MAX_POLL_RECORDS,
                    MAX_POLL_BYTES // (max_record_bytes + 1),
                ),
            )
        return records_by_partition

    def _check_brokers(self) -> None:
        """Raise during an outage, which the client's `poll` treats like an idle topic."""
        if time.monotonic() - self._last_response_time > BROKER_CHECK_INTERVAL_SECONDS:
            topic_partition = TopicPartition(
                self._topic_name, min(self.get_assigned_partitions(), default=0)
            )
            self._consumer.end_offsets([topic_partition], CONNECT_TIMEOUT_MS)
            self._last_response_time = time.monotonic()


def _build_record(message: Client, base_offset: int) -> Record:
    # An external producer may omit the value or the timestamp.
    seconds = message.timestamp / 1000 if message.timestamp >= 0 else time.time()
    return Record(base_offset + message.offset, seconds, bytes(message.value or b""))
