"""The interface of a method: a complete way to rank pages."""

from typing import Protocol

from rensou.ranking.query import Query
from rensou.ranking.results import Ranking
from rensou.ranking.signals.base import Candidates


class Method(Protocol):
    def rank_pages(self, query: Query, count: int) -> Ranking:
        """Return the best `count` eligible pages, best first."""

    def score_pages(self, query: Query, candidates: Candidates) -> Ranking:
        """Return the caller's own `candidates` with their scores, in the same order."""

    def explain_empty_result(self, query: Query) -> str:
        """Return a hint for when `rank_pages` finds nothing."""
