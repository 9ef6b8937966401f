"""This replica's copy of the counters and graphs in Redis, and its requests for more.

A background task does all the I/O, so a query never waits for Redis.
"""

import asyncio
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np

from rensou import metrics
from rensou.backends import Backends
from rensou.errors import UnavailableError
from rensou.kernels.arrays import as_ids
from rensou.ranking.overlaps import Overlaps
from rensou.ranking.query import Query
from rensou.ranking.word_graphs import BLEND_WORDS, WordGraph, compute_graph_fingerprint
from rensou.store.counters import CounterRows, StoredCounters, list_offsets, sum_rows
from rensou.store.fence import FencedError
from rensou.store.graphs import GraphEntry, GraphId, StoredGraph, StoredGraphs, count_users
from rensou.store.records import Bookmark, Record, Visit
from rensou.store.requests import RecentRequests
from rensou.view.follower import Follower
from rensou.view.view import View

_SYNC_INTERVAL_SECONDS = 0.25
_MAX_PENDING_REQUESTS = 4096
_ACTIVE_USERS_PER_BATCH = 16


@dataclass
class _CachedCounters:
    version: bytes
    rows: CounterRows
    decoded: tuple[weakref.ref[View], Overlaps] | None = None
    """With the view whose cluster ids it uses."""


class AggregateMirror:
    """Implements `StoredAggregates`. Queries may call it from any thread."""

    def __init__(self, backends: Backends, follower: Follower) -> None:
        redis, keys, settings = backends.redis, backends.keys, backends.settings
        self.stored_counts = {"stored_counters": 0, "stored_graphs": 0}
        self._follower, self._settings = follower, settings
        self._counter_store, self._graph_store = (
            StoredCounters(redis, keys),
            StoredGraphs(redis, keys),
        )
        self._cluster_requests = RecentRequests(
            redis, keys.get_requested_clusters_key(), settings.counters
        )
        self._graph_requests = RecentRequests(
            redis, keys.get_requested_graphs_key(), settings.graphs
        )
        self._pending_clusters: deque[object] = deque(maxlen=_MAX_PENDING_REQUESTS)
        self._pending_graphs: deque[object] = deque(maxlen=_MAX_PENDING_REQUESTS)
        self._counters: tuple[list[int], dict[int, _CachedCounters]] = [], {}
        """The offsets that they reflect, and the counters by cluster hash."""
        self._graphs: dict[GraphId, tuple[GraphEntry, StoredGraph]] = {}
        self._sync_lock = asyncio.Lock()

    def get_overlaps(self, query: Query) -> Overlaps | None:
        clusters, settings = query.view.clusters, self._settings
        if not settings.counters or len(query.seeds.pages) < settings.counters_from:
            metrics.COUNTER_READS.labels("small").inc()
            return None
        cluster_hash, (offsets, counters) = clusters.hashes.item(query.cluster_id), self._counters
        self._pending_clusters.append(cluster_hash)
        cached = counters.get(cluster_hash)
        if cached is None or offsets != list_offsets(self._follower.positions):
            metrics.COUNTER_READS.labels("miss").inc()
            return None
        metrics.COUNTER_READS.labels("hit").inc()
        if cached.decoded is None or cached.decoded[0]() is not query.view:
            rows = sum_rows(cached.rows)
            ids = clusters.find_by_hashes(rows["cluster"].copy())
            overlaps = Overlaps(ids, rows["n"].astype(np.float64), rows["k"].astype(np.float64))
            cached.decoded = weakref.ref(query.view), overlaps.filter_rows(ids >= 0)
        return cached.decoded[1]

    def get_word_graph(self, query: Query, word_count: int) -> WordGraph | None:
        graph_id = GraphId(query.view.users.hashes.item(query.user), word_count)
        self._pending_graphs.append(graph_id)
        _, graph = self._graphs.get(graph_id, (None, None))
        if graph is None or graph.fingerprint != compute_graph_fingerprint(query):
            metrics.GRAPH_READS.labels("miss").inc()
            return None
        metrics.GRAPH_READS.labels("hit").inc()
        stems = query.view.texts.corpus.vocabulary.stems
        return WordGraph(as_ids(list(map(stems.find_id, graph.stems))), graph.build_matrix())

    @contextmanager
    def request_active_graphs(self, view: View, changes: list[Record]) -> Iterator[None]:
        """A watcher that requests the graphs of users whose history changes, before they query."""
        yield
        if view.texts.word_count:
            events = [record for record in changes if isinstance(record, Bookmark | Visit)]
            for record in events[-_ACTIVE_USERS_PER_BATCH:]:
                user_hash = view.users.hashes.item(view.users[record.user])
                self._pending_graphs.append(GraphId(user_hash, BLEND_WORDS))

    async def run(self) -> None:
        while True:
            await self.synchronize()
            await asyncio.sleep(_SYNC_INTERVAL_SECONDS)

    async def synchronize(self) -> None:
        """Send the pending requests, and copy what has changed in Redis."""
        async with self._sync_lock:
            await asyncio.to_thread(self._synchronize, list_offsets(self._follower.positions))

    def _synchronize(self, view_offsets: list[int]) -> None:
        # A full Redis rejects the requests, and can still be read.
        with suppress(UnavailableError):
            self._cluster_requests.add_ids(_drain_distinct(self._pending_clusters))
            self._graph_requests.add_ids(_drain_distinct(self._pending_graphs))
        with suppress(UnavailableError, FencedError):
            self._copy_graphs()
            self._copy_counters(view_offsets)

    def _copy_counters(self, view_offsets: list[int]) -> None:
        state, old = self._counter_store.read_state(), self._counters[1]
        self._set_stored_count("counters", len(state.versions))
        current = {h: c for h, c in old.items() if c.version == state.versions.get(h)}
        # Counters that lag behind the view will have changed again before they can be used.
        if state.offsets == view_offsets:
            hashes = list(state.versions.keys() - current.keys())
            for h, rows in zip(hashes, self._counter_store.read_rows(state, hashes), strict=True):
                current[h] = _CachedCounters(state.versions[h], rows)
        self._counters = state.offsets, current

    def _copy_graphs(self) -> None:
        index, graphs = self._graph_store.read_index(), {}
        for graph_id, entry in index.items():
            old_entry, graph = self._graphs.get(graph_id, (None, None))
            if (
                graph := graph
                if entry == old_entry
                else self._graph_store.read_graph(graph_id, entry)
            ):
                graphs[graph_id] = entry, graph
        self._graphs = graphs
        self._set_stored_count("graphs", count_users(graphs))

    def _set_stored_count(self, kind: str, count: int) -> None:
        self.stored_counts[f"stored_{kind}"] = count
        metrics.STORED_AGGREGATES.labels(kind).set(count)


def _drain_distinct(pending: deque[object]) -> list[str]:
    """Empty `pending`, and return its distinct items in order of their last occurrence."""
    newest_first = dict.fromkeys(pending.pop() for _ in range(len(pending)))
    return [str(item) for item in reversed(newest_first)]
