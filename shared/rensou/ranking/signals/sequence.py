"""What other users saved or read next, after the latest seeds.

`read_onward` is a second step: what followed the pages that `read_next` predicts.
"""

from rensou.kernels.arrays import Float64Array, Ids
from rensou.kernels.sparse import SparseVector
from rensou.ranking.explanations import describe_seeds
from rensou.ranking.query import Query
from rensou.ranking.seeds import apply_recency_decay
from rensou.ranking.signals.base import Candidates, PageSelector, Signal, SignalGroup
from rensou.ranking.transitions import TransitionParameters, score_transitions

_ONWARD_PAGE_COUNT = 6
_SEED_DECAY = 0.6


class SavedNextSignals(SignalGroup):
    signals = (Signal("saved_next", 0.5, 0.05, "sequence"),)

    @classmethod
    def applies_to(cls, query: Query) -> bool:
        return query.is_home and query.view.saves.users.item_count > 0

    def retrieve_candidates(self, selector: PageSelector) -> list[Ids]:
        seeds = apply_recency_decay(*self.query.seeds, 5, _SEED_DECAY)
        self._scores = score_transitions(self.query, seeds, TransitionParameters(10, 0.85), False)
        return [selector.select_pages(self._scores).ids]

    def compute_features(self, candidates: Candidates) -> list[Float64Array]:
        return [self._scores.gather_values(candidates.pages)]

    def format_reason(self, signal: str, data: None) -> str:
        return f"others saved it soon after {_describe_latest_seed(self.query)}"


class ReadNextSignals(SignalGroup):
    signals = (
        Signal("read_next", 1.5, 0.1, "sequence", is_topical=True),
        Signal("read_then", 0.5, 0.1, "sequence", is_topical=True),
        Signal("read_after", 2.0, 0.01, "sequence", is_topical=True),
        Signal("read_onward", 0.5, 0.01, "sequence"),
    )

    @classmethod
    def applies_to(cls, query: Query) -> bool:
        return query.view.reads.users.item_count > 0

    def retrieve_candidates(self, selector: PageSelector) -> list[Ids]:
        query, one_step = self.query, TransitionParameters(1, 0.6)
        last_seed = apply_recency_decay(*query.seeds, 1, _SEED_DECAY)
        latest_seeds = apply_recency_decay(*query.seeds, 4, _SEED_DECAY)
        soon = score_transitions(query, last_seed, TransitionParameters(4, 0.6))
        immediate = score_transitions(query, last_seed, one_step)
        later = score_transitions(query, latest_seeds, TransitionParameters(6, 0.8, 2.0))
        likeliest = selector.select_pages(soon)
        pages, values = likeliest.take_first(_ONWARD_PAGE_COUNT if query.is_home else 0)
        # The likeliest page comes last, so that a user who has several is followed from it.
        predicted = SparseVector(pages[::-1].copy(), values[::-1] / values.sum())
        onward = score_transitions(query, predicted, one_step)
        self._scores = soon, immediate, later, onward
        return [likeliest.ids, selector.select_pages(later).ids, selector.select_pages(onward).ids]

    def compute_features(self, candidates: Candidates) -> list[Float64Array]:
        return [scores.gather_values(candidates.pages) for scores in self._scores]

    def format_reason(self, signal: str, data: None) -> str:
        if signal == "read_onward":
            return f"several people read it after pages that follow {describe_seeds(self.query)}"
        return f"several people read it soon after {_describe_latest_seed(self.query)}"


def _describe_latest_seed(query: Query) -> str:
    seeds = describe_seeds(query)
    return seeds if seeds == "this page" else f"the latest of {seeds}"
