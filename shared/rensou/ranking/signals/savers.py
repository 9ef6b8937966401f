"""What users with the same bookmarks saved. A page's value is the summed weight of its savers.

| Signal | A saver's weight |
|---|---|
| `savers`, `close_savers` | Their similarity to the seeds, and its cube |
| `recent_savers` | Their similarity to the latest seeds |
| `kindred_savers` | The square of their similarity to the user's whole history |
| `walk` | That similarity over the root of their size: a random walk, damped for popular pages |
| `circle` | Their similarity to the best pages of the nearest users |
| `small_savers` | The inverse of their size, since a bookmark says more when its owner has few |
"""

from collections.abc import Iterator

import numpy as np

from rensou.kernels.arrays import Float64Array, Ids, Int32Array
from rensou.kernels.jit import kernel
from rensou.kernels.products import compute_row_dots, scatter_add_rows
from rensou.kernels.sparse import EMPTY_VECTOR, SparseVector
from rensou.kernels.top_k import find_row_argmax, select_top_k_within_budget
from rensou.ranking.eligibility import count_other_savers
from rensou.ranking.explanations import describe_seeds
from rensou.ranking.query import Query, cache_per_query
from rensou.ranking.seeds import (
    apply_recency_decay,
    divide_by_sqrt_degree,
    drop_longest_rows,
    select_latest,
)
from rensou.ranking.signals.base import Candidates, PageSelector, Signal, SignalGroup

_MAX_NEIGHBORS = 60
_MAX_POSTINGS = 12_000
_SECOND_DEGREE_PAGES = 100


class SaverSignals(SignalGroup):
    signals = (
        Signal("savers", 0.5, 0.05, "savers"),
        Signal("close_savers", 1.0, 0.001, "savers"),
        Signal("recent_savers", 0.5, 0.02, "savers"),
        Signal("kindred_savers", 2.0, 0.01, "savers"),
        Signal("walk", 1.0, 0.02, "savers"),
        Signal("circle", 0.3, 0.05, "savers"),
        Signal("small_savers", 0.0, 0.02, ""),
    )

    @classmethod
    def applies_to(cls, query: Query) -> bool:
        return query.view.saves.users.item_count > 0

    def retrieve_candidates(self, selector: PageSelector) -> Iterator[Ids]:
        query, saves = self.query, self.view.saves
        similarity = compute_user_similarity(query)
        squared_similarity = similarity.scale_values(similarity.values)
        nearest_users = self._select_nearest_users(squared_similarity)
        if query.is_home:
            neighbor_pages = scatter_add_rows(saves.shared_pages, nearest_users)
            yield selector.select_pages(neighbor_pages).ids
            by_seeds, by_recent = (
                similarity,
                _score_savers(query, apply_recency_decay(*query.seeds)),
            )
            second_degree = self._find_second_degree_users(neighbor_pages, selector)
            nearest_users = self._select_nearest_users(second_degree)
        else:
            by_seeds = _score_savers(query, select_latest(query.seeds.pages))
            by_recent = second_degree = EMPTY_VECTOR
        yield selector.select_pages_in_rows(saves.shared_pages, nearest_users).ids
        self._user_weights = {
            "savers": by_seeds,
            "close_savers": by_seeds.scale_values(by_seeds.values**2),
            "recent_savers": by_recent,
            "kindred_savers": squared_similarity,
            "walk": divide_by_sqrt_degree(similarity, saves.shared_pages),
            "circle": second_degree,
        }

    def _select_nearest_users(self, users: SparseVector) -> SparseVector:
        sizes, budget = self.view.saves.shared_pages.lengths, self.query.scale_budget(_MAX_POSTINGS)
        return select_top_k_within_budget(
            users, _MAX_NEIGHBORS, self.view.users.hashes, sizes, budget
        )

    def _find_second_degree_users(
        self, pages: SparseVector, selector: PageSelector
    ) -> SparseVector:
        pages = pages.filter_entries(self.view.saves.users.lengths.take(pages.ids) > 1)
        pages = selector.select_pages(pages, _SECOND_DEGREE_PAGES)
        saver_counts = count_other_savers(self.query, pages.ids)
        pages = pages.scale_values(1 / np.maximum(saver_counts, 1)).filter_entries(saver_counts > 1)
        return _score_weighted_savers(self.query, pages)

    def compute_features(self, candidates: Candidates) -> list[Float64Array]:
        query, pages, savers = self.query, candidates.pages, self.view.saves.users
        values = {
            name: compute_row_dots(savers, pages, w) for name, w in self._user_weights.items()
        }
        values["walk"] /= np.maximum(count_other_savers(query, pages), 1) ** 0.6
        values["small_savers"] = np.zeros(len(pages))
        if query.is_home:
            columns, sizes = (
                (savers.starts, savers.lengths, savers.items),
                self.view.saves.shared_pages.lengths,
            )
            _sum_inverse_sizes(*columns, pages, sizes, query.user, values["small_savers"])
        return list(values.values())

    def collect_reason_data(self, signal: str, candidates: Candidates) -> list[str]:
        """Return the name of each page's heaviest saver."""
        users, weights = self.view.users, self._user_weights[signal]
        heaviest = find_row_argmax(self.view.saves.users, candidates.pages, weights, users.hashes)
        return [users.names[user] for user in weights.ids.take(heaviest).tolist()]

    def format_reason(self, signal: str, data: str) -> str:
        if signal == "circle":
            return f"saved by {data}, who shares pages with people like you"
        pages = "your pages" if signal in ("kindred_savers", "walk") else describe_seeds(self.query)
        return (
            f"saved by {data}, who also saved {'' if pages == 'this page' else 'some of '}{pages}"
        )


@cache_per_query
def compute_user_similarity(query: Query) -> SparseVector:
    """Return the other users, weighted by how much of the user's history they have saved."""
    return _score_savers(query, select_latest(query.history.pages))


def _score_savers(query: Query, pages: SparseVector) -> SparseVector:
    return _score_weighted_savers(query, divide_by_sqrt_degree(pages, query.view.saves.users))


def _score_weighted_savers(query: Query, pages: SparseVector) -> SparseVector:
    """Return each other user's summed value of `pages`, over the root of their bookmark count."""
    saves = query.view.saves
    pages = drop_longest_rows(pages, saves.users, query.scale_budget(_MAX_POSTINGS))
    users = scatter_add_rows(saves.users, pages, excluded=query.user)
    return divide_by_sqrt_degree(users, saves.shared_pages)


@kernel
def _sum_inverse_sizes(
    starts: Int32Array,
    lengths: Int32Array,
    savers: Ids,
    pages: Ids,
    sizes: Int32Array,
    excluded_user: int,
    sums: Float64Array,
) -> None:
    for i in range(len(pages)):
        start, total = starts[pages[i]], 0.0
        for index in range(np.uint32(start), np.uint32(start + lengths[pages[i]])):
            total += (savers[index] != excluded_user) / sizes[np.uint32(savers[index])]
        sums[i] = total
