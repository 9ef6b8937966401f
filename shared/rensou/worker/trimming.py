"""Trims the entries of a worker's change logs that every follower has applied."""

from collections import defaultdict, deque

from rensou.backends import Backends
from rensou.store import change_log
from rensou.store.connection import translate_redis_errors
from rensou.store.members import list_live_members

# A follower that lags by more than this in one partition must reload its view.
MAX_CHANGE_LOG_BYTES = 64 * 2**20
_ENTRY_OVERHEAD_BYTES = 100


class Trimmer:
    def __init__(self, backends: Backends, service: str) -> None:
        self._backends, self._service = backends, service
        self._entries: dict[int, deque[tuple[int, int]]] = defaultdict(deque)
        self._last_trims: dict[int, tuple[int, int]] = {}
        self._pinned_positions: dict[int, int] = {}

    def pin_change_log(self, partition: int, position: int) -> None:
        """Retain the entries after `position`, as for a follower. Thread-safe."""
        self._pinned_positions[partition] = position

    def unpin_change_log(self, partition: int) -> None:
        self._pinned_positions.pop(partition, None)

    def record_entry(self, partition: int, end_offset: int, byte_count: int) -> None:
        """Track the size of a written entry, to enforce `MAX_CHANGE_LOG_BYTES`."""
        self._entries[partition].append((end_offset, byte_count + _ENTRY_OVERHEAD_BYTES))

    def reset_partition(self, partition: int, offset: int) -> None:
        self._last_trims.pop(partition, None)
        entries = self._entries[partition]
        while entries and entries[-1][0] > offset:
            entries.pop()

    def trim_change_logs(self, offsets: dict[int, int]) -> dict[int, int]:
        """Trim each partition's change log up to the position of its slowest follower.

        `offsets` are the stored offsets. A follower that joins later starts at or after them.
        Return the subset of `offsets` whose offset or trim position has changed since the last
        call.
        """
        redis, keys, service = self._backends.redis, self._backends.keys, self._service
        follower_positions = [
            member.positions[service]
            for member in list_live_members(redis, keys)
            if service in member.positions
        ]
        new_trims, pipeline = {}, redis.pipeline(transaction=False)
        for partition, offset in offsets.items():
            pinned_position = self._pinned_positions.get(partition, offset)
            trim_position = min(
                offset, pinned_position, *(positions[partition] for positions in follower_positions)
            )
            trim_position = max(
                trim_position, min(self._evict_entries(partition, trim_position), offset)
            )
            if (offset, trim_position) != self._last_trims.get(partition):
                new_trims[partition] = offset, trim_position
                pipeline.execute_command(
                    *change_log.build_trim_command(
                        keys.get_change_log_key(service, partition), trim_position
                    )
                )
        with translate_redis_errors():
            pipeline.execute()
        self._last_trims |= new_trims
        return {partition: offsets[partition] for partition in new_trims}

    def _evict_entries(self, partition: int, trim_position: int) -> int:
        """Stop tracking the entries up to `trim_position` or over `MAX_CHANGE_LOG_BYTES`.

        Return the end offset of the last evicted entry, or 0 if there is none.
        """
        entries = self._entries[partition]
        total_bytes, position = sum(byte_count for _, byte_count in entries), 0
        while entries and (entries[0][0] <= trim_position or total_bytes > MAX_CHANGE_LOG_BYTES):
            position, byte_count = entries.popleft()
            total_bytes -= byte_count
        return position
