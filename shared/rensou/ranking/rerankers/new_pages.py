"""Reserves one of the first ten positions for a page that is too new to have any readers.

Without it, a model that was trained on an archive would never show such a page, and so no later
training could learn about it. Only the operator's pages qualify, or any user could take that
position with a bookmark.
"""

import numpy as np

from rensou.kernels.arrays import Ids, as_ids
from rensou.kernels.bitsets import Bitset
from rensou.ranking.query import Query
from rensou.ranking.results import Ranking, Reasons

_POSITION = 9
_MAX_AGE_SECONDS = 3600


def promote_new_page(query: Query, mask: Bitset, ranking: Ranking, count: int) -> Ranking:
    """Move the best page that was listed in the last hour up to position ten, if it ranks lower."""
    if count <= _POSITION or len(ranking.pages) <= _POSITION or not query.has_recent_activity:
        return ranking
    is_new = query.view.catalog.first_listing_times[ranking.pages] > query.now - _MAX_AGE_SECONDS
    if (source := int(is_new.argmax())) <= _POSITION:
        return ranking
    order = as_ids(np.r_[:_POSITION, source, _POSITION:source, source + 1 : len(is_new)])
    # It takes the score of the page that it displaces, so that scores never ascend.
    scores = ranking.scores[order]
    scores[_POSITION] = ranking.scores[_POSITION]

    def explain_pages(positions: Ids) -> Reasons:
        reasons = ranking.explain(order[positions])
        for index in np.flatnonzero(positions == _POSITION).tolist():
            reasons[index] = ["just published", *reasons[index][:1]]
        return reasons

    return Ranking(ranking.pages[order], scores, explain_pages)
