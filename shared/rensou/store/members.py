"""The registry of live processes, each with a short lease and its change log positions."""

import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from rensou.errors import UnavailableError
from rensou.store.connection import Redis, translate_redis_errors
from rensou.store.keys import Keys

LEASE_SECONDS = 5
_HEARTBEAT_INTERVAL_SECONDS = 1.0

# Both scripts use Redis's clock, so that clock skew between machines has no effect. Heartbeats are
# accepted above `maxmemory`, or `wait=true` would miss a live recommender.
_PUBLISH_HEARTBEAT = """#!lua flags=allow-oom
redis.call('HSET', KEYS[1], ARGV[1], (redis.call('TIME')[1] + ARGV[3]) .. ' ' .. ARGV[2])
"""
_LIST_LIVE_MEMBERS = """
local now, live, all = tonumber(redis.call('TIME')[1]), {}, redis.call('HGETALL', KEYS[1])
for i = 1, #all, 2 do
  local separator = string.find(all[i + 1], ' ', 1, true)
  if tonumber(string.sub(all[i + 1], 1, separator - 1)) >= now then
    live[#live + 1] = string.sub(all[i + 1], separator + 1)
  else
    redis.pcall('HDEL', KEYS[1], all[i])
  end
end
return live
"""


class Member(msgspec.Struct, kw_only=True):
    id: str = msgspec.field(default_factory=lambda: secrets.token_hex(6))
    service: str
    problem: str | None = None
    positions: dict[str, list[int]] = {}
    """For each worker service that it follows, the log offset reached in each partition."""
    serving: bool = False
    """Whether the process serves queries, so that `wait=true` waits for it."""
    settled: int = 0
    blend: int = 0
    figures: dict[str, float] = {}
    """Recent measurements, for the dashboard."""


_decode_member = msgspec.json.Decoder(Member).decode


def list_live_members(redis: Redis, keys: Keys) -> list[Member]:
    with translate_redis_errors():
        return [
            _decode_member(member)
            for member in redis.eval(_LIST_LIVE_MEMBERS, 1, keys.get_members_key())
        ]


class HeartbeatPublisher:
    """Publishes `member` from a thread: every second, and immediately on `request_publish`."""

    def __init__(self, redis: Redis, keys: Keys, service: str) -> None:
        self.member = Member(service=service)
        self.collect_measurements: Callable[[], dict[str, float]] = dict
        self._redis, self._key = redis, keys.get_members_key()
        self._publish_requested = threading.Event()
        self._publish_lock = threading.Lock()
        self._is_closed = False
        threading.Thread(target=self._run_heartbeat_loop, name="presence", daemon=True).start()

    def request_publish(self) -> None:
        self._publish_requested.set()

    def publish_heartbeat(self) -> None:
        """Publish `member` synchronously. If Redis is unavailable, the next heartbeat retries."""
        with suppress(UnavailableError), self._publish_lock, translate_redis_errors():
            if not self._is_closed:
                member = msgspec.json.encode(self.member)
                self._redis.eval(
                    _PUBLISH_HEARTBEAT, 1, self._key, self.member.id, member, LEASE_SECONDS
                )

    def close(self) -> None:
        with self._publish_lock:
            self._is_closed = True
        self.request_publish()
        with suppress(UnavailableError), translate_redis_errors():
            self._redis.hdel(self._key, self.member.id)

    def _run_heartbeat_loop(self) -> None:
        last_measurement_time = 0.0
        while not self._is_closed:
            self._publish_requested.clear()
            if time.monotonic() - last_measurement_time >= _HEARTBEAT_INTERVAL_SECONDS:
                self.member.figures, last_measurement_time = (
                    self.collect_measurements(),
                    time.monotonic(),
                )
            self.publish_heartbeat()
            self._publish_requested.wait(_HEARTBEAT_INTERVAL_SECONDS)
