"""The public pages' recent activity and publish times, and the pages that lead in each."""

import threading
from typing import NamedTuple

import numpy as np

from rensou.kernels.arrays import EMPTY_IDS, BoolArray, Float64Array, Ids, Int64Array, as_ids
from rensou.kernels.interning import Int64Interner
from rensou.kernels.jit import kernel
from rensou.kernels.sparse import build_indicator, sum_duplicates
from rensou.view.catalog import Catalog
from rensou.view.interactions import Interactions
from rensou.view.popularity import DECAY_RATES, HALF_LIVES

LIST_LENGTH = 128

_POOL_LIST_LENGTH = 2 * LIST_LENGTH
_MAX_POOL_SIZE = 8 * LIST_LENGTH
_LIST_HALF_LIVES = as_ids([HALF_LIVES.index(3600), HALF_LIVES.index(86_400)])
_TURNOVER_PAGE_COUNT = 32
_TURNOVER_SECONDS = 2 * 86_400
_MIN_COUNT = 1e-3


class TopPages(NamedTuple):
    """Up to `LIST_LENGTH` public pages in each list, best first."""

    by_hour: Ids
    """By their counts at the half-life of an hour."""
    by_day: Ids
    newest: Ids
    latest_time: float
    """Of any public activity on these pages."""
    time_span: float
    """From the first publication of any of them to `latest_time`."""
    turnover: float
    """The share of the day's leading pages that gained their latest user within two days after
    publication. It is near 1 on a news site, and near 0 where old pages stay in use.
    """


class Trends:
    """Views count only on widely read pages.

    Decay does not change the order of pages, so the top lists are maintained from the changed pages
    alone: a pool holds every page whose key is above one of the lists' thresholds.
    """

    def __init__(
        self, pages: Int64Interner, catalog: Catalog, saves: Interactions, reads: Interactions
    ) -> None:
        self._pages, self._catalog = pages, catalog
        self._saves, self._reads = saves.popularity, reads.popularity
        self._pool, self._thresholds = EMPTY_IDS, np.zeros((3, 1))
        self._top_pages = TopPages(EMPTY_IDS, EMPTY_IDS, EMPTY_IDS, 0, 0, 0)
        self._lock = threading.Lock()

    def compute_counts(self, pages: Ids, now: float) -> Float64Array:
        """Return the decayed counts at `now`, with a row for each of `HALF_LIVES`."""
        saves, reads = self._saves, self._reads
        columns = saves.counts, saves.latest_times, reads.counts, reads.latest_times
        return _compute_counts(*columns, self._catalog.is_widely_read, pages, now, DECAY_RATES)

    def get_publish_times(self, pages: Ids) -> Float64Array:
        """Return the time of each public page's first `page` event, or else of its first save."""
        times = self._catalog.first_listing_times.take(pages)
        return np.where(times >= 0, times, self._saves.earliest_times.take(pages))

    def get_activity_times(self, pages: Ids) -> Float64Array:
        """Return when each page last gained a saver or reader, or 0."""
        view_times = self._reads.latest_times.take(pages) * self._catalog.is_widely_read.take(pages)
        return np.maximum(view_times, self._saves.latest_times.take(pages))

    def get_top_pages(self) -> TopPages:
        with self._lock:
            changed_pages = self._catalog.take_changed_pages()
            if changed_pages is None or len(changed_pages):
                self._update_top_pages(changed_pages)
            return self._top_pages

    def _update_top_pages(self, changed_pages: Ids | None) -> None:
        """`None` stands for all pages."""
        if changed_pages is None:
            pages = as_ids(np.flatnonzero(self._catalog.is_public))
            self._thresholds = np.zeros((3, 1))
        else:
            pages = sum_duplicates(*build_indicator(np.append(self._pool, changed_pages))).ids
        keys = self._compute_keys(pages)
        if len(pages) > _MAX_POOL_SIZE:
            cutoffs = np.partition(keys, -_POOL_LIST_LENGTH)[:, -_POOL_LIST_LENGTH, None]
            self._thresholds = np.maximum(self._thresholds, cutoffs)
        is_above = keys > self._thresholds
        counts = np.count_nonzero(is_above, axis=1)
        if changed_pages is not None and ((counts < LIST_LENGTH) & self._thresholds.any(1)).any():
            return self._update_top_pages(None)
        self._pool = pages[is_above.any(axis=0)]
        lists = [
            pages.take((-row).argsort()[: min(count, LIST_LENGTH)])
            for row, count in zip(keys, counts.tolist(), strict=True)
        ]
        publish_times = self.get_publish_times(pages := np.concatenate(lists))
        latest = float(np.maximum(publish_times, self.get_activity_times(pages)).max(initial=0))
        span = latest - float(publish_times.min(initial=latest))
        self._top_pages = TopPages(
            lists[0], lists[1], lists[2], latest, span, self._compute_turnover(lists[1])
        )
        return None

    def _compute_turnover(self, pages_by_day: Ids) -> float:
        pages = pages_by_day[:_TURNOVER_PAGE_COUNT]
        ages = self.get_activity_times(pages) - self.get_publish_times(pages)
        # A page whose only bookmark published it has the age 0, and shows nothing.
        return np.count_nonzero((ages > 0) & (ages < _TURNOVER_SECONDS)) / _TURNOVER_PAGE_COUNT

    def _compute_keys(self, pages: Ids) -> Float64Array:
        saves, reads, catalog = self._saves, self._reads, self._catalog
        columns = saves.counts, saves.latest_times, reads.counts, reads.latest_times
        flags, times = (catalog.is_widely_read, catalog.is_public), self.get_publish_times(pages)
        return _compute_keys(
            *columns, *flags, self._pages.keys, pages, times, _LIST_HALF_LIVES, DECAY_RATES
        )


@kernel
def _compute_counts(
    save_counts: Float64Array,
    save_times: Float64Array,
    view_counts: Float64Array,
    view_times: Float64Array,
    is_widely_read: BoolArray,
    pages: Ids,
    now: float,
    rates: Float64Array,
) -> Float64Array:
    result = np.empty((len(rates), len(pages)), np.float64)
    for i in range(len(pages)):
        page = pages[i]
        for j in range(len(rates)):
            count = 0.0
            if save_counts[page, j] and (now - save_times[page]) * rates[j] < 25:
                count += save_counts[page, j] * np.exp(min(save_times[page] - now, 0) * rates[j])
            if is_widely_read[page] and (now - view_times[page]) * rates[j] < 25:
                count += view_counts[page, j] * np.exp(min(view_times[page] - now, 0) * rates[j])
            result[j, i] = count if count > _MIN_COUNT else 0
    return result


@kernel
def _compute_keys(
    save_counts: Float64Array,
    save_times: Float64Array,
    view_counts: Float64Array,
    view_times: Float64Array,
    is_widely_read: BoolArray,
    is_public: BoolArray,
    hashes: Int64Array,
    pages: Ids,
    publish_times: Float64Array,
    half_lives: Ids,
    rates: Float64Array,
) -> Float64Array:
    """Return the times at which the pages' counts decay to 1, and then their publish times.

    A page that is not in a list gets 0. Under a tenth of a second from its hash breaks ties.
    """
    keys = np.empty((len(half_lives) + 1, len(pages)), np.float64)
    for i in range(len(pages)):
        page = pages[i]
        offset = (hashes[page] & 0xFFFFF) * 1e-7
        view_time = view_times[page] if is_widely_read[page] else 0.0
        latest = max(save_times[page], view_time)
        for row in range(len(half_lives)):
            j = half_lives[row]
            count = save_counts[page, j] * np.exp((save_times[page] - latest) * rates[j])
            count += (
                is_widely_read[page]
                * view_counts[page, j]
                * np.exp((view_time - latest) * rates[j])
            )
            keys[row, i] = (
                latest + np.log(count) / rates[j] + offset if count and is_public[page] else 0
            )
        keys[-1, i] = publish_times[i] + offset if is_public[page] else 0
    return keys
