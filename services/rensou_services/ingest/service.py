"""The ingest service, which appends validated events to the log and measures the workers' lag."""

import asyncio
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay, wait_fixed

from rensou import metrics
from rensou.backends import Backends
from rensou.errors import UnavailableError
from rensou.events.parsing import Json, Rejection
from rensou.events.validated import Event, TimestampSource, encode_log_records
from rensou.events.validation import Arrival
from rensou.log import LogFullError, Topic
from rensou.store.layout import WORKERS, read_stored_positions
from rensou.store.members import HeartbeatPublisher
from rensou.text.preprocessing import get_sole_user, preprocess_events
from rensou_services.ingest.pacing import Pacer
from rensou_services.ingest.relay import run_relay
from rensou_services.ingest.validation import EventValidator
from rensou_services.ingest.visibility import VisibilityTracker

_FULL_LOG_RETRY_SECONDS = 0.5
_USER_DATA_EVENT_TYPES = frozenset({"view", "bookmark", "text", "unbookmark", "dismiss"})


class IngestService:
    name = "ingest"

    def __init__(self, backends: Backends) -> None:
        self.backends = backends
        self.visibility = VisibilityTracker(backends)
        self._validator = EventValidator()
        self._pacer = Pacer(self.visibility.wait_until_visible)
        self._erased_users: dict[object, set[str]] = {}
        """For each active `store_events` call, the users that other calls have since erased."""
        self._executor = ThreadPoolExecutor(16, "ingest")
        self._accepted_events = metrics.SlidingWindow(5)
        self._statistics: dict[str, float] = {}
        self._is_started = False

    def get_unready_reason(self) -> str | None:
        return None if self._is_started else "starting"

    async def run_blocking[T](self, function: Callable[..., T], *arguments: object) -> T:
        """Run `function`, which blocks on the log or on Redis, in the service's thread pool."""
        return await asyncio.get_running_loop().run_in_executor(
            self._executor, function, *arguments
        )

    async def validate_events(
        self,
        raw_events: Sequence[Json],
        is_replay: bool = False,
        sender: str = "",
        sent_time: float = 0,
    ) -> tuple[list[Event], list[Rejection]]:
        """Return the valid events and the rejections among `raw_events`.

        `sender` is the user of the caller's token, or empty for the operator. A nonzero `sent_time`
        replaces the current time as the time of undated events.
        """
        arrival = Arrival.from_timestamp(
            self.backends.settings.get_current_time(), is_replay, is_operator=not sender
        )
        if sent_time:
            arrival = arrival._replace(
                default_time=min(sent_time, arrival.now), timestamp_source=TimestampSource.EXPLICIT
            )
        return await self._validator.validate_events(raw_events, arrival, sender)

    async def store_events(
        self, events: list[Event], sender: str = "", full_log_timeout: float = 0
    ) -> dict[int, int]:
        """Tokenise validated events, append them to the log, and return the end offsets.

        A token's events are paced. The operator's are paced only if they are a large batch of one
        user's while another user sends small ones, so a bulk load runs at full speed.
        `LogFullError` is raised once the log has been full for `full_log_timeout` seconds.
        """
        call_id, erased_users = object(), set[str]()

        async def append_batch(batch: list[Event]) -> dict[int, int]:
            # An event that arrived before a `forget` must not be logged after it.
            batch = [
                event
                for event in batch
                if event.user not in erased_users or event.type not in _USER_DATA_EVENT_TYPES
            ]
            if users := {event.user for event in batch if event.type == "forget"}:
                for other_id, other_erased_users in self._erased_users.items():
                    other_erased_users.update(() if other_id is call_id else users)
            return await self._append_with_retry(batch, full_log_timeout) if batch else {}

        user = get_sole_user(events)
        is_contended = bool(user) and self._pacer.detect_contention(user, events)
        is_paced = bool(sender) or is_contended
        self._erased_users[call_id] = erased_users
        try:
            await preprocess_events(events, is_bulk=not is_paced)
            if is_paced:
                return await self._pacer.append_paced(user, events, append_batch)
            return await append_batch(events)
        finally:
            del self._erased_users[call_id]

    async def _append_with_retry(self, events: list[Event], timeout: float) -> dict[int, int]:
        if not timeout:
            # `POST /v1/events` never retries, so it avoids the cost of setting up a retry.
            return await self.run_blocking(self.append_events, events)
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(LogFullError),
            stop=stop_after_delay(timeout),
            wait=wait_fixed(_FULL_LOG_RETRY_SECONDS),
            reraise=True,
        )
        return await retrying(self.run_blocking, self.append_events, events)

    def append_events(self, events: list[Event]) -> dict[int, int]:
        """Store `events` durably, and return the end offset in each partition. This blocks."""
        backends, type_counts = self.backends, Counter(event.type for event in events)
        outcome = "refused"
        try:
            end_offsets = backends.log.append(
                Topic.LOG, encode_log_records(events, backends.partition_count, time.time())
            )
            for event in events if type_counts["forget"] else ():
                if event.type == "forget":
                    backends.dead_letters.forget_user(self.name, event.user)
            outcome = "accepted"
        finally:
            for event_type, count in type_counts.items():
                metrics.EVENTS.labels(event_type, outcome).inc(count)
        self._accepted_events.add_sample(len(events))
        return end_offsets

    async def run(self) -> None:
        backends, stop = self.backends, threading.Event()
        with suppress(UnavailableError):
            await self.run_blocking(backends.ensure_layout)
        heartbeat = HeartbeatPublisher(backends.redis, backends.keys, self.name)
        heartbeat.collect_measurements = lambda: {
            **self._statistics,
            "events_per_second": self._accepted_events.compute_rate(),
        }
        self._is_started = True
        jobs = [self._run_statistics_loop(heartbeat)]
        if backends.settings.kafka:
            jobs.append(self.run_blocking(run_relay, backends, self.append_events, stop))
        try:
            await asyncio.gather(*jobs)
        finally:
            stop.set()
            heartbeat.close()

    async def _run_statistics_loop(self, heartbeat: HeartbeatPublisher) -> None:
        while True:
            heartbeat.member.problem = None
            try:
                self._statistics = await self.run_blocking(self._collect_statistics)
            except UnavailableError as error:
                heartbeat.member.problem = str(error)
            await asyncio.sleep(1)

    def _collect_statistics(self) -> dict[str, float]:
        backends = self.backends
        with suppress(UnavailableError):
            backends.ensure_layout()
        end_offsets = {
            partition: end for partition, (_, end) in backends.log.get_bounds(Topic.LOG).items()
        }
        service_partitions = [
            (service, partition) for service in WORKERS for partition in end_offsets
        ]
        statistics: dict[str, float] = defaultdict(float)
        for (service, partition), stored_offset in read_stored_positions(
            backends.redis, backends.keys, service_partitions
        ).items():
            statistics[f"lag_{service}"] += max(end_offsets[partition] - stored_offset, 0)
        for service in WORKERS:
            metrics.LAG.labels(service).set(statistics[f"lag_{service}"])
        statistics["dead_letters"] = backends.dead_letters.count_letters()
        metrics.DEAD_LETTERS.set(statistics["dead_letters"])
        return statistics
