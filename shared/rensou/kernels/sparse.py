"""Sparse vectors over dense ids."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rensou.kernels.arrays import EMPTY_FLOATS, EMPTY_IDS, BoolArray, Float64Array, Ids
from rensou.kernels.jit import jitable, kernel
from rensou.kernels.scratch import get_scratch_buffers


class SparseVector(NamedTuple):
    """Distinct ids with positive values, in no specified order."""

    ids: Ids
    values: Float64Array

    def filter_entries(self, is_kept: BoolArray) -> SparseVector:
        return SparseVector(*_filter_entries(self.ids, self.values, is_kept))

    def drop_zeros(self) -> SparseVector:
        return self.filter_entries(self.values > 0)

    def take_first(self, count: int) -> SparseVector:
        return SparseVector(self.ids[:count], self.values[:count])

    def scale_values(self, factors: Float64Array | float) -> SparseVector:
        return SparseVector(self.ids, self.values * factors)

    def normalize_length(self) -> SparseVector:
        """Return the vector scaled to a Euclidean norm of 1."""
        return self.scale_values(1 / (float(self.values.dot(self.values)) ** 0.5 or 1))

    def gather_values(self, ids: Ids) -> Float64Array:
        """Return the value of each of `ids`, or 0 where the vector has none."""
        return _gather_values(self.ids, self.values, ids, get_scratch_buffers().sums)


EMPTY_VECTOR = SparseVector(EMPTY_IDS, EMPTY_FLOATS)


def build_indicator(ids: Ids) -> SparseVector:
    """Return the vector with the value 1 at each of `ids`."""
    values = np.empty(len(ids))
    values.fill(1)
    return SparseVector(ids, values)


def is_member(ids: Ids, members: Ids) -> BoolArray:
    """Return `np.isin(ids, members)`, in time linear in their lengths."""
    return build_indicator(members).gather_values(ids) > 0


def sum_duplicates(ids: Ids, values: Float64Array) -> SparseVector:
    """Sum the positive `values` of equal `ids`. The result is in order of first occurrence."""
    sums, _, touched_ids = get_scratch_buffers()
    return SparseVector(*_sum_duplicates(ids, values, sums, touched_ids))


def sum_vectors(vectors: Iterable[SparseVector]) -> SparseVector:
    ids, values = zip(EMPTY_VECTOR, *vectors, strict=True)
    return sum_duplicates(np.concatenate(ids), np.concatenate(values))


@jitable
def drain_sums(sums: Float64Array, touched_ids: Ids, count: int) -> tuple[Ids, Float64Array]:
    """Return the first `count` of `touched_ids` with their `sums`, and reset those sums to 0."""
    ids, values = np.empty(count, np.int32), np.empty(count, np.float64)
    for i in range(count):
        id = np.uint32(touched_ids[i])
        ids[i], values[i], sums[id] = id, sums[id], 0
    return ids, values


@kernel
def _filter_entries(ids: Ids, values: Float64Array, is_kept: BoolArray) -> tuple[Ids, Float64Array]:
    kept_ids, kept_values, count = np.empty(len(ids), np.int32), np.empty(len(ids), np.float64), 0
    for i in range(len(ids)):
        kept_ids[count], kept_values[count] = ids[i], values[i]
        count += is_kept[i]
    return kept_ids[:count], kept_values[:count]


@kernel
def _sum_duplicates(
    ids: Ids, values: Float64Array, sums: Float64Array, touched_ids: Ids
) -> tuple[Ids, Float64Array]:
    count = 0
    for i in range(len(ids)):
        if values[i] > 0:
            touched_ids[count] = id = np.uint32(ids[i])
            count += sums[id] == 0
            sums[id] += values[i]
    return drain_sums(sums, touched_ids, count)


@kernel
def _gather_values(
    ids: Ids, values: Float64Array, targets: Ids, dense: Float64Array
) -> Float64Array:
    gathered = np.empty(len(targets), np.float64)
    for i in range(len(ids)):
        dense[np.uint32(ids[i])] = values[i]
    for i in range(len(targets)):
        gathered[i] = dense[targets[i]]
    for i in range(len(ids)):
        dense[np.uint32(ids[i])] = 0
    return gathered
