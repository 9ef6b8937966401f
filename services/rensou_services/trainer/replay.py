"""Replays a history into a view, and stops just before the events that are to be predicted."""

import dataclasses
from bisect import bisect_left
from collections.abc import Iterator
from operator import attrgetter

import numpy as np

from rensou.kernels.arrays import as_ids
from rensou.ranking.eligibility import is_page_eligible
from rensou.ranking.query import Query
from rensou.settings import EVENT_CLOCK, Settings
from rensou.store.layout import CLUSTER_STATS
from rensou.store.records import Bookmark, PageRecord, Visit
from rensou.view.view import View
from rensou_services.trainer.history import History, Interaction
from rensou_services.trainer.labeling import Example

_BATCH_SIZE = 50_000
_PERIOD_COUNT = 24


class Replay:
    """`view` holds the events so far. Its clock is the latest of them, as a live server's is.

    It has all text from the start. Pages stay ineligible until their first event, so that only
    gives the document frequencies some knowledge of the future.
    """

    def __init__(self, history: History, settings: Settings) -> None:
        self.view = View(dataclasses.replace(settings, now=EVENT_CLOCK))
        self._events, self._applied_count = history.events, 0
        self.view.apply_records(CLUSTER_STATS, [*history.blocks, *history.texts])

    def advance_to(self, end: int) -> None:
        """Apply the events before the index `end`."""
        for start in range(self._applied_count, end, _BATCH_SIZE):
            self.view.apply_records(
                CLUSTER_STATS, self._events[start : min(start + _BATCH_SIZE, end)]
            )
        self._applied_count = max(self._applied_count, end)
        self.view.texts.update_documents()
        if (
            corpus := self.view.texts.corpus
        ).needs_reweighting and corpus.drift > corpus.page_count / 5:
            corpus.set_weights(corpus.compute_all_weights())

    def generate_examples(self, indexes: list[int]) -> Iterator[Example]:
        """Yield queries that predict the page of the event at each of the ascending `indexes`.

        Each is valid until the next is requested. An event gives a home query, and a tag query if
        the user has used one of its tags before. It gives none if its page is not eligible.
        """
        view = self.view
        for index in indexes:
            event = self._events[index]
            assert not isinstance(event, PageRecord)
            # Events at the same time are hidden too, except listings, which sort before the rest.
            end = bisect_left(self._events, event.time, 0, index, key=attrgetter("time"))
            while isinstance(self._events[end], PageRecord):
                end += 1
            self.advance_to(end)
            query, page = Query.for_user(view, event.user), view.pages.find_id(event.page)
            if is_page_eligible(query, page):
                yield Example(query, as_ids([page]))
                for tag in event.tags if isinstance(event, Bookmark) else ():
                    if len((query := Query.for_user(view, event.user, tag)).seeds.pages):
                        yield Example(query, as_ids([page]))
                        break


def sample_event_indexes(history: History, start: int, end: int, count: int) -> list[int]:
    """Return up to `count` bookmarks and first views in `events[start:end]`, in ascending order.

    Periods of equal length get equal shares as far as they have events. Otherwise one viral page
    could dominate both the training and the estimate of quality.
    """
    events = enumerate(history.events[start:end], start)
    indexes = np.array([index for index, event in events if _is_first_interaction(event)], np.intp)
    if len(indexes) <= count:
        return list(indexes.tolist())
    times = np.array([history.events[index].time for index in indexes.tolist()])
    bounds = np.linspace(times[0], times[-1], _PERIOD_COUNT + 1)[1:-1]
    periods = sorted(np.split(indexes, times.searchsorted(bounds)), key=len)
    sample: list[int] = []
    for number, period in enumerate(periods):
        size = min(len(period), (count - len(sample)) // (len(periods) - number))
        sample += period[np.linspace(0, len(period), size, endpoint=False).astype(int)].tolist()
    return sorted(sample)


def _is_first_interaction(event: Interaction | PageRecord) -> bool:
    if isinstance(event, Visit):
        return not 0 <= event.first_time < event.time
    return isinstance(event, Bookmark)
