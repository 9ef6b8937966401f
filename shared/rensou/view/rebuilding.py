"""Loads a new view in the background, while the current one keeps following the change logs."""

import asyncio
import time
from collections import deque

from rensou.backends import Backends
from rensou.store.layout import Positions, read_stored_positions
from rensou.view.applying import Batch, apply_batch
from rensou.view.garbage import GarbageMeter
from rensou.view.loading import Loader
from rensou.view.quarantine import Quarantine
from rensou.view.view import View

_MAX_CATCH_UP_ROUNDS = 5


class Rebuild:
    """The follower appends to `backlog` each batch that it applies from `start` on.

    The scan may already include some of them. A record holds the whole state of its subject, so
    the two views are equal once the backlog reaches the positions stored at the end of the scan.
    """

    def __init__(self, backends: Backends, quarantine: Quarantine, start: Positions) -> None:
        self.backlog: deque[Batch] = deque()
        self._backends, self._quarantine, self._partitions = backends, quarantine, list(start)
        self._task = asyncio.create_task(asyncio.to_thread(self._build_view))

    def is_ready(self, positions: Positions) -> bool:
        """Return whether `finish_view` may be called at `positions`. Raises a load's error."""
        return self._task.done() and all(
            positions[partition] >= offset for partition, offset in self._task.result()[2].items()
        )

    def finish_view(self, settle: bool) -> tuple[View, GarbageMeter]:
        """Apply the rest of the backlog and return the view. With `settle`, leave no drift.

        This blocks, and the follower must apply nothing meanwhile.
        """
        view, garbage, _ = self._task.result()
        self._apply_backlog(view)
        corpus = view.texts.corpus
        if settle and corpus.drift:
            corpus.set_weights(corpus.compute_all_weights())
        return view, garbage

    async def discard_view(self) -> None:
        """Wait for the thread, which cannot be interrupted, and ignore its result."""
        await asyncio.gather(self._task, return_exceptions=True)

    def _build_view(self) -> tuple[View, GarbageMeter, Positions]:
        loader = Loader(self._backends, self._quarantine, self._partitions, in_background=True)
        view = loader.load_view()
        garbage = GarbageMeter(view)
        end = read_stored_positions(self._backends.redis, self._backends.keys, self._partitions)
        for _ in range(_MAX_CATCH_UP_ROUNDS):
            self._apply_backlog(view, pauses=True)
        return view, garbage, end

    def _apply_backlog(self, view: View, pauses: bool = False) -> None:
        """Apply the batches that are in the backlog now, but not those that arrive meanwhile."""
        for _ in range(len(self.backlog)):
            start_time = time.monotonic()
            records = apply_batch(view, self.backlog.popleft())
            self._quarantine.forget_erased_users(records)
            if pauses:
                # Shorter than the work, so that the backlog shrinks.
                time.sleep((time.monotonic() - start_time) / 2)
