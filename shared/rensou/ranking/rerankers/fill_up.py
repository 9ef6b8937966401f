"""Fills home recommendations that are too short with trending, then popular and new pages."""

import numpy as np

from rensou.kernels.arrays import Ids, as_ids
from rensou.kernels.bitsets import Bitset, unpack_bits
from rensou.kernels.sparse import SparseVector
from rensou.kernels.top_k import select_top_k
from rensou.ranking.eligibility import count_other_readers, count_other_savers
from rensou.ranking.query import Query
from rensou.ranking.results import Ranking, Reasons
from rensou.ranking.signals.context import compute_freshness

_HALF_LIFE_WEIGHTS = np.array([0, 0.8, 0.17, 0.03, 0])
_LISTING_HALF_LIFE_SECONDS = 3600
_MIN_TRENDING_SCORE = 0.01


def fill_up_ranking(query: Query, mask: Bitset, ranking: Ranking, count: int) -> Ranking:
    """Append pages with the score 0 until there are `count`."""
    scored_count = len(ranking.pages)
    if scored_count >= count or not query.is_home:
        return ranking
    pages = ranking.pages
    for select_pages in (_select_trending_pages, _select_popular_pages):
        if len(pages) < count:
            pages = np.append(pages, select_pages(query, mask, count - len(pages), pages))

    def explain_pages(positions: Ids) -> Reasons:
        split = int(positions.searchsorted(scored_count))
        return ranking.explain(positions[:split]) + _explain_pages(query, pages[positions[split:]])

    return Ranking(
        pages, np.append(ranking.scores, np.zeros(len(pages) - scored_count)), explain_pages
    )


def _select_trending_pages(query: Query, mask: Bitset, count: int, excluded_pages: Ids) -> Ids:
    """Rank by recent savers and readers. Being published counts as up to two of them."""
    trends = query.view.trends
    pages = np.setdiff1d(np.concatenate(trends.get_top_pages()[:3]), excluded_pages)
    scores = _HALF_LIFE_WEIGHTS @ trends.compute_counts(pages, query.now)
    listing_ages = np.maximum(query.now - query.view.catalog.first_listing_times[pages], 0)
    scores += 2 * 0.5 ** (listing_ages / _LISTING_HALF_LIFE_SECONDS)
    scores[scores < _MIN_TRENDING_SCORE] = 0
    vector = SparseVector(pages, scores).drop_zeros()
    return select_top_k(vector, count, query.view.pages.keys, mask).ids


def _select_popular_pages(query: Query, mask: Bitset, count: int, excluded_pages: Ids) -> Ids:
    """Rank by savers and readers. A `page` event counts as up to two of them, and decays."""
    view = query.view
    is_eligible = unpack_bits(mask, len(view.pages))
    is_eligible[excluded_pages] = False
    pages = as_ids(np.flatnonzero(is_eligible))
    scores = count_other_savers(query, pages) + count_other_readers(query, pages)
    listing_times = view.catalog.listing_times[pages]
    is_listed = listing_times >= 0
    scores[is_listed] += 2 * compute_freshness(query.clock_hour, listing_times[is_listed])
    return select_top_k(SparseVector(pages, scores), count, view.pages.keys).ids


def _explain_pages(query: Query, pages: Ids) -> Reasons:
    reasons = []
    counts = count_other_savers(query, pages), count_other_readers(query, pages)
    for saver_count, reader_count in zip(*counts, strict=True):
        if saver_count:
            reason = (
                f"popular, saved by {saver_count:.0f} {'person' if saver_count == 1 else 'people'}"
            )
        else:
            reason = "popular with readers" if reader_count else "among the newest pages"
        reasons.append([f"fill-up: {reason}"])
    return reasons
