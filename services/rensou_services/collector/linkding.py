"""Synchronises users' bookmarks with their linkding accounts.

linkding does not report deletions, so each sync lists all bookmarks and compares them with the last
published state.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from rensou.backends import Backends
from rensou.errors import InvalidError
from rensou.events.validated import compute_user_partition
from rensou.events.wire import MAX_TAGS, MAX_TEXT_LENGTH
from rensou.names import parse_user
from rensou.store.connection import translate_redis_errors
from rensou.store.fence import FencedError, FencedJob, run_fenced, split_command
from rensou.store.keys import compute_digest
from rensou.store.layout import CLUSTER_STATS
from rensou.store.partition import PartitionStore
from rensou.store.tombstones import Tombstones, hash_user
from rensou.urls import parse_url
from rensou_services.collector.download import DownloadError
from rensou_services.collector.linkding_api import LinkdingAccount, LinkdingBookmark
from rensou_services.collector.publisher import EventPublisher

logger = logging.getLogger(__name__)

EventFields = dict[str, Any]

_BATCH_SIZE = 1000


class SyncedPage(NamedTuple):
    """The state that was last published for a page. It is stored by position."""

    ids: tuple[int, ...]
    url: str
    time: float
    fingerprint: str
    had_text: bool = True


Change = tuple[str, EventFields, SyncedPage | None]


def compute_changes(
    user: str,
    bookmarks: Iterable[LinkdingBookmark],
    is_sharing_enabled: bool,
    synced: dict[str, SyncedPage],
    now: float,
) -> list[Change]:
    """Return the page id, the event and the new state of each page that differs from `synced`."""
    variants_by_page: dict[str, list[LinkdingBookmark]] = defaultdict(list)
    for bookmark in bookmarks:
        with suppress(InvalidError):  # linkding also stores non-HTTP URLs.
            variants_by_page[str(parse_url(bookmark.url).page)].append(bookmark)
    changes: list[Change] = [
        (page, {"type": "unbookmark", "user": user, "url": old_state.url, "time": now}, None)
        for page, old_state in synced.items()
        if page not in variants_by_page
    ]
    for page, variants in variants_by_page.items():
        variants.sort(key=lambda bookmark: (bookmark.date_modified.timestamp(), bookmark.id))
        event = _build_bookmark_event(user, variants, is_sharing_enabled)
        ids = tuple(bookmark.id for bookmark in variants)
        fingerprint, old_state = compute_digest(repr((event, ids))), synced.get(page)
        if old_state is None or old_state.fingerprint != fingerprint:
            event["time"] = min(max(event["time"], old_state.time if old_state else 0), now)
            new_state = SyncedPage(
                ids, event["url"], event["time"], fingerprint, bool(event["text"])
            )
            if old_state and old_state.had_text and not new_state.had_text:
                # An empty text would keep the words that the user deleted.
                event["text"] = " "
            changes.append((page, event, new_state))
    return changes


def _build_bookmark_event(
    user: str, variants: list[LinkdingBookmark], is_sharing_enabled: bool
) -> EventFields:
    """Merge the `variants` of one URL, sorted oldest first, into one bookmark event.

    The bookmark is public only if `is_sharing_enabled` and every variant is shared.
    """
    latest = variants[-1]
    return {
        "type": "bookmark",
        "user": user,
        "url": parse_url(latest.url).url,
        "time": latest.date_modified.timestamp(),
        "tags": sorted({tag for bookmark in variants for tag in bookmark.tag_names})[:MAX_TAGS],
        "private": not (is_sharing_enabled and all(bookmark.shared for bookmark in variants)),
        "title": latest.title or latest.website_title,
        "text": "\n".join(filter(None, (latest.description, latest.notes)))[:MAX_TEXT_LENGTH],
    }


class LinkdingSync:
    def __init__(self, backends: Backends) -> None:
        self.problem: str | None = None
        self._backends, self._publisher = backends, EventPublisher(backends, "linkding")
        url = parse_url(backends.settings.linkding_url, "linkding_url").url
        tokens = backends.settings.parse_user_secrets("linkding_tokens")
        self._accounts = {parse_user(user): LinkdingAccount(url, tokens[user]) for user in tokens}

    async def run(self) -> None:
        while True:
            problems = []
            for token_number, (user, account) in enumerate(self._accounts.items(), 1):
                try:
                    await self._sync_account(user, account)
                    self._publisher.record_outcome("ok")
                except DownloadError as error:
                    # The message is stored in Redis, so it must not contain the user's name.
                    problems.append(f"linkding token {token_number}: {error}")
                    self._publisher.record_outcome("failed")
            problem = "; ".join(problems[:3]) or None
            if problem and problem != self.problem:
                logger.warning("%s", problem)
            self.problem = problem
            await asyncio.sleep(self._backends.settings.linkding_interval)

    async def _sync_account(self, user: str, account: LinkdingAccount) -> None:
        backends = self._backends
        partition = compute_user_partition(user, backends.partition_count)
        store = PartitionStore(backends.redis, backends.keys, CLUSTER_STATS, partition)
        erasure_fence = await asyncio.to_thread(_read_erasure_fence, store, user)
        tombstones = await asyncio.to_thread(Tombstones.read_from_store, store, [user])
        synced = await asyncio.to_thread(_load_synced_pages, store, user)
        bookmarks = await account.list_bookmarks()
        is_sharing_enabled = await account.is_sharing_enabled()
        # A bookmark can be missing from a paginated list without having been deleted.
        synced_ids = {bookmark_id for page in synced.values() for bookmark_id in page.ids}
        for bookmark_id in synced_ids - bookmarks.keys():
            if bookmark := await account.find_bookmark(bookmark_id):
                bookmarks[bookmark_id] = bookmark
        now = backends.settings.get_current_time()
        changes = await asyncio.to_thread(
            compute_changes, user, bookmarks.values(), is_sharing_enabled, synced, now
        )
        erasure_time = tombstones.find_erasure_time(user) or 0
        changes = [change for change in changes if change[1]["time"] >= erasure_time]
        with suppress(FencedError):
            for start in range(0, len(changes), _BATCH_SIZE):
                batch = changes[start : start + _BATCH_SIZE]
                end_offsets = await self._publisher.publish_events(event for _, event, _ in batch)
                await self._publisher.wait_until_stored(
                    {(CLUSTER_STATS, p): end for p, end in end_offsets.items()}
                )
                await asyncio.to_thread(_store_synced_pages, store, user, erasure_fence, batch)


def _load_synced_pages(store: PartitionStore, user: str) -> dict[str, SyncedPage]:
    key = store.keys.synced(store.partition, compute_digest(user))
    decoder = msgspec.msgpack.Decoder(SyncedPage)
    with translate_redis_errors():
        stored = store.redis.hscan_iter(key, count=1000)
        return {page.decode(): decoder.decode(value) for page, value in stored}


def _get_tombstone_field(store: PartitionStore, user: str) -> str:
    return hash_user(store.read_checkpoint().secret.decode(), user)


def _read_erasure_fence(store: PartitionStore, user: str) -> str:
    """Return the user's stored tombstone, which each `forget` changes, or `0` if there is none."""
    with translate_redis_errors():
        stored = store.redis.hget(store.tombstones_key, _get_tombstone_field(store, user))
    return str(stored.decode()) if stored else "0"


def _store_synced_pages(
    store: PartitionStore, user: str, erasure_fence: str, changes: list[Change]
) -> None:
    """Store the new state of `changes`.

    Raise `FencedError`, and write nothing, if `user` was forgotten after `erasure_fence` was read.
    """
    key = store.keys.synced(store.partition, compute_digest(user))
    pairs = [(page, msgspec.msgpack.encode(synced)) for page, _, synced in changes if synced]
    commands = [
        *split_command("HSET", key, [argument for pair in pairs for argument in pair]),
        *split_command("HDEL", key, [page for page, _, synced in changes if not synced]),
    ]
    tombstone_field = _get_tombstone_field(store, user)
    run_fenced(
        store.redis, FencedJob(store.tombstones_key, tombstone_field, erasure_fence, commands)
    )
