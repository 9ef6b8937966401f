"""Keeps one user's backlog in the log small, so that other users' events do not queue behind it."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterator
from itertools import accumulate
from typing import NamedTuple

from rensou.events.validated import Event
from rensou.web.fairness import KeyedLocks

MAX_BACKLOG_COST = 20_000
"""The limit in characters of text, which workers and a recommender apply in a few milliseconds."""

_EVENT_COST = 100
_TAG_COST = 40
_VISIBILITY_TIMEOUT_SECONDS = 5.0
# A backlog of `MAX_BACKLOG_COST` that is older than this is assumed to have been applied.
_BACKLOG_EXPIRY_SECONDS = 1.0
_CONTENTION_SECONDS = 10.0
_MAX_INTERACTIVE_COST = MAX_BACKLOG_COST // 2
_MAX_PAUSE_SECONDS = 0.05

type Offsets = dict[int, int]


class _Backlog(NamedTuple):
    cost: int
    end_offsets: Offsets
    appended_at: float


class Pacer:
    """Appends a user's events in slices, each after the previous one has become visible.

    `wait_until_visible(end_offsets, timeout)` returns whether the offsets became visible in time.
    """

    def __init__(self, wait_until_visible: Callable[[Offsets, float], Awaitable[bool]]) -> None:
        self._wait_until_visible = wait_until_visible
        self._locks = KeyedLocks()
        self._backlogs = OrderedDict[str, _Backlog]()
        self._small_batch_times: dict[str, float] = {}
        """The time of the last small batch, for the two users who most recently sent one."""

    def detect_contention(self, user: str, events: list[Event]) -> bool:
        """Record a batch from `user`, and return whether it is a large batch that arrives while
        another user is sending small ones.
        """
        now, recent_senders = time.monotonic(), self._small_batch_times
        if any(cost > _MAX_INTERACTIVE_COST for cost in accumulate(map(estimate_cost, events))):
            cutoff = now - _CONTENTION_SECONDS
            return any(
                sender != user and sent_at > cutoff for sender, sent_at in recent_senders.items()
            )
        recent_senders.pop(user, None)
        self._small_batch_times = dict([*recent_senders.items(), (user, now)][-2:])
        return False

    async def append_paced(
        self, user: str, events: list[Event], append: Callable[[list[Event]], Awaitable[Offsets]]
    ) -> Offsets:
        """Pass `events` to `append` in order, and return the offsets after them."""
        end_offsets: Offsets = {}
        is_progressing = True
        for batch, cost in _split_slices(events):
            async with self._locks[user]:
                backlog = self._get_backlog(user)
                if backlog and backlog.cost + cost <= MAX_BACKLOG_COST:
                    cost += backlog.cost
                elif backlog and is_progressing:
                    # If the workers are down, a request waits once, then appends the rest.
                    is_progressing = await self._wait_for_backlog(backlog)
                end_offsets = end_offsets | await append(batch)
                self._backlogs[user] = _Backlog(cost, end_offsets, time.monotonic())
                self._backlogs.move_to_end(user)
        return end_offsets

    async def _wait_for_backlog(self, backlog: _Backlog) -> bool:
        """Wait until `backlog` is visible, then as long again to leave idle time for others."""
        start_time = time.monotonic()
        is_visible = await self._wait_until_visible(
            backlog.end_offsets, _VISIBILITY_TIMEOUT_SECONDS
        )
        await asyncio.sleep(min(time.monotonic() - start_time, _MAX_PAUSE_SECONDS))
        return is_visible

    def _get_backlog(self, user: str) -> _Backlog | None:
        backlogs, cutoff = self._backlogs, time.monotonic() - _BACKLOG_EXPIRY_SECONDS
        while backlogs and next(iter(backlogs.values())).appended_at < cutoff:
            backlogs.popitem(last=False)
        return backlogs.get(user)


def estimate_cost(event: Event) -> int:
    """Return the workers' cost of processing `event`, in characters of text."""
    body, title = event.words or event.text or event.html, event.title or event.html_title
    text_length = len(body or "") + len(title or "")
    return _EVENT_COST + _TAG_COST * len(event.tags) + text_length + len(event.url) // 4


def _split_slices(events: list[Event]) -> Iterator[tuple[list[Event], int]]:
    """Yield slices of `events` with their cost. Only a single event can exceed the cost limit."""
    start = total_cost = 0
    for index, event in enumerate(events):
        cost = estimate_cost(event)
        if total_cost and total_cost + cost > MAX_BACKLOG_COST:
            yield events[start:index], total_cost
            start, total_cost = index, 0
        total_cost += cost
    if total_cost:
        yield events[start:], total_cost
