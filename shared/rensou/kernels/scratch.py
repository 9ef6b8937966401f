"""Per-thread dense work arrays, indexed by id, that sparse kernels reuse between calls."""

import threading
from typing import NamedTuple

import numpy as np

from rensou.kernels.arrays import Float64Array, Ids, Int32Array


class ScratchBuffers(NamedTuple):
    """A kernel finds `sums` and `indexes` all zero, and must leave them so."""

    sums: Float64Array
    indexes: Int32Array
    touched_ids: Ids


class _ThreadState(threading.local):
    capacity = 0
    buffers: ScratchBuffers


_thread_state = _ThreadState()
_capacity_lock = threading.Lock()
_required_capacity = 1


def reserve_scratch(id_count: int) -> None:
    """Make every thread's buffers large enough for ids up to and including `id_count`.

    The interners call this, so it holds for every id of every view in the process.
    """
    global _required_capacity
    if id_count >= _required_capacity:
        with _capacity_lock:
            _required_capacity = max(_required_capacity, 2 * id_count + 1)


def get_scratch_buffers() -> ScratchBuffers:
    """Return this thread's buffers. Their memory becomes resident only where it is written."""
    state, capacity = _thread_state, _required_capacity
    if state.capacity < capacity:
        indexes, touched_ids = np.zeros((2, capacity), np.int32)
        state.buffers = ScratchBuffers(np.zeros(capacity), indexes, touched_ids)
        state.capacity = capacity
    return state.buffers


def release_scratch_buffers() -> None:
    """Free the buffers of every thread. They are allocated again when they are next needed."""
    global _thread_state
    _thread_state = _ThreadState()
