"""A page's properties apart from its subject: popularity, age, timing and site.

`timing` is the share of a page's bookmarks that were made near the user's latest activity, and
`site` the share of the seeds that are on its host.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rensou.kernels.arrays import Float64Array, Ids, Int32Array
from rensou.kernels.jit import kernel
from rensou.kernels.sparse import build_indicator, sum_duplicates
from rensou.ranking.eligibility import count_other_readers, count_other_savers
from rensou.ranking.seeds import MAX_SEEDS
from rensou.ranking.signals.base import Candidates, Signal, SignalGroup

_DAY = 86_400.0
_TIMING_SCALE_SECONDS = 90 * _DAY


class ContextSignals(SignalGroup):
    signals = (
        Signal("saved", 0.3, 1.0, "popularity"),
        Signal("read", 0.3, 1.0, "popularity"),
        Signal("timing", 0.0, 0.1, ""),
        Signal("freshness", 1.0, 0.1, "freshness"),
        Signal("site", 0.2, 0.1, "site"),
    )

    def compute_features(self, candidates: Candidates) -> Iterator[Float64Array]:
        query, pages, host_ids = self.query, candidates.pages, self.view.catalog.host_ids
        saver_counts = count_other_savers(query, pages)
        nearby_counts, freshness = self._compute_timing(pages)
        yield saver_counts
        yield count_other_readers(query, pages)
        yield nearby_counts / (saver_counts + 1) if len(query.history.pages) else 0 * saver_counts
        yield freshness
        seed_hosts = 1 + host_ids.take(query.seeds.pages[-MAX_SEEDS:])
        host_counts = sum_duplicates(*build_indicator(seed_hosts))
        yield host_counts.gather_values(1 + host_ids.take(pages)) / max(len(seed_hosts), 1)

    def _compute_timing(self, pages: Ids) -> tuple[Float64Array, Float64Array]:
        """Return each page's other savers near the user's latest activity, and its freshness."""
        query, savers, history = self.query, self.view.saves.users, self.query.history
        latest_times = np.maximum(self.view.catalog.listing_times.take(pages), 0)
        columns = savers.starts, savers.lengths, savers.items, savers.times
        active_time = history.times[-1] if len(history.times) else -1.0
        nearby_counts = _scan_save_times(*columns, pages, query.user, active_time, latest_times)
        return nearby_counts, compute_freshness(query.clock_hour, latest_times)

    def collect_reason_data(self, signal: str, candidates: Candidates) -> list[Any]:
        pages, catalog = candidates.pages, self.view.catalog
        if signal == "site":
            return [catalog.hosts.names[host] for host in catalog.host_ids.take(pages).tolist()]
        if signal == "freshness":
            return list(self._compute_timing(pages)[1] >= 0.5)
        return list(self.view.saves.users.lengths.take(pages))

    def format_reason(self, signal: str, data: Any) -> str:
        if signal == "read":
            return "popular with readers"
        if signal == "site":
            return f"on {data}, a site that you know"
        if signal == "freshness":
            return "new this week" if data else ""
        return f"popular: saved by {data} people" if data > 1 else "saved by one other person"


def compute_freshness(now: float, times: Float64Array) -> Float64Array:
    """Return 1 at `times`, 1/2 a week later, 1/3 after two weeks, and so on."""
    freshness: Float64Array = 1 / (1 + np.maximum(now - times, 0) / (7 * _DAY))
    return freshness


@kernel
def _scan_save_times(
    starts: Int32Array,
    lengths: Int32Array,
    savers: Ids,
    times: Float64Array,
    pages: Ids,
    excluded_user: int,
    active_time: float,
    latest_times: Float64Array,
) -> Float64Array:
    """Return each page's savers weighted by nearness to `active_time`, and raise `latest_times`."""
    counts = np.empty(len(pages), np.float64)
    for i in range(len(pages)):
        start, count, latest = starts[pages[i]], 0.0, latest_times[i]
        for index in range(np.uint32(start), np.uint32(start + lengths[pages[i]])):
            if savers[index] != excluded_user:
                distance = (times[index] - active_time) * (1 / _TIMING_SCALE_SECONDS)
                count += 1 / (1 + distance * distance)
                latest = times[index] if times[index] > latest else latest
        counts[i], latest_times[i] = count, latest
    return counts
