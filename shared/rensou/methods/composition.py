"""A greedy search for the unions and differences of clusters, which the first paper leaves open.

Only pages of the query's `Bs` affect `n` and `k`, so each operand is reduced to three bitsets over
those pages, and a pair is evaluated with a few machine words.
"""

import numpy as np
from numpy.typing import NDArray

from rensou.kernels.arrays import BoolArray, Float64Array, Ids, Int32Array
from rensou.kernels.jit import jitable, kernel

OperandBits = NDArray[np.uint64]

HITS, MISSES, SAVED = 0, 1, 2
"""The rows of an operand: `To ∩ Ts`, `To ∩ (Bs − Ts)`, and `Bo ∩ Ts`."""
UNION, DIFFERENCE = 1, -1

MAX_OPERANDS = 4
_MIN_GAIN_PAGES = 2.9
"""The pages that a union across users must gain, or a difference from a similar cluster drop."""


def compose_clusters(
    operands: OperandBits,
    owners: Ids,
    similarities: Float64Array,
    seed_count: int,
    hit_score: float,
    miss_score: float,
) -> list[tuple[list[tuple[int, int]], int, int]]:
    """Grow each of the first `seed_count` operands by the steps that raise `sim` most.

    `sim` is `k·hit_score + (n − k)·miss_score`. Each step must take it above that of both operands,
    and a result is kept if it ends positive. An operand is added to at most one result. Return,
    for each result, its steps as pairs of an operand's index and a sign, and its `n` and `k`.
    """
    results, is_used = [], np.zeros(len(operands), np.bool_)
    for seed in range(seed_count):
        if is_used[seed]:
            continue
        composite, similarity, steps = operands[seed].copy(), similarities[seed], [(seed, UNION)]
        is_used[seed] = True
        while len(steps) < MAX_OPERANDS:
            operand, sign, step_n, step_k = _find_best_step(
                *(composite, similarity, owners[seed], operands, owners, similarities, is_used),
                *(hit_score, miss_score),
            )
            if operand < 0:
                break
            if sign == UNION:
                composite |= operands[operand]
                is_used[operand] = True
            else:
                composite[:SAVED] &= ~operands[operand, :SAVED]
            steps.append((operand, sign))
            n, k = step_n, step_k
            similarity = k * hit_score + (n - k) * miss_score
        if len(steps) > 1 and similarity > 0:
            results.append((steps, n, k))
        else:
            for operand, sign in steps:
                is_used[operand] &= sign != UNION
    return results


@jitable
def _count_bits(word: np.uint64) -> int:
    word = word - ((word >> np.uint64(1)) & np.uint64(0x5555555555555555))
    pairs = np.uint64(0x3333333333333333)
    word = (word & pairs) + ((word >> np.uint64(2)) & pairs)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))  # type: ignore[return-value]


@jitable
def _count_n_and_k(a: OperandBits, b: OperandBits, sign: int) -> tuple[int, int]:
    """Return `n` and `k` of `a + b` or `a − b`. As `T ⊆ B`, `n = |Bo ∩ Ts| + |To ∩ (Bs − Ts)|`."""
    n = k = 0
    for i in range(a.shape[1]):
        if sign == UNION:
            k += _count_bits(a[HITS, i] | b[HITS, i])
            n += _count_bits(a[SAVED, i] | b[SAVED, i]) + _count_bits(a[MISSES, i] | b[MISSES, i])
        else:
            k += _count_bits(a[HITS, i] & ~b[HITS, i])
            n += _count_bits(a[SAVED, i]) + _count_bits(a[MISSES, i] & ~b[MISSES, i])
    return n, k


@kernel
def _find_best_step(
    composite: OperandBits,
    similarity: float,
    owner: int,
    operands: OperandBits,
    owners: Int32Array,
    similarities: Float64Array,
    is_used: BoolArray,
    hit_score: float,
    miss_score: float,
) -> tuple[int, int, int, int]:
    """Return the operand or -1, the sign, and the resulting `n` and `k`."""
    best_similarity, best_operand, best_sign, best_n, best_k = similarity + 1e-9, -1, 0, 0, 0
    for operand in range(len(operands)):
        for sign in (UNION, DIFFERENCE):
            # Merging two users who are each similar alone would turn two votes into one.
            is_other_user = owners[operand] != owner
            is_independent = similarities[operand] > 0 and (sign == DIFFERENCE or is_other_user)
            if is_independent or (is_used[operand] and sign == UNION):
                continue
            n, k = _count_n_and_k(composite, operands[operand], sign)
            value = k * hit_score + (n - k) * miss_score
            # Among hundreds of operands, some give a small gain by chance.
            if sign == UNION:
                margin = _MIN_GAIN_PAGES * hit_score if is_other_user else 0.0
            else:
                margin = _MIN_GAIN_PAGES * -miss_score if similarity > 0 else 0.0
            baseline = similarity if similarity > similarities[operand] else similarities[operand]
            if value > best_similarity and value > baseline + margin + 1e-9:
                best_similarity, best_operand, best_sign, best_n, best_k = (
                    value,
                    operand,
                    sign,
                    n,
                    k,
                )
    return best_operand, best_sign, best_n, best_k
