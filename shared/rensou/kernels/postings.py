"""Posting lists: a sparse matrix whose rows share one pool and change in place."""

import numpy as np

from rensou.kernels.arrays import (
    BACKGROUND_RESIZE_THRESHOLD,
    EMPTY_FLOATS,
    EMPTY_IDS,
    CommitResize,
    Float32Array,
    Float64Array,
    Ids,
    Int32Array,
    Int64Array,
    ensure_capacity,
)
from rensou.kernels.jit import jitable, kernel

Rows = tuple[Int32Array, Int32Array, Ids, Float32Array]
"""The `starts`, `lengths`, `items` and `weights` of posting lists, as a kernel takes them."""


class PostingLists:
    """Row `r` is `items[starts[r]:][:lengths[r]]`. Each item may carry a time, or a weight.

    `times` and `weights` are parallel to `items`, or else empty.
    """

    def __init__(self, timed: bool = False, weighted: bool = False) -> None:
        self.starts = self.lengths = self.capacities = EMPTY_IDS
        self.items: Ids = np.zeros(1, np.int32)
        self.times: Float64Array = np.zeros(int(timed))
        self.weights: Float32Array = np.zeros(int(weighted), np.float32)
        self.item_count = self._allocated_count = 0

    @property
    def rows(self) -> Rows:
        return self.starts, self.lengths, self.items, self.weights

    def reserve_rows(self, row_count: int) -> None:
        if row_count > len(self.starts):
            self.starts = ensure_capacity(self.starts, row_count)
            self.lengths = ensure_capacity(self.lengths, row_count)
            self.capacities = ensure_capacity(self.capacities, row_count)

    def _get_slice(self, row: int) -> slice:
        if row < 0:
            return slice(0)
        start = self.starts.item(row)
        return slice(start, start + self.lengths.item(row))

    def __getitem__(self, row: int) -> Ids:
        """Return a row's items as a view that is valid until the next change. Row -1 is empty."""
        return self.items[self._get_slice(row)]

    def get_times(self, row: int) -> Float64Array:
        return self.times[self._get_slice(row)]

    def get_weights(self, row: int) -> Float64Array:
        return self.weights[self._get_slice(row)].astype(np.float64)

    def append_items(
        self, rows: Ids, items: Ids, values: Float64Array = EMPTY_FLOATS, accumulate: bool = False
    ) -> None:
        """Append each item to its row. `values` are their times or weights.

        With `accumulate`, the weight of an item that is already in its row is added to, and the
        item is removed if the sum is 0.
        """
        index = 0
        while index < len(rows):
            index, self._allocated_count, added_count = _append_items(
                *(self.starts, self.lengths, self.capacities, self.items, self.times, self.weights),
                *(self._allocated_count, rows, items, values, index, accumulate),
            )
            self.item_count += added_count
            if index < len(rows):
                self.prepare_resize(len(rows) - index)()

    def insert_sorted(self, rows: Ids, items: Ids, times: Float64Array, hashes: Int64Array) -> None:
        """Insert items, keeping each row sorted by time and then by `hashes[item]`.

        The arguments must be grouped by row, and in that order within each row.
        """
        self.append_items(rows, items, times)
        _merge_appended(
            self.starts, self.lengths, self.items, self.times, rows, items, times, hashes
        )

    def remove_items(self, rows: Ids, items: Ids) -> None:
        """Remove each item from its row, keeping the order of the others."""
        if len(rows):
            order = np.lexsort((items, rows))
            columns = self.starts, self.lengths, self.items, self.times, self.weights
            self.item_count -= _remove_sorted(*columns, rows[order], items[order])

    def clear_rows(self, rows: Ids) -> None:
        self.item_count -= int(self.lengths[rows].sum())
        self.lengths[rows] = 0

    @property
    def needs_resize(self) -> bool:
        return self._allocated_count > max(BACKGROUND_RESIZE_THRESHOLD, len(self.items) * 15 // 16)

    def prepare_resize(self, extra_count: int = 0) -> CommitResize:
        """Build a compacted pool with space for `extra_count` more items, without changing this."""
        capacities = np.minimum(self.capacities, 2 * self.lengths)
        allocated_count = int(capacities.sum())
        starts = np.cumsum(capacities, dtype=np.int32) - capacities
        size = allocated_count * 3 // 2 + extra_count + 2 * int(self.lengths.max()) + 16
        resized = {"capacities": capacities, "starts": starts, "_allocated_count": allocated_count}
        for name in ("items", "times", "weights"):
            if len(old := getattr(self, name)):
                resized[name] = new = np.zeros(size, old.dtype)
                source, target, width = old.view(np.int32), new.view(np.int32), old.itemsize // 4
                _copy_rows(self.starts, self.lengths, source, target, starts, width)
        return lambda: vars(self).update(resized)


@jitable
def find_lower_bound(values: Ids | Float64Array, value: float, low: int, high: int) -> int:
    """Return the first index of the sorted `values[low:high]` not below `value`, or `high`."""
    while low < high:
        middle = (low + high) // 2
        if values[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _append_items(
    starts: Int32Array,
    lengths: Int32Array,
    capacities: Int32Array,
    pool: Ids,
    times: Float64Array,
    weights: Float32Array,
    allocated_count: int,
    rows: Ids,
    items: Ids,
    values: Float64Array,
    index: int,
    accumulate: bool,
) -> tuple[int, int, int]:
    """Append `items[index:]` to their `rows`, stopping when the pool is full.

    Return the next unprocessed index, the number of allocated pool slots, and the net change in
    item count.
    """
    added_count = 0
    while index < len(rows):
        row = rows[index]
        start, length = starts[row], lengths[row]
        offset = 0 if accumulate else length
        while offset < length and pool[start + offset] != items[index]:
            offset += 1
        if offset < length:
            weights[start + offset] += values[index]
            if weights[start + offset] == 0:
                last = start + length - 1
                pool[start + offset], weights[start + offset] = pool[last], weights[last]
                lengths[row], added_count = length - 1, added_count - 1
            index += 1
            continue
        if length == capacities[row]:
            run_length = 1
            while index + run_length < len(rows) and rows[index + run_length] == row:
                run_length += 1
            capacity = length + (run_length if run_length > length // 2 else length // 2)
            if allocated_count + capacity > len(pool):
                break
            for i in range(length):
                pool[allocated_count + i] = pool[start + i]
                if len(times):
                    times[allocated_count + i] = times[start + i]
                elif len(weights):
                    weights[allocated_count + i] = weights[start + i]
            starts[row], capacities[row] = allocated_count, capacity
            allocated_count += capacity
        end = starts[row] + length
        pool[end] = items[index]
        if len(times):
            times[end] = values[index]
        elif len(weights):
            weights[end] = values[index]
        lengths[row], added_count, index = length + 1, added_count + 1, index + 1
    return index, allocated_count, added_count


@kernel
def _merge_appended(
    starts: Int32Array,
    lengths: Int32Array,
    pool: Ids,
    times: Float64Array,
    rows: Ids,
    items: Ids,
    item_times: Float64Array,
    hashes: Int64Array,
) -> None:
    """Merge the just appended `items` into their rows from the end, so the newest do not move."""
    new = len(rows) - 1
    while new >= 0:
        row, first = rows[new], new
        while first and rows[first - 1] == row:
            first -= 1
        start = starts[row]
        target = start + lengths[row] - 1
        while new >= first:
            old = target - (new - first + 1)
            if old >= start and (
                times[old] > item_times[new]
                or (times[old] == item_times[new] and hashes[pool[old]] > hashes[items[new]])
            ):
                pool[target], times[target] = pool[old], times[old]
            else:
                pool[target], times[target], new = items[new], item_times[new], new - 1
            target -= 1


@kernel
def _remove_sorted(
    starts: Int32Array,
    lengths: Int32Array,
    pool: Ids,
    times: Float64Array,
    weights: Float32Array,
    rows: Ids,
    items: Ids,
) -> int:
    """Remove the pairs, which are sorted by row and item. Return how many were present."""
    first = removed_count = 0
    while first < len(rows):
        row, last = rows[first], first + 1
        while last < len(rows) and rows[last] == row:
            last += 1
        start = target = int(starts[row])
        for source in range(start, start + lengths[row]):
            if items[find_lower_bound(items, pool[source], first, last - 1)] != pool[source]:
                pool[target] = pool[source]
                if len(times):
                    times[target] = times[source]
                elif len(weights):
                    weights[target] = weights[source]
                target += 1
        removed_count += lengths[row] - (target - start)
        lengths[row], first = target - start, last
    return removed_count


@kernel
def _copy_rows(
    starts: Int32Array,
    lengths: Int32Array,
    source: Int32Array,
    target: Int32Array,
    target_starts: Int32Array,
    width: int,
) -> None:
    """Copy each row to its new start. An item takes `width` elements of `source`."""
    for row in range(len(starts)):
        source_start, target_start = starts[row] * width, target_starts[row] * width
        for i in range(lengths[row] * width):
            target[np.uint64(target_start + i)] = source[np.uint64(source_start + i)]
