"""The relation between users and the pages that they saved, or viewed, indexed from both sides."""

from typing import NamedTuple

import numpy as np

from rensou.kernels.arrays import (
    EMPTY_FLOATS,
    EMPTY_IDS,
    BoolArray,
    Float64Array,
    Ids,
    Int64Array,
    as_ids,
    ensure_capacity,
)
from rensou.kernels.interning import Int64Interner, pack_pair, unpack_pair
from rensou.kernels.postings import PostingLists
from rensou.kernels.products import concatenate_rows
from rensou.view.popularity import Popularity


class PairStates(NamedTuple):
    """The state of some distinct pairs of a user and a page."""

    users: Ids
    pages: Ids
    pair_ids: Ids
    is_present: BoolArray
    is_shared: BoolArray
    """The pair is present, and may count for other users."""


class Interactions:
    def __init__(self) -> None:
        self.all_pages = PostingLists(timed=True)
        """For each user, all their pages with times, oldest first."""
        self.shared_pages = PostingLists(timed=True)
        """The part of `all_pages` that may count for other users."""
        self.users = PostingLists(timed=True)
        """The transpose of `shared_pages`."""
        self.pairs = Int64Interner()
        self.user_counts = EMPTY_IDS
        """For each page, how many users have it in `all_pages`."""
        self.popularity = Popularity()
        """Of `shared_pages`."""
        self.first_times = EMPTY_FLOATS
        """For each pair, the time at which it counts in `popularity`."""
        self.max_times = EMPTY_FLOATS
        """For each page, an upper bound of the times in `users`."""
        self._is_present = self._is_shared = np.zeros(0, np.bool_)

    def reserve_rows(self, user_count: int, page_count: int) -> None:
        self.all_pages.reserve_rows(user_count)
        self.shared_pages.reserve_rows(user_count)
        self.users.reserve_rows(page_count)
        self.user_counts = ensure_capacity(self.user_counts, page_count)
        self.max_times = ensure_capacity(self.max_times, page_count)
        self.popularity.reserve_rows(page_count)

    def find_pair_id(self, user: int, page: int) -> int:
        """Return the id of a pair that is or was present, or else -1."""
        return self.pairs.find_id(pack_pair(user, page))

    def get_pair(self, pair_id: int) -> tuple[int, int]:
        """Return the user and the page of `pair_id`."""
        return unpack_pair(self.pairs.keys.item(pair_id))

    def get_pair_states(self, users: Ids, pages: Ids) -> tuple[Ids, PairStates]:
        """Return the index of each distinct pair's last occurrence, and the pairs' states."""
        pair_ids = self.pairs.get_or_assign_ids(pack_pair(users, pages))
        last = as_ids(len(pair_ids) - 1 - np.unique(pair_ids[::-1], return_index=True)[1])
        pair_ids = pair_ids[last]
        self._is_present = ensure_capacity(self._is_present, len(self.pairs))
        self._is_shared = ensure_capacity(self._is_shared, len(self.pairs))
        self.first_times = ensure_capacity(self.first_times, len(self.pairs))
        flags = self._is_present[pair_ids], self._is_shared[pair_ids]
        return last, PairStates(users[last], pages[last], pair_ids, *flags)

    def replace_pairs(
        self,
        old: PairStates,
        new: PairStates,
        times: Float64Array,
        first_times: Float64Array,
        page_hashes: Int64Array,
    ) -> None:
        """Change the pairs from the states `old` to `new`, which list the same pairs."""
        users, pages, pair_ids, was_present, was_shared = old
        if was_present.any():
            self.all_pages.remove_items(users[was_present], pages[was_present])
            self.shared_pages.remove_items(users[was_shared], pages[was_shared])
            self.users.remove_items(pages[was_shared], users[was_shared])
        np.add.at(self.user_counts, pages, np.subtract(new.is_present, was_present, dtype=np.int32))
        self._is_present[pair_ids], self._is_shared[pair_ids] = new.is_present, new.is_shared

        order = np.lexsort((page_hashes[pages], times, users))
        present, shared = order[new.is_present[order]], order[new.is_shared[order]]
        for lists, indexes in ((self.all_pages, present), (self.shared_pages, shared)):
            lists.insert_sorted(users[indexes], pages[indexes], times[indexes], page_hashes)
        self.users.append_items(pages[shared], users[shared], times[shared])
        np.maximum.at(self.max_times, pages, times)
        self._update_popularity(old, new.is_shared, first_times)

    def _update_popularity(
        self, old: PairStates, is_shared: BoolArray, first_times: Float64Array
    ) -> None:
        is_removed = old.is_shared & (~is_shared | (first_times != self.first_times[old.pair_ids]))
        self.first_times[old.pair_ids] = first_times
        is_added = is_shared & ~old.is_shared
        self.popularity.add_events(old.pages[is_added], first_times[is_added])
        if is_removed.any():
            # Subtracting would leave a rounding error, and so a trace, of what was removed.
            pages = np.unique(old.pages[is_removed])
            self.popularity.clear_pages(pages)
            items, rows = concatenate_rows(self.users, pages)
            pair_ids = self.pairs.find_ids(pack_pair(self.users.items[items], pages[rows]))
            self.popularity.add_events(pages[rows], self.first_times[pair_ids])
