"""The trainer service, which runs each training in a subprocess and so holds no data while idle."""

import asyncio
import logging
import os
import sys
from contextlib import closing, nullcontext, suppress

import msgspec

from rensou import metrics
from rensou.backends import Backends
from rensou.errors import UnavailableError
from rensou.store.lease import Lease
from rensou.store.members import HeartbeatPublisher, list_live_members
from rensou.store.models import ModelSet, ModelStore, TrainingState

logger = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 0.5
_LEASE_SECONDS = 10
_RETRY_SECONDS = 600
# Each job would leave its own metric files behind.
_UNINHERITED_VARIABLES = ("PROMETHEUS_MULTIPROC_DIR",)


class TrainerService:
    """A recommender includes one with `is_fallback`, which works only while no other is live."""

    name = "trainer"

    def __init__(self, backends: Backends, is_fallback: bool = False) -> None:
        self._backends, self._is_fallback = backends, is_fallback
        self._store = ModelStore(backends.redis, backends.keys)
        self._lease = Lease(backends.redis, backends.keys.get_tuning_lease_key(), _LEASE_SECONDS)
        self._next_automatic_time = 0.0

    def get_unready_reason(self) -> str | None:
        return None

    async def run(self) -> None:
        redis, keys = self._backends.redis, self._backends.keys
        with (
            nullcontext()
            if self._is_fallback
            else closing(HeartbeatPublisher(redis, keys, self.name))
        ):
            while True:
                with suppress(UnavailableError):
                    may_start = asyncio.get_running_loop().time() >= self._next_automatic_time
                    if state := await asyncio.to_thread(self._claim_work, may_start):
                        try:
                            await self._train_models(state)
                        finally:
                            await asyncio.to_thread(self._lease.release)
                await asyncio.sleep(_POLL_INTERVAL_SECONDS)

    def _claim_work(self, may_start_automatically: bool) -> TrainingState | None:
        """Return the state, with the lease held, if this process should train now."""

        def read_pending_state() -> TrainingState | None:
            state = self._store.read_state()
            is_due = state.due_version and state.due_version == self._store.read_version() + 1
            return state if _is_requested(state) or (is_due and may_start_automatically) else None

        if not read_pending_state():
            return None
        members = list_live_members(self._backends.redis, self._backends.keys)
        if self._is_fallback and any(member.service == self.name for member in members):
            return None
        # The previous holder may have finished this work since the first read.
        if self._lease.acquire_or_renew() and (state := read_pending_state()):
            return state
        self._lease.release()
        return None

    async def _train_models(self, state: TrainingState) -> None:
        job = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "rensou_services.trainer.job"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env={k: v for k, v in os.environ.items() if k not in _UNINHERITED_VARIABLES},
        )
        assert job.stdin and job.stdout
        job.stdin.write(msgspec.json.encode(self._backends.settings) + b"\n")
        output = asyncio.gather(job.stdout.read(), job.wait())
        try:
            while not (await asyncio.wait([output], timeout=_POLL_INTERVAL_SECONDS))[0]:
                if not await asyncio.to_thread(self._should_continue, state):
                    return
        finally:
            # The job exits when its input closes.
            job.stdin.close()
        data, status = output.result()
        if status:
            logger.error("the training process exited with status %d", status)
            self._next_automatic_time = asyncio.get_running_loop().time() + _RETRY_SECONDS
            metrics.TUNINGS.labels("failed").inc()
            await asyncio.to_thread(self._store.update_state, failed=state.requested)
        else:
            await asyncio.to_thread(
                self._publish_models, msgspec.json.decode(data, type=ModelSet), state
            )

    def _should_continue(self, state: TrainingState) -> bool:
        """An automatic run gives way to a request, which must see the latest events."""
        is_preempted = not _is_requested(state) and _is_requested(self._store.read_state())
        return self._lease.acquire_or_renew() and not is_preempted

    def _publish_models(self, models: ModelSet, state: TrainingState) -> None:
        if self._lease.acquire_or_renew() and self._store.read_version() == models.version - 1:
            models.size = state.size
            self._store.write_models(models)
            self._store.update_state(served=state.requested)
            for kind in models.kinds.values():
                metrics.TUNINGS.labels("adopted" if kind.fit and kind.fit.adopted else "kept").inc()


def _is_requested(state: TrainingState) -> bool:
    return state.requested > max(state.served, state.failed)
