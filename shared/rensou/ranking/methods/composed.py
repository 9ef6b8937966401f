"""`composed`: `R(s, page)`, with unions and differences of clusters replacing their operands."""

from typing import NamedTuple

import numpy as np

from rensou.kernels.arrays import Ids, as_ids
from rensou.kernels.postings import PostingLists
from rensou.kernels.products import concatenate_rows, scatter_add_rows
from rensou.kernels.sparse import SparseVector, build_indicator, is_member, sum_vectors
from rensou.kernels.top_k import select_top_k
from rensou.methods.clusters import compute_similarity
from rensou.methods.composition import HITS, MISSES, SAVED, UNION, OperandBits, compose_clusters
from rensou.ranking.explanations import describe_similar_cluster, format_cluster
from rensou.ranking.methods.clusters import PageScores, describe_match
from rensou.ranking.neighbors import find_neighbors, get_overlaps
from rensou.ranking.overlaps import count_overlaps_with, score_other_clusters
from rensou.ranking.query import Query

# The search costs at most seeds × operands × steps bitset passes, whatever the size of the data.
_MAX_SEEDS = 64
_MAX_ADDENDS = 192
_MAX_SUBTRAHENDS = 96


class _Composite(NamedTuple):
    expression: str
    n: int
    k: int
    similarity: float
    pages: Ids
    addends: list[int]
    """The clusters that it replaces."""


def score_with_composites(query: Query) -> PageScores:
    composites, neighbors = _find_composites(query), find_neighbors(query)
    replaced = as_ids([cluster for composite in composites for cluster in composite.addends])
    neighbors = neighbors.filter_rows(~is_member(neighbors.overlaps.clusters, replaced))
    terms = [build_indicator(c.pages).scale_values(c.similarity) for c in composites]
    plain_scores = scatter_add_rows(query.view.clusters.shared_pages, neighbors.weights)

    def describe_sources(pages: Ids) -> list[str]:
        matches = neighbors.find_best_matches(query, pages)
        best = [(m.similarity if m else 0.0, describe_match(query, m)) for m in matches]
        for expression, n, k, similarity, composite_pages, _ in composites:
            for index in np.flatnonzero(np.isin(pages, composite_pages)).tolist():
                if similarity > best[index][0]:
                    best[index] = similarity, describe_similar_cluster(query, expression, n, k)
        return [reason for _, reason in best]

    return PageScores(sum_vectors([plain_scores, *terms]), describe_sources)


def _find_composites(query: Query) -> list[_Composite]:
    view, index, cluster = query.view, query.view.clusters, query.cluster
    p0, p1 = view.settings.p0, view.settings.p1
    overlapping, n, k = get_overlaps(query)
    # A useful operand may have a negative similarity, so the order is by `k` first.
    addends = select_top_k(
        SparseVector(overlapping, k + k / (n + 1)), _MAX_ADDENDS, index.hashes
    ).ids
    if not len(addends):
        return []

    untagged = np.sort(cluster.saved[~is_member(cluster.saved, cluster.tagged)])
    addend_pages = scatter_add_rows(index.shared_pages, build_indicator(addends))
    misses = SparseVector(untagged, addend_pages.gather_values(untagged)).drop_zeros()
    subtrahends = score_other_clusters(view, query.user, misses)
    subtrahends = subtrahends.filter_entries(~is_member(subtrahends.ids, addends))
    operands = np.append(addends, select_top_k(subtrahends, _MAX_SUBTRAHENDS, index.hashes).ids)

    _, n, k = count_overlaps_with(view, cluster, operands)
    results = compose_clusters(
        _build_operand_bits(query, operands, misses.ids),
        index.owners[operands],
        compute_similarity(n, k, p0, p1),
        seed_count=min(len(addends), _MAX_SEEDS),
        hit_score=compute_similarity(1.0, 1.0, p0, p1),
        miss_score=compute_similarity(1.0, 0.0, p0, p1),
    )
    return [
        _build_composite(query, [(operands.item(i), sign) for i, sign in steps], *counts)
        for steps, *counts in results
    ]


def _build_composite(query: Query, steps: list[tuple[int, int]], n: int, k: int) -> _Composite:
    """`steps` are pairs of a cluster and a sign, applied from left to right."""
    cluster_pages, settings = query.view.clusters.shared_pages, query.view.settings
    expression, pages = format_cluster(query, steps[0][0]), cluster_pages[steps[0][0]]
    for cluster, sign in steps[1:]:
        expression += f" {'+' if sign == UNION else '−'} {format_cluster(query, cluster)}"
        pages = (np.union1d if sign == UNION else np.setdiff1d)(pages, cluster_pages[cluster])
    similarity = compute_similarity(float(n), float(k), settings.p0, settings.p1)
    addends = [cluster for cluster, sign in steps if sign == UNION]
    return _Composite(expression, n, k, similarity, pages, addends)


def _build_operand_bits(query: Query, operands: Ids, misses: Ids) -> OperandBits:
    view, tagged = query.view, query.cluster.tagged
    owners, owner_indexes = np.unique(view.clusters.owners[operands], return_inverse=True)
    word_count = max(len(tagged), len(misses)) // 64 + 1
    bits = np.empty((len(operands), 3, word_count), np.uint64)
    bits[:, HITS] = _pack_memberships(view.clusters.by_page, tagged, operands, word_count)
    bits[:, MISSES] = _pack_memberships(view.clusters.by_page, misses, operands, word_count)
    bits[:, SAVED] = _pack_memberships(view.saves.users, tagged, owners, word_count)[owner_indexes]
    return bits


def _pack_memberships(lists: PostingLists, pages: Ids, items: Ids, word_count: int) -> OperandBits:
    """Return, for each of `items`, a bit for each of `pages` whose row contains it."""
    positions, page_indexes = concatenate_rows(lists, pages)
    numbering = SparseVector(items, np.arange(1.0, len(items) + 1))
    # Row 0 collects the items that were not asked for.
    rows = numbering.gather_values(lists.items.take(positions)).astype(np.intp)
    flags = np.zeros((len(items) + 1, 64 * word_count), np.bool_)
    flags[rows, page_indexes] = True
    return np.packbits(flags[1:], axis=1).view(np.uint64)
