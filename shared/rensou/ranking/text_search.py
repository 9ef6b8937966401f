"""Finds the pages whose text is like that of some documents, for several interests at once."""

from typing import NamedTuple

import numpy as np

from rensou.kernels.arrays import Float64Array, Ids
from rensou.kernels.products import compute_row_dots, scatter_add_rows
from rensou.kernels.sparse import SparseVector, sum_vectors
from rensou.kernels.top_k import select_top_k_within_budget
from rensou.ranking.signals.base import PageSelector
from rensou.view.corpus import Corpus, DocumentRows

NEAREST_PAGE_COUNT = 20

_MAX_QUERY_TERMS = 400
# An interest whose best matches are far weaker than another's is not scaled up all the way.
_MAX_SCALE_FACTOR = 3.0
_SCALING_PAGE_COUNT = 5


class TextSearch(NamedTuple):
    """Each list has an element for each interest."""

    centroids: list[SparseVector]
    """The mean of the interest's documents, of unit length."""
    scale_factors: list[float]
    """They make every interest's best pages score alike, so that a result has some of each."""
    nearest_pages: list[SparseVector]
    top_pages: Ids
    """The best pages of all interests together."""

    def compute_cosines(
        self, documents: DocumentRows, interests: Ids | None = None
    ) -> Float64Array:
        """Return the scaled cosines, with a row for each interest and a column for each document.

        If `interests` is given, each document is compared only with its own.
        """
        vectors, rows = documents.weights.vectors, documents.rows
        cosines = np.empty((len(self.centroids), len(rows)))
        for index, centroid in enumerate(self.centroids):
            compared = rows if interests is None else np.where(interests == index, rows, -1)
            cosines[index] = (
                compute_row_dots(vectors, compared, centroid) * self.scale_factors[index]
            )
        return cosines


def search_texts(
    corpus: Corpus, interests: list[SparseVector], budget: int, selector: PageSelector
) -> TextSearch:
    """Search with each interest's weighted document rows, reading about `budget` postings."""
    centroids, nearest_pages = [], []
    for documents in interests:
        centroids.append(scatter_add_rows(corpus.weights.vectors, documents).normalize_length())
        terms = _select_query_terms(corpus, centroids[-1], budget // len(interests))
        count = max(selector.list_length, NEAREST_PAGE_COUNT)
        nearest_pages.append(
            selector.select_pages_in_rows(corpus.weights.inverted_index, terms, count)
        )
    if len(interests) == 1:
        top_pages = nearest_pages[0].ids[: selector.list_length]
        return TextSearch(centroids, [1.0], nearest_pages, top_pages)
    strengths = [1e-9 + float(pages.values[:_SCALING_PAGE_COUNT].sum()) for pages in nearest_pages]
    factors = [min(max(strengths) / strength, _MAX_SCALE_FACTOR) for strength in strengths]
    merged = sum_vectors(map(SparseVector.scale_values, nearest_pages, factors, strict=True))
    return TextSearch(centroids, factors, nearest_pages, selector.select_pages(merged).ids)


def _select_query_terms(corpus: Corpus, centroid: SparseVector, budget: int) -> SparseVector:
    """Return the words of `centroid` with the most weight for the postings that they cost."""
    frequencies, hashes = corpus.document_frequencies, corpus.vocabulary.stems.hashes
    costs = np.sqrt(np.sqrt(frequencies.take(centroid.ids), dtype=np.float32))
    utilities = SparseVector(centroid.ids, centroid.values * (costs > 0) / np.maximum(costs, 1))
    terms = select_top_k_within_budget(utilities, _MAX_QUERY_TERMS, hashes, frequencies, budget)
    return terms.scale_values(np.sqrt(np.sqrt(frequencies.take(terms.ids), dtype=np.float32)))
