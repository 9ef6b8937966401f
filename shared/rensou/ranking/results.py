"""What a method or a reranker returns."""

from collections.abc import Callable
from typing import NamedTuple

from rensou.kernels.arrays import Float64Array, Ids

Reasons = list[list[str]]


class Ranking(NamedTuple):
    pages: Ids
    scores: Float64Array
    explain: Callable[[Ids], Reasons]
    """Takes ascending indexes into `pages`. Reasons are computed only for displayed pages."""
