"""Content clusters: Sasaki, Miyata, Inazumi, Kobayashi and Sakai, "Content Recommendation System
by Using Logical Operation of Contents Cluster".
"""

import math
from typing import NamedTuple

import numpy as np

from rensou.kernels.arrays import Float64Array, Ids


class Cluster(NamedTuple):
    """One user's one tag. Each set is an array of distinct pages."""

    saved: Ids
    """`B`: all that the user bookmarked."""
    tagged: Ids
    """`T`: the part of `B` that carries the tag."""


def compute_union(a: Cluster, b: Cluster) -> Cluster:
    return Cluster(np.union1d(a.saved, b.saved), np.union1d(a.tagged, b.tagged))


def compute_difference(a: Cluster, b: Cluster) -> Cluster:
    return Cluster(a.saved, np.setdiff1d(a.tagged, b.tagged))


def count_n_and_k(s: Cluster, o: Cluster) -> tuple[int, int]:
    """Return `n = |(Bs ∩ Bo) ∩ (Ts ∪ To)|` and `k = |Ts ∩ To|`."""
    n = np.intersect1d(np.intersect1d(s.saved, o.saved), np.union1d(s.tagged, o.tagged))
    return len(n), len(np.intersect1d(s.tagged, o.tagged))


def compute_n(k: Float64Array, ts_in_bo: Float64Array, bs_in_to: Float64Array) -> Float64Array:
    """Return `n = |Ts ∩ Bo| + |Bs ∩ To| − k`. Its terms can be updated incrementally."""
    return ts_in_bo + bs_in_to - k


def compute_similarity[Count: (float, Float64Array)](
    n: Count, k: Count, p0: float, p1: float
) -> Count:
    """Return the log-likelihood ratio of `k` agreements in `n` pages. It is 0 where `n` is."""
    return k * math.log(p1 / p0) + (n - k) * math.log((1 - p1) / (1 - p0))
