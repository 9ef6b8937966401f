"""Tables that assign dense ids to keys, in the order in which the keys are first seen."""

import secrets
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from rensou.kernels.arrays import (
    BACKGROUND_RESIZE_THRESHOLD,
    CommitResize,
    Ids,
    Int32Array,
    Int64Array,
    ensure_capacity,
)
from rensou.kernels.jit import jitable, kernel
from rensou.kernels.scratch import reserve_scratch
from rensou.urls import compute_hash64

_PAIR_BASE = np.int64(2**32)


class StringInterner(dict[str, int]):
    """`interner[name]` assigns an id to a new name, and `find_id` does not."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.hashes: Int64Array = np.zeros(0, np.int64)
        """Equal in every process, so they can break ties. Current after `update_hashes`."""
        self._hashed_count = 0

    def __missing__(self, name: str) -> int:
        self[name] = id = len(self.names)
        self.names.append(name)
        return id

    def get_or_assign_ids(self, names: Iterable[str]) -> Ids:
        ids = np.fromiter(map(self.__getitem__, names), np.int32)
        reserve_scratch(len(self))
        return ids

    def find_id(self, name: str | None) -> int:
        """Return the id of `name`, or -1 if it has none."""
        return -1 if name is None else self.get(name, -1)

    def update_hashes(self) -> None:
        start, end = self._hashed_count, len(self.names)
        if start < end:
            reserve_scratch(end)
            self.hashes = ensure_capacity(self.hashes, end)
            self.hashes[start:end] = list(map(compute_hash64, self.names[start:]))
            self._hashed_count = end


class Int64Interner:
    """Assigns ids to millions of 64-bit keys, in a hash table with linear probing."""

    def __init__(self) -> None:
        self.keys: Int64Array = np.zeros(0, np.int64)
        """The key of each id."""
        self.slots: Int32Array = np.zeros(2, np.int32)
        """An id plus one, or 0. The length is a power of two, and at most half are in use."""
        self.hash_multiplier = secrets.randbits(63) | 1
        """Odd and secret, so that a sender cannot choose keys that collide."""
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def get_or_assign_ids(self, keys: Int64Array) -> Ids:
        max_count = self._count + len(keys)
        self.keys = ensure_capacity(self.keys, max_count)
        if 2 * max_count > len(self.slots):
            self.prepare_resize(max_count)()
        ids, self._count = _insert_keys(
            self.slots, self.keys, self.hash_multiplier, keys, self._count
        )
        reserve_scratch(self._count)
        return ids

    def find_id(self, key: int) -> int:
        """Return the id of `key`, or -1 if it has none."""
        return int(self.find_ids(np.array([key], np.int64)).item())

    def find_ids(self, keys: Int64Array) -> Ids:
        return _find_ids(self.slots, self.keys, self.hash_multiplier, keys)

    @property
    def needs_resize(self) -> bool:
        return self._count > max(BACKGROUND_RESIZE_THRESHOLD, len(self.slots) * 15 // 32)

    def prepare_resize(self, min_count: int = 0) -> CommitResize:
        """Build a table of twice the size, or one for `min_count` keys, without changing this."""
        slots = np.zeros(max(2 * len(self.slots), 2 << min_count.bit_length()), np.int32)
        _insert_keys(slots, self.keys, self.hash_multiplier, self.keys[: self._count], 0)
        return partial(setattr, self, "slots", slots)


@jitable
def pack_pair(first: Any, second: Any) -> Any:
    """Return one 64-bit key for two ids, or for each pair from two arrays of ids."""
    return first * _PAIR_BASE + second


def unpack_pair(key: int) -> tuple[int, int]:
    return divmod(key, int(_PAIR_BASE))


@jitable
def find_slot(slots: Int32Array, known_keys: Int64Array, hash_multiplier: int, key: int) -> int:
    """Return the index of the slot that holds `key`, or of the empty slot that would."""
    index = (key * hash_multiplier >> 32) & (len(slots) - 1)
    while slots[index] and known_keys[slots[index] - 1] != key:
        index = (index + 1) & (len(slots) - 1)
    return index


@kernel
def _find_ids(slots: Int32Array, known_keys: Int64Array, multiplier: int, keys: Int64Array) -> Ids:
    ids = np.empty(len(keys), np.int32)
    for i in range(len(keys)):
        ids[i] = slots[find_slot(slots, known_keys, multiplier, keys[i])] - 1
    return ids


@kernel
def _insert_keys(
    slots: Int32Array, known_keys: Int64Array, multiplier: int, keys: Int64Array, count: int
) -> tuple[Ids, int]:
    """Return the ids of `keys`, and the new key count. The table holds `count` keys before."""
    ids = np.empty(len(keys), np.int32)
    for i in range(len(keys)):
        index = find_slot(slots, known_keys, multiplier, keys[i])
        if not slots[index]:
            known_keys[count], slots[index], count = keys[i], count + 1, count + 1
        ids[i] = slots[index] - 1
    return ids, count
