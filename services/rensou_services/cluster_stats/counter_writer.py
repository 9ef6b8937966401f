"""The second stage of cluster-stats, which keeps the counters of the clusters in use in Redis."""

import asyncio
import secrets
from dataclasses import dataclass

import msgspec
import numpy as np

from rensou import metrics
from rensou.backends import Backends
from rensou.events.validated import compute_user_partition
from rensou.methods.clusters import Cluster
from rensou.store.counters import StoredCounters, list_offsets
from rensou.store.fence import Command, FencedError, FencedJob, run_fenced
from rensou.store.layout import CLUSTER_STATS
from rensou.store.partition import PartitionStore
from rensou.store.requests import RecentRequests
from rensou.view.follower import Follower
from rensou.view.journal import BookmarkJournal
from rensou.view.second_stage import SecondStage
from rensou.view.view import View
from rensou_services.cluster_stats.bitmaps import read_cluster_pages
from rensou_services.cluster_stats.counters import ClusterCounters

_MAX_ROWS = 2**21 * 2 // 3
"""About 64 MiB, in memory and in Redis together."""
_MAX_SEEDS_PER_ROUND = 8
# Past this many changes in one round, as in a bulk load, counting again later is cheaper.
_MAX_JOURNAL_BOOKMARKS = 20_000


@dataclass
class _Entry:
    counters: ClusterCounters
    stored_row_count: int


class CounterWriter(SecondStage):
    name = "counters"
    services = (CLUSTER_STATS,)

    def __init__(self, backends: Backends, follower: Follower | None = None) -> None:
        redis, keys = backends.redis, backends.keys
        requests = RecentRequests(
            redis, keys.get_requested_clusters_key(), backends.settings.counters
        )
        super().__init__(backends, follower, requests, keys.get_counters_lease_key())
        self._store = StoredCounters(redis, keys)
        self._view: View | None = None
        self._entries: dict[int, _Entry] = {}
        """By the hash of the query cluster."""
        self._stored_hashes: set[int] = set()
        self._fence, self._offsets = "", list[int]()

    def has_stored_data(self) -> bool:
        return bool(self._store.read_state().versions)

    def discard_state(self) -> None:
        if self._view:
            self._view.journal = None
        self._view, self._entries = None, {}

    async def run_round(self, follower: Follower, view: View, requested_ids: list[str]) -> None:
        if self._view is not view:
            # What the previous owner stored is deleted or replaced, since seeding is cheap.
            self.discard_state()
            self._fence, self._offsets, versions = await asyncio.to_thread(self._store.read_state)
            self._view, self._stored_hashes = view, set(versions)
        hashes = list(map(int, requested_ids))
        clusters = view.clusters.find_by_hashes(np.array(hashes, np.int64)).tolist()
        existing = {
            h: c for h, c in zip(hashes, clusters, strict=True) if len(view.clusters.all_pages[c])
        }
        new_hashes = [h for h in existing if h not in self._entries][:_MAX_SEEDS_PER_ROUND]
        seeds = {h: await self._read_bitmaps(follower, view, existing[h]) for h in new_hashes}

        fence = secrets.token_hex(8)
        async with follower.lock:
            if follower.view is not view or not follower.is_consistent:
                return
            offsets = list_offsets(follower.positions)
            commands = await self._update_entries(view, existing, seeds, fence)
        state_key = self.backends.keys.get_counters_state_key()
        for cluster_hash in self._stored_hashes - self._entries.keys():
            key = self.backends.keys.get_counters_key(cluster_hash)
            commands += ("DEL", key), ("HDEL", state_key, cluster_hash)
        if commands or offsets != self._offsets:
            # Each write changes the fence, so neither a former owner nor an older Redis passes it.
            state = "HSET", state_key, "fence", fence, "positions", msgspec.json.encode(offsets)
            job = FencedJob(state_key, "fence", self._fence, [state, *commands])
            await asyncio.to_thread(run_fenced, self.backends.redis, job)
            self._fence, self._offsets, self._stored_hashes = fence, offsets, set(self._entries)
        await asyncio.to_thread(
            self.requests.remove_ids, [str(h) for h in hashes if h not in existing]
        )

    async def _read_bitmaps(self, follower: Follower, view: View, cluster: int) -> Cluster | None:
        """Return the cluster's sets from Redis, or `None` if they are ahead of the view."""
        user, tag = view.clusters.get_user_and_tag(cluster)
        offsets = list_offsets(follower.positions)
        partition = compute_user_partition(user, len(offsets))
        store = PartitionStore(self.backends.redis, self.backends.keys, CLUSTER_STATS, partition)
        try:
            sets = await asyncio.to_thread(read_cluster_pages, store, offsets[partition], user, tag)
        except FencedError:
            metrics.BITMAP_READS.labels("ahead").inc()
            return None
        metrics.BITMAP_READS.labels("used").inc()
        saved, tagged = map(view.pages.find_ids, sets)
        return Cluster(saved[saved >= 0], tagged[tagged >= 0])

    async def _update_entries(
        self, view: View, clusters: dict[int, int], seeds: dict[int, Cluster | None], version: str
    ) -> list[Command]:
        """Apply the journal, add `seeds`, and return the writes. The view must not change."""
        journal, commands = view.journal or BookmarkJournal(), list[Command]()
        # Stored rows, even if they sum to zero, must not name an erased user's clusters.
        if journal.has_erasure or journal.bookmark_count > _MAX_JOURNAL_BOOKMARKS:
            self._entries.clear()
        self._entries = {h: entry for h, entry in self._entries.items() if h in clusters}
        keys, state_key = self.backends.keys, self.backends.keys.get_counters_state_key()

        def write_table(cluster_hash: int, counters: ClusterCounters) -> None:
            rows = counters.encode_rows(counters.table)
            self._entries[cluster_hash] = _Entry(counters, len(rows))
            commands.append(("SET", keys.get_counters_key(cluster_hash), rows.tobytes()))
            commands.append(("HSET", state_key, cluster_hash, version))

        for cluster_hash, entry in list(self._entries.items()) if journal.bookmark_count else ():
            deltas = entry.counters.apply_journal(journal)
            entry.stored_row_count += len(deltas)
            if entry.stored_row_count > 2 * len(entry.counters.table.n) + 64:
                write_table(cluster_hash, entry.counters)
            elif len(deltas):
                commands.append(("APPEND", keys.get_counters_key(cluster_hash), deltas.tobytes()))
                commands.append(("HSET", state_key, cluster_hash, version))
            await asyncio.sleep(0)
        for cluster_hash, sets in seeds.items():
            if sum(len(entry.counters.table.n) for entry in self._entries.values()) < _MAX_ROWS:
                write_table(cluster_hash, ClusterCounters(view, clusters[cluster_hash], sets))
                await asyncio.sleep(0)
        view.journal = BookmarkJournal() if self._entries else None
        return commands
