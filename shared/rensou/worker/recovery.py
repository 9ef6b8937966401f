"""Restores a worker's partitions to a state from which the Kafka log can be resumed."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from rensou.errors import UnavailableError
from rensou.log.base import LogGapError, ResumePendingError, Topic
from rensou.log.kafka import KafkaLog
from rensou.log.kafka_snapshots import (
    Snapshot,
    find_latest_snapshot,
    get_state_partition,
    read_pages,
)
from rensou.log.kafka_topics import TopicAccessError, TopicInfo, get_topic_name
from rensou.store import change_log
from rensou.store.caught_up import begin_catch_up, clear_caught_up, finish_catch_up
from rensou.store.connection import translate_redis_errors
from rensou.store.dead_letters import DeadLetters
from rensou.store.fence import Command, FencedError
from rensou.store.log_topic import TOPIC_FIELD
from rensou.store.partition import PartitionStore
from rensou.worker.fold import DerivedIndex
from rensou.worker.restore import RESTORE_FIELD, StateRestorer
from rensou.worker.stale_letters import remove_stale_letters

logger = logging.getLogger(__name__)


class Recovery:
    """Prepares partitions for consumption. Call its methods only from the worker's thread.

    Restores run in a background thread, so that the worker stays in its consumer group.
    """

    def __init__(
        self,
        log: KafkaLog,
        get_store: Callable[[int], PartitionStore],
        derived_index: DerivedIndex | None,
    ) -> None:
        self._log, self._get_store, self._derived_index = log, get_store, derived_index
        self._executor = ThreadPoolExecutor(1, "restore")
        self._restores: dict[int, Future[None]] = {}
        self._closed = threading.Event()
        # By partition: the token of `begin_catch_up`, and the end of the log as read after it.
        self._catch_up_targets: dict[int, tuple[bytes, int]] = {}

    @property
    def is_restoring(self) -> bool:
        return not all(restore.done() for restore in self._restores.values())

    def prepare_partition(self, partition: int, last_seen_offset: int) -> None:
        """Return once the stored offset is the one to resume at, or raise `ResumePendingError`."""
        if restore := self._restores.get(partition):
            if not restore.done():
                raise ResumePendingError
            with suppress(FencedError):
                self._restores.pop(partition).result()
        store = self._get_store(partition)
        # Raises for a newer format, which must not be replaced.
        store.read_checkpoint()
        with translate_redis_errors():
            fields = store.redis.hmget(store.checkpoint_key, "offset", TOPIC_FIELD, RESTORE_FIELD)
        offset_text, topic_id, restore_token = ((value or b"").decode() for value in fields)
        offset = int(offset_text or 0)
        if offset < last_seen_offset:
            clear_caught_up(store.redis, store.checkpoint_key)
        info, bounds = self._log.fetch_bounds(Topic.LOG)
        first = bounds[partition][0]
        if offset == 0 or offset < first:
            snapshot = self._find_snapshot(store)
            if restore_token or (snapshot and snapshot.log_offset > offset):
                job = self._executor.submit(
                    self._restore_snapshot, store, offset_text or "0", snapshot
                )
                self._restores[partition] = job
                raise ResumePendingError
        try:
            self._store_topic_id(store, offset, topic_id, info, first)
        except FencedError:
            raise ResumePendingError from None

    def mark_caught_up(self, offsets: Mapping[int, int]) -> bool:
        """Mark the partitions whose `offsets` are at the log's end. Returns whether all were."""
        if not (stores := [self._get_store(partition) for partition in offsets]):
            return True
        tokens = begin_catch_up(stores[0].redis, [store.checkpoint_key for store in stores])
        bounds, targets = None, self._catch_up_targets
        for store, token in zip(stores, tokens, strict=True):
            if token is None:
                continue
            partition = store.partition
            if partition not in targets or targets[partition][0] != token:
                bounds = bounds or self._log.get_bounds(Topic.LOG)
                targets[partition] = token, bounds[partition][1]
            if offsets[partition] >= targets[partition][1]:
                remove_stale_letters(DeadLetters(store.redis, store.keys), store)
                finish_catch_up(store.redis, store.checkpoint_key, *targets[partition])
        return not any(tokens)

    def close(self) -> None:
        self._closed.set()
        self._executor.shutdown(cancel_futures=True)

    def _find_snapshot(self, store: PartitionStore) -> Snapshot | None:
        try:
            index = get_state_partition(store.service, store.partition)
            return find_latest_snapshot(self._log, index)
        except TopicAccessError:
            return None

    def _restore_snapshot(
        self, store: PartitionStore, offset_text: str, snapshot: Snapshot | None
    ) -> None:
        def read_until_closed() -> Iterator[bytes]:
            for page in read_pages(self._log, snapshot) if snapshot else ():
                if self._closed.is_set():
                    raise UnavailableError("the worker is stopping")
                yield page

        StateRestorer(store, self._derived_index).restore_state(offset_text, read_until_closed())
        if snapshot:
            logger.info(
                "%s restored partition %d from a snapshot of %d bytes at offset %d",
                *(store.service, store.partition, snapshot.byte_count, snapshot.log_offset),
            )

    def _store_topic_id(
        self, store: PartitionStore, offset: int, topic_id: str, info: TopicInfo, first: int
    ) -> None:
        """Record the topic's id, and move an offset of a deleted topic to the new one's start."""
        name, base_offset = get_topic_name(self._log.settings, Topic.LOG), info.base_offset
        set_topic_command: Command = "HSET", store.checkpoint_key, TOPIC_FIELD, info.id
        if offset < base_offset == first:
            entry = change_log.ChangeLogEntry(offset, base_offset, time.time(), [])
            store.run_commands(
                offset,
                [
                    (*set_topic_command, "offset", base_offset),
                    change_log.build_append_command(store.change_log_key, entry),
                ],
            )
            logger.warning(
                "%s reads partition %d of the recreated topic %s from its start: events that it "
                "had not read from the deleted topic are lost",
                *(store.service, store.partition, name),
            )
        elif offset >= base_offset and not topic_id:
            store.run_commands(offset, [set_topic_command])
        elif offset >= base_offset and topic_id != info.id:
            raise LogGapError(
                f"Redis holds offsets of another Kafka topic: {name} has the id {info.id}, not "
                f"{topic_id}. Delete the keys of this --prefix to rebuild them from this one"
            )
