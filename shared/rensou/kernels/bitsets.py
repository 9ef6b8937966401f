"""Sets of ids packed at one bit for each, so that they are cheap to copy and to test."""

import numpy as np

from rensou.kernels.arrays import BoolArray, Ids, Uint8Array
from rensou.kernels.jit import jitable, kernel

Bitset = Uint8Array
"""Little-endian within a byte, as `np.packbits(flags, bitorder="little")` gives."""

EMPTY_BITSET: Bitset = np.empty(0, np.uint8)


def unpack_bits(bits: Bitset, size: int) -> BoolArray:
    return np.unpackbits(bits, count=size, bitorder="little").view(np.bool_)


@jitable
def has_bit(bits: Bitset, index: np.uint32) -> bool:
    return bool(bits[index >> np.uint32(3)] >> (index & np.uint32(7)) & 1)


@kernel
def set_bits(bits: Bitset, ids: Ids, value: bool) -> None:
    for id in ids:
        byte_index, bit = np.uint32(id >> 3), 1 << (id & 7)
        bits[byte_index] = bits[byte_index] | bit if value else bits[byte_index] & ~bit
