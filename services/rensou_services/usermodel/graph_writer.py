"""The second stage of usermodel, which keeps the summed word graphs of active users in Redis."""

import asyncio

import msgspec
import numpy as np

from rensou import metrics
from rensou.backends import Backends
from rensou.events.validated import compute_user_partition
from rensou.ranking.query import Query
from rensou.ranking.word_graphs import compute_graph_fingerprint, sum_page_graphs
from rensou.store.graphs import GraphEntry, GraphId, StoredGraph, StoredGraphs
from rensou.store.keys import compute_digest
from rensou.store.layout import CLUSTER_STATS, WORKERS, Positions, read_stored_positions
from rensou.store.requests import RecentRequests
from rensou.view.follower import Follower
from rensou.view.second_stage import SecondStage
from rensou.view.view import View

_MAX_BYTES = 64 * 2**20
_MAX_WRITES_PER_ROUND = 16


class GraphWriter(SecondStage):
    name = "graphs"
    services = WORKERS

    def __init__(self, backends: Backends, follower: Follower | None = None) -> None:
        redis, keys = backends.redis, backends.keys
        requests = RecentRequests(redis, keys.get_requested_graphs_key(), backends.settings.graphs)
        super().__init__(backends, follower, requests, keys.get_graphs_lease_key())
        self._store = StoredGraphs(redis, keys)
        self._last_inputs: object = None
        """What the last round depended on, if it left nothing to do."""

    def has_stored_data(self) -> bool:
        return bool(self._store.read_index())

    def discard_state(self) -> None:
        self._last_inputs = None

    async def run_round(self, follower: Follower, view: View, requested_ids: list[str]) -> None:
        index = await asyncio.to_thread(self._store.read_index)
        positions = dict(follower.positions)
        inputs = requested_ids, index, positions, id(view), view.texts.corpus.drift
        if inputs == self._last_inputs:
            return
        redis, keys = self.backends.redis, self.backends.keys
        erasures = await asyncio.to_thread(
            read_stored_positions, redis, keys, list(positions), "erased"
        )
        # A view that has yet to apply an erasure would store that user's words again.
        if any(positions[s, p] < offset for (_, p), offset in erasures.items() for s in WORKERS):
            return
        ids = list(map(GraphId.parse_text, requested_ids))
        fingerprints = await _compute_fingerprints(view, ids)
        unused = [(id, entry) for id, entry in index.items() if id not in fingerprints]
        await asyncio.to_thread(self._store.delete_graphs, unused)
        await asyncio.to_thread(
            self.requests.remove_ids, [str(i) for i in ids if i not in fingerprints]
        )

        sizes = {id: entry.byte_count for id, entry in index.items() if id in fingerprints}
        stale = [
            (id, user)
            for id, (user, fingerprint) in fingerprints.items()
            if id not in index or index[id].fingerprint != fingerprint
        ]
        for graph_id, user in stale[:_MAX_WRITES_PER_ROUND]:
            if graph_id in sizes or sum(sizes.values()) < _MAX_BYTES:
                sizes[graph_id] = await self._write_graph(follower, view, graph_id, user, erasures)
        self._last_inputs = None if stale else inputs

    async def _write_graph(
        self, follower: Follower, view: View, id: GraphId, user: int, erasures: Positions
    ) -> int:
        """Sum and store one graph, and return its size in bytes."""

        def encode_graph() -> tuple[int, bytes]:
            query, corpus = Query(view, user), view.texts.corpus
            words, matrix = sum_page_graphs(corpus, query.text_seeds[1], id.word_count)
            stems = [corpus.vocabulary.stems.names[word] for word in words.tolist()]
            graph = StoredGraph.from_matrix(compute_graph_fingerprint(query), stems, matrix)
            return graph.fingerprint, msgspec.msgpack.encode(graph)

        async with follower.lock:
            fingerprint, data = await asyncio.to_thread(encode_graph)
        name = view.users.names[user]
        partition = compute_user_partition(name, len(erasures) // len(WORKERS))
        entry = GraphEntry(partition, compute_digest(name), fingerprint, len(data))
        erasure_offset = erasures[CLUSTER_STATS, partition]
        await asyncio.to_thread(self._store.write_graph, id, entry, data, erasure_offset)
        metrics.GRAPH_UPDATES.inc()
        return len(data)


async def _compute_fingerprints(view: View, ids: list[GraphId]) -> dict[GraphId, tuple[int, int]]:
    """Return the user and the current fingerprint of each of `ids` whose user has any text."""
    hashes = view.users.hashes[: len(view.users)]
    users = np.flatnonzero(np.isin(hashes, [id.user_hash for id in ids]))
    user_by_hash = dict(zip(hashes[users].tolist(), users.tolist(), strict=True))
    fingerprints = {}
    for id in ids:
        query = Query(view, user_by_hash.get(id.user_hash, -1))
        if len(query.text_seeds[1]):
            fingerprints[id] = query.user, compute_graph_fingerprint(query)
        await asyncio.sleep(0)
    return fingerprints
