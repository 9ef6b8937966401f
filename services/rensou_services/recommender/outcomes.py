"""Counts how often a recommended page is then viewed, saved or dismissed."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

from rensou import metrics
from rensou.store import records
from rensou.view.view import View

_MAX_TRACKED_PAGES = 100_000
_ACTIONS = {records.Visit: "view", records.Bookmark: "bookmark", records.Dismissal: "dismiss"}


class OutcomeTracker:
    """Remembers this process's latest recommendations, each until its first outcome."""

    def __init__(self) -> None:
        self._pending: OrderedDict[int, None] = OrderedDict()

    def track_pages(self, user: str, page_hashes: list[int]) -> None:
        for page_hash in page_hashes:
            self._pending[hash((user, page_hash))] = None
        while len(self._pending) > _MAX_TRACKED_PAGES:
            self._pending.popitem(last=False)

    @contextmanager
    def count_outcomes(self, view: View, changes: list[records.Record]) -> Iterator[None]:
        for record in changes if self._pending else ():
            if isinstance(record, records.Visit | records.Bookmark | records.Dismissal):
                key = hash((record.user, record.page))
                if record.url and key in self._pending:
                    del self._pending[key]
                    metrics.FOLLOWED.labels(_ACTIONS[type(record)]).inc()
        yield
