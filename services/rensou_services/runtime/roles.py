"""What each role adds to a process. Only this module imports every service.

Imports are inside the functions, so that a process loads only the services that it runs.
"""

import asyncio
import importlib
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from rensou.backends import Backends
from rensou.store.layout import CLUSTER_STATS, USERMODEL
from rensou.worker.loop import Worker

if TYPE_CHECKING:
    from fastapi import APIRouter

    from rensou.view.follower import Follower
    from rensou.web.app import Service


@dataclass
class Assembly:
    backends: Backends
    services: list[Service] = field(default_factory=list)
    routers: list[APIRouter] = field(default_factory=list)
    follower: Follower | None = None


class _WorkerService:
    def __init__(self, worker: Worker) -> None:
        self.name, self._worker = worker.service, worker

    def get_unready_reason(self) -> str | None:
        return self._worker.problem

    async def run(self) -> None:
        stop = threading.Event()
        try:
            await asyncio.to_thread(self._worker.run, stop)
        finally:
            stop.set()


def _add_ingest(process: Assembly) -> None:
    from rensou_services.ingest.routes import ROUTERS
    from rensou_services.ingest.service import IngestService

    process.services.append(IngestService(process.backends))
    process.routers += ROUTERS


def _add_bookmarks(process: Assembly) -> None:
    from rensou_services.cluster_stats.bitmaps import BitmapIndex
    from rensou_services.cluster_stats.fold import BookmarkFold

    worker = Worker(process.backends, CLUSTER_STATS, BookmarkFold(), BitmapIndex())
    process.services.append(_WorkerService(worker))


def _add_counters(process: Assembly) -> None:
    from rensou_services.cluster_stats.counter_writer import CounterWriter

    process.services.append(CounterWriter(process.backends, process.follower))


def _add_cluster_stats(process: Assembly) -> None:
    _add_bookmarks(process)
    _add_counters(process)


def _add_texts(process: Assembly) -> None:
    from rensou_services.usermodel.fold import TextFold

    process.services.append(_WorkerService(Worker(process.backends, USERMODEL, TextFold())))


def _add_graphs(process: Assembly) -> None:
    from rensou_services.usermodel.graph_writer import GraphWriter

    process.services.append(GraphWriter(process.backends, process.follower))


def _add_usermodel(process: Assembly) -> None:
    _add_texts(process)
    _add_graphs(process)


def _add_recommender(process: Assembly) -> None:
    from rensou_services.recommender.routes import ROUTERS
    from rensou_services.recommender.service import RecommenderService

    recommender = RecommenderService(process.backends)
    process.services.append(recommender)
    process.routers += ROUTERS
    process.follower = recommender.follower
    _add_trainer(process, is_fallback=True)


def _add_trainer(process: Assembly, is_fallback: bool = False) -> None:
    from rensou_services.trainer.service import TrainerService

    process.services.append(TrainerService(process.backends, is_fallback))


def _add_collector(process: Assembly) -> None:
    from rensou_services.collector.routes import ROUTERS
    from rensou_services.collector.service import Collector

    process.services.append(Collector(process.backends))
    process.routers += ROUTERS


ROLES: dict[str, Callable[[Assembly], None]] = {
    "ingest": _add_ingest,
    "cluster-stats": _add_cluster_stats,
    "bookmarks": _add_bookmarks,
    "counters": _add_counters,
    "usermodel": _add_usermodel,
    "texts": _add_texts,
    "graphs": _add_graphs,
    "recommender": _add_recommender,
    "trainer": _add_trainer,
    "collector": _add_collector,
}


def preload_modules(roles: Sequence[str]) -> None:
    """Import the code that takes as long to load as Redis does to start."""
    if "recommender" in roles:
        importlib.import_module("rensou_services.recommender.routes")


def list_all_routers() -> list[APIRouter]:
    from rensou_services.collector import routes as collector
    from rensou_services.ingest import routes as ingest
    from rensou_services.recommender import routes as recommender

    return [*ingest.ROUTERS, *recommender.ROUTERS, *collector.ROUTERS]
