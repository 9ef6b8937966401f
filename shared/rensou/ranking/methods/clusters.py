"""`clusters` and `composed`: the first paper's `R(s, page)`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rensou.kernels.arrays import Float64Array, Ids
from rensou.kernels.products import scatter_add_rows
from rensou.kernels.sparse import SparseVector, sum_vectors
from rensou.kernels.top_k import select_top_k
from rensou.ranking.eligibility import build_eligibility_mask
from rensou.ranking.explanations import describe_similar_cluster, format_cluster
from rensou.ranking.neighbors import ClusterMatch, find_neighbors
from rensou.ranking.query import Query
from rensou.ranking.results import Ranking, Reasons
from rensou.ranking.signals.base import Candidates
from rensou.ranking.tag_suggestions import count_own_tags

_HOME_TAG_COUNT = 20


class PageScores(NamedTuple):
    scores: SparseVector
    """`R(s, page)`."""
    describe_sources: Callable[[Ids], list[str]]
    """Returns, for each page, the cluster that adds most to its score, with its `n` and `k`."""


class ClusterMethod(NamedTuple):
    score_tag_query: Callable[[Query], PageScores]

    def rank_pages(self, query: Query, count: int) -> Ranking:
        result, mask = self._score_query(query), build_eligibility_mask(query)
        return _build_ranking(
            result, *select_top_k(result.scores, count, query.view.pages.keys, mask)
        )

    def score_pages(self, query: Query, candidates: Candidates) -> Ranking:
        result, is_known = self._score_query(query), candidates.pages >= 0
        scores = np.zeros(len(is_known))
        scores[is_known] = result.scores.gather_values(candidates.pages[is_known])
        return _build_ranking(result, candidates.pages, scores)

    def explain_empty_result(self, query: Query) -> str:
        if not len(query.cluster.tagged):
            return "This method needs a user, and one of that user's tags."
        return "No other user's cluster is similar to this one and has a page that is new to you."

    def _score_query(self, query: Query) -> PageScores:
        """The paper needs a tag. Without one, sum `R` over the user's most used tags."""
        if query.tag:
            return self.score_tag_query(query)
        clusters = query.view.clusters
        main_clusters = select_top_k(count_own_tags(query), _HOME_TAG_COUNT, clusters.hashes)
        tags = [clusters.get_user_and_tag(cluster)[1] for cluster in main_clusters.ids.tolist()]
        results = [self.score_tag_query(Query(query.view, query.user, tag)) for tag in tags]

        def describe_sources(pages: Ids) -> list[str]:
            terms = np.array([result.scores.gather_values(pages) for result in results], np.float32)
            best = enumerate(terms.argmax(axis=0))
            return [results[tag].describe_sources(pages[i : i + 1])[0] for i, tag in best]

        return PageScores(sum_vectors(result.scores for result in results), describe_sources)


def score_with_neighbors(query: Query) -> PageScores:
    neighbors = find_neighbors(query)

    def describe_sources(pages: Ids) -> list[str]:
        return [describe_match(query, match) for match in neighbors.find_best_matches(query, pages)]

    scores = scatter_add_rows(query.view.clusters.shared_pages, neighbors.weights)
    return PageScores(scores, describe_sources)


def describe_match(query: Query, match: ClusterMatch | None) -> str:
    if match is None:
        return ""
    return describe_similar_cluster(query, format_cluster(query, match.cluster), match.n, match.k)


def _build_ranking(result: PageScores, pages: Ids, scores: Float64Array) -> Ranking:
    def explain_pages(positions: Ids) -> Reasons:
        return [[reason] for reason in result.describe_sources(pages[positions])]

    return Ranking(pages, scores, explain_pages)
