"""How many users saved or read a page lately, at half-lives from six minutes to two weeks."""

from collections.abc import Iterator

import numpy as np

from rensou.kernels.arrays import Float64Array, Ids
from rensou.ranking.query import Query
from rensou.ranking.signals.base import ABSOLUTE, Candidates, PageSelector, Signal, SignalGroup


class TrendingSignals(SignalGroup):
    signals = (
        Signal("trending_minutes", 2.0, 1.0, "popularity", prior_forms=ABSOLUTE),
        Signal("trending_hour", 4.0, 1.0, "popularity", prior_forms=ABSOLUTE),
        Signal("trending_hours", 4.0, 1.0, "popularity", prior_forms=ABSOLUTE),
        Signal("trending_day", 0.0, 1.0, "popularity"),
        Signal("trending_weeks", 0.0, 1.0, "popularity"),
        Signal("last_used", 0.0, 0.01, ""),
    )

    @classmethod
    def applies_to(cls, query: Query) -> bool:
        return query.has_live_traffic

    def retrieve_candidates(self, selector: PageSelector) -> list[Ids]:
        top_pages = self.view.trends.get_top_pages()
        return [selector.select_first(top_pages.by_hour), selector.select_first(top_pages.by_day)]

    def compute_features(self, candidates: Candidates) -> Iterator[Float64Array]:
        trends, now = self.view.trends, self.query.now
        yield from trends.compute_counts(candidates.pages, now)
        yield 1 / (1 + np.maximum(now - trends.get_activity_times(candidates.pages), 0) / 600)

    def format_reason(self, signal: str, data: None) -> str:
        return "popular in recent weeks" if signal == "trending_weeks" else "trending now"
