"""Clusters, each one user's one tag, and the pages that carry that tag."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from rensou.kernels.arrays import EMPTY_IDS, Ids, Int64Array, as_ids, ensure_capacity
from rensou.kernels.interning import Int64Interner, StringInterner, pack_pair
from rensou.kernels.postings import PostingLists
from rensou.names import is_private_tag
from rensou.view.interactions import PairStates

# Sorting all hashes again for each new cluster would cost more than any query.
_MAX_UNSORTED_CLUSTERS = 2000


class Clusters:
    def __init__(self, users: StringInterner) -> None:
        self.tags = StringInterner()
        self.owners = self.tag_ids = EMPTY_IDS
        self.hashes: Int64Array = np.zeros(0, np.int64)
        """For each cluster, an identifier that is equal in every process."""
        self.all_pages = PostingLists()
        """For each cluster, `T` as its owner sees it."""
        self.shared_pages = PostingLists()
        """For each cluster, `T` as other users see it."""
        self.by_page = PostingLists()
        """The transpose of `shared_pages`."""
        self.by_user, self.by_tag = PostingLists(), PostingLists()
        self.tags_by_page = PostingLists(weighted=True)
        """For each page, the tags of its clusters, each weighted by the number of those."""
        self.tag_frequencies = EMPTY_IDS
        """For each tag, the number of its shared assignments."""
        self._users = users
        self._pairs, self._is_tag_private = Int64Interner(), np.zeros(0, np.bool_)
        self._hash_index = EMPTY_IDS, self.hashes

    def __len__(self) -> int:
        return len(self._pairs)

    def find_id(self, user: int, tag: str | None) -> int:
        """Return the cluster of `user` and `tag`, or -1."""
        tag_id = self.tags.find_id(tag)
        return self._pairs.find_id(pack_pair(user, tag_id)) if user >= 0 and tag_id >= 0 else -1

    def find_by_hashes(self, hashes: Int64Array) -> Ids:
        """Return the cluster of each of `hashes`, or -1."""
        result, index = np.full(len(hashes), -1, np.int32), self._hash_index
        if len(self) - len(index[0]) > _MAX_UNSORTED_CLUSTERS:
            self._hash_index = index = self._sort_by_hash(0)
        for clusters, sorted_hashes in (index, self._sort_by_hash(len(index[0]))):
            if len(clusters):
                positions = sorted_hashes[:-1].searchsorted(hashes)
                result = np.where(sorted_hashes[positions] == hashes, clusters[positions], result)
        return result

    def _sort_by_hash(self, first_cluster: int) -> tuple[Ids, Int64Array]:
        clusters = as_ids(first_cluster + np.argsort(self.hashes[first_cluster : len(self)]))
        return clusters, self.hashes[clusters]

    def get_user_and_tag(self, cluster: int) -> tuple[str, str]:
        return self._users.names[self.owners[cluster]], self.tags.names[self.tag_ids[cluster]]

    def reserve_rows(self, page_count: int) -> None:
        self.by_page.reserve_rows(page_count)
        self.tags_by_page.reserve_rows(page_count)
        self.by_user.reserve_rows(len(self._users))

    def update_tag_assignments(
        self, pairs: PairStates, tags: Sequence[Sequence[str]], sign: int
    ) -> tuple[Ids, Ids]:
        """Add each pair's page to the clusters of its `tags` or, with `sign` -1, remove it.

        Return the clusters and the pages of the shared assignments among them.
        """
        indexes = np.repeat(np.arange(len(tags)), np.fromiter(map(len, tags), np.int32))
        if not len(indexes):
            return EMPTY_IDS, EMPTY_IDS
        tag_ids, pages = self._intern_tags(chain.from_iterable(tags)), pairs.pages[indexes]
        clusters = self._intern_clusters(pairs.users[indexes], tag_ids)
        update_lists = PostingLists.append_items if sign > 0 else PostingLists.remove_items
        update_lists(self.all_pages, clusters, pages)
        is_shared = pairs.is_shared[indexes] & ~self._is_tag_private[tag_ids]
        clusters, pages, tag_ids = clusters[is_shared], pages[is_shared], tag_ids[is_shared]
        update_lists(self.shared_pages, clusters, pages)
        update_lists(self.by_page, pages, clusters)
        signs = np.full(len(tag_ids), float(sign))
        self.tags_by_page.append_items(pages, tag_ids, signs, accumulate=True)
        np.add.at(self.tag_frequencies, tag_ids, np.int32(sign))
        return clusters, pages

    def _intern_tags(self, tags: Iterable[str]) -> Ids:
        start, tag_ids = len(self.tags), self.tags.get_or_assign_ids(tags)
        if start < (end := len(self.tags)):
            self.tags.update_hashes()
            self.by_tag.reserve_rows(end)
            self.tag_frequencies = ensure_capacity(self.tag_frequencies, end)
            self._is_tag_private = ensure_capacity(self._is_tag_private, end)
            self._is_tag_private[start:end] = list(map(is_private_tag, self.tags.names[start:]))
        return tag_ids

    def _intern_clusters(self, users: Ids, tag_ids: Ids) -> Ids:
        start, clusters = len(self), self._pairs.get_or_assign_ids(pack_pair(users, tag_ids))
        if start < (end := len(self)):
            self.all_pages.reserve_rows(end)
            self.shared_pages.reserve_rows(end)
            self.owners = ensure_capacity(self.owners, end)
            self.tag_ids = ensure_capacity(self.tag_ids, end)
            self.hashes = ensure_capacity(self.hashes, end)
            self.owners[clusters], self.tag_ids[clusters] = users, tag_ids
            new_clusters = np.arange(start, end, dtype=np.int32)
            owners, new_tags = self.owners[start:end], self.tag_ids[start:end]
            # The factor makes user a's tag b differ from user b's tag a.
            self.hashes[start:end] = self._users.hashes[owners] * 3 + self.tags.hashes[new_tags]
            self.by_user.append_items(owners, new_clusters)
            self.by_tag.append_items(new_tags, new_clusters)
        return clusters
