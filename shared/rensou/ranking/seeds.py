"""Weights and limits for the pages that signals start from. They bound a query's cost."""

import numpy as np

from rensou.kernels.arrays import BoolArray, Float64Array, Ids, Int32Array
from rensou.kernels.jit import kernel
from rensou.kernels.postings import PostingLists
from rensou.kernels.sparse import SparseVector, build_indicator

MAX_SEEDS = 400
RECENT_DECAY = 0.7
_MIN_WEIGHT = 0.01


def select_latest(ids: Ids, count: int = MAX_SEEDS) -> SparseVector:
    return build_indicator(ids[-count:])


def apply_recency_decay(
    ids: Ids, times: Float64Array, count: int = MAX_SEEDS, decay: float = RECENT_DECAY
) -> SparseVector:
    """Weight each of the last `count` by `decay` to the power of how many are strictly later."""
    return SparseVector(*_apply_recency_decay(ids[-count:], times[-count:], decay))


def divide_by_sqrt_degree(rows: SparseVector, lists: PostingLists) -> SparseVector:
    """Damp long rows: a page that few users saved says more about those who did."""
    return SparseVector(rows.ids, _divide_by_sqrt_degree(*rows, lists.lengths))


def drop_longest_rows(rows: SparseVector, lists: PostingLists, budget: int) -> SparseVector:
    """Drop the longest rows, which are the least informative, to leave about `budget` items.

    Rows of equal length are kept or dropped together, and the shortest are always kept.
    """
    is_kept = _mark_short_rows(rows.ids, lists.lengths, budget)
    return rows.filter_entries(is_kept) if len(is_kept) else rows


@kernel
def _apply_recency_decay(ids: Ids, times: Float64Array, decay: float) -> tuple[Ids, Float64Array]:
    weights, start, weight = np.empty(len(ids), np.float64), len(ids), 1.0
    while start:
        if start < len(ids) and times[start - 1] < times[start]:
            weight = decay ** float(len(ids) - start)
        if weight <= _MIN_WEIGHT:
            break
        start -= 1
        weights[start] = weight
    return ids[start:], weights[start:]


@kernel
def _divide_by_sqrt_degree(ids: Ids, values: Float64Array, lengths: Int32Array) -> Float64Array:
    scaled = np.empty(len(ids), np.float64)
    for i in range(len(ids)):
        scaled[i] = values[i] / np.sqrt(float(lengths[np.uint32(ids[i])] or 1))
    return scaled


@kernel
def _mark_short_rows(rows: Ids, all_lengths: Int32Array, budget: int) -> BoolArray:
    """Return which rows to keep, or an empty array if all fit."""
    lengths, total, low, longest = np.empty(len(rows), np.int32), 0, 2**31, 0
    for i in range(len(rows)):
        lengths[i] = length = all_lengths[rows[i]]
        total, low, longest = total + length, min(low, length), max(longest, length)
    is_kept, high = np.empty(len(rows) if total > budget else 0, np.bool_), longest
    # Bisect for the greatest length of which one row fits after all the shorter rows.
    while low < high and total > budget:
        middle, shorter_total, next_length = (low + high + 1) // 2, 0, longest
        for i in range(len(rows)):
            shorter_total += lengths[i] if lengths[i] < middle else 0
            next_length = min(next_length, lengths[i] if lengths[i] >= middle else longest)
        low, high = (middle, high) if shorter_total + next_length < budget else (low, middle - 1)
    for i in range(len(is_kept)):
        is_kept[i] = lengths[i] <= low
    return is_kept
