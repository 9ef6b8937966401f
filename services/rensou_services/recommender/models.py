"""Keeps this replica's ranking models current, and asks the trainer for new ones."""

import asyncio
from contextlib import suppress

import msgspec

from rensou.backends import Backends
from rensou.errors import UnavailableError
from rensou.ranking.methods import build_methods
from rensou.ranking.model import deserialize_models
from rensou.ranking.query import QUERY_KINDS
from rensou.ranking.signals import SIGNALS
from rensou.responses import Tuning
from rensou.store.members import HeartbeatPublisher, list_live_members
from rensou.store.models import KindState, ModelSet, ModelStore
from rensou.times import format_time
from rensou.view.follower import Follower

_POLL_INTERVAL_SECONDS = 0.5
_REPLICA_TIMEOUT_SECONDS = 20
_GROWTH_CHECK_INTERVAL_SECONDS = 10
_MIN_EVENTS = 500
_GROWTH_FACTOR = 1.25
_REFRESH_SECONDS = 86_400
_BULK_LOAD_GROWTH_FACTOR = 1.02


class BlendState(msgspec.Struct):
    version: int
    tuned: str | None
    kinds: dict[str, KindState]


class ModelFollower:
    def __init__(
        self, backends: Backends, follower: Follower, heartbeat: HeartbeatPublisher
    ) -> None:
        self.is_loaded = False
        self._backends, self._follower, self._heartbeat = backends, follower, heartbeat
        self._store, self._load_lock = ModelStore(backends.redis, backends.keys), asyncio.Lock()
        self._set_models(ModelSet())

    def get_state(self) -> BlendState:
        models, priors = self._models, {signal.name: signal.prior for signal in SIGNALS}
        kinds: dict[str, KindState] = {}
        for kind in QUERY_KINDS:
            state = models.kinds.get(kind, KindState({}, None))
            kinds[kind] = KindState(priors | state.weights, state.fit)
        return BlendState(models.version, format_time(models.time) if models.time else None, kinds)

    async def run(self) -> None:
        await asyncio.gather(self._follow_models(), self._schedule_training())

    async def train_now(self) -> Tuning:
        """Request a training, and return once every live recommender uses its result."""
        loop, store = asyncio.get_running_loop(), self._store
        start_time = loop.time()
        number = await asyncio.to_thread(store.request_training, self._count_shared_events())
        while (state := await asyncio.to_thread(store.read_state)).served < number:
            if state.failed >= number or state.requested < number:
                raise UnavailableError(
                    "the training failed or was lost; the trainer's log has the cause"
                )
            await asyncio.sleep(0.1)
        await self._load_models()
        with suppress(TimeoutError):
            async with asyncio.timeout(_REPLICA_TIMEOUT_SECONDS):
                while await asyncio.to_thread(self._has_outdated_replica):
                    await asyncio.sleep(0.05)
        fits = {kind: state.fit for kind, state in self._models.kinds.items() if state.fit}
        return Tuning(self._models.version, round(loop.time() - start_time, 2), fits)

    def _has_outdated_replica(self) -> bool:
        members = list_live_members(self._backends.redis, self._backends.keys)
        return any(member.serving and member.blend < self._models.version for member in members)

    def _set_models(self, models: ModelSet) -> None:
        self._models, self.methods = models, build_methods(deserialize_models(models.scorers))
        self._heartbeat.member.blend = models.version
        self._heartbeat.request_publish()

    async def _load_models(self) -> None:
        async with self._load_lock:
            if await asyncio.to_thread(self._store.read_version) != self._models.version:
                self._set_models(await asyncio.to_thread(self._store.read_models))
        self.is_loaded = True

    async def _follow_models(self) -> None:
        while True:
            with suppress(UnavailableError):
                await self._load_models()
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)

    async def _schedule_training(self) -> None:
        """Mark the next version as due when shared data has grown by a quarter, or else daily."""
        size, settings = 0, self._backends.settings
        while settings.auto_tune:
            await asyncio.sleep(_GROWTH_CHECK_INTERVAL_SECONDS)
            with suppress(UnavailableError):
                previous_size, size, models = size, self._count_shared_events(), self._models
                is_loading = size >= previous_size * _BULK_LOAD_GROWTH_FACTOR
                is_old = (
                    size != models.size
                    and settings.get_current_time() > models.time + _REFRESH_SECONDS
                )
                if (
                    size >= _MIN_EVENTS
                    and not is_loading
                    and (size >= models.size * _GROWTH_FACTOR or is_old)
                ):
                    await asyncio.to_thread(
                        self._store.update_state, due_version=models.version + 1, size=size
                    )

    def _count_shared_events(self) -> int:
        """Count shared bookmarks and views only, since private data must not even cause a refit."""
        if (view := self._follower.view) is None:
            raise UnavailableError("the recommender is loading its view")
        reader_counts = view.reads.users.lengths[: len(view.pages)]
        view_count = int(reader_counts[view.catalog.is_widely_read[: len(view.pages)]].sum())
        return view.saves.users.item_count + view_count
