"""How new a page is: absolutely, to the user, and beside the page that they read last.

| Signal | Value |
|---|---|
| `new` | 1 at publication, 1/2 after three hours, and so on; 0 after `MAX_AGE_SECONDS` |
| `new_in_demand` | The same, scaled by how much of the site's traffic goes to new pages |
| `new_since_visit` | It was published after the end of the user's previous session |
| `new_since_page` | It was published after the user's latest page view or bookmark |
| `same_age` | It was published at about the time of that page |
"""

from collections.abc import Iterator

import numpy as np

from rensou.kernels.arrays import Float64Array, Ids
from rensou.ranking.query import MAX_AGE_SECONDS, Query
from rensou.ranking.signals.base import ABSOLUTE, Candidates, PageSelector, Signal, SignalGroup

_HOUR = 3600


class NoveltySignals(SignalGroup):
    signals = (
        Signal("new", 2.0, 0.01, "freshness"),
        Signal("new_in_demand", 10.0, 0.01, "freshness", prior_forms=ABSOLUTE),
        Signal("new_since_visit", 1.0, 1.0, "freshness"),
        Signal("new_since_page", 0.0, 1.0, "freshness"),
        Signal("same_age", 0.0, 0.01, ""),
    )

    @classmethod
    def applies_to(cls, query: Query) -> bool:
        return query.has_recent_activity

    def retrieve_candidates(self, selector: PageSelector) -> list[Ids]:
        pages = selector.select_first(self.view.trends.get_top_pages().newest)
        return [pages[self.view.trends.get_publish_times(pages) > self.query.now - MAX_AGE_SECONDS]]

    def compute_features(self, candidates: Candidates) -> Iterator[Float64Array]:
        query, trends, (pages, times) = self.query, self.view.trends, self.query.history
        publish_times = trends.get_publish_times(candidates.pages)
        ages = np.maximum(query.now - publish_times, 0)
        is_recent = ages < MAX_AGE_SECONDS
        yield (novelty := is_recent / (1 + ages / (3 * _HOUR)))
        yield novelty * trends.get_top_pages().turnover ** 2 * query.has_live_traffic
        earlier_times = times[: len(times) - query.session_length]
        visit_end_time = earlier_times[-1] if len(earlier_times) else np.inf
        yield np.where(is_recent & (publish_times > visit_end_time), 1.0, 0)
        yield np.where(is_recent & (publish_times > times[-1]), 1.0, 0)
        # The publish time of a page that is not public is unknown to this query.
        is_known = is_recent & self.view.catalog.is_public[pages[-1]]
        yield is_known / (1 + np.abs(publish_times - trends.get_publish_times(pages[-1:])) / _HOUR)

    def collect_reason_data(self, signal: str, candidates: Candidates) -> list[float]:
        """Return each page's age in hours."""
        return list((self.query.now - self.view.trends.get_publish_times(candidates.pages)) / _HOUR)

    def format_reason(self, signal: str, data: float) -> str:
        if signal.startswith("new_since"):
            return "new since your last visit"
        return "new today" if data < 24 else "new this week" if data < 7 * 24 else ""
