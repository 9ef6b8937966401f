"""The clusters of other users that overlap, or are similar to, a query's cluster."""

from typing import NamedTuple

from rensou.kernels.arrays import EMPTY_FLOATS, EMPTY_IDS, BoolArray, Float64Array, Ids
from rensou.kernels.sparse import SparseVector
from rensou.kernels.top_k import find_row_argmax
from rensou.methods.clusters import compute_similarity
from rensou.ranking.overlaps import Overlaps, count_overlaps
from rensou.ranking.query import Query, cache_per_query

_NO_OVERLAPS = Overlaps(EMPTY_IDS, EMPTY_FLOATS, EMPTY_FLOATS)


class ClusterMatch(NamedTuple):
    cluster: int
    n: float
    k: float
    similarity: float = 0.0


class Neighbors(NamedTuple):
    overlaps: Overlaps
    similarities: Float64Array

    @property
    def weights(self) -> SparseVector:
        return SparseVector(self.overlaps.clusters, self.similarities)

    def filter_rows(self, is_kept: BoolArray) -> Neighbors:
        return Neighbors(self.overlaps.filter_rows(is_kept), self.similarities[is_kept])

    def find_best_matches(self, query: Query, pages: Ids) -> list[ClusterMatch | None]:
        """Return, for each of `pages`, the most similar of these clusters that contains it."""
        index, (clusters, n, k) = query.view.clusters, self.overlaps
        rows = find_row_argmax(index.by_page, pages, self.weights, index.hashes).tolist()
        return [
            ClusterMatch(clusters.item(i), n.item(i), k.item(i), self.similarities.item(i))
            if i >= 0
            else None
            for i in rows
        ]


@cache_per_query
def get_overlaps(query: Query) -> Overlaps:
    """Return `n` and `k` of every cluster of another user that shares a page with the query's."""
    return _get_stored_overlaps(query) or count_overlaps(query.view, query.user, query.cluster)


@cache_per_query
def find_neighbors(query: Query) -> Neighbors:
    """Return the clusters whose similarity to the query's cluster is positive."""
    if query.cluster_id < 0:
        return Neighbors(_NO_OVERLAPS, EMPTY_FLOATS)
    view = query.view
    overlaps = _get_stored_overlaps(query) or count_overlaps(view, query.user, query.cluster, True)
    similarities = compute_similarity(overlaps.n, overlaps.k, view.settings.p0, view.settings.p1)
    return Neighbors(overlaps, similarities).filter_rows(similarities > 0)


@cache_per_query
def _get_stored_overlaps(query: Query) -> Overlaps | None:
    return query.stored.get_overlaps(query) if query.stored and query.cluster_id >= 0 else None
