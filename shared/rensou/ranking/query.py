"""A request for ranked pages, with the querying user's data that every stage reads."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, Concatenate, Literal, Protocol

import numpy as np

from rensou.kernels.arrays import EMPTY_IDS, Ids, as_ids
from rensou.kernels.bitsets import Bitset
from rensou.kernels.sparse import is_member
from rensou.methods.clusters import Cluster
from rensou.ranking import eligibility
from rensou.ranking.timelines import Timeline, merge_timelines
from rensou.view.view import View

if TYPE_CHECKING:
    from rensou.ranking.overlaps import Overlaps
    from rensou.ranking.word_graphs import WordGraph

QueryKind = Literal["feed", "tag"]
"""`feed` is the public name of home recommendations. `related` queries count as `tag`."""

QUERY_KINDS: tuple[QueryKind, ...] = ("feed", "tag")

_MAX_TEXT_PAGES = 5000
_HOUR = 3600
_SESSION_TIMEOUT_SECONDS = 1800
_MAX_SESSION_LENGTH = 100

MAX_AGE_SECONDS = 30 * 24 * _HOUR
"""Beyond this age a page is not new at all."""
MAX_IDLE_SECONDS = 14 * 24 * _HOUR
"""After this long without public activity, the data is an archive."""
MIN_LIVE_SECONDS = _HOUR
"""Activity must span this long to have trends."""


class StoredAggregates(Protocol):
    """What cluster-stats and usermodel keep in Redis. Each method returns `None` for a miss."""

    def get_overlaps(self, query: Query) -> Overlaps | None: ...

    def get_word_graph(self, query: Query, word_count: int) -> WordGraph | None: ...


@dataclass(eq=False)
class Query:
    """Its cached values are valid only until the view changes."""

    view: View
    user: int
    """-1 for an unknown or anonymous user."""
    tag: str | None = None
    page: int | None = None
    """The page of a `related` query, or -1 if it is unknown."""
    held_out_pages: Ids | None = None
    """Set for a training query, which sees neither these pages of the user nor private data."""
    mask_override: Bitset | None = None
    """Replaces the eligibility mask, in offline experiments."""
    stored: StoredAggregates | None = None

    def __post_init__(self) -> None:
        self.is_home = self.tag is None and self.page is None
        self.kind: QueryKind = "feed" if self.is_home else "tag"
        self.is_training = self.held_out_pages is not None
        self.tag_id = self.view.clusters.tags.find_id(self.tag)
        self.cluster_id = self.view.clusters.find_id(self.user, self.tag)
        self.cache: dict[Hashable, Any] = {}

    @classmethod
    def for_user(
        cls,
        view: View,
        name: str | None,
        tag: str | None = None,
        stored: StoredAggregates | None = None,
    ) -> Query:
        return cls(view, view.users.find_id(name), tag, stored=stored)

    @classmethod
    def for_page(cls, view: View, name: str | None, page_hash: int) -> Query:
        user = view.users.find_id(name)
        return cls(view, user, page=eligibility.find_visible_page(view, user, page_hash))

    @cached_property
    def saved(self) -> Timeline:
        """The user's bookmarks."""
        return eligibility.get_own_timeline(self, self.view.saves)

    @cached_property
    def history(self) -> Timeline:
        """The user's bookmarks and views."""
        viewed = eligibility.get_own_timeline(self, self.view.reads)
        return merge_timelines(self.saved, viewed, self.view.pages.keys)

    @cached_property
    def seeds(self) -> Timeline:
        """The pages that results should resemble: the history, the tag's pages, or `page`."""
        if self.is_home:
            return self.history
        if self.page is not None and self.page >= 0:
            return Timeline(as_ids([self.page]), np.zeros(1))
        tagged_pages = eligibility.get_own_clusters(self)[self.cluster_id]
        return self.saved.filter_pages(is_member(self.saved.pages, tagged_pages))

    @cached_property
    def text_seeds(self) -> tuple[Timeline, Ids]:
        """Those of the latest 5,000 seeds that have text, and the rows of their documents."""
        pages, times = self.seeds
        count = _MAX_TEXT_PAGES if self.view.texts.word_count else 0
        start = max(len(pages) - count, 0)
        rows = eligibility.get_documents(self, pages[start:], are_own_pages=True).rows
        has_text = rows >= 0
        return Timeline(pages[start:], times[start:]).filter_pages(has_text), rows[has_text]

    @property
    def cluster(self) -> Cluster:
        return Cluster(self.saved.pages, self.seeds.pages if self.tag else EMPTY_IDS)

    @cached_property
    def clock_time(self) -> float:
        return self.view.settings.get_clock_time(self.view.latest_event_time)

    @cached_property
    def clock_hour(self) -> float:
        return self.clock_time // _HOUR * _HOUR

    @cached_property
    def now(self) -> float:
        """The clock as temporal signals see it.

        The real clock advances only with public activity, and on the hour. So it is exact under
        traffic, and without traffic consecutive requests get the same result.
        """
        if self.view.settings.now:
            return self.clock_time
        return max(self.clock_hour, self.view.trends.get_top_pages().latest_time)

    @cached_property
    def has_recent_activity(self) -> bool:
        """Whether temporal signals apply: to a known user's home query, on a site that is in use.

        A held-out query sees the future, so they would mislead its training.
        """
        if not self.is_home or self.is_training or not len(self.history.pages):
            return False
        return self.now - self.view.trends.get_top_pages().latest_time < MAX_IDLE_SECONDS

    @cached_property
    def has_live_traffic(self) -> bool:
        """Whether there are also trends. In one undated import, everything would be trending."""
        trends = self.view.trends
        return self.has_recent_activity and trends.get_top_pages().time_span >= MIN_LIVE_SECONDS

    @cached_property
    def session_length(self) -> int:
        """The user's latest pages, back to the first pause of half an hour before `now`."""
        times = np.append(self.history.times[-_MAX_SESSION_LENGTH:], self.now)
        return int(np.append(np.diff(times)[::-1] > _SESSION_TIMEOUT_SECONDS, True).argmax())

    def scale_budget(self, home_budget: int) -> int:
        """Return this query's work limit. A topic is narrower, so half finds equally good pages."""
        return home_budget if self.is_home else home_budget // 2


def cache_per_query[**P, R](
    function: Callable[Concatenate[Query, P], R],
) -> Callable[Concatenate[Query, P], R]:
    """Compute `function` once for each query and tuple of positional arguments."""

    @wraps(function)
    def get_cached_result(query: Query, /, *args: P.args, **kwargs: P.kwargs) -> R:
        key = function, args
        if key not in query.cache:
            query.cache[key] = function(query, *args, **kwargs)
        result: R = query.cache[key]
        return result

    return get_cached_result
