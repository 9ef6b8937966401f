"""The URL and the title that users other than its savers see of a page."""

from operator import attrgetter

import numpy as np

from rensou.kernels.arrays import BoolArray, Ids, ensure_capacity
from rensou.kernels.interning import StringInterner, pack_pair
from rensou.redaction import redact_title, redact_url
from rensou.store.records import Bookmark, PageRecord, TextSource
from rensou.view.bookmarks import Bookmarks
from rensou.view.interactions import Interactions, PairStates
from rensou.view.texts import EVERYONE, Texts
from rensou.view.votes import Votes, hash_votes


class Display:
    """The `page` event decides, else the vote of the public savers who are not blocked.

    A saver votes for their bookmark's title, else for the title that came with its text.
    """

    def __init__(
        self, saves: Interactions, users: StringInterner, bookmarks: Bookmarks, texts: Texts
    ) -> None:
        self._saves, self._bookmarks, self._texts = saves, bookmarks, texts
        self._urls, self._titles = Votes(saves, users), Votes(saves, users)
        self._has_title: BoolArray = np.zeros(0, np.bool_)
        """For each pair, whether the bookmark itself has a shareable title."""

    def get_url_and_title(self, page: int, listing: PageRecord | None) -> tuple[str, str | None]:
        """Return what is displayed for `page`. `listing` is its listing, if it has one."""
        if listing:
            url, title = redact_url(listing.url, is_listed=True), listing.title
            if not title and (text := self._texts.get_title_text(EVERYONE, page, TextSource.PAGE)):
                title = text.raw
            title = title and redact_title(title)
        else:
            url, title = self._urls.get_winner(page, self._read_url), None
        return url, title or self._titles.get_winner(page, self._read_title) or None

    def update_bookmarks(self, pairs: PairStates, bookmarks: list[Bookmark]) -> None:
        """Update the votes of `pairs`, whose records `bookmarks` have been stored."""
        arrivals = np.fromiter(map(attrgetter("arrival"), bookmarks), np.int64, len(bookmarks))
        url_keys = hash_votes(map(attrgetter("url"), bookmarks))
        if any(map(attrgetter("title"), bookmarks)):
            title_keys = hash_votes(map(_get_shareable_title, bookmarks))
        else:
            title_keys = np.zeros(len(bookmarks), np.int64)
        self._urls.set_votes(pairs.pair_ids, pairs.pages, url_keys, arrivals)
        self._titles.set_votes(pairs.pair_ids, pairs.pages, title_keys, arrivals)
        self._has_title = ensure_capacity(self._has_title, len(self._saves.pairs))
        self._has_title[pairs.pair_ids] = title_keys != 0
        if self._texts.word_count:
            self.update_text_titles(pairs.users, pairs.pages)

    def update_text_titles(self, users: Ids, pages: Ids) -> None:
        """Update the votes of these savers after a change to the titles of their texts."""
        pair_ids = self._saves.pairs.find_ids(pack_pair(users, pages))
        untitled = np.flatnonzero(pair_ids >= 0)
        untitled = untitled[~self._has_title[pair_ids[untitled]]]
        savers = zip(users[untitled].tolist(), pages[untitled].tolist(), strict=True)
        votes = [self._get_text_title(user, page) for user, page in savers]
        arrivals = np.array([arrival for _, arrival in votes], np.int64)
        keys = hash_votes(title for title, _ in votes)
        self._titles.set_votes(pair_ids[untitled], pages[untitled], keys, arrivals)

    def _get_text_title(self, user: int, page: int) -> tuple[str, int]:
        """Return the shareable title of the user's text or "", and its arrival."""
        text = self._texts.get_title_text(user, page, TextSource.BOOKMARK)
        if text and text.raw and self._bookmarks.is_shareable(user, page, text.time, text.private):
            return text.raw, text.arrival
        return "", 0

    def _read_url(self, pair_id: int) -> str:
        bookmark = self._bookmarks.get_by_pair(pair_id)
        return redact_url(bookmark.url) if bookmark else ""

    def _read_title(self, pair_id: int) -> str:
        bookmark = self._bookmarks.get_by_pair(pair_id)
        title = _get_shareable_title(bookmark) if bookmark else ""
        return redact_title(title or self._get_text_title(*self._saves.get_pair(pair_id))[0])


def _get_shareable_title(bookmark: Bookmark) -> str:
    if bookmark.title and bookmark.is_text_public(bookmark.title_time, bookmark.title_private):
        return bookmark.title
    return ""
