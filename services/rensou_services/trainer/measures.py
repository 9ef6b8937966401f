"""Measures of one ranked list. `hits` marks its relevant pages, of `relevant_count` in all."""

import numpy as np

from rensou.kernels.arrays import BoolArray

CUTOFF = 10

_DISCOUNTS = 1 / np.log2(np.arange(2, CUTOFF + 2))


def compute_ndcg(hits: BoolArray, relevant_count: int) -> float:
    return float(_DISCOUNTS[: len(hits)] @ hits[:CUTOFF] / _DISCOUNTS[:relevant_count].sum())


def compute_recall(hits: BoolArray, relevant_count: int) -> float:
    return float(hits[:CUTOFF].sum() / relevant_count)


def compute_precision(hits: BoolArray, relevant_count: int) -> float:
    return float(hits[:CUTOFF].sum() / CUTOFF)


def compute_average_precision(hits: BoolArray, relevant_count: int) -> float:
    """Use the whole list. A relevant page that it lacks counts as precision 0."""
    ranks = np.flatnonzero(hits) + 1
    return float((np.arange(1, len(ranks) + 1) / ranks).sum() / relevant_count)
