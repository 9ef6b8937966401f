"""What users with the same views read, from all the seeds and from the latest ones.

No reader is ever named. Only widely read pages take part, and a result needs `MIN_READERS` of the
similar users.
"""

import numpy as np

from rensou.kernels.arrays import Float64Array, Ids
from rensou.kernels.products import count_flagged_items, scatter_add_rows
from rensou.kernels.sparse import EMPTY_VECTOR, SparseVector, build_indicator
from rensou.kernels.top_k import select_top_k
from rensou.ranking.explanations import describe_seeds
from rensou.ranking.query import Query
from rensou.ranking.seeds import (
    apply_recency_decay,
    divide_by_sqrt_degree,
    drop_longest_rows,
    select_latest,
)
from rensou.ranking.signals.base import Candidates, PageSelector, Signal, SignalGroup
from rensou.view.catalog import MIN_READERS

_MAX_READERS = 200
_MAX_POSTINGS = 10_000


class ReaderSignals(SignalGroup):
    signals = (
        Signal("readers", 1.0, 0.05, "readers", is_topical=True),
        Signal("recent_readers", 1.0, 0.05, "readers", is_topical=True),
    )

    @classmethod
    def applies_to(cls, query: Query) -> bool:
        return query.view.reads.users.item_count > 0

    def retrieve_candidates(self, selector: PageSelector) -> list[Ids]:
        seeds, recent = self.query.seeds, EMPTY_VECTOR
        if self.query.is_home:
            recent = self._score_co_read_pages(apply_recency_decay(*seeds))
        self._scores = self._score_co_read_pages(select_latest(seeds.pages)), recent
        return [selector.select_pages(scores).ids for scores in self._scores]

    def _score_co_read_pages(self, seeds: SparseVector) -> SparseVector:
        reads, hashes = self.view.reads, self.view.users.hashes
        is_widely_read = self.view.catalog.is_widely_read
        seeds = seeds.filter_entries(is_widely_read.take(seeds.ids))
        seeds = drop_longest_rows(seeds, reads.users, _MAX_POSTINGS)
        seeds = divide_by_sqrt_degree(seeds, reads.users)
        users = scatter_add_rows(reads.users, seeds, excluded=self.query.user)
        users = select_top_k(users, 2 * _MAX_READERS, hashes)
        sizes = count_flagged_items(reads.shared_pages, users.ids, is_widely_read)
        size_by_user = SparseVector(users.ids, sizes)
        # Dividing by size also keeps a crawler from being everyone's neighbor.
        users = select_top_k(users.scale_values(1 / np.sqrt(sizes)), _MAX_READERS, hashes)
        count = int(size_by_user.gather_values(users.ids).cumsum().searchsorted(_MAX_POSTINGS))
        users = users.take_first(max(count, MIN_READERS))
        pages = scatter_add_rows(reads.shared_pages, users)
        reader_counts = scatter_add_rows(reads.shared_pages, build_indicator(users.ids)).values
        return pages.filter_entries((reader_counts >= MIN_READERS) & is_widely_read.take(pages.ids))

    def compute_features(self, candidates: Candidates) -> list[Float64Array]:
        return [scores.gather_values(candidates.pages) for scores in self._scores]

    def format_reason(self, signal: str, data: None) -> str:
        return f"read by several people who read {describe_seeds(self.query)}"
