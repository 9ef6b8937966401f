"""Returns the memory of a replaced view to the operating system."""

import asyncio
import ctypes
import gc
import weakref

from rensou.view.view import View

_MAX_DELAY_SECONDS = 30.0
# glibc keeps freed memory in its heaps unless it is asked. Other C libraries lack the function.
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


async def release_memory(replaced: weakref.ref[View]) -> None:
    """Wait until queries, the tuner and the second stages have dropped `replaced`, then trim."""
    delay = 0.25
    while True:
        await asyncio.sleep(delay)
        # A finished query can hold the view through a reference cycle.
        if replaced() is not None:
            gc.collect()
        if replaced() is None:
            break
        delay = min(2 * delay, _MAX_DELAY_SECONDS)
    if _malloc_trim:
        await asyncio.to_thread(_malloc_trim, 0)
