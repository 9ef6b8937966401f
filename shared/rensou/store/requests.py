"""The aggregates that recommenders have recently needed, and that a second stage should store."""

import time
from collections.abc import Collection
from dataclasses import dataclass

from rensou.store.connection import Redis, translate_redis_errors

_EXPIRY_SECONDS = 3600


@dataclass(frozen=True)
class RecentRequests:
    """A sorted set of ids, scored by the time of their latest request."""

    redis: Redis
    key: str
    limit: int

    def add_ids(self, ids: Collection[str]) -> None:
        """Add the last `limit` of `ids`, which are in order of request."""
        if latest := list(ids)[-self.limit :] if self.limit else []:
            now = time.time()
            with translate_redis_errors():
                self.redis.zadd(self.key, {id: now + i * 1e-6 for i, id in enumerate(latest)})

    def list_ids(self) -> list[str]:
        """Return up to `limit` ids of the last hour, newest first, and remove all others."""
        with translate_redis_errors():
            entries = self.redis.zrevrange(self.key, 0, -1, withscores=True)
        cutoff = time.time() - _EXPIRY_SECONDS
        ids = [id.decode() for id, score in entries[: self.limit] if score > cutoff]
        self.remove_ids([id.decode() for id, _ in entries[len(ids) :]])
        return ids

    def remove_ids(self, ids: Collection[str]) -> None:
        if ids:
            with translate_redis_errors():
                self.redis.zrem(self.key, *ids)
