"""Splits a user's documents into separate interests, by their tags."""

import numpy as np

from rensou.kernels.arrays import BoolArray, Ids
from rensou.kernels.products import compute_row_dots
from rensou.kernels.sparse import SparseVector, build_indicator, is_member
from rensou.kernels.top_k import select_top_k
from rensou.ranking.eligibility import get_own_clusters
from rensou.ranking.query import Query

_MAX_INTERESTS = 4
_MAX_TAGS = 12
_MIN_PAGES = 3


def group_by_interest(query: Query, document_count: int) -> list[Ids]:
    """Return the rows of the latest seed documents, in one array for each interest.

    Home recommendations have an interest for each main tag, and one for the other pages. Several
    interests get half of `document_count` each.
    """
    seeds, rows = query.text_seeds
    clusters = query.view.clusters.by_user[query.user]
    if query.is_home and len(clusters) > 1:
        window = _MAX_INTERESTS * document_count
        masks = _find_interests(query, clusters, seeds.pages[-window:])
        if len(masks) > 1:
            return [rows[-window:][mask][-(document_count // 2) :] for mask in masks]
    return [rows[-document_count:]]


def _find_interests(query: Query, clusters: Ids, pages: Ids) -> list[BoolArray]:
    """Return a mask over `pages` for each interest."""
    cluster_pages = get_own_clusters(query)
    sizes = compute_row_dots(cluster_pages, clusters, build_indicator(pages))
    large_clusters = SparseVector(clusters, sizes).filter_entries(sizes >= _MIN_PAGES)
    main_clusters = select_top_k(large_clusters, _MAX_TAGS, query.view.clusters.hashes)
    masks: list[BoolArray] = []
    is_uncovered = np.ones(len(pages), np.bool_)
    for cluster, size in zip(main_clusters.ids.tolist(), main_clusters.values, strict=True):
        mask = is_member(pages, cluster_pages[cluster])
        # A tag that mostly repeats larger ones is not a separate interest.
        if 2 * np.count_nonzero(mask & is_uncovered) > size:
            masks.append(mask)
            is_uncovered &= ~mask
            if len(masks) == _MAX_INTERESTS:
                break
    return [*masks, is_uncovered] if np.count_nonzero(is_uncovered) >= _MIN_PAGES else masks
