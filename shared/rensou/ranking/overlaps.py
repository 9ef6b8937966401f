"""Counts `n` and `k` between a query cluster and other users' clusters, from the posting lists."""

from typing import NamedTuple

import numpy as np

from rensou.kernels.arrays import BoolArray, Float64Array, Ids
from rensou.kernels.jit import kernel
from rensou.kernels.postings import Rows
from rensou.kernels.products import accumulate_rows, compute_row_dots_adaptive
from rensou.kernels.scratch import get_scratch_buffers
from rensou.kernels.sparse import SparseVector, build_indicator
from rensou.methods.clusters import Cluster, compute_n, compute_similarity
from rensou.view.view import View


class Overlaps(NamedTuple):
    clusters: Ids
    n: Float64Array
    k: Float64Array

    def filter_rows(self, is_kept: BoolArray) -> Overlaps:
        indexes = is_kept.nonzero()[0]
        return Overlaps(self.clusters.take(indexes), self.n.take(indexes), self.k.take(indexes))


def count_overlaps(view: View, user: int, query: Cluster, prune: bool = False) -> Overlaps:
    """Count with each cluster of another user whose `k` is positive. No other can be similar.

    With `prune`, skip the clusters that are not similar even at the lower bound `n = |Ts ∩ Bo|`.
    """
    pages = build_indicator(query.tagged)
    clusters, k = score_other_clusters(view, user, pages)
    ts_in_bo = _count_saved_by_owners(view, pages, clusters)
    if prune:
        is_kept = compute_similarity(ts_in_bo, k, view.settings.p0, view.settings.p1) > 0
        clusters, ts_in_bo, k = clusters[is_kept], ts_in_bo[is_kept], k[is_kept]
    bs_in_to = _count_pages_in_clusters(view, build_indicator(query.saved), clusters)
    return Overlaps(clusters, compute_n(k, ts_in_bo, bs_in_to), k)


def count_overlaps_with(view: View, query: Cluster, clusters: Ids) -> Overlaps:
    """Count with each of the distinct `clusters`."""
    pages = build_indicator(query.tagged)
    k = _count_pages_in_clusters(view, pages, clusters)
    bs_in_to = _count_pages_in_clusters(view, build_indicator(query.saved), clusters)
    return Overlaps(
        clusters, compute_n(k, _count_saved_by_owners(view, pages, clusters), bs_in_to), k
    )


def score_other_clusters(view: View, user: int, pages: SparseVector) -> SparseVector:
    """Return, for each cluster of another user, the summed values of its pages in `pages`."""
    index, (sums, _, touched_ids) = view.clusters, get_scratch_buffers()
    return SparseVector(
        *_score_other_clusters(index.by_page.rows, *pages, index.owners, user, sums, touched_ids)
    )


def _count_saved_by_owners(view: View, pages: SparseVector, clusters: Ids) -> Float64Array:
    sums, _, touched_ids = get_scratch_buffers()
    return _sum_by_owner(
        view.saves.users.rows, *pages, view.clusters.owners, clusters, sums, touched_ids
    )


def _count_pages_in_clusters(view: View, pages: SparseVector, clusters: Ids) -> Float64Array:
    index = view.clusters
    return compute_row_dots_adaptive(index.shared_pages, index.by_page, clusters, pages)


@kernel
def _score_other_clusters(
    clusters_by_page: Rows,
    pages: Ids,
    values: Float64Array,
    owners: Ids,
    user: int,
    sums: Float64Array,
    touched_ids: Ids,
) -> tuple[Ids, Float64Array]:
    size, count = accumulate_rows(clusters_by_page, pages, values, sums, touched_ids), 0
    clusters, scores = np.empty(size, np.int32), np.empty(size, np.float64)
    for i in range(size):
        cluster = np.uint32(touched_ids[i])
        clusters[count], scores[count], sums[cluster] = cluster, sums[cluster], 0
        count += owners[cluster] != user
    return clusters[:count], scores[:count]


@kernel
def _sum_by_owner(
    savers: Rows,
    pages: Ids,
    values: Float64Array,
    owners: Ids,
    clusters: Ids,
    sums: Float64Array,
    touched_ids: Ids,
) -> Float64Array:
    """Return, for each of `clusters`, the summed `values` of the `pages` that its owner saved."""
    user_count = accumulate_rows(savers, pages, values, sums, touched_ids)
    totals = np.empty(len(clusters), np.float64)
    for i in range(len(clusters)):
        totals[i] = sums[owners[clusters[i]]]
    for i in range(user_count):
        sums[touched_ids[i]] = 0
    return totals
