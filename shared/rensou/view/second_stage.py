"""The loop of a worker service's second stage, which stores aggregates of the whole view.

A partition worker cannot compute them, because it lacks the records of the other partitions.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from contextlib import closing, suppress

from rensou.backends import Backends
from rensou.errors import UnavailableError
from rensou.store.fence import FencedError
from rensou.store.lease import Lease
from rensou.store.members import HeartbeatPublisher
from rensou.store.requests import RecentRequests
from rensou.view.follower import Follower
from rensou.view.view import View

_ROUND_INTERVAL_SECONDS = 0.25
_MAX_PAUSE_SECONDS = 2.0
# Under `serve` a round competes with queries, so a long one is followed by a longer pause.
_PAUSE_PER_WORK_SECOND = 10
_LEASE_SECONDS = 5


class SecondStage(ABC):
    """One process at a time holds the lease and runs rounds.

    It shares the process's `follower` if there is one. Otherwise it loads a view of `services`
    when it first has work.
    """

    name: str
    services: tuple[str, ...]

    def __init__(
        self,
        backends: Backends,
        follower: Follower | None,
        requests: RecentRequests,
        lease_key: str,
    ) -> None:
        self.backends, self.requests, self._follower = backends, requests, follower
        self._lease = Lease(backends.redis, lease_key, _LEASE_SECONDS)

    @abstractmethod
    def has_stored_data(self) -> bool:
        """Return whether Redis holds any aggregate. This blocks."""

    @abstractmethod
    async def run_round(self, follower: Follower, view: View, requested_ids: list[str]) -> None:
        """Make the stored aggregates those of `requested_ids`, or take a step towards that."""

    @abstractmethod
    def discard_state(self) -> None:
        """Forget what was written, since another process may have changed it."""

    def get_unready_reason(self) -> str | None:
        return None

    async def run(self) -> None:
        if self._follower:
            await self._run_rounds(self._follower)
        while await self._poll_requests() is None:
            await asyncio.sleep(_ROUND_INTERVAL_SECONDS)
        redis, keys = self.backends.redis, self.backends.keys
        with closing(HeartbeatPublisher(redis, keys, self.name)) as heartbeat:
            follower = Follower(self.backends, heartbeat, self.services)
            await asyncio.gather(follower.run(), self._run_rounds(follower))

    async def _poll_requests(self) -> list[str] | None:
        """Return the requested ids, or `None` if this process has no work now."""

        def read_requests() -> list[str] | None:
            ids = self.requests.list_ids()
            has_work = bool(ids) or self.has_stored_data()
            return ids if has_work and self._lease.acquire_or_renew() else None

        with suppress(UnavailableError):
            return await asyncio.to_thread(read_requests)
        return None

    async def _run_rounds(self, follower: Follower) -> None:
        while True:
            ids = await self._poll_requests()
            start_time = time.monotonic()
            if ids is None or follower.view is None or not follower.is_consistent:
                self.discard_state()
            else:
                try:
                    await self.run_round(follower, follower.view, ids)
                except FencedError, UnavailableError:
                    self.discard_state()
            pause = min(
                _PAUSE_PER_WORK_SECOND * (time.monotonic() - start_time), _MAX_PAUSE_SECONDS
            )
            await asyncio.sleep(max(pause, _ROUND_INTERVAL_SECONDS))
