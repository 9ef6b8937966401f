"""Pages of other users' clusters that resemble the query, whatever their tags are called.

`clusters` is the first paper's `R(s, page)`. `shared_pages` weights each cluster by how much of it
the seeds cover, which needs no tag. A page's value is the summed weight of its clusters.
"""

import numpy as np

from rensou.kernels.arrays import Float64Array, Ids
from rensou.kernels.products import compute_row_dots_adaptive
from rensou.kernels.sparse import SparseVector
from rensou.kernels.top_k import find_row_argmax, select_top_k_within_budget
from rensou.ranking.explanations import describe_seeds, describe_similar_cluster, format_cluster
from rensou.ranking.neighbors import ClusterMatch, find_neighbors
from rensou.ranking.overlaps import count_overlaps_with, score_other_clusters
from rensou.ranking.query import Query
from rensou.ranking.seeds import divide_by_sqrt_degree, drop_longest_rows, select_latest
from rensou.ranking.signals.base import Candidates, PageSelector, Signal, SignalGroup

_MAX_CLUSTERS = 150
_MAX_POSTINGS = 8000
_MAX_SEED_POSTINGS = 12_000


class ClusterSignals(SignalGroup):
    signals = (
        Signal("clusters", 2.0, 1.0, "clusters", is_topical=True),
        Signal("shared_pages", 1.5, 0.02, "clusters", is_topical=True),
    )

    @classmethod
    def applies_to(cls, query: Query) -> bool:
        return query.view.clusters.shared_pages.item_count > 0

    def retrieve_candidates(self, selector: PageSelector) -> list[Ids]:
        query, view = self.query, self.view
        seeds = divide_by_sqrt_degree(select_latest(query.seeds.pages), view.saves.users)
        budget = query.scale_budget(_MAX_SEED_POSTINGS)
        seeds = drop_longest_rows(seeds, view.clusters.by_page, budget)
        overlaps = score_other_clusters(view, query.user, seeds)
        sizes = view.clusters.shared_pages.lengths.take(overlaps.ids)
        self._coverage = overlaps.scale_values(overlaps.values / (sizes + 2))
        self._weights = find_neighbors(query).weights, self._coverage
        return [retrieve_cluster_pages(query, selector, weights) for weights in self._weights]

    def compute_features(self, candidates: Candidates) -> list[Float64Array]:
        return [sum_cluster_weights(self.query, w, candidates.pages) for w in self._weights]

    def collect_reason_data(self, signal: str, candidates: Candidates) -> list[ClusterMatch | None]:
        """Return each page's heaviest cluster."""
        query, index = self.query, self.view.clusters
        if signal == "clusters":
            return find_neighbors(query).find_best_matches(query, candidates.pages)
        heaviest = find_row_argmax(index.by_page, candidates.pages, self._coverage, index.hashes)
        clusters = self._coverage.ids.take(heaviest).tolist()
        if not query.tag:
            return [ClusterMatch(cluster, 0, 0) for cluster in clusters]
        distinct = list(set(clusters))
        _, n, k = count_overlaps_with(self.view, query.cluster, np.array(distinct, np.int32))
        counts = dict(zip(distinct, zip(n.tolist(), k.tolist(), strict=True), strict=True))
        return [ClusterMatch(cluster, *counts[cluster]) for cluster in clusters]

    def format_reason(self, signal: str, data: ClusterMatch) -> str:
        query, source = self.query, format_cluster(self.query, data.cluster)
        if signal == "clusters":
            return describe_similar_cluster(query, source, data.n, data.k)
        if query.tag:
            return (
                f"in {source}, which overlaps your [{query.tag}] (n={data.n:.0f}, k={data.k:.0f})"
            )
        return f"in {source}, together with {describe_seeds(query)}"


def retrieve_cluster_pages(query: Query, selector: PageSelector, weights: SparseVector) -> Ids:
    """Return the best pages of the heaviest clusters in `weights`."""
    if not len(weights.ids):
        return weights.ids
    clusters = query.view.clusters
    count, budget = query.scale_budget(_MAX_CLUSTERS), query.scale_budget(_MAX_POSTINGS)
    sizes = clusters.shared_pages.lengths
    heaviest = select_top_k_within_budget(weights, count, clusters.hashes, sizes, budget)
    return selector.select_pages_in_rows(clusters.shared_pages, heaviest).ids


def sum_cluster_weights(query: Query, weights: SparseVector, pages: Ids) -> Float64Array:
    """Return, for each of `pages`, the summed `weights` of the clusters that contain it."""
    clusters = query.view.clusters
    return compute_row_dots_adaptive(clusters.by_page, clusters.shared_pages, pages, weights)
