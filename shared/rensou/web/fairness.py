"""Per-user queues in front of shared resources."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass
from weakref import WeakValueDictionary

_PAUSE_PER_WORK_SECOND = 2


class KeyedLocks:
    """A lock for each key, which exists while it is held or awaited.

    Acquiring it before a shared first-in, first-out resource limits each key to one position in
    that resource's queue, so keys are served round-robin.
    """

    def __init__(self) -> None:
        self._locks = WeakValueDictionary[str, asyncio.Lock]()

    def __getitem__(self, key: str) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())


@dataclass
class JobTimer:
    start_time: float | None = None

    def start_timing(self) -> None:
        """Mark the start of the work, after any wait for the shared resource."""
        self.start_time = time.monotonic()


class Throttle:
    """Serializes each key's jobs, and pauses after a job that takes `min_seconds` or more.

    The pause is twice as long as the job. It delays the key's next job, and not the result.
    """

    def __init__(self, min_seconds: float) -> None:
        self._min_seconds, self._locks = min_seconds, KeyedLocks()

    @asynccontextmanager
    async def acquire_slot(self, key: str) -> AsyncIterator[JobTimer]:
        lock, timer = self._locks[key], JobTimer()
        await lock.acquire()
        try:
            yield timer
        finally:
            elapsed_seconds = time.monotonic() - timer.start_time if timer.start_time else 0
            if elapsed_seconds < self._min_seconds:
                lock.release()
            else:
                loop = asyncio.get_running_loop()
                loop.call_later(_PAUSE_PER_WORK_SECOND * elapsed_seconds, lock.release)


# Each further thread that runs Python code would lengthen the event loop's wait for the GIL.
_parser_thread = ThreadPoolExecutor(1, "parser")
_parser_locks = KeyedLocks()


async def run_in_parser_thread[T](key: str, function: Callable[..., T], *arguments: object) -> T:
    """Run Python code that would stall the event loop. Keys are served round-robin."""
    async with _parser_locks[key]:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(_parser_thread, function, *arguments)
