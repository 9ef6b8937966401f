"""Steps that change a scored list, in order. To add one, write its file and list it here."""

from collections.abc import Callable

from rensou.kernels.bitsets import Bitset
from rensou.ranking.query import Query
from rensou.ranking.rerankers.fill_up import fill_up_ranking
from rensou.ranking.rerankers.new_pages import promote_new_page
from rensou.ranking.results import Ranking

Reranker = Callable[[Query, Bitset, Ranking, int], Ranking]
"""Takes the query, its eligibility mask, the ranking so far, and the number of pages needed."""

RERANKERS: tuple[Reranker, ...] = (promote_new_page, fill_up_ranking)
