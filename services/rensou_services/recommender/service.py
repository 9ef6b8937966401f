"""The recommender service: a view that follows Redis, and the methods that read it."""

import asyncio
import gc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from fastapi import Request

from rensou import metrics
from rensou.backends import Backends
from rensou.errors import UnavailableError
from rensou.ranking.query import Query
from rensou.ranking.warm_up import load_kernels
from rensou.store.members import HeartbeatPublisher
from rensou.view.follower import Follower
from rensou.view.view import View
from rensou.web.fairness import Throttle
from rensou_services.recommender.aggregates import AggregateMirror
from rensou_services.recommender.models import ModelFollower
from rensou_services.recommender.outcomes import OutcomeTracker

_LARGE_CLUSTER_PAGES = 2000
_MANY_TAGS = 1000
_MIN_THROTTLED_SECONDS = 0.02
_METRICS_INTERVAL_SECONDS = 2


class RecommenderService:
    name = "recommender"

    def __init__(self, backends: Backends) -> None:
        self.backends = backends
        self.latencies = metrics.SlidingWindow(60)
        self.query_counts = metrics.SlidingWindow(5)
        self.heartbeat = HeartbeatPublisher(backends.redis, backends.keys, self.name)
        self.follower = Follower(backends, self.heartbeat)
        self.models = ModelFollower(backends, self.follower, self.heartbeat)
        self.outcomes = OutcomeTracker()
        self.aggregates = AggregateMirror(backends, self.follower)
        self.follower.watchers += (
            self.outcomes.count_outcomes,
            self.aggregates.request_active_graphs,
        )
        self.heartbeat.collect_measurements = self._collect_measurements
        self._thread = ThreadPoolExecutor(1, "queries")
        self._throttle, self._slow_read_lock = Throttle(_MIN_THROTTLED_SECONDS), asyncio.Lock()

    def get_unready_reason(self) -> str | None:
        return None if self.follower.view and self.models.is_loaded else "loading"

    @property
    def view(self) -> View:
        if self.follower.view is None or not self.models.is_loaded:
            raise UnavailableError("the recommender is loading its view")
        return self.follower.view

    def create_query(self, view: View, user: str | None, tag: str | None = None) -> Query:
        return Query.for_user(view, user, tag, self.aggregates)

    async def read_view[T](
        self, read: Callable[[View], T], is_slow: bool = False, user: str | None = None
    ) -> T:
        """Call `read` on a view that does not change meanwhile, in a thread if `is_slow`.

        A change waits for at most one slow read. Users are served round-robin, and the long reads
        of one `user` hold the view for at most a third of the time.
        """
        if not is_slow:
            return read(self.view)
        async with (
            self._throttle.acquire_slot(user or "") as slot,
            self._slow_read_lock,
            self.follower.lock,
        ):
            slot.start_timing()
            return await asyncio.get_running_loop().run_in_executor(self._thread, read, self.view)

    def has_many_tags(self, user: str) -> bool:
        """Return whether a query that lists the user's tags may be slow."""
        view = self.view
        return len(view.clusters.by_user[view.users.find_id(user)]) >= _MANY_TAGS

    def is_large_cluster(self, user: str | None, tag: str | None) -> bool:
        """Return whether a query for this cluster may be slow."""
        view = self.view
        cluster = view.clusters.find_id(view.users.find_id(user), tag)
        return (
            cluster >= 0 and view.clusters.all_pages.lengths.item(cluster) >= _LARGE_CLUSTER_PAGES
        )

    async def run(self) -> None:
        try:
            await asyncio.to_thread(load_kernels)
            # The garbage collector would otherwise scan every module's objects during a query.
            gc.freeze()
            tasks = self.follower.run(), self.models.run(), self.aggregates.run()
            await asyncio.gather(*tasks, self._update_size_metrics())
        finally:
            self.heartbeat.close()

    async def _update_size_metrics(self) -> None:
        while True:
            await asyncio.sleep(_METRICS_INTERVAL_SECONDS)
            if self.follower.view:
                for kind, count in self.follower.view.count_totals().items():
                    metrics.VIEW_SIZE.labels(kind).set(count)

    def _collect_measurements(self) -> dict[str, float]:
        return {
            "queries_per_second": self.query_counts.compute_rate(),
            **self.latencies.compute_quantiles("query_seconds"),
            **self.follower.freshness.compute_quantiles("freshness_seconds"),
        }


def get_recommender(request: Request) -> RecommenderService:
    recommender: RecommenderService = request.app.state.recommender
    return recommender
