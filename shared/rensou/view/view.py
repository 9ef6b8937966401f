"""Everything that queries read, kept current by applying records."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from rensou.kernels.arrays import Float64Array, Ids, ensure_capacity
from rensou.kernels.interning import Int64Interner, StringInterner, pack_pair
from rensou.kernels.postings import PostingLists
from rensou.settings import Settings
from rensou.store import records
from rensou.store.layout import CLUSTER_STATS
from rensou.store.records import (
    Block,
    Bookmark,
    Dismissal,
    Erasure,
    PageRecord,
    Record,
    TextPart,
    TextRecord,
    TextSource,
    Visit,
)
from rensou.view.bookmarks import Bookmarks
from rensou.view.catalog import Catalog
from rensou.view.clusters import Clusters
from rensou.view.display import Display
from rensou.view.interactions import Interactions, PairStates
from rensou.view.journal import BookmarkJournal, build_changes
from rensou.view.texts import EVERYONE, Texts
from rensou.view.trends import Trends


class View:
    """Not thread-safe while it changes. Any number of threads may read it between changes.

    The change logs of the two worker services may be applied in any order relative to each other.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.users = StringInterner()
        self.pages = Int64Interner()
        """Its keys are the pages' hashes."""
        self.saves, self.reads = Interactions(), Interactions()
        self.clusters = Clusters(self.users)
        self.catalog = Catalog(self.saves, self.reads)
        # No component refers back to the view, so reference counting frees a replaced one.
        self.bookmarks = Bookmarks(self.saves)
        self.texts = Texts(self.users, self.bookmarks.is_shareable, settings.key_sentences)
        self.dismissed_pages: dict[int, set[int]] = defaultdict(set)
        self.trends = Trends(self.pages, self.catalog, self.saves, self.reads)
        self.latest_event_time = 0.0
        self.journal: BookmarkJournal | None = None
        """While it is set, changes to bookmarks are appended to it."""
        self._display = Display(self.saves, self.users, self.bookmarks, self.texts)

    def get_urls_and_titles(self, pages: Ids) -> list[tuple[str, str | None]]:
        """Return the URL and title that are displayed for each of the public `pages`."""
        listings = self.catalog.listings
        return [self._display.get_url_and_title(p, listings.get(p)) for p in pages.tolist()]

    def count_totals(self) -> dict[str, int]:
        """Return the operator's statistics, which include private data."""
        saves, reads, page_count = self.saves, self.reads, len(self.pages)
        is_listed = self.catalog.listing_times[:page_count] >= 0
        user_counts = saves.user_counts[:page_count] + reads.user_counts[:page_count]
        return {
            "users": int(np.count_nonzero(saves.all_pages.lengths + reads.all_pages.lengths)),
            "pages": int(np.count_nonzero((user_counts > 0) | is_listed)),
            "public_pages": int(np.count_nonzero(self.catalog.is_public)),
            "pages_with_text": self.texts.corpus.page_count,
            "bookmarks": saves.all_pages.item_count,
            "clusters": int(np.count_nonzero(self.clusters.all_pages.lengths)),
            "views": reads.all_pages.item_count,
        }

    def list_nearly_full_tables(self) -> list[PostingLists | Int64Interner]:
        """Return the large tables that `apply_records` would soon resize while queries wait."""
        components = self, self.saves, self.reads, self.clusters, self.texts.corpus.weights
        values = (value for component in components for value in vars(component).values())
        return [
            v for v in values if isinstance(v, (PostingLists, Int64Interner)) and v.needs_resize
        ]

    def apply_records(self, service: str, changes: Iterable[Record]) -> None:
        """Apply records from one worker service. Call `texts.update_documents` afterwards."""
        records_by_type: dict[type, list[Any]] = defaultdict(list)
        for record in changes:
            if type(record) is Erasure:
                self._apply_by_type(records_by_type)
                records_by_type.clear()
                self._erase_user(service, record.user)
            else:
                records_by_type[type(record)].append(record)
        self._apply_by_type(records_by_type)

    def _apply_by_type(self, records_by_type: dict[type, list[Any]]) -> None:
        """The types are independent of each other's order. Of one subject the last record wins."""
        if blocks := records_by_type.get(Block):
            self._apply_blocks(blocks)
        if bookmarks := records_by_type.get(Bookmark):
            self._apply_bookmarks(bookmarks)
        if visits := records_by_type.get(Visit):
            times = np.array([visit.time for visit in visits])
            first_times = np.fromiter(map(records.get_first_time, visits), np.float64)
            self._apply_visits(
                self._intern_users(visits), self._intern_urls(visits), times, first_times
            )
        if listings := records_by_type.get(PageRecord):
            self.catalog.set_listings(self._intern_urls(listings), listings)
        if dismissals := records_by_type.get(Dismissal):
            users, pages = self._intern_users(dismissals), self._intern_urls(dismissals)
            for user, page in zip(users.tolist(), pages.tolist(), strict=True):
                self.dismissed_pages[user].add(page)
        if texts := records_by_type.get(TextRecord):
            self._apply_texts(texts)

    def _apply_texts(self, texts: list[TextRecord]) -> None:
        pages = self._intern_pages(texts)
        users = [self.users[text.user] if text.user else EVERYONE for text in texts]
        self._reserve_rows()
        for user, page, text in zip(users, pages.tolist(), texts, strict=True):
            self.texts.set_text(user, page, text)
        is_title = np.array(
            [t.part is TextPart.TITLE and t.source is TextSource.BOOKMARK for t in texts]
        )
        self._display.update_text_titles(np.array(users, np.int32)[is_title], pages[is_title])

    def _intern_users(self, changes: Sequence[Any]) -> Ids:
        users = self.users.get_or_assign_ids(map(attrgetter("user"), changes))
        self._reserve_rows()
        return users

    def _intern_pages(self, changes: Sequence[Any]) -> Ids:
        hashes = np.fromiter(map(attrgetter("page"), changes), np.int64)
        pages = self.pages.get_or_assign_ids(hashes)
        self._reserve_rows()
        return pages

    def _intern_urls(self, changes: Sequence[Any]) -> Ids:
        """Like `_intern_pages`, for events with a URL and a time."""
        pages = self._intern_pages(changes)
        self.catalog.assign_hosts(pages, [record.url for record in changes])
        latest_time = max(map(attrgetter("time"), changes), default=0)
        self.latest_event_time = max(self.latest_event_time, latest_time)
        return pages

    def _reserve_rows(self) -> None:
        """Give every array a row for each user and page."""
        self.users.update_hashes()
        user_count, page_count, bookmarks = len(self.users), len(self.pages), self.bookmarks
        if user_count > len(bookmarks.is_user_blocked) or page_count > len(self.catalog.is_public):
            bookmarks.is_user_blocked = ensure_capacity(bookmarks.is_user_blocked, user_count)
            self.saves.reserve_rows(user_count, page_count)
            self.reads.reserve_rows(user_count, page_count)
            self.clusters.reserve_rows(page_count)
            self.catalog.reserve_rows(page_count)
            self.texts.reserve_rows(page_count)

    def _apply_bookmarks(self, bookmarks: list[Bookmark]) -> None:
        users, pages = self._intern_users(bookmarks), self._intern_urls(bookmarks)
        last_indexes, old = self.saves.get_pair_states(users, pages)
        bookmarks = [bookmarks[index] for index in last_indexes.tolist()]
        is_present = np.array([bool(bookmark.url) for bookmark in bookmarks], np.bool_)
        is_private = np.array([bookmark.private for bookmark in bookmarks], np.bool_)
        is_private |= self.bookmarks.is_user_blocked[old.users]
        new = old._replace(is_present=is_present, is_shared=is_present & ~is_private)
        times = np.fromiter(map(attrgetter("time"), bookmarks), np.float64)
        self.saves.replace_pairs(old, new, times, times, self.pages.keys)

        pair_ids = old.pair_ids.tolist()
        if old.is_present.any():
            replaced = map(self.bookmarks.get_by_pair, pair_ids)
            self._update_clusters(old, [record.tags if record else () for record in replaced], -1)
        self._update_clusters(new, [bookmark.tags for bookmark in bookmarks], 1)
        self.bookmarks.store_records(pair_ids, bookmarks)
        self._display.update_bookmarks(new, bookmarks)
        self.catalog.update_flags(new.pages)
        self.texts.invalidate_sharing(new.users, new.pages)

    def _update_clusters(self, pairs: PairStates, tags: list[tuple[str, ...]], sign: int) -> None:
        clusters, tagged_pages = self.clusters.update_tag_assignments(pairs, tags, sign)
        if journal := self.journal:
            users, pages = pairs.users[pairs.is_shared], pairs.pages[pairs.is_shared]
            journal.shared_saves.append(build_changes(users, pages, sign))
            journal.shared_tags.append(build_changes(clusters, tagged_pages, sign))
            journal.users.update(pairs.users.tolist())
            journal.bookmark_count += len(tags)

    def _apply_visits(
        self, users: Ids, pages: Ids, times: Float64Array, first_times: Float64Array
    ) -> None:
        """A time of `NEVER` removes the visit."""
        last_indexes, old = self.reads.get_pair_states(users, pages)
        is_present = times[last_indexes] != records.NEVER
        is_blocked = self.bookmarks.is_user_blocked[old.users]
        new = old._replace(is_present=is_present, is_shared=is_present & ~is_blocked)
        self.reads.replace_pairs(
            old, new, times[last_indexes], first_times[last_indexes], self.pages.keys
        )
        self.catalog.update_flags(new.pages)

    def _apply_blocks(self, blocks: list[Block]) -> None:
        page_blocks = [block for block in blocks if block.url]
        self.catalog.assign_hosts(
            self._intern_pages(page_blocks), [block.url for block in page_blocks]
        )
        self.catalog.set_blocks(blocks, self.pages)
        user_blocks = [block for block in blocks if block.user]
        users = self._intern_users(user_blocks).tolist()
        for user, block in dict(zip(users, user_blocks, strict=True)).items():
            if self.bookmarks.is_user_blocked[user] != block.active:
                # A blocked user's records are applied again, as if they were all private.
                self.bookmarks.is_user_blocked[user] = block.active
                pages = self.saves.all_pages[user].tolist()
                if bookmarks := [b for p in pages if (b := self.bookmarks.get_by_page(user, p))]:
                    self._apply_bookmarks(bookmarks)
                self._replace_user_visits(user, self.reads.all_pages.get_times(user))

    def _replace_user_visits(self, user: int, times: Float64Array) -> None:
        pages = self.reads.all_pages[user]
        first_times = self.reads.first_times[self.reads.pairs.find_ids(pack_pair(user, pages))]
        self._apply_visits(np.full(len(pages), user, np.int32), pages, times, first_times)

    def _erase_user(self, service: str, name: str) -> None:
        user = self.users.find_id(name)
        if user >= 0 and service == CLUSTER_STATS:
            if page_hashes := self.pages.keys[self.saves.all_pages[user]].tolist():
                self._apply_bookmarks([Bookmark(name, page, 0) for page in page_hashes])
            self._apply_blocks([Block(0, False, name)])
            self.dismissed_pages.pop(user, None)
            if self.journal:
                self.journal.has_erasure = True
        elif user >= 0:
            self._replace_user_visits(user, np.full(len(self.reads.all_pages[user]), records.NEVER))
            self.texts.erase_user(user)
            pages = self.saves.all_pages[user]
            self._display.update_text_titles(np.full(len(pages), user, np.int32), pages)
