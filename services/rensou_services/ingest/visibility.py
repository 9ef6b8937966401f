"""Waits until logged events are visible to every query."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from rensou.backends import Backends
from rensou.errors import UnavailableError
from rensou.log import Topic
from rensou.store.change_log import ChangeLogReader
from rensou.store.connection import translate_redis_errors
from rensou.store.layout import WORKERS, read_stored_positions
from rensou.store.members import Member, list_live_members

_VISIBILITY_TIMEOUT_SECONDS = 30.0


class _OffsetSnapshot(NamedTuple):
    start_time: float
    visible_offsets: list[int]
    """For each partition, the offset that every worker and live recommender has reached."""
    serving_members: list[Member]


class VisibilityTracker:
    """Polls consumer offsets. All waiting requests share one Redis read at a time."""

    def __init__(self, backends: Backends) -> None:
        self._backends = backends
        self._snapshot = _OffsetSnapshot(0.0, [], [])
        self._read_lock = asyncio.Lock()

    async def wait_for_offsets(
        self, end_offsets: dict[int, int], require_trimmed: bool = False
    ) -> bool:
        """Return whether `end_offsets` became visible before the timeout.

        With `require_trimmed`, the records before them must also have been trimmed from Redis
        streams.
        """
        if not await self.wait_until_visible(end_offsets, _VISIBILITY_TIMEOUT_SECONDS):
            return False
        deadline = time.monotonic() + _VISIBILITY_TIMEOUT_SECONDS
        is_trim_pending = require_trimmed
        while is_trim_pending and time.monotonic() < deadline:
            with suppress(UnavailableError):
                is_trim_pending = not await asyncio.to_thread(
                    are_streams_trimmed, self._backends, end_offsets
                )
            await asyncio.sleep(0.02)
        return not is_trim_pending

    async def wait_until_visible(self, end_offsets: dict[int, int], timeout: float) -> bool:
        """Return whether `end_offsets` became visible within `timeout` seconds."""
        return await self._wait_until(
            lambda snapshot: not _compute_lag(snapshot, end_offsets), timeout
        )

    async def require_log_visible(self) -> None:
        """Wait until the log's current end offsets are visible, or raise `UnavailableError`."""
        if not await self.wait_for_offsets(await self._read_log_ends()):
            raise UnavailableError(
                f"the workers did not catch up within {_VISIBILITY_TIMEOUT_SECONDS:.0f} s"
            )

    async def _read_log_ends(self) -> dict[int, int]:
        bounds = await asyncio.to_thread(self._backends.log.get_bounds, Topic.LOG)
        return {partition: end for partition, (_, end) in bounds.items()}

    async def settle_log(self, on_visible: Callable[[], None] = lambda: None) -> tuple[bool, int]:
        """Wait until the whole log is visible, then until key sentences have been reselected.

        Returns whether both steps finished before the timeout, and the lag in records (-1 if
        unknown). `on_visible` is called between the two steps.
        """
        end_offsets = await self._read_log_ends()
        if not await self.wait_for_offsets(end_offsets, require_trimmed=True):
            return False, _compute_lag(
                self._snapshot, end_offsets
            ) if self._snapshot.visible_offsets else -1
        on_visible()
        settle_round = await asyncio.to_thread(self._start_settle_round)

        def has_settled(snapshot: _OffsetSnapshot) -> bool:
            return all(member.settled >= settle_round for member in snapshot.serving_members)

        return await self._wait_until(has_settled, _VISIBILITY_TIMEOUT_SECONDS), 0

    async def _wait_until(
        self, predicate: Callable[[_OffsetSnapshot], bool], timeout: float
    ) -> bool:
        start_time = last_poll_time = time.monotonic()
        while (elapsed_seconds := time.monotonic() - start_time) < timeout:
            await asyncio.sleep(min(0.001 + elapsed_seconds / 10, 0.05))
            async with self._read_lock:
                if self._snapshot.start_time < last_poll_time:
                    with suppress(UnavailableError):
                        self._snapshot = await asyncio.to_thread(self._read_snapshot)
            if self._snapshot.start_time >= start_time and predicate(self._snapshot):
                return True
            last_poll_time = time.monotonic()
        return False

    def _read_snapshot(self) -> _OffsetSnapshot:
        backends, start_time = self._backends, time.monotonic()
        partitions = range(backends.partition_count)
        # Stored offsets are read first: a recommender that starts serving later has passed them.
        service_partitions = [
            (service, partition) for service in WORKERS for partition in partitions
        ]
        stored_offsets = read_stored_positions(backends.redis, backends.keys, service_partitions)
        serving_members = [
            member for member in list_live_members(backends.redis, backends.keys) if member.serving
        ]
        recommender_offsets = [
            offsets for member in serving_members for offsets in member.positions.values()
        ]
        visible_offsets = [
            min(
                *(stored_offsets[service, partition] for service in WORKERS),
                *(offsets[partition] for offsets in recommender_offsets),
            )
            for partition in partitions
        ]
        return _OffsetSnapshot(start_time, visible_offsets, serving_members)

    def _start_settle_round(self) -> int:
        with translate_redis_errors():
            return int(self._backends.redis.incr(self._backends.keys.get_settle_round_key()))


def _compute_lag(snapshot: _OffsetSnapshot, end_offsets: dict[int, int]) -> int:
    return sum(
        max(end - snapshot.visible_offsets[partition], 0) for partition, end in end_offsets.items()
    )


def are_streams_trimmed(backends: Backends, end_offsets: dict[int, int]) -> bool:
    """Return whether Redis streams are trimmed to `end_offsets`, which workers have reached."""
    if not backends.settings.kafka:
        bounds = backends.log.get_bounds(Topic.LOG)
        if any(bounds[partition][0] < end for partition, end in end_offsets.items()):
            return False
    positions = {
        (service, partition): end for service in WORKERS for partition, end in end_offsets.items()
    }
    return ChangeLogReader(backends.redis, backends.keys).is_trimmed_to(positions)
