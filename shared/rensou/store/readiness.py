"""A probe of whether Redis currently accepts writes, for `/readyz`."""

import asyncio

from rensou.errors import UnavailableError
from rensou.store.connection import Redis, translate_redis_errors

_TIMEOUT_SECONDS = 2.0
# Redis rejects a script without the flag `no-writes` wherever it would reject a write. A Redis
# above `maxmemory` stays ready, since its services must keep running to free memory.
_EMPTY_WRITE = "#!lua flags=allow-oom\nreturn 1"


class WriteProbe:
    """Shares one probe among concurrent callers, so that a hung Redis blocks only one thread."""

    def __init__(self, redis: Redis, key: str) -> None:
        """In a cluster, the primary that stores `key` is probed."""
        self._redis, self._key = redis, key
        self._probe: asyncio.Task[str | None] | None = None

    async def verify_writable(self) -> None:
        """Raise `UnavailableError` unless a write would be accepted."""
        if self._probe is None or self._probe.done():
            self._probe = asyncio.create_task(asyncio.to_thread(self._find_problem))
        probe = self._probe
        await asyncio.wait([probe], timeout=_TIMEOUT_SECONDS)
        if not probe.done():
            raise UnavailableError(f"Redis has not replied within {_TIMEOUT_SECONDS:g} seconds")
        if problem := probe.result():
            raise UnavailableError(problem)

    def _find_problem(self) -> str | None:
        try:
            with translate_redis_errors():
                self._redis.eval(_EMPTY_WRITE, 1, self._key)
        except UnavailableError:
            # `/readyz` needs no key, and the cause may name an internal address.
            return "Redis does not accept writes"
        return None
