"""Estimates how much of a view's memory belongs to data that no longer exists.

Dense ids are never reused, so a word, tag, cluster, host, page or user keeps its entry after
its last record is gone.
"""

from typing import NamedTuple

import numpy as np

from rensou.view.view import View

MIN_GARBAGE_BYTES = 8 * 2**20
# A rebuild costs time in proportion to the live data, so this ratio amortises it.
_MAX_GARBAGE_RATIO = 0.5

# Approximate bytes for each entry, with its rows in every array. A page includes its host.
_VOCABULARY_BYTES = 300
_TEXT_WORD_BYTES = 30
_BOOKMARK_BYTES = 250
_VISIT_BYTES = 80
_PAGE_BYTES = 250
_USER_BYTES = 300
_CLUSTER_BYTES = 100
_TAG_BYTES = 200


class _Usage(NamedTuple):
    live: int
    dead: int


class GarbageMeter:
    """Measures one view from the end of its load. Its methods only read the view."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._peak_word_count = self._dead_form_count = 0
        self._removed_at_last_count = view.texts.removed_word_count
        self._baseline = self._estimate_usage().dead
        """Entries that look dead in a new view, so that a rebuild would not free them."""

    def is_rebuild_due(self) -> bool:
        """Return whether the dead entries exceed the threshold. This may read every text."""
        texts, usage = self._view.texts, self._estimate_usage()
        # Counting forms reads every text, so enough words must have been removed first.
        removed_count = texts.removed_word_count - self._removed_at_last_count
        if removed_count * _VOCABULARY_BYTES > self._get_threshold(usage) / 4:
            form_count = len(texts.corpus.vocabulary.surface_forms)
            self._dead_form_count = form_count - texts.count_used_forms()
            self._removed_at_last_count = texts.removed_word_count
            usage = self._estimate_usage()
        return usage.dead - self._baseline > self._get_threshold(usage)

    def _get_threshold(self, usage: _Usage) -> float:
        return max(MIN_GARBAGE_BYTES, _MAX_GARBAGE_RATIO * (usage.live + self._baseline))

    def _estimate_usage(self) -> _Usage:
        view, clusters, totals = self._view, self._view.clusters, self._view.count_totals()
        word_count = view.texts.word_count
        self._peak_word_count = max(self._peak_word_count, word_count)
        form_count = len(view.texts.corpus.vocabulary.surface_forms)
        page_count = totals["pages"] + sum(map(len, view.dismissed_pages.values()))
        used_tags = clusters.tag_ids[np.flatnonzero(clusters.all_pages.lengths)]
        # The bytes of one entry, the number of entries allocated, and the number in use.
        kinds = (
            (_VOCABULARY_BYTES, form_count, form_count - self._dead_form_count),
            (_TEXT_WORD_BYTES, self._peak_word_count, word_count),
            (_BOOKMARK_BYTES, len(view.saves.pairs), totals["bookmarks"]),
            (_VISIT_BYTES, len(view.reads.pairs), totals["views"]),
            (_PAGE_BYTES, len(view.pages), min(page_count, len(view.pages))),
            (_USER_BYTES, len(view.users), totals["users"]),
            (_CLUSTER_BYTES, len(clusters), totals["clusters"]),
            (_TAG_BYTES, len(clusters.tags), int(np.count_nonzero(np.bincount(used_tags)))),
        )
        return _Usage(
            sum(size * used for size, _, used in kinds),
            sum(size * (allocated - used) for size, allocated, used in kinds),
        )
