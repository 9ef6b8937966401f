"""Scores the pages next to some seeds in other users' timelines."""

from typing import NamedTuple

import numpy as np

from rensou.kernels.arrays import BoolArray, Float64Array, Ids, Int32Array
from rensou.kernels.jit import kernel
from rensou.kernels.postings import find_lower_bound
from rensou.kernels.products import sum_lengths
from rensou.kernels.scratch import get_scratch_buffers
from rensou.kernels.sparse import SparseVector, build_indicator, sum_duplicates
from rensou.ranking.query import Query
from rensou.ranking.seeds import divide_by_sqrt_degree, drop_longest_rows
from rensou.view.catalog import MIN_READERS

_MAX_USERS = 4000
_MIN_WEIGHT = 1e-9


class TransitionParameters(NamedTuple):
    step_count: int
    """How many pages of each user to follow."""
    step_decay: float
    power: float = 1.0
    """Above 1, users who share several of the starting pages count for more."""
    half_life: float = 0.0
    """If not 0, a page's weight halves with each such period since that user reached it."""
    direction: int = 1
    """-1 follows the timelines backwards."""


def score_transitions(
    query: Query, seeds: SparseVector, parameters: TransitionParameters, of_views: bool = True
) -> SparseVector:
    """Follow each other user's views, or bookmarks, from the last of `seeds` that they have."""
    view = query.view
    relation = view.reads if of_views else view.saves
    is_counted = view.catalog.is_widely_read if of_views else view.catalog.is_public
    users, timelines = relation.users, relation.shared_pages
    seeds = drop_longest_rows(seeds.filter_entries(is_counted.take(seeds.ids)), users, _MAX_USERS)
    columns = users.starts, users.lengths, users.items, users.times
    zeros = get_scratch_buffers().indexes
    anchors = _find_anchors(*columns, *divide_by_sqrt_degree(seeds, users), query.user, zeros)
    columns = timelines.starts, timelines.lengths, timelines.items, timelines.times
    now = query.now if parameters.half_life else 0.0
    pages, weights = _list_adjacent_pages(*columns, is_counted, *anchors, now, *parameters)  # type: ignore[arg-type]
    scores = sum_duplicates(pages, weights)
    if of_views:
        return scores.filter_entries(sum_duplicates(*build_indicator(pages)).values >= MIN_READERS)
    return scores


@kernel
def _find_anchors(
    starts: Int32Array,
    lengths: Int32Array,
    pool: Ids,
    times: Float64Array,
    seeds: Ids,
    seed_weights: Float64Array,
    excluded_user: int,
    indexes: Int32Array,
) -> tuple[Ids, Float64Array, Ids, Float64Array]:
    """Return the users who have any of `seeds`, their summed weights, last seed and its time."""
    size = sum_lengths(lengths, seeds)
    users, weights = np.empty(size, np.int32), np.empty(size, np.float64)
    anchors, anchor_times, count = np.empty(size, np.int32), np.empty(size, np.float64), 0
    for i in range(len(seeds)):
        for position in range(starts[seeds[i]], starts[seeds[i]] + lengths[seeds[i]]):
            user = pool[position]
            if user != excluded_user:
                if not indexes[user]:
                    users[count], weights[count], indexes[user] = user, 0, count + 1
                    count += 1
                index = indexes[user] - 1
                weights[index] += seed_weights[i]
                anchors[index], anchor_times[index] = seeds[i], times[position]
    for i in range(count):
        indexes[users[i]] = 0
    return users[:count], weights[:count], anchors[:count], anchor_times[:count]


@kernel
def _list_adjacent_pages(
    starts: Int32Array,
    lengths: Int32Array,
    pool: Ids,
    times: Float64Array,
    is_counted: BoolArray,
    users: Ids,
    user_weights: Float64Array,
    anchors: Ids,
    anchor_times: Float64Array,
    now: float,
    step_count: int,
    step_decay: float,
    power: float,
    half_life: float,
    direction: int,
) -> tuple[Ids, Float64Array]:
    """Return up to `step_count` counted pages beside each user's anchor, with decaying weights."""
    size, count = len(users) * step_count, 0
    pages, weights = np.empty(size, np.int32), np.empty(size, np.float64)
    for i in range(len(users)):
        start = np.int64(starts[users[i]])
        end = start + lengths[users[i]]
        position = find_lower_bound(times, anchor_times[i], start, end)  # type: ignore[arg-type]
        while pool[position] != anchors[i]:
            position += 1
        weight, limit = user_weights[i] ** power, count + step_count
        position += direction
        while count < limit and start <= position < end:
            if is_counted[pool[position]]:
                pages[count], weights[count] = pool[position], weight
                if half_life:
                    decay = np.exp2(min(times[position] - now, 0) / half_life)
                    weights[count] *= max(decay, _MIN_WEIGHT)
                count, weight = count + 1, weight * step_decay
            position += direction
    return pages[:count], weights[:count]
