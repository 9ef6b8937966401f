"""Array type aliases and constants."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int32]
"""Dense ids of users, pages, clusters or words. They are valid only within one view."""
Int32Array = NDArray[np.int32]
Int64Array = NDArray[np.int64]
Float32Array = NDArray[np.float32]
Float64Array = NDArray[np.float64]
BoolArray = NDArray[np.bool_]
Uint8Array = NDArray[np.uint8]
Matrix = Float32Array

EMPTY_IDS: Ids = np.empty(0, np.int32)
EMPTY_FLOATS: Float64Array = np.empty(0)

CommitResize = Callable[[], None]
"""Replaces a structure's arrays with larger ones that have been built beside them."""

BACKGROUND_RESIZE_THRESHOLD = 2**19
"""The item count from which copying a structure would delay queries noticeably."""
PREFILTER_SIZE = 2**13
"""Flags indexed by an id's low bits. They fit in the CPU cache and reject most non-members."""


def as_ids(values: Any) -> Ids:
    return np.asarray(values, np.int32)


def ensure_capacity[A: NDArray[Any]](array: A, size: int, fill: float = 0) -> A:
    """Return `array` if it has `size` rows, else a longer copy whose new rows hold `fill`."""
    if size <= len(array):
        return array
    shape = size + size // 4 + 16, *array.shape[1:]
    # Zeroed memory is not resident until it is written.
    resized = np.full(shape, fill, array.dtype) if fill else np.zeros(shape, array.dtype)
    resized[: len(array)] = array
    return cast(A, resized)
