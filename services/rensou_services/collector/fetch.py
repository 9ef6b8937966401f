"""Downloads the text of bookmarked pages that have none (`--fetch`).

The fetcher has no state of its own in Redis. A permanent failure is stored as an empty text among
the user's records, and is erased with them.
"""

import asyncio
import logging
from collections.abc import Sequence

from rensou.backends import Backends
from rensou.errors import UnavailableError
from rensou.events.validated import compute_user_partition
from rensou.events.wire import MAX_HTML_LENGTH, MAX_TEXT_LENGTH
from rensou.formats import FORMAT
from rensou.store.change_log import ChangeLogReader
from rensou.store.layout import CLUSTER_STATS, USERMODEL, read_stored_positions
from rensou.store.members import HeartbeatPublisher
from rensou.store.records import Bookmark
from rensou.text.content import NO_WORDS
from rensou_services.collector.addresses import AddressRules
from rensou_services.collector.crawl_policy import CrawlPolicy
from rensou_services.collector.download import (
    BlockedError,
    DownloadError,
    DownloadLimits,
    DownloadResponse,
    ResponseTooLargeError,
    download_url,
)
from rensou_services.collector.missing_text import FetchTarget, MissingTextScanner, decode_bookmarks
from rensou_services.collector.publisher import EventPublisher

logger = logging.getLogger(__name__)

LIMITS = DownloadLimits(
    3 * 2**20, 20, media_types=("text/html", "application/xhtml+xml", "text/plain")
)
SCAN_INTERVAL_SECONDS = 6 * 3600

_MAX_CONCURRENCY = 16
_MAX_QUEUED_BOOKMARKS = 1000
_ACCEPT_HEADER = {"Accept": ", ".join(LIMITS.media_types)}
_EMPTY_TEXT_FIELDS = {"words": NO_WORDS}


class Fetcher:
    """Fetches the pages of new bookmarks, which it reads from the change log.

    A periodic scan of the store finds the other bookmarks: older ones, those whose fetch failed,
    and those that overflowed the queue.
    """

    def __init__(
        self, backends: Backends, rules: AddressRules, presence: HeartbeatPublisher
    ) -> None:
        self._backends, self._rules, self._presence = backends, rules, presence
        self._scanner, self._publisher = (
            MissingTextScanner(backends),
            EventPublisher(backends, "fetch"),
        )
        self._crawl_policy = CrawlPolicy(rules, backends.settings.fetch_delay)
        self._in_flight: set[tuple[str, int]] = set()

    async def run(self) -> None:
        recent_queue: asyncio.Queue[Bookmark] = asyncio.Queue(_MAX_QUEUED_BOOKMARKS)
        scanned_queue: asyncio.Queue[Bookmark] = asyncio.Queue(1)
        scan_needed = asyncio.Event()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._follow_change_log(recent_queue, scan_needed))
            tasks.create_task(self._scan_periodically(scanned_queue, scan_needed))
            for queue in (recent_queue, scanned_queue) * _MAX_CONCURRENCY:
                tasks.create_task(self._process_queue(queue))

    async def _follow_change_log(
        self, queue: asyncio.Queue[Bookmark], scan_needed: asyncio.Event
    ) -> None:
        """Put new bookmarks from the change log in `queue`, setting `scan_needed` if any is missed.

        This never waits for a fetch, since workers retain their change log until every follower has
        read it.
        """
        backends, member = self._backends, self._presence.member
        redis, keys = backends.redis, backends.keys
        change_logs = [(CLUSTER_STATS, partition) for partition in range(backends.partition_count)]
        positions = await asyncio.to_thread(read_stored_positions, redis, keys, change_logs)

        def read_bookmarks() -> tuple[list[Bookmark], bool]:
            bookmarks: list[Bookmark] = []
            is_complete = True
            for change_log, entries in (
                ChangeLogReader(redis, keys).read_entries(positions, 1).items()
            ):
                for entry in entries:
                    is_complete &= (
                        entry.start == positions[change_log]
                        and len(bookmarks) < _MAX_QUEUED_BOOKMARKS
                    )
                    bookmarks += (
                        decode_bookmarks(entry.records)
                        if len(bookmarks) < _MAX_QUEUED_BOOKMARKS
                        else []
                    )
                    positions[change_log] = entry.end
            return bookmarks, is_complete

        try:
            member.positions = {CLUSTER_STATS: list(positions.values())}
            await asyncio.to_thread(self._presence.publish_heartbeat)
            scan_needed.set()
            while True:
                bookmarks, is_complete = await asyncio.to_thread(read_bookmarks)
                remaining_capacity = queue.maxsize - queue.qsize()
                for bookmark in bookmarks[:remaining_capacity]:
                    queue.put_nowait(bookmark)
                if not is_complete or len(bookmarks) > remaining_capacity:
                    scan_needed.set()
                if member.positions != (
                    current_positions := {CLUSTER_STATS: list(positions.values())}
                ):
                    member.positions = current_positions
                    self._presence.request_publish()
                await asyncio.sleep(0.05)
        finally:
            member.positions = {}

    async def _scan_periodically(
        self, queue: asyncio.Queue[Bookmark], scan_needed: asyncio.Event
    ) -> None:
        while True:
            await scan_needed.wait()
            scan_needed.clear()
            batches = self._scanner.scan_bookmarks()
            while (batch := await asyncio.to_thread(next, batches, None)) is not None:
                for bookmark in batch:
                    await queue.put(bookmark)
            timer = asyncio.get_running_loop().call_later(SCAN_INTERVAL_SECONDS, scan_needed.set)
            try:
                await scan_needed.wait()
            finally:
                timer.cancel()

    async def _process_queue(self, queue: asyncio.Queue[Bookmark]) -> None:
        while True:
            bookmark = await queue.get()
            if (key := (bookmark.user, bookmark.page)) in self._in_flight:
                continue
            self._in_flight.add(key)
            try:
                await self._fetch_bookmark(bookmark)
            except DownloadError as error:
                self._publisher.record_outcome(
                    "refused" if isinstance(error, BlockedError) else "failed"
                )
            except UnavailableError:
                raise
            except Exception:
                logger.exception("internal error while fetching a page")
                self._publisher.record_outcome("failed")
            finally:
                self._in_flight.remove(key)

    async def _fetch_bookmark(self, bookmark: Bookmark) -> None:
        if not (target := await self._find_fetch_target(bookmark)):
            return
        content = await self._download_content(target.bookmark.url)
        self._publisher.record_outcome("ok" if content else "failed")
        # During the download, the bookmark may have been removed, made private, or given a text.
        if target := await self._find_fetch_target(bookmark):
            end_offsets = await self._publisher.publish_events(_build_text_events(target, content))
            await self._publisher.wait_until_stored(
                {(USERMODEL, p): end for p, end in end_offsets.items()}
            )

    async def _find_fetch_target(self, bookmark: Bookmark) -> FetchTarget | None:
        """Return the current state of `bookmark` if it still exists and has no text, else `None`.

        The usermodel worker stores a bookmark's text, so this first waits for it to catch up.
        """
        backends = self._backends
        change_log = CLUSTER_STATS, compute_user_partition(bookmark.user, backends.partition_count)
        positions = await asyncio.to_thread(
            read_stored_positions, backends.redis, backends.keys, [change_log]
        )
        await self._publisher.wait_until_stored({(USERMODEL, change_log[1]): positions[change_log]})
        return next(
            iter(await asyncio.to_thread(self._scanner.filter_missing_text, [bookmark])), None
        )

    async def _download_content(self, url: str) -> dict[str, str]:
        """Return the `html` or `text` field for `url`, or an empty dict if it has no usable
        content.

        Raise `DownloadError` if a retry may succeed.
        """
        try:
            response = await download_url(
                url, self._rules, LIMITS, _ACCEPT_HEADER, self._crawl_policy.wait_until_allowed
            )
        except ResponseTooLargeError:
            return {}
        if response.status in (429, 503):
            self._crawl_policy.suspend_origin(response.url)
        if response.status >= 500 or response.status in (408, 429):
            raise DownloadError(f"the server returned status {response.status}")
        return await asyncio.to_thread(_decode_content, response) if response.body else {}


def _decode_content(response: DownloadResponse) -> dict[str, str]:
    from w3lib.encoding import html_to_unicode

    content_type = response.headers["content-type"]
    # The newline is for w3lib 2.6, which panics on input that ends in `<meta`.
    text = html_to_unicode(content_type, response.body + b"\n")[1]
    if "html" in content_type.lower():
        return {"html": text[:MAX_HTML_LENGTH]}
    return {"text": text[:MAX_TEXT_LENGTH]}


def _build_text_events(target: FetchTarget, content: dict[str, str]) -> Sequence[dict[str, object]]:
    """Return the `text` events that store `content` for `target`.

    They have the bookmark's timestamp, so its removal or any later text overrides them. An empty
    text comes first, and remains only if the page has no text.
    """
    bookmark = target.bookmark
    event = {"type": "text", "user": bookmark.user, "url": bookmark.url, "time": bookmark.time}
    # Without `format`, the time 0 of an undated bookmark would default to now.
    event["format"] = FORMAT
    base_event = {**event, "private": bookmark.private}
    content_events = [{**base_event, "title": target.title, **content}] if content else []
    return [{**base_event, **_EMPTY_TEXT_FIELDS}, *content_events]
