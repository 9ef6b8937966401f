"""A user's pages in chronological order."""

from typing import NamedTuple

import numpy as np

from rensou.kernels.arrays import BoolArray, Float64Array, Ids, Int32Array, Int64Array
from rensou.kernels.jit import kernel
from rensou.kernels.postings import PostingLists
from rensou.kernels.scratch import get_scratch_buffers


class Timeline(NamedTuple):
    """Distinct pages with their times, oldest first. Ties are in order of page hash."""

    pages: Ids
    times: Float64Array

    def filter_pages(self, is_kept: BoolArray) -> Timeline:
        indexes = is_kept.nonzero()[0]
        return Timeline(self.pages.take(indexes), self.times.take(indexes))


def get_timeline(lists: PostingLists, user: int) -> Timeline:
    return Timeline(lists[user], lists.get_times(user))


def merge_timelines(first: Timeline, second: Timeline, page_hashes: Int64Array) -> Timeline:
    """Return the pages of both timelines, each at its later time."""
    if not len(first.pages) or not len(second.pages):
        return first if len(first.pages) else second
    return Timeline(*_merge_timelines(*first, *second, page_hashes, get_scratch_buffers().indexes))


@kernel
def _merge_timelines(
    pages: Ids,
    times: Float64Array,
    other_pages: Ids,
    other_times: Float64Array,
    hashes: Int64Array,
    is_merged: Int32Array,
) -> tuple[Ids, Float64Array]:
    i, j, start = len(pages) - 1, len(other_pages) - 1, len(pages) + len(other_pages)
    merged_pages, merged_times = np.empty(start, np.int32), np.empty(start, np.float64)
    while i >= 0 or j >= 0:
        is_first_later = j < 0
        if i >= 0 and j >= 0:
            is_first_later = times[i] > other_times[j] or (
                times[i] == other_times[j] and hashes[pages[i]] > hashes[other_pages[j]]
            )
        if is_first_later:
            page, time, i = pages[i], times[i], i - 1
        else:
            page, time, j = other_pages[j], other_times[j], j - 1
        if not is_merged[page]:
            start -= 1
            merged_pages[start], merged_times[start], is_merged[page] = page, time, 1
    for page in merged_pages[start:]:
        is_merged[page] = 0
    return merged_pages[start:], merged_times[start:]
