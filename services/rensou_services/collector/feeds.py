"""Polls feeds when they are due, and publishes their new and changed entries."""

import asyncio
import logging
import threading
import time
from hashlib import blake2b

import msgspec
from msgspec.structs import replace

from rensou.backends import Backends
from rensou.errors import RensouError, UnavailableError
from rensou_services.collector.addresses import AddressRules
from rensou_services.collector.download import (
    BlockedError,
    DownloadError,
    DownloadLimits,
    DownloadResponse,
    download_url,
)
from rensou_services.collector.entries import ParsedFeed, parse_feed_in_subprocess
from rensou_services.collector.publisher import EventPublisher
from rensou_services.collector.subscriptions import PollState, Subscriptions

logger = logging.getLogger(__name__)

LIMITS = DownloadLimits(max_bytes=16 * 2**20)
MAX_POLL_DELAY_SECONDS = 86_400.0

_MAX_CONCURRENCY = 6
_FINGERPRINT_BYTES = 8
_CONDITIONAL_HEADERS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}
_ACCEPT_HEADER = {
    "Accept": "application/atom+xml, application/rss+xml, application/xml;q=0.9, */*;q=0.1"
}


def compute_poll_delay(interval: float, failure_count: int, retry_after: str = "") -> float:
    """Return the seconds until the next poll, with exponential backoff after failures."""
    if not failure_count:
        return interval
    requested_delay = int(retry_after[:12]) if retry_after.isdecimal() else 0
    backoff = min(interval, 60) * 2.0 ** min(failure_count, 40)
    return min(max(backoff, requested_delay), max(interval, MAX_POLL_DELAY_SECONDS))


class FeedPoller:
    def __init__(self, backends: Backends, rules: AddressRules) -> None:
        self.subscriptions = Subscriptions(backends)
        self.wakeup_event = threading.Event()
        """Setting this event triggers an immediate check for due feeds."""
        self._interval, self._rules = backends.settings.feed_interval, rules
        self._publisher = EventPublisher(backends, "feed")
        self._parser_lock = asyncio.Lock()

    async def run(self) -> None:
        active_ids: set[str] = set()

        async def poll_and_release(feed_id: str) -> None:
            await self._poll_feed(feed_id)
            active_ids.remove(feed_id)
            self.wakeup_event.set()

        async with asyncio.TaskGroup() as tasks:
            while True:
                self.wakeup_event.clear()
                busy_ids = set(active_ids)
                due_ids = await asyncio.to_thread(
                    self.subscriptions.list_due_ids, time.time(), 2 * _MAX_CONCURRENCY
                )
                ready_ids = [feed_id for feed_id in due_ids if feed_id not in busy_ids]
                for feed_id in ready_ids[: _MAX_CONCURRENCY - len(active_ids)]:
                    active_ids.add(feed_id)
                    tasks.create_task(poll_and_release(feed_id))
                try:
                    await asyncio.to_thread(self.wakeup_event.wait, min(1, self._interval))
                finally:
                    # Unblock the waiting thread if this task was cancelled.
                    self.wakeup_event.set()

    async def _poll_feed(self, feed_id: str) -> None:
        stored = await asyncio.to_thread(self.subscriptions.find_with_fingerprints, feed_id)
        if stored is None:
            await asyncio.to_thread(self.subscriptions.delete_poll, feed_id)
            return
        (feed, state), fingerprints = stored
        retry_after = ""
        try:
            rules = self._rules.with_feed_host(feed.url)
            response = await download_url(
                feed.url, rules, LIMITS, _ACCEPT_HEADER | state.validators
            )
            retry_after = response.headers.get("retry-after", "")
            state, fingerprints = await self._process_response(response, state, fingerprints)
            state = replace(state, error=None, failures=0)
            self._publisher.record_outcome("ok")
        except UnavailableError:
            raise
        except Exception as error:
            if not isinstance(error, RensouError):
                logger.exception("internal error while polling feed %s", feed_id)
            message = (
                str(error) if isinstance(error, RensouError) else "internal error; see the log"
            )
            state = replace(state, error=message, failures=state.failures + 1)
            self._publisher.record_outcome(
                "refused" if isinstance(error, BlockedError) else "failed"
            )
        state.checked = time.time()
        state.due = state.checked + compute_poll_delay(self._interval, state.failures, retry_after)
        await asyncio.to_thread(self.subscriptions.store_poll, feed_id, state, fingerprints)

    async def _process_response(
        self, response: DownloadResponse, state: PollState, fingerprints: bytes
    ) -> tuple[PollState, bytes]:
        """Publish the new entries in `response`, and return the updated `state` and `fingerprints`.

        Entries are logged before their fingerprints are stored, so a crash can only duplicate them.
        """
        if response.status == 304:
            return state, fingerprints
        if response.status != 200:
            raise DownloadError(f"the server returned status {response.status}")
        body_digest = (await asyncio.to_thread(blake2b, response.body, digest_size=12)).hexdigest()
        if body_digest != state.body:
            async with self._parser_lock:
                content_type = response.headers.get("content-type", "")
                parsed_feed = await parse_feed_in_subprocess(
                    response.body, response.url, content_type
                )
            events = await asyncio.to_thread(_index_by_fingerprint, parsed_feed)
            old_fingerprints = {
                fingerprints[offset : offset + _FINGERPRINT_BYTES]
                for offset in range(0, len(fingerprints), _FINGERPRINT_BYTES)
            }
            await self._publisher.publish_events(
                event
                for fingerprint, event in events.items()
                if fingerprint not in old_fingerprints
            )
            state = replace(state, body=body_digest, title=parsed_feed.title, entries=len(events))
            fingerprints = b"".join(events)
        header_values = {
            request_header: response.headers.get(name, "")
            for name, request_header in _CONDITIONAL_HEADERS.items()
        }
        validators = {
            name: value
            for name, value in header_values.items()
            if 0 < len(value) < 500 and value.isascii()
        }
        return replace(state, validators=validators), fingerprints


def _index_by_fingerprint(parsed_feed: ParsedFeed) -> dict[bytes, dict[str, object]]:
    return {
        blake2b(msgspec.json.encode(event), digest_size=_FINGERPRINT_BYTES).digest(): event
        for event in parsed_feed.events
    }
