"""The bookmark records behind the `saves` relation, and which users are blocked."""

import numpy as np

from rensou.kernels.arrays import BoolArray
from rensou.store import records
from rensou.store.records import Bookmark
from rensou.view.interactions import Interactions


class Bookmarks:
    """Records are kept encoded, which takes a quarter of the memory. Few are ever read."""

    def __init__(self, saves: Interactions) -> None:
        self.is_user_blocked: BoolArray = np.zeros(0, np.bool_)
        self._saves = saves
        self._encoded: list[bytes] = []

    def get_by_pair(self, pair_id: int) -> Bookmark | None:
        """Return the bookmark with this id in `saves.pairs`, or `None` if it is removed."""
        encoded = self._encoded[pair_id] if 0 <= pair_id < len(self._encoded) else None
        return records.decode_bookmark(encoded) if encoded else None

    def get_by_page(self, user: int, page: int) -> Bookmark | None:
        return self.get_by_pair(self._saves.find_pair_id(user, page)) if user >= 0 else None

    def store_records(self, pair_ids: list[int], bookmarks: list[Bookmark]) -> None:
        encoded = self._encoded
        encoded += [b""] * (len(self._saves.pairs) - len(encoded))
        for pair_id, bookmark in zip(pair_ids, bookmarks, strict=True):
            encoded[pair_id] = records.encode(bookmark) if bookmark.url else b""

    def is_shareable(self, user: int, page: int, time: float, private: bool | None) -> bool:
        """Return whether text that came with the user's bookmark may count for other users."""
        bookmark = self.get_by_page(user, page)
        return bool(
            bookmark and not self.is_user_blocked[user] and bookmark.is_text_public(time, private)
        )
