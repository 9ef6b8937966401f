"""Top-k selection in an order that is the same in every process.

Values are compared as 32-bit floats and ties are broken by `hashes[id]`, so a result depends
neither on the order of summation nor on the ids of one view.
"""

import numpy as np

from rensou.kernels.arrays import Float64Array, Ids, Int32Array, Int64Array
from rensou.kernels.bitsets import EMPTY_BITSET, Bitset, has_bit
from rensou.kernels.jit import jitable, kernel
from rensou.kernels.postings import PostingLists, Rows
from rensou.kernels.products import accumulate_rows
from rensou.kernels.scratch import get_scratch_buffers
from rensou.kernels.sparse import SparseVector

_SENTINEL = 2**63 - 1


def select_top_k(
    vector: SparseVector, count: int, hashes: Int64Array, mask: Bitset = EMPTY_BITSET
) -> SparseVector:
    """Return the `count` largest entries in descending order, among the ids in `mask` if given."""
    return SparseVector(*_select_top_k(*vector, count, hashes, mask))


def select_top_k_within_budget(
    vector: SparseVector,
    count: int,
    hashes: Int64Array,
    costs: Int32Array,
    budget: int,
    min_count: int = 1,
) -> SparseVector:
    """Return the longest prefix of `select_top_k` whose `costs[id]` sum to less than `budget`."""
    return SparseVector(*_select_within_budget(*vector, count, hashes, costs, budget, min_count))


def select_top_items(
    lists: PostingLists, rows: SparseVector, count: int, hashes: Int64Array, mask: Bitset
) -> SparseVector:
    """Return `select_top_k` of `scatter_add_rows(lists, rows)`, without building that vector."""
    sums, _, touched_ids = get_scratch_buffers()
    return SparseVector(
        *_select_top_items(lists.rows, *rows, count, hashes, mask, sums, touched_ids)
    )


def find_row_argmax(
    lists: PostingLists, rows: Ids, vector: SparseVector, hashes: Int64Array
) -> Int32Array:
    """Return, for each row, the index in `vector` of its largest term of the dot product, or -1."""
    return _find_row_argmax(lists.rows, rows, *vector, hashes, get_scratch_buffers().indexes)


@jitable
def _compute_sort_key(value: float) -> np.int32:
    """A non-negative float has the same order as its bits."""
    return np.float32(value).view(np.int32)


@jitable
def _compute_priority(sort_key: np.int32, id_hash: int) -> int:
    return (np.int64(sort_key) << 32) + 0x7FFFFFFF - (id_hash >> 32)  # type: ignore[return-value]


@jitable
def _find_threshold(keys: Int32Array, count: int) -> tuple[int, int]:
    """Return a key that at least `count` and few more `keys` reach, or 0, and how many reach it.

    Counting has no branch to mispredict, so this bisection is faster than a heap of all keys.
    """
    low, max_key, reaching_count = 0, np.int32(0), 0
    for i in range(len(keys)):
        max_key = keys[i] if keys[i] > max_key else max_key
        reaching_count += keys[i] >= 0
    # The first guess is 1/256 of the largest value.
    high = int(max_key) + 1
    middle = high - (8 << 23) if high > 16 << 23 else high // 2
    while reaching_count > count + count // 2 and high - low > 1 << 16:
        threshold, above_count = np.int32(middle), np.int32(0)
        for i in range(len(keys)):
            above_count = np.int32(above_count + np.int32(keys[i] >= threshold))
        if above_count >= count:
            low, reaching_count = middle, int(above_count)
        else:
            high = middle
        middle = (low + high) // 2
    return low, reaching_count


@jitable
def _sift_down(heap: Int64Array, indexes: Int32Array, size: int, priority: int, index: int) -> None:
    """Replace the root of the min-heap `heap[:size]`. `indexes` is parallel to `heap`."""
    node = 0
    while 2 * node + 1 < size:
        child = 2 * node + 1
        child += heap[child + 1] < heap[child]
        if heap[child] >= priority:
            break
        heap[node], indexes[node], node = heap[child], indexes[child], child
    heap[node], indexes[node] = priority, index


@kernel
def _select_top_k(
    ids: Ids, values: Float64Array, count: int, hashes: Int64Array, mask: Bitset
) -> tuple[Ids, Float64Array]:
    keys = np.empty(len(ids), np.int32)
    for i in range(len(ids)):
        keys[i] = _compute_sort_key(values[i])
    for i in range(len(ids) if len(mask) else 0):
        keys[i] |= np.int32(has_bit(mask, np.uint32(ids[i]))) - 1
    threshold, reaching_count = _find_threshold(keys, count)
    finalists, finalist_count = np.empty(reaching_count + 1, np.int32), 0
    for i in range(len(ids)):
        finalists[finalist_count] = i
        finalist_count += keys[i] >= threshold
    priorities = np.empty(finalist_count, np.int64)
    for i in range(finalist_count):
        priorities[i] = _compute_priority(keys[finalists[i]], hashes[ids[finalists[i]]])

    # The heap starts full of placeholders, with one sentinel after it.
    size = count if count < finalist_count else finalist_count
    heap, indexes = np.empty(size + 1, np.int64), np.empty(size + 1, np.int32)
    for i in range(size + 1):
        heap[i] = -1 if i < size else _SENTINEL
    for i in range(finalist_count):
        if priorities[i] > heap[0]:
            _sift_down(heap, indexes, size, priorities[i], finalists[i])
    top_ids, top_values = np.empty(size, np.int32), np.empty(size, np.float64)
    for last in range(size - 1, -1, -1):
        top_ids[last], top_values[last] = ids[indexes[0]], values[indexes[0]]
        priority, heap[last] = heap[last], _SENTINEL
        _sift_down(heap, indexes, last, priority, indexes[last])
    return top_ids, top_values


@kernel
def _select_within_budget(
    ids: Ids,
    values: Float64Array,
    count: int,
    hashes: Int64Array,
    costs: Int32Array,
    budget: int,
    min_count: int,
) -> tuple[Ids, Float64Array]:
    top_ids, top_values = _select_top_k(ids, values, count, hashes, np.empty(0, np.uint8))
    size = total_cost = 0
    while size < len(top_ids):
        total_cost += costs[top_ids[size]]
        if total_cost >= budget and size >= min_count:
            break
        size += 1
    return top_ids[:size], top_values[:size]


@kernel
def _select_top_items(
    lists: Rows,
    rows: Ids,
    row_values: Float64Array,
    count: int,
    hashes: Int64Array,
    mask: Bitset,
    sums: Float64Array,
    ids: Ids,
) -> tuple[Ids, Float64Array]:
    touched_count = accumulate_rows(lists, rows, row_values, sums, ids)
    values, keys = np.empty(touched_count, np.float64), np.empty(touched_count, np.int32)
    # The threshold rises during the scan, so that few entries are kept.
    threshold, size, limit = 0, 0, 4 * count
    for i in range(touched_count):
        item = np.uint32(ids[i])
        value, sums[item] = sums[item], 0
        key = _compute_sort_key(value)
        if key >= threshold and has_bit(mask, item):
            ids[size], values[size], keys[size], size = item, value, key, size + 1
            if size == limit:
                new_threshold = _find_threshold(keys[:limit], count)[0]
                size = 0
                threshold = new_threshold if new_threshold > threshold else threshold
                for j in range(limit):
                    ids[size], values[size], keys[size] = ids[j], values[j], keys[j]
                    size += keys[j] >= threshold
                limit = 2 * size + 2 * count
    return _select_top_k(ids[:size], values[:size], count, hashes, mask[:0])


@kernel
def _find_row_argmax(
    lists: Rows,
    rows: Ids,
    ids: Ids,
    values: Float64Array,
    hashes: Int64Array,
    indexes: Int32Array,
) -> Int32Array:
    for i in range(len(ids)):
        indexes[ids[i]] = i + 1
    (starts, lengths, pool, weights), argmax = lists, np.empty(len(rows), np.int32)
    for i in range(len(rows)):
        start, max_priority, argmax[i] = starts[rows[i]], -1, -1
        for position in range(start, start + lengths[rows[i]]):
            index = indexes[pool[position]] - 1
            if index >= 0:
                key = _compute_sort_key(values[index] * (weights[position] if len(weights) else 1))
                if key >= max_priority >> 32:
                    priority = _compute_priority(key, hashes[ids[index]])
                    if priority > max_priority:
                        max_priority, argmax[i] = priority, index
    for i in range(len(ids)):
        indexes[ids[i]] = 0
    return argmax
