"""Products of posting lists and sparse vectors. An item without a weight counts as 1.

The public functions that take `Rows` are for other kernels to call.
"""

import numpy as np

from rensou.kernels.arrays import (
    PREFILTER_SIZE,
    BoolArray,
    Float32Array,
    Float64Array,
    Ids,
    Int32Array,
)
from rensou.kernels.jit import jitable, kernel
from rensou.kernels.postings import PostingLists, Rows
from rensou.kernels.scratch import get_scratch_buffers
from rensou.kernels.sparse import SparseVector, drain_sums

_PREFETCHED_LINES = 4


def scatter_add_rows(lists: PostingLists, rows: SparseVector, excluded: int = -1) -> SparseVector:
    """Return `rows @ lists`: for each item but `excluded`, the summed values of its rows."""
    sums, _, touched_ids = get_scratch_buffers()
    return SparseVector(*_scatter_add_rows(lists.rows, *rows, excluded, sums, touched_ids))


def compute_row_dots(lists: PostingLists, rows: Ids, vector: SparseVector) -> Float64Array:
    """Return `lists[rows] @ vector`. Row -1 is empty."""
    return _compute_row_dots(lists.rows, rows, *vector, get_scratch_buffers().sums)


def compute_row_dots_adaptive(
    lists: PostingLists, transposed: PostingLists, rows: Ids, vector: SparseVector
) -> Float64Array:
    """Return `compute_row_dots`, from whichever of two unweighted indexes has less to read.

    `rows` must be distinct, and none may be -1.
    """
    sums, indexes, _ = get_scratch_buffers()
    return _multiply_cheaper_side(lists.rows, transposed.rows, rows, *vector, sums, indexes)


def count_flagged_items(lists: PostingLists, rows: Ids, flags: BoolArray) -> Float64Array:
    """Return, for each of `rows`, how many of its items are set in `flags`."""
    return _count_flagged_items(lists.rows, rows, flags)


def concatenate_rows(lists: PostingLists, rows: Ids) -> tuple[Int32Array, Int32Array]:
    """Return, for each item of `rows`, its index in `lists.items` and that of its row in `rows`."""
    return _concatenate_rows(lists.starts, lists.lengths, rows)


@jitable
def sum_lengths(lengths: Int32Array, rows: Ids) -> int:
    total = 0
    for i in range(len(rows)):
        total += lengths[np.uint32(rows[i])]
    return total


@jitable
def prefetch_rows(lists: Rows, rows: Ids) -> int:
    """Read one item in each cache line of the rows' beginnings, and return a sum of them.

    These loads are independent, so their cache misses overlap, unlike those of the loop that
    follows. The caller must store the sum, or the compiler would remove them.
    """
    (starts, lengths, pool, weights), checksum = lists, 0
    for i in range(len(rows)):
        if rows[i] >= 0 and lengths[np.uint32(rows[i])]:
            start = starts[np.uint32(rows[i])]
            last = start + lengths[np.uint32(rows[i])] - 1
            for line in range(_PREFETCHED_LINES):
                index = np.uint32(start + 16 * line if start + 16 * line < last else last)
                checksum += pool[index] + (len(weights) and weights[index] > 0)
    return checksum


@jitable
def accumulate_rows(
    lists: Rows, rows: Ids, values: Float64Array, sums: Float64Array, touched_ids: Ids
) -> int:
    """Add the scaled rows to `sums`. List the items whose sum was 0, and return their number."""
    starts, lengths, pool, weights = lists
    touched_ids[0], count = prefetch_rows(lists, rows), 0
    for i in range(len(rows)):
        start, value = starts[rows[i]], values[i]
        if value > 0:
            for index in range(np.uint32(start), np.uint32(start + lengths[rows[i]])):
                item = np.uint32(pool[index])
                touched_ids[np.uint64(count)], previous = item, sums[item]
                count += previous == 0
                sums[item] = previous + (value * weights[index] if len(weights) else value)
    return count


@kernel
def _scatter_add_rows(
    lists: Rows,
    rows: Ids,
    values: Float64Array,
    excluded: int,
    sums: Float64Array,
    touched_ids: Ids,
) -> tuple[Ids, Float64Array]:
    if excluded >= 0:
        # An item whose sum is not 0 is never listed.
        sums[excluded] = 1
    count = accumulate_rows(lists, rows, values, sums, touched_ids)
    if excluded >= 0:
        sums[excluded] = 0
    return drain_sums(sums, touched_ids, count)


@jitable
def _compute_term(pool: Ids, weights: Float32Array, dense: Float64Array, index: int) -> float:
    value: float = dense[np.uint32(pool[np.uint64(index)])]
    return value * weights[np.uint64(index)] if len(weights) else value


@kernel
def _compute_row_dots(
    lists: Rows, rows: Ids, ids: Ids, values: Float64Array, dense: Float64Array
) -> Float64Array:
    (starts, lengths, pool, weights), dots = lists, np.empty(len(rows), np.float64)
    if len(rows) and len(ids):
        dots[0] = prefetch_rows(lists, rows)
    for i in range(len(ids)):
        dense[np.uint32(ids[i])] = values[i]
    for i in range(len(rows)):
        # Two sums, since each addition has to wait for the previous one.
        even = odd = 0.0
        if rows[i] >= 0 and len(ids):
            start, length = starts[rows[i]], lengths[rows[i]]
            for pair in range(length // 2):
                even += _compute_term(pool, weights, dense, start + 2 * pair)
                odd += _compute_term(pool, weights, dense, start + 2 * pair + 1)
            if length % 2:
                even += _compute_term(pool, weights, dense, start + length - 1)
        dots[i] = even + odd
    for i in range(len(ids)):
        dense[np.uint32(ids[i])] = 0
    return dots


@kernel
def _multiply_cheaper_side(
    lists: Rows,
    transposed: Rows,
    rows: Ids,
    ids: Ids,
    values: Float64Array,
    dense: Float64Array,
    indexes: Int32Array,
) -> Float64Array:
    (starts, lengths, pool, _), cost = transposed, sum_lengths(lists[1], rows) if len(ids) else 0
    if cost <= len(ids) or cost <= sum_lengths(lengths, ids):
        return _compute_row_dots(lists, rows, ids, values, dense)
    dots, prefilter = np.empty(len(rows), np.float64), np.zeros(PREFILTER_SIZE, np.bool_)
    prefilter[prefetch_rows(transposed, ids) & PREFILTER_SIZE - 1] = True
    for i in range(len(rows)):
        dots[i], indexes[rows[i]], prefilter[rows[i] & PREFILTER_SIZE - 1] = 0, i + 1, True
    for i in range(len(ids)):
        start = starts[ids[i]]
        for index in range(np.uint32(start), np.uint32(start + lengths[ids[i]])):
            item = np.uint32(pool[index])
            if prefilter[item & np.uint32(PREFILTER_SIZE - 1)] and indexes[item]:
                dots[indexes[item] - 1] += values[i]
    for i in range(len(rows)):
        indexes[rows[i]] = 0
    return dots


@kernel
def _count_flagged_items(lists: Rows, rows: Ids, flags: BoolArray) -> Float64Array:
    (starts, lengths, pool, _), counts = lists, np.empty(len(rows), np.float64)
    for i in range(len(rows)):
        start, count = starts[rows[i]], 0
        for index in range(np.uint32(start), np.uint32(start + lengths[rows[i]])):
            count += flags[np.uint32(pool[index])]
        counts[i] = count
    return counts


@kernel
def _concatenate_rows(
    starts: Int32Array, lengths: Int32Array, rows: Ids
) -> tuple[Int32Array, Int32Array]:
    size, count = sum_lengths(lengths, rows), 0
    item_indexes, row_indexes = np.empty(size, np.int32), np.empty(size, np.int32)
    for i in range(len(rows)):
        for offset in range(lengths[rows[i]]):
            item_indexes[count], row_indexes[count] = starts[rows[i]] + offset, i
            count += 1
    return item_indexes, row_indexes
