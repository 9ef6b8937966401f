"""A record of the changes to a view's bookmark indexes, for incremental counters."""

from dataclasses import dataclass, field

import numpy as np

from rensou.kernels.arrays import EMPTY_FLOATS, EMPTY_IDS, Float64Array, Ids

PostingChanges = tuple[Ids, Ids, Float64Array]
"""Rows, pages, and 1 or -1 for each page that was added to or removed from its row."""


@dataclass
class BookmarkJournal:
    shared_saves: list[PostingChanges] = field(default_factory=list)
    """Changes to `saves.shared_pages`, whose rows are users."""
    shared_tags: list[PostingChanges] = field(default_factory=list)
    """Changes to `clusters.shared_pages`, whose rows are clusters."""
    users: set[int] = field(default_factory=set)
    """The users with any changed bookmark, private or not."""
    bookmark_count: int = 0
    has_erasure: bool = False

    def get_save_changes(self) -> PostingChanges:
        return _merge_changes(self.shared_saves)

    def get_tag_changes(self) -> PostingChanges:
        return _merge_changes(self.shared_tags)


def build_changes(rows: Ids, pages: Ids, sign: int) -> PostingChanges:
    return rows, pages, np.full(len(rows), float(sign))


def _merge_changes(changes: list[PostingChanges]) -> PostingChanges:
    """Replace the list's elements with their concatenation, and return that."""
    if len(changes) != 1:
        rows, pages, signs = zip((EMPTY_IDS, EMPTY_IDS, EMPTY_FLOATS), *changes, strict=True)
        changes[:] = [(np.concatenate(rows), np.concatenate(pages), np.concatenate(signs))]
    return changes[0]
