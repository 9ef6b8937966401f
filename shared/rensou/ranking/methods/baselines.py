"""`trending`, `newest` and `popular`: baselines that ignore the user's interests and any tag."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from rensou.kernels.arrays import Float64Array, Ids, Int32Array, as_ids
from rensou.kernels.bitsets import unpack_bits
from rensou.kernels.jit import kernel
from rensou.kernels.sparse import SparseVector
from rensou.kernels.top_k import select_top_k
from rensou.ranking.eligibility import (
    build_eligibility_mask,
    count_other_readers,
    count_other_savers,
    hide_small_reader_counts,
)
from rensou.ranking.query import Query
from rensou.ranking.results import Ranking, Reasons
from rensou.ranking.signals.base import Candidates
from rensou.times import format_time
from rensou.view.interactions import Interactions

_DAY = 86_400


class _BaselineMethod(ABC):
    @abstractmethod
    def compute_scores(self, query: Query, pages: Ids) -> Float64Array:
        """Return the score of each of the public `pages`. One with 0 is not recommended."""

    @abstractmethod
    def explain_pages(self, query: Query, pages: Ids) -> list[str]: ...

    def rank_pages(self, query: Query, count: int) -> Ranking:
        all_pages = query.view.pages
        pages = as_ids(np.flatnonzero(unpack_bits(build_eligibility_mask(query), len(all_pages))))
        scores = SparseVector(pages, self.compute_scores(query, pages)).drop_zeros()
        return self._build_ranking(query, *select_top_k(scores, count, all_pages.keys))

    def score_pages(self, query: Query, candidates: Candidates) -> Ranking:
        pages, scores = candidates.pages, np.zeros(len(candidates.pages))
        scores[pages >= 0] = self.compute_scores(query, pages[pages >= 0])
        return self._build_ranking(query, pages, scores)

    def _build_ranking(self, query: Query, pages: Ids, scores: Float64Array) -> Ranking:
        def explain_pages(positions: Ids) -> Reasons:
            return [[reason] for reason in self.explain_pages(query, pages[positions])]

        return Ranking(pages, scores, explain_pages)


@dataclass
class TrendingMethod(_BaselineMethod):
    """Counts the users who saved a page, or viewed it, in the last `hours`."""

    hours: float = 24

    def compute_scores(self, query: Query, pages: Ids) -> Float64Array:
        view, start_time = query.view, query.clock_time - self.hours * 3600
        reader_counts = _count_users_since(view.reads, pages, start_time)
        reader_counts = hide_small_reader_counts(query, pages, reader_counts)
        return _count_users_since(view.saves, pages, start_time) + reader_counts

    def explain_pages(self, query: Query, pages: Ids) -> list[str]:
        counts = self.compute_scores(query, pages)
        return [f"saves and readers in the last {self.hours:g} h: {count:.0f}" for count in counts]

    def explain_empty_result(self, query: Query) -> str:
        return f"No page that is new to you was saved or widely read in the last {self.hours:g} h."


class NewestMethod(_BaselineMethod):
    def compute_scores(self, query: Query, pages: Ids) -> Float64Array:
        ages = np.maximum(query.clock_time - query.view.trends.get_publish_times(pages), 0)
        scores: Float64Array = 1 / (1 + ages / _DAY)
        return scores

    def explain_pages(self, query: Query, pages: Ids) -> list[str]:
        times = query.view.trends.get_publish_times(pages).tolist()
        return [f"first seen at {format_time(round(time))}" for time in times]

    def explain_empty_result(self, query: Query) -> str:
        return "No public page is new to you."


class PopularMethod(_BaselineMethod):
    def compute_scores(self, query: Query, pages: Ids) -> Float64Array:
        return count_other_savers(query, pages) + count_other_readers(query, pages)

    def explain_pages(self, query: Query, pages: Ids) -> list[str]:
        return [f"saves and readers: {count:.0f}" for count in self.compute_scores(query, pages)]

    def explain_empty_result(self, query: Query) -> str:
        return "No page that is new to you has been saved or widely read."


def _count_users_since(relation: Interactions, pages: Ids, start_time: float) -> Float64Array:
    users = relation.users
    return _count_times_since(
        users.starts, users.lengths, users.times, relation.max_times, pages, start_time
    )


@kernel
def _count_times_since(
    starts: Int32Array,
    lengths: Int32Array,
    times: Float64Array,
    max_times: Float64Array,
    pages: Ids,
    start_time: float,
) -> Float64Array:
    counts = np.empty(len(pages), np.float64)
    for i in range(len(pages)):
        page, count = pages[i], 0
        if max_times[page] >= start_time:
            for index in range(starts[page], starts[page] + lengths[page]):
                count += times[index] >= start_time
        counts[i] = count
    return counts
