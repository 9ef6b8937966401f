"""Training queries that hide part of one user's shared history in an otherwise complete view.

No second copy of the data is needed: signals never count the querying user's own data as evidence,
so shortening that user's side of a query hides the rest from it.
"""

import numpy as np

from rensou.kernels.arrays import EMPTY_IDS
from rensou.kernels.products import count_flagged_items, scatter_add_rows
from rensou.kernels.sparse import build_indicator
from rensou.ranking.eligibility import count_other_readers, count_other_savers
from rensou.ranking.query import Query
from rensou.view.view import View
from rensou_services.trainer.labeling import Example

_MAX_RELEVANT_PAGES = 50
_MAX_TAGS_PER_FOLD = 4


def list_training_users(view: View) -> list[int]:
    """Return the users with something to hold out, in an order that is equal in every process."""
    users = np.arange(len(view.users), dtype=np.int32)
    view_counts = count_flagged_items(view.reads.shared_pages, users, view.catalog.is_widely_read)
    users = users[view.saves.shared_pages.lengths[users] + view_counts >= 2]
    ordered: list[int] = users[np.argsort(view.users.hashes[users])].tolist()
    return ordered


def build_examples(view: View, user: int, fold: int, kind: str) -> list[Example]:
    """Hide the user's latest fifth and predict it. Each further `fold` takes the fifth before."""
    pages, times = Query(view, user, held_out_pages=EMPTY_IDS).history
    # Every timeline breaks ties in time by hash, so others' would reveal a cut in that order.
    pages = pages[np.lexsort((view.pages.keys[pages] * (view.users.hashes[user] | 1), times))]
    size = min(max(round(len(pages) / 5), 2 if len(pages) > 3 else 1), _MAX_RELEVANT_PAGES)
    kept_count = len(pages) - (fold + 1) * size
    if kept_count < max(1, len(pages) // 4):
        return []
    held_out, relevant = pages[kept_count:], pages[kept_count : kept_count + size]
    home_query = Query(view, user, held_out_pages=held_out)
    # No signal can reach a page that only this user knows.
    user_counts = count_other_savers(home_query, relevant) + count_other_readers(
        home_query, relevant
    )
    is_reachable = (user_counts > 0) | (view.catalog.listing_times[relevant] >= 0)
    relevant = relevant[is_reachable & view.catalog.is_public[relevant]]
    if kind == "feed":
        return [Example(home_query, relevant)] if len(relevant) else []

    index, examples = view.clusters, list[Example]()
    clusters = scatter_add_rows(index.by_page, build_indicator(relevant)).ids
    clusters = clusters[index.owners[clusters] == user]
    for cluster in clusters[np.argsort(index.hashes[clusters] * (2 * fold + 1))].tolist():
        query = Query(view, user, index.get_user_and_tag(cluster)[1], held_out_pages=held_out)
        if len(examples) < _MAX_TAGS_PER_FOLD and len(query.seeds.pages):
            examples.append(Example(query, np.intersect1d(relevant, index.shared_pages[cluster])))
    return examples
