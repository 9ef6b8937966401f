"""`words`, `associations` and `diffusion`: the second paper's models A, B and C."""

from functools import partial
from typing import NamedTuple

import numpy as np

from rensou.kernels.arrays import Ids, as_ids
from rensou.kernels.bitsets import unpack_bits
from rensou.kernels.sparse import SparseVector
from rensou.kernels.top_k import select_top_k
from rensou.ranking.eligibility import build_eligibility_mask, get_documents
from rensou.ranking.explanations import describe_word_link
from rensou.ranking.query import Query
from rensou.ranking.results import Ranking, Reasons
from rensou.ranking.signals.base import Candidates
from rensou.ranking.word_graphs import GraphModel, WordGraph, build_user_model
from rensou.view.corpus import DocumentRows


class GraphMethod(NamedTuple):
    model: GraphModel

    def rank_pages(self, query: Query, count: int) -> Ranking:
        graph, all_pages = build_user_model(query, self.model), query.view.pages
        pages = as_ids(np.flatnonzero(unpack_bits(build_eligibility_mask(query), len(all_pages))))
        scores = SparseVector(pages, graph.compute_similarities(get_documents(query, pages)))
        top = select_top_k(scores.drop_zeros(), count, all_pages.keys)
        return Ranking(*top, partial(_explain_pages, query, graph, get_documents(query, top.ids)))

    def score_pages(self, query: Query, candidates: Candidates) -> Ranking:
        graph, (pages, documents) = build_user_model(query, self.model), candidates
        scores = graph.compute_similarities(documents)
        return Ranking(pages, scores, partial(_explain_pages, query, graph, documents))

    def explain_empty_result(self, query: Query) -> str:
        if not len(query.text_seeds[1]):
            return "This method needs pages with a title or text in the user's history."
        return "No page that is new to you has a key word in common with your pages."


def _explain_pages(
    query: Query, graph: WordGraph, documents: DocumentRows, indexes: Ids
) -> Reasons:
    rows = documents.rows.take(indexes).tolist()
    return [[describe_word_link(query, graph.find_heaviest_link(documents, row))] for row in rows]
