"""What other users read lately, just after or before the pages of the user's session.

These follow the same transitions as `sequence`, but an old one counts for little: on a news site,
what follows a page changes within hours.
"""

from rensou.kernels.arrays import Float64Array, Ids
from rensou.ranking.query import Query
from rensou.ranking.seeds import apply_recency_decay
from rensou.ranking.signals.base import Candidates, PageSelector, Signal, SignalGroup
from rensou.ranking.transitions import TransitionParameters, score_transitions

_HOUR = 3600


class SessionSignals(SignalGroup):
    signals = (
        Signal("next_lately", 3.0, 0.02, "sequence"),
        Signal("after_lately", 3.0, 0.01, "sequence"),
        Signal("before_lately", 0.0, 0.01, "sequence"),
    )

    @classmethod
    def applies_to(cls, query: Query) -> bool:
        return query.has_live_traffic and query.view.reads.users.item_count > 0

    def retrieve_candidates(self, selector: PageSelector) -> list[Ids]:
        last_page, last_pages = (apply_recency_decay(*self.query.seeds, n, 0.6) for n in (1, 4))
        searches = (
            (last_page, TransitionParameters(2, 0.3, half_life=4 * _HOUR)),
            (last_pages, TransitionParameters(5, 0.7, 2.0, half_life=12 * _HOUR)),
            (last_page, TransitionParameters(4, 0.7, half_life=12 * _HOUR, direction=-1)),
        )
        self._scores = [score_transitions(self.query, *search) for search in searches]
        return [selector.select_pages(self._scores[0]).ids]

    def compute_features(self, candidates: Candidates) -> list[Float64Array]:
        return [scores.gather_values(candidates.pages) for scores in self._scores]

    def format_reason(self, signal: str, data: None) -> str:
        order = "before" if signal == "before_lately" else "after"
        return f"several people read it lately, just {order} the latest of your pages"
