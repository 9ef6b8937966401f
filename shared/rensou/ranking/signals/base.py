"""The interface of a group of signals, each one kind of evidence that a page suits a query."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rensou.kernels.arrays import Float64Array, Ids, Int64Array
from rensou.kernels.bitsets import Bitset
from rensou.kernels.postings import PostingLists
from rensou.kernels.sparse import SparseVector
from rensou.kernels.top_k import select_top_items, select_top_k
from rensou.ranking.query import Query
from rensou.view.corpus import DocumentRows

RELATIVE = 0.6, 0.2, 0.2
"""A prior that mostly weights a value's share of the query's maximum."""
ABSOLUTE = 0.0, 0.0, 1.0
"""A prior that weights only the value's logarithm, so that weak evidence counts for little."""


class Signal(NamedTuple):
    name: str
    prior: float
    """Its weight until a model has been trained."""
    unit: float
    """A typical weak value. The model takes logarithms in this unit."""
    family: str
    """A page gets at most one reason from each family, and none from a signal without one."""
    is_topical: bool = False
    """A positive value shows that a page is on the query's topic."""
    prior_forms: tuple[float, float, float] = RELATIVE


class Candidates(NamedTuple):
    pages: Ids
    """Distinct, except that -1 stands for a page that is known only by its text."""
    documents: DocumentRows

    def take_rows(self, indexes: Ids) -> Candidates:
        return Candidates(self.pages.take(indexes), self.documents.take_rows(indexes))


class PageSelector(NamedTuple):
    """Selects the best eligible pages of one query."""

    mask: Bitset
    list_length: int
    page_hashes: Int64Array

    def select_pages(self, scores: SparseVector, count: int = 0) -> SparseVector:
        """Return the best `count` eligible pages of `scores`, by default `list_length`."""
        return select_top_k(scores, count or self.list_length, self.page_hashes, self.mask)

    def select_first(self, pages: Ids) -> Ids:
        """Return the first `list_length` of `pages` that are eligible."""
        return self.select_pages(SparseVector(pages, np.arange(len(pages), 0.0, -1))).ids

    def select_pages_in_rows(
        self, lists: PostingLists, rows: SparseVector, count: int = 0
    ) -> SparseVector:
        """Like `select_pages`, where a page scores the summed values of the `rows` that list it."""
        return select_top_items(lists, rows, count or self.list_length, self.page_hashes, self.mask)


class SignalGroup(ABC):
    """Signals that share their work. The pipeline creates an instance for each query, and calls
    `retrieve_candidates`, `compute_features` and `collect_reason_data` in that order.

    A group must work for an unknown user. It must not count the querying user's rows of the shared
    indexes as evidence, since a training query hides some of them.
    """

    signals: ClassVar[tuple[Signal, ...]]
    reads_text_only: ClassVar[bool] = False
    """It reads only the candidates' `documents`, so it also gets the pages that have no id."""

    def __init__(self, query: Query) -> None:
        self.query, self.view = query, query.view

    @classmethod
    def applies_to(cls, query: Query) -> bool:
        """Return `False` if every value would be 0, which skips the group."""
        return True

    def retrieve_candidates(self, selector: PageSelector) -> Iterable[Ids]:
        """Return lists of pages from `selector`, for every group to compute features of."""
        return ()

    @abstractmethod
    def compute_features(self, candidates: Candidates) -> Iterable[Float64Array]:
        """Return a non-negative value for each candidate, for each of `signals` in order."""

    def collect_reason_data(self, signal: str, candidates: Candidates) -> Sequence[Any]:
        """Return a value of any type for each candidate. All have a positive value of `signal`."""
        return [None] * len(candidates.pages)

    def format_reason(self, signal: str, data: Any) -> str:
        """Return the reason for one value from `collect_reason_data`, or "" for none."""
        return "" if data is None else str(data)
