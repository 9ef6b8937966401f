"""What a query may return, and whose data it may read. Every route and method asks this module.

The view indexes each relation twice: as its owner sees it (`all_pages`), and as other users do
(`shared_pages`, and every transposed index). Ranking code reads the shared indexes freely, and gets
the querying user's own data, and any page's text, only from here.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rensou.kernels.arrays import BoolArray, Float64Array, Ids, as_ids
from rensou.kernels.bitsets import Bitset, has_bit, set_bits
from rensou.kernels.postings import PostingLists
from rensou.kernels.sparse import is_member
from rensou.methods.clusters import Cluster
from rensou.ranking.timelines import Timeline, get_timeline
from rensou.view.catalog import MIN_READERS
from rensou.view.corpus import DocumentRows
from rensou.view.interactions import Interactions
from rensou.view.view import View

if TYPE_CHECKING:
    from rensou.ranking.query import Query


class ScreenedPages(NamedTuple):
    """What a query may know of some pages that its caller named."""

    pages: Ids
    """-1 for a page that is unknown or not public, whose stored data must not affect its score."""
    is_blocked: BoolArray
    is_seen: BoolArray
    """The user has saved, viewed or dismissed it."""


def build_eligibility_mask(query: Query) -> Bitset:
    """Return the pages that may be recommended: the public ones that are new to the user."""
    if query.mask_override is not None:
        return query.mask_override
    mask = query.view.catalog.public_bits.copy()
    set_bits(mask, _list_seen_pages(query), False)
    return mask


def is_page_eligible(query: Query, page: int) -> bool:
    return page >= 0 and has_bit(build_eligibility_mask(query), np.uint32(page))


def screen_external_pages(
    query: Query, page_hashes: Sequence[int], hosts: Sequence[str]
) -> ScreenedPages:
    view, catalog = query.view, query.view.catalog
    pages = view.pages.find_ids(np.array(page_hashes, np.int64))
    known = np.flatnonzero(pages >= 0)
    is_public, is_blocked, is_seen = np.zeros((3, len(pages)), np.bool_)
    is_public[known] = catalog.is_public[pages[known]]
    is_blocked[known] = catalog.is_blocked[pages[known]]
    is_blocked |= list(map(catalog.is_host_blocked, hosts))
    is_seen[known] = is_member(pages[known], _list_seen_pages(query))
    return ScreenedPages(as_ids(np.where(is_public, pages, -1)), is_blocked, is_seen)


def _list_seen_pages(query: Query) -> Ids:
    pages = [query.history.pages]
    if query.page is not None:
        pages.append(query.seeds.pages)
    if not query.is_training and (dismissed := query.view.dismissed_pages.get(query.user)):
        pages.append(as_ids(list(dismissed)))
    return np.concatenate(pages)


def find_visible_page(view: View, user: int, page_hash: int) -> int:
    """Return the page's id if it is public or in the user's history, or else -1."""
    page = view.pages.find_id(page_hash)
    if page < 0 or view.catalog.is_public[page]:
        return page
    return page if page in view.saves.all_pages[user] or page in view.reads.all_pages[user] else -1


def get_own_timeline(query: Query, relation: Interactions) -> Timeline:
    """Return the user's pages in `relation`. A training query gets only those that are shared."""
    if query.held_out_pages is None:
        return get_timeline(relation.all_pages, query.user)
    timeline = get_timeline(relation.shared_pages, query.user)
    is_kept = ~is_member(timeline.pages, query.held_out_pages)
    if relation is query.view.reads:
        is_kept &= query.view.catalog.is_widely_read[timeline.pages]
    return timeline.filter_pages(is_kept)


def get_own_clusters(query: Query) -> PostingLists:
    """Return the index from which the pages of the user's own clusters are read."""
    clusters = query.view.clusters
    return clusters.shared_pages if query.is_training else clusters.all_pages


def get_cluster(view: View, name: str, tag: str, is_owner: bool) -> Cluster:
    """Return a user's cluster as its owner sees it, or as other users do."""
    user = view.users.find_id(name)
    cluster = view.clusters.find_id(user, tag)
    if is_owner:
        return Cluster(view.saves.all_pages[user], view.clusters.all_pages[cluster])
    return Cluster(view.saves.shared_pages[user], view.clusters.shared_pages[cluster])


def get_documents(query: Query, pages: Ids, are_own_pages: bool = False) -> DocumentRows:
    """Return the text of `pages`. Text that the user sent replaces it only for their own pages."""
    texts = query.view.texts
    if are_own_pages and not query.is_training:
        return texts.corpus.select_rows(texts.get_document_rows(query.user, pages))
    return texts.corpus.select_rows(texts.public_rows.take(pages))


def count_other_savers(query: Query, pages: Ids) -> Float64Array:
    """Return how many other users have a shared bookmark of each of `pages`."""
    return _count_other_users(query, query.view.saves, pages)


def count_other_readers(query: Query, pages: Ids) -> Float64Array:
    """Return how many other users viewed each of `pages`, or 0 where too few did to disclose it."""
    return hide_small_reader_counts(
        query, pages, _count_other_users(query, query.view.reads, pages)
    )


def hide_small_reader_counts(query: Query, pages: Ids, counts: Float64Array) -> Float64Array:
    """Return `counts` of the readers of `pages`, with 0 for each that may not be disclosed."""
    return counts * ((counts >= MIN_READERS) & query.view.catalog.is_widely_read.take(pages))


def _count_other_users(query: Query, relation: Interactions, pages: Ids) -> Float64Array:
    counts = relation.users.lengths.take(pages).astype(np.float64)
    # Only a training query can have one of the user's own pages as a candidate.
    if query.is_training:
        counts -= is_member(pages, relation.shared_pages[query.user])
    return counts
