"""The n/k counters of one cluster, updated by the changes in a view's journal.

`n` and `k` are sums over the query cluster's pages. So a change by another user moves them by the
changed postings of those pages, and a change by the owner by the terms of the changed pages.
"""

import numpy as np

from rensou import metrics
from rensou.kernels.arrays import EMPTY_IDS, BoolArray, Float64Array, Ids, as_ids
from rensou.kernels.sparse import SparseVector, build_indicator, is_member
from rensou.methods.clusters import Cluster, compute_n
from rensou.ranking.overlaps import (
    Overlaps,
    count_overlaps,
    count_overlaps_with,
    score_other_clusters,
)
from rensou.store.counters import ROW_TYPE, CounterRows
from rensou.view.journal import BookmarkJournal, PostingChanges
from rensou.view.view import View


class ClusterCounters:
    """`table` counts a copy of the owner's `Bs` and `Ts` against the view's other users."""

    def __init__(self, view: View, cluster: int, sets: Cluster | None = None) -> None:
        """Count every pair once. `sets` may be slightly older than the view."""
        self._view, self._cluster, self._user = view, cluster, int(view.clusters.owners[cluster])
        self._sets = sets or self._copy_current_sets()
        self.table = count_overlaps(view, self._user, self._sets)
        metrics.COUNTER_UPDATES.labels("seed").inc(len(self.table.n))
        if sets:
            no_deltas = Overlaps(self.table.clusters, 0 * self.table.n, 0 * self.table.k)
            self._apply_deltas(no_deltas, EMPTY_IDS, has_owner_changed=True)

    def apply_journal(self, journal: BookmarkJournal) -> CounterRows:
        """Update `table` by the view's changes since the last call. Return the deltas."""
        clusters, pages, _ = tag_changes = journal.get_tag_changes()
        is_tagged = is_member(pages, self._sets.tagged)
        rows, owners = self.table.clusters, self._view.clusters.owners
        k = _sum_changes(tag_changes, is_tagged, rows)
        bs_in_to = _sum_changes(tag_changes, is_member(pages, self._sets.saved), rows)
        save_changes = journal.get_save_changes()
        is_save_of_tagged = is_member(save_changes[1], self._sets.tagged)
        ts_in_bo = _sum_changes(save_changes, is_save_of_tagged, owners.take(rows))
        deltas = Overlaps(rows, compute_n(k, ts_in_bo, bs_in_to), k)
        return self._apply_deltas(deltas, clusters[is_tagged], self._user in journal.users)

    def _apply_deltas(self, deltas: Overlaps, touched: Ids, has_owner_changed: bool) -> CounterRows:
        """`touched` are the clusters that may have started to overlap the query cluster."""
        view, (clusters, n, k), (_, n_deltas, k_deltas) = self._view, self.table, deltas
        if has_owner_changed:
            old_part, new_part = self._update_sets()
            old, new = (count_overlaps_with(view, part, clusters) for part in (old_part, new_part))
            n_deltas, k_deltas = n_deltas + new.n - old.n, k_deltas + new.k - old.k
            tagged_pages = build_indicator(new_part.tagged)
            touched = np.append(touched, score_other_clusters(view, self._user, tagged_pages).ids)
        # A pair whose `k` falls to 0 is dropped, and one whose `k` rises from 0 is counted once.
        n_deltas = np.where(k + k_deltas > 0, n_deltas, -n)
        touched = touched[
            ~is_member(touched, clusters) & (view.clusters.owners[touched] != self._user)
        ]
        added = count_overlaps_with(view, self._sets, np.unique(touched)) if len(touched) else None
        new_rows = [added.filter_rows(added.k > 0)] if added else []
        self.table = _concatenate_nonzero(
            [Overlaps(clusters, n + n_deltas, k + k_deltas), *new_rows]
        )
        changes = _concatenate_nonzero([Overlaps(clusters, n_deltas, k_deltas), *new_rows])
        metrics.COUNTER_UPDATES.labels("event").inc(len(changes.n))
        return self.encode_rows(changes)

    def _copy_current_sets(self) -> Cluster:
        saved, tagged = self._view.saves.all_pages, self._view.clusters.all_pages
        return Cluster(saved[self._user].copy(), tagged[self._cluster].copy())

    def _update_sets(self) -> tuple[Cluster, Cluster]:
        """Take the owner's current sets. Return the old and new ones, cut to the changed pages."""
        old, new = self._sets, self._copy_current_sets()
        pairs = *zip(old, new, strict=True), *zip(new, old, strict=True)
        changed = np.concatenate([first[~is_member(first, second)] for first, second in pairs])
        old_part, new_part = (Cluster(*(s[is_member(s, changed)] for s in c)) for c in (old, new))
        self._sets = new
        return old_part, new_part

    def encode_rows(self, overlaps: Overlaps) -> CounterRows:
        rows = np.empty(len(overlaps.clusters), ROW_TYPE)
        rows["cluster"] = self._view.clusters.hashes[overlaps.clusters]
        rows["n"], rows["k"] = overlaps.n, overlaps.k
        return rows.take(np.argsort(rows["cluster"]))


def _sum_changes(changes: PostingChanges, is_counted: BoolArray, rows: Ids) -> Float64Array:
    """Return, for each of `rows`, the sum of the signs of its counted changes."""
    changed_rows, _, signs = changes
    distinct, indexes = np.unique(changed_rows[is_counted], return_inverse=True)
    sums = np.bincount(indexes, signs[is_counted], len(distinct)).astype(np.float64)
    return SparseVector(as_ids(distinct), sums).gather_values(rows)


def _concatenate_nonzero(parts: list[Overlaps]) -> Overlaps:
    overlaps = Overlaps(*map(np.concatenate, zip(*parts, strict=True)))
    return overlaps.filter_rows((overlaps.n != 0) | (overlaps.k != 0))
