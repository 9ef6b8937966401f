"""Which of a user's own tags suit a page."""

import numpy as np

from rensou.kernels.arrays import Float64Array
from rensou.kernels.products import compute_row_dots, scatter_add_rows
from rensou.kernels.sparse import SparseVector, build_indicator, sum_duplicates
from rensou.kernels.top_k import select_top_k
from rensou.ranking.eligibility import get_documents, get_own_clusters
from rensou.ranking.overlaps import score_other_clusters
from rensou.ranking.query import Query

_MAX_BOOKMARKS = 3000
_MAX_SOURCE_CLUSTERS = 50


def count_own_tags(query: Query) -> SparseVector:
    """Return the user's non-empty clusters, each with its number of pages."""
    clusters = query.view.clusters.by_user[query.user]
    sizes = get_own_clusters(query).lengths.take(clusters).astype(np.float64)
    return SparseVector(clusters, sizes).drop_zeros()


def suggest_tags(query: Query) -> SparseVector:
    """Score the user's own clusters for `query.page`.

    A cluster scores by the page's similarity to its pages, in words and in other users' tagging,
    and by their use of its name. Frequent tags break ties, and are the result for an unknown page.
    """
    index, own_pages = query.view.clusters, get_own_clusters(query)
    clusters, sizes = count_own_tags(query)
    scores = 0.05 * sizes / sizes.max(initial=1)
    if len(query.seeds.pages) and len(clusters):
        page = build_indicator(query.seeds.pages)
        sources = score_other_clusters(query.view, query.user, page)
        tag_counts = sum_duplicates(index.tag_ids[sources.ids], sources.values)
        scores += _divide_by_max(tag_counts.gather_values(index.tag_ids[clusters]))
        for similar_pages in (_find_co_tagged_pages(query, sources), _find_similar_texts(query)):
            dots = compute_row_dots(own_pages, clusters, similar_pages)
            scores += _divide_by_max(dots / np.sqrt(sizes))
        scores += compute_row_dots(own_pages, clusters, page)
    return SparseVector(clusters, scores)


def _find_co_tagged_pages(query: Query, sources: SparseVector) -> SparseVector:
    clusters = query.view.clusters
    sources = sources.scale_values(1 / clusters.shared_pages.lengths[sources.ids])
    sources = select_top_k(sources, _MAX_SOURCE_CLUSTERS, clusters.hashes)
    return scatter_add_rows(clusters.shared_pages, sources)


def _find_similar_texts(query: Query) -> SparseVector:
    pages = query.saved.pages[-_MAX_BOOKMARKS:]
    weights, rows, _ = get_documents(query, pages, are_own_pages=True)
    words = scatter_add_rows(weights.vectors, build_indicator(query.text_seeds[1]))
    return SparseVector(pages, compute_row_dots(weights.vectors, rows, words) ** 2)


def _divide_by_max(values: Float64Array) -> Float64Array:
    return values / (float(values.max()) or 1)
