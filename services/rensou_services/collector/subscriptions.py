"""Stores the feed subscriptions and the state of their polls. Every call is blocking."""

import time
from typing import Any

import msgspec

from rensou.backends import Backends
from rensou.errors import TooLargeError
from rensou.store.connection import translate_redis_errors
from rensou.store.keys import compute_digest
from rensou.store.resources import FEEDS, Resources
from rensou.urls import canonicalize_url

MAX_FEEDS = 10_000

_SCHEDULE_CHECK_INTERVAL_SECONDS = 10

# KEYS are the polls, the entries and the schedule. ARGV[1] is a feed's id.
_STORE_POLL = """
if not redis.call('ZSCORE', KEYS[3], ARGV[1]) then return end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('HSET', KEYS[2], ARGV[1], ARGV[3])
redis.call('ZADD', KEYS[3], ARGV[4], ARGV[1])
"""
_READ_POLL = """
return {redis.call('HGET', KEYS[1], ARGV[1]), redis.call('HGET', KEYS[2], ARGV[1])}
"""
_DELETE_POLL = """
for i = 1, 2 do redis.call('HDEL', KEYS[i], ARGV[1]) end
redis.call('ZREM', KEYS[3], ARGV[1])
"""


class Subscription(msgspec.Struct):
    id: str
    url: str
    title: str | None


class PollState(msgspec.Struct, omit_defaults=True):
    """The result of a feed's last poll. It is stored as JSON, so its field names are fixed."""

    checked: float | None = None
    due: float | None = None
    error: str | None = None
    failures: int = 0
    title: str | None = None
    entries: int = 0
    validators: dict[str, str] = {}
    """The headers that make the next request conditional."""
    body: str = ""
    """A digest of the last response body, for servers that send no validators."""


FeedState = tuple[Subscription, PollState]


class Subscriptions:
    """Subscriptions are written through the log. The state of their polls is only in Redis."""

    def __init__(self, backends: Backends) -> None:
        self._backends, self._redis, self._keys = backends, backends.redis, backends.keys
        self._resources = Resources(backends.redis, backends.keys, FEEDS)
        self._next_schedule_check = 0.0

    def add_feed(self, url: str, title: str | None) -> tuple[FeedState, bool]:
        """Add or update the subscription to `url`, and return its state and whether it is new.

        A failing feed that is added again is polled immediately.
        """
        feed_id, schedule = (
            compute_digest(canonicalize_url(url)[1]),
            self._keys.get_feed_schedule_key(),
        )
        stored = self.find_with_fingerprints(feed_id)
        old, poll_state = stored[0] if stored else (None, PollState())
        new = Subscription(feed_id, url, title or (old.title if old else None))
        is_due = bool(poll_state.failures or (old and old.url != url))
        with translate_redis_errors():
            if old is None and self._redis.zcard(schedule) >= MAX_FEEDS:
                raise TooLargeError(f"url: the limit of {MAX_FEEDS:,} feeds has been reached")
            if new != old:
                self._put_subscription(feed_id, msgspec.json.encode(new))
            self._redis.zadd(schedule, {feed_id: 0}, nx=not is_due)
        return (new, poll_state), old is None

    def remove_feed(self, feed_id: str) -> bool:
        """Return whether a subscription with `feed_id` existed."""
        if exists := self._resources.find_by_id(feed_id) is not None:
            self._put_subscription(feed_id, b"")
        self.delete_poll(feed_id)
        return exists

    def find_with_fingerprints(self, feed_id: str) -> tuple[FeedState, bytes] | None:
        """Return the feed's state and its entries' fingerprints, or `None` if it is unknown."""
        if (resource := self._resources.find_by_id(feed_id)) is None:
            return None
        poll_state, fingerprints = self._run_script(_READ_POLL, feed_id)
        return _decode_feed_state(resource.value, poll_state), fingerprints or b""

    def store_poll(self, feed_id: str, poll_state: PollState, fingerprints: bytes) -> None:
        """Store the result of a poll and schedule the next, unless the feed has been removed."""
        self._run_script(
            _STORE_POLL, feed_id, msgspec.json.encode(poll_state), fingerprints, poll_state.due or 0
        )

    def delete_poll(self, feed_id: str) -> None:
        """Remove the feed with `feed_id` from the schedule, and delete the state of its polls."""
        self._run_script(_DELETE_POLL, feed_id)

    def list_feeds(self) -> list[FeedState]:
        with translate_redis_errors():
            polls = self._redis.hgetall(self._keys.feed_polls())
        return [
            _decode_feed_state(resource.value, polls.get(resource.id.encode()))
            for resource in self._resources.list_all()
        ]

    def list_due_ids(self, now: float, limit: int) -> list[str]:
        schedule = self._keys.get_feed_schedule_key()
        with translate_redis_errors():
            if time.monotonic() >= self._next_schedule_check:
                # Subscriptions that came from a backup, or from Kafka, are not scheduled yet.
                if due_times := {
                    feed.id: poll_state.due or 0 for feed, poll_state in self.list_feeds()
                }:
                    self._redis.zadd(schedule, due_times, nx=True)
                self._next_schedule_check = time.monotonic() + _SCHEDULE_CHECK_INTERVAL_SECONDS
            feed_ids = self._redis.zrangebyscore(schedule, 0, now, start=0, num=limit)
        return [feed_id.decode() for feed_id in feed_ids]

    def _put_subscription(self, feed_id: str, value: bytes) -> None:
        self._resources.put_value(
            self._backends.log, feed_id, value, now=self._backends.settings.get_current_time()
        )

    def _run_script(self, script: str, *arguments: str | bytes | float) -> Any:
        keys = (
            self._keys.feed_polls(),
            self._keys.feed_entries(),
            self._keys.get_feed_schedule_key(),
        )
        with translate_redis_errors():
            return self._redis.eval(script, len(keys), *keys, *arguments)


def _decode_feed_state(subscription: bytes, poll_state: bytes | None) -> FeedState:
    decode = msgspec.json.decode
    return decode(subscription, type=Subscription), decode(poll_state or b"{}", type=PollState)
