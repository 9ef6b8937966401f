"""Loads a view from Redis, and keeps it current from the workers' change logs."""

import asyncio
import logging
import time
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import msgspec

from rensou import metrics
from rensou.backends import Backends
from rensou.errors import UnavailableError
from rensou.kernels.scratch import release_scratch_buffers
from rensou.store.caught_up import is_caught_up
from rensou.store.change_log import ChangeLogEntry, ChangeLogReader
from rensou.store.connection import translate_redis_errors
from rensou.store.layout import (
    WORKERS,
    Positions,
    read_stored_partition_count,
    read_stored_positions,
)
from rensou.store.members import HeartbeatPublisher
from rensou.view.applying import Batch, Watcher, apply_batch, split_records
from rensou.view.garbage import GarbageMeter
from rensou.view.loading import Loader
from rensou.view.quarantine import Quarantine
from rensou.view.rebuilding import Rebuild
from rensou.view.releasing import release_memory
from rensou.view.view import View

logger = logging.getLogger(__name__)

_CHECK_INTERVAL_SECONDS = 0.25
# Changes are applied in groups at most this often, which leaves the event loop to the queries.
_MIN_APPLY_INTERVAL_SECONDS = 0.005
_BATCH_BYTES = 60_000
_GARBAGE_CHECK_INTERVAL_SECONDS = 1.0
_REBUILD_RETRY_SECONDS = 60.0
_IDLE_SECONDS = 3.0
_CATCH_UP_POLL_SECONDS = 0.1

_Partition = tuple[str, int]
"""A worker service and a partition of the log."""


class _ChangeLogGapError(Exception):
    """A change log no longer continues from the view's position."""


class _ApplyError(Exception):
    """Changes could not be applied, so the view may be partly changed."""


class Follower:
    """The view changes only on the event loop, and only under `lock`.

    So code on the loop reads it freely between awaits, and a thread reads it while `lock` is held.
    """

    def __init__(
        self, backends: Backends, heartbeat: HeartbeatPublisher, services: tuple[str, ...] = WORKERS
    ) -> None:
        self.view: View | None = None
        self.positions: Positions = {}
        self.is_consistent = True
        """`False` from a failed change until the view has been loaded again."""
        self.lock = asyncio.Lock()
        self.watchers: list[Watcher] = []
        self.freshness = metrics.SlidingWindow(60)
        self.last_change_time = 0.0
        self._backends, self._heartbeat, self._services = backends, heartbeat, services
        self._change_logs = ChangeLogReader(backends.redis, backends.keys)
        self._thread = ThreadPoolExecutor(1, "follower")
        self._quarantine = Quarantine(backends, services)
        self._rebuild: Rebuild | None = None
        self._garbage: GarbageMeter | None = None
        self._is_garbage_checked, self._next_garbage_check = False, 0.0
        self._release_tasks: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        """Run until cancelled. The last view stays available through any outage."""
        member = self._heartbeat.member
        try:
            while True:
                try:
                    await self._load_view()
                    member.problem = None
                    await self._follow_changes()
                except _ChangeLogGapError:
                    logger.warning("the change log has a gap: loading the view again")
                except _ApplyError:
                    # Skipping the record would leave the older version of its subject visible.
                    logger.warning("a change could not be applied: loading the view again")
                except UnavailableError as error:
                    # Redis may come back with less than it had, so the view is loaded again.
                    if member.problem != str(error):
                        logger.warning("answering from memory: %s", error)
                    member.problem = str(error)
                    self._publish_positions(dict.fromkeys(self.positions, 0))
                    metrics.OUTAGES.labels(member.service).inc()
                    await asyncio.sleep(0.2)
        finally:
            member.positions = {}
            for task in self._release_tasks:
                task.cancel()
            self._thread.shutdown(wait=False)

    async def _run_in_thread[T](self, function: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    def _publish_positions(self, positions: Positions) -> None:
        self._heartbeat.member.positions = {
            service: [offset for (name, _), offset in sorted(positions.items()) if name == service]
            for service in {name for name, _ in positions}
        }
        self._heartbeat.request_publish()

    def _read_stored_positions(self, positions: Positions) -> Positions:
        return read_stored_positions(self._backends.redis, self._backends.keys, list(positions))

    async def _load_view(self) -> None:
        redis, keys = self._backends.redis, self._backends.keys
        await self._run_in_thread(self._change_logs.begin_snapshot)
        while not (
            partition_count := await self._run_in_thread(read_stored_partition_count, redis, keys)
        ):
            await asyncio.sleep(0.05)
        start = {(service, p): 0 for service in self._services for p in range(partition_count)}
        # Redis may have lost the count of settle requests, and be counting them again.
        self._heartbeat.member.settled = 0
        # Position 0 keeps the workers from trimming what is written while the records are read.
        self._publish_positions(start)
        await self._run_in_thread(self._heartbeat.publish_heartbeat)
        if self._rebuild:
            await self._rebuild.discard_view()
            self._rebuild = None
        positions = await self._wait_until_caught_up(start)
        loader = Loader(self._backends, self._quarantine, positions)
        view = await self._run_in_thread(loader.load_view)
        garbage = await self._run_in_thread(GarbageMeter, view)

        # From here `wait=true` waits for this view. What it has acknowledged before is stored.
        member = self._heartbeat.member
        member.serving = member.service == "recommender"
        await self._run_in_thread(self._heartbeat.publish_heartbeat)
        stored = await self._run_in_thread(self._read_stored_positions, positions)
        while any(positions[partition] < offset for partition, offset in stored.items()):
            if not await self._apply_new_entries(view, positions, []):
                raise _ChangeLogGapError
        await self._install_view(view, garbage, positions)
        self._publish_positions(positions)

    async def _install_view(self, view: View, garbage: GarbageMeter, positions: Positions) -> None:
        async with self.lock:
            if self.view:
                task = asyncio.create_task(release_memory(weakref.ref(self.view)))
                task.add_done_callback(self._release_tasks.discard)
                self._release_tasks.add(task)
            self.view, self.positions, self._garbage = view, positions, garbage
            self.is_consistent, self._is_garbage_checked = True, False
            release_scratch_buffers()
        metrics.VIEW_LOADS.inc()

    async def _wait_until_caught_up(self, start: Positions) -> Positions:
        """Return the stored positions once Redis has all that Kafka had when Redis came back.

        Until then it may hold users who have been erased, so an older view, or none, is better.
        """
        redis, keys, member = self._backends.redis, self._backends.keys, self._heartbeat.member
        while not await self._run_in_thread(is_caught_up, redis, keys, list(start)):
            member.problem = "waiting for the workers to bring Redis up to date from Kafka"
            await asyncio.sleep(_CATCH_UP_POLL_SECONDS)
        return await self._run_in_thread(self._read_stored_positions, start)

    async def _follow_changes(self) -> None:
        last_check_time = 0.0
        while True:
            assert self.view is not None
            now, lagging_partitions = time.monotonic(), []
            if now - last_check_time > _CHECK_INTERVAL_SECONDS:
                last_check_time, lagging_partitions = now, await self._check_state(self.view)
                await self._compact_view()
            entries = await self._apply_new_entries(self.view, self.positions, self.watchers)
            if any(partition not in entries for partition in lagging_partitions):
                raise _ChangeLogGapError
            if entries:
                self.last_change_time = time.monotonic()
                self._publish_positions(self.positions)
            # A worker with nothing to store finishes first, and must not delay the other's entry.
            if any(entry.records for group in entries.values() for entry in group):
                await asyncio.sleep(_MIN_APPLY_INTERVAL_SECONDS)

    async def _compact_view(self) -> None:
        """Start a rebuild if the view has too many dead entries, or install a finished one."""
        assert self.view is not None and self._garbage is not None
        if self._rebuild is None:
            if not self._is_garbage_checked and time.monotonic() >= self._next_garbage_check:
                is_due = await self._run_in_thread(self._garbage.is_rebuild_due)
                self._is_garbage_checked = not is_due
                self._next_garbage_check = time.monotonic() + _GARBAGE_CHECK_INTERVAL_SECONDS
                if is_due:
                    self._rebuild = Rebuild(self._backends, self._quarantine, self.positions)
            return
        try:
            if not self._rebuild.is_ready(self.positions):
                return
            is_settled = not self.view.texts.corpus.drift
            view, garbage = await self._run_in_thread(self._rebuild.finish_view, is_settled)
        except Exception:
            logger.exception("cannot rebuild the view: keeping the current one")
            self._next_garbage_check = time.monotonic() + _REBUILD_RETRY_SECONDS
        else:
            await self._install_view(view, garbage, self.positions)
        self._rebuild = None

    async def _check_state(self, view: View) -> list[_Partition]:
        """Settle if requested or idle. Return the partitions that must have entries to read."""
        stored, settle_round = await self._run_in_thread(self._read_state)
        if any(stored[partition] < offset for partition, offset in self.positions.items()):
            raise _ChangeLogGapError
        member = self._heartbeat.member
        is_idle = time.monotonic() - self.last_change_time > _IDLE_SECONDS
        if settle_round != member.settled or is_idle:
            await self._recompute_weights(view)
        if settle_round != member.settled:
            member.settled = settle_round
            self._heartbeat.request_publish()
        metrics.VIEW_CHECKED.labels(member.service).set_to_current_time()
        return [key for key, offset in self.positions.items() if stored[key] > offset]

    def _read_state(self) -> tuple[Positions, int]:
        with translate_redis_errors():
            settle_round = self._backends.redis.get(self._backends.keys.get_settle_round_key())
        return self._read_stored_positions(self.positions), int(settle_round or 0)

    async def _apply_new_entries(
        self, view: View, positions: Positions, watchers: list[Watcher]
    ) -> dict[_Partition, list[ChangeLogEntry]]:
        """Wait briefly for entries after `positions`, apply them, and advance `positions`."""
        try:
            timeout = _CHECK_INTERVAL_SECONDS
            entries = await self._run_in_thread(self._change_logs.read_entries, positions, timeout)
        except msgspec.DecodeError:
            raise _ApplyError from None
        for service in self._services:
            new_positions: Positions = {}
            records: list[bytes] = []
            for partition, group in entries.items():
                for entry in group if partition[0] == service else ():
                    if entry.start != new_positions.get(partition, positions[partition]):
                        raise _ChangeLogGapError
                    new_positions[partition] = entry.end
                    records += entry.records
            for encoded in split_records(records, _BATCH_BYTES):
                await self._apply_batch(view, (service, encoded), watchers)
                await asyncio.sleep(0)
                await self._resize_full_tables(view)
            positions.update(new_positions)
        if view.texts.corpus.needs_reweighting:
            await self._recompute_weights(view)
        for entry in (entry for group in entries.values() for entry in group if entry.records):
            delay = max(time.time() - entry.send_time, 0)
            metrics.FRESHNESS.observe(delay)
            self.freshness.add_sample(delay)
        return entries

    async def _apply_batch(self, view: View, batch: Batch, watchers: list[Watcher]) -> None:
        try:
            async with self.lock:
                records = apply_batch(view, batch, watchers)
        except Exception:
            logger.exception("cannot apply a batch of changes")
            self.is_consistent &= view is not self.view
            await self._run_in_thread(self._quarantine.screen_batches, [batch], watchers)
            raise _ApplyError from None
        if self._rebuild:
            self._rebuild.backlog.append(batch)
        self._is_garbage_checked = False
        if self._quarantine.errors:
            await self._run_in_thread(self._quarantine.forget_erased_users, records)

    async def _resize_full_tables(self, view: View) -> None:
        for table in view.list_nearly_full_tables():
            commit_resize = await self._run_in_thread(table.prepare_resize)
            async with self.lock:
                commit_resize()

    async def _recompute_weights(self, view: View) -> None:
        """Choose key sentences again. Only this task changes the view, so a thread may read it."""
        corpus = view.texts.corpus
        if corpus.drift:
            weights = await self._run_in_thread(corpus.compute_all_weights)
            async with self.lock:
                corpus.set_weights(weights)
