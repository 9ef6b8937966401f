"""Each page's number of users, decayed exponentially at several half-lives."""

import math

import numpy as np

from rensou.kernels.arrays import EMPTY_FLOATS, Float64Array, Ids, ensure_capacity
from rensou.kernels.jit import kernel

HALF_LIVES = (360, 3600, 6 * 3600, 86_400, 14 * 86_400)
"""In seconds."""
DECAY_RATES = np.array([math.log(2) / half_life for half_life in HALF_LIVES])


class Popularity:
    """A user counts once for a page, at their first time, so reloading does not promote it."""

    def __init__(self) -> None:
        self.counts: Float64Array = np.zeros((0, len(HALF_LIVES)))
        """For each page and half-life, the decayed count at the page's latest time."""
        self.earliest_times = self.latest_times = EMPTY_FLOATS
        """Valid for the pages whose counts are not 0."""

    def reserve_rows(self, page_count: int) -> None:
        self.counts = ensure_capacity(self.counts, page_count)
        self.earliest_times = ensure_capacity(self.earliest_times, page_count)
        self.latest_times = ensure_capacity(self.latest_times, page_count)

    def add_events(self, pages: Ids, times: Float64Array) -> None:
        """Count one user for each of `pages`. The events may be in any order of time."""
        _add_events(self.counts, self.earliest_times, self.latest_times, pages, times, DECAY_RATES)

    def clear_pages(self, pages: Ids) -> None:
        self.counts[pages] = self.latest_times[pages] = 0


@kernel
def _add_events(
    counts: Float64Array,
    earliest_times: Float64Array,
    latest_times: Float64Array,
    pages: Ids,
    times: Float64Array,
    rates: Float64Array,
) -> None:
    for i in range(len(pages)):
        page, time = pages[i], times[i]
        if counts[page, 0] == 0 or time < earliest_times[page]:
            earliest_times[page] = time
        elapsed = time - latest_times[page]
        for j in range(len(rates)):
            factor = np.exp(-abs(elapsed) * rates[j])
            counts[page, j] = (
                counts[page, j] * factor + 1 if elapsed >= 0 else counts[page, j] + factor
            )
        if elapsed > 0:
            latest_times[page] = time
