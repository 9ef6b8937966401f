"""The history that training may use: shared records only, in order of time, and bounded in size."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from rensou.errors import InvalidError
from rensou.names import is_private_tag
from rensou.store.records import Block, Bookmark, PageRecord, Record, TextRecord, TextSource, Visit
from rensou.urls import extract_host
from rensou.view.catalog import MIN_READERS

MAX_INTERACTIONS = 1_000_000
MAX_LISTINGS = 100_000

Interaction = Bookmark | Visit


class History(NamedTuple):
    events: list[Interaction | PageRecord]
    """Oldest first. A repeated view or `page` event is here with its first and its latest time."""
    blocks: list[Block]
    texts: list[TextRecord]


def collect_history(scan_records: Callable[[], Iterable[Record]]) -> History:
    """Return the latest shared part of the records. `scan_records` is called twice.

    That is public bookmarks without private tags, views of public pages with `MIN_READERS`
    readers, `page` events and public text, all without blocked users.
    """
    interactions: list[Interaction] = []
    listings: list[PageRecord] = []
    blocks: list[Block] = []
    for record in scan_records():
        if isinstance(record, Visit) or (isinstance(record, Bookmark) and record.public):
            interactions.append(record)
            if len(interactions) > 1.25 * MAX_INTERACTIONS:
                _keep_latest(interactions, MAX_INTERACTIONS)
        elif isinstance(record, PageRecord):
            listings.append(record)
            if len(listings) > 2 * MAX_LISTINGS:
                _keep_latest(listings, MAX_LISTINGS)
        elif isinstance(record, Block) and record.active:
            blocks.append(record)
    _keep_latest(interactions, MAX_INTERACTIONS)
    _keep_latest(listings, MAX_LISTINGS)

    is_valid_url = cache(_is_valid_url)
    blocked_users = {block.user for block in blocks}
    interactions = [r for r in interactions if r.user not in blocked_users and is_valid_url(r.url)]
    listings = [record for record in listings if is_valid_url(record.url)]
    bookmarks = {
        (r.user, r.page): _drop_private_tags(r) for r in interactions if type(r) is Bookmark
    }
    visits = {(r.user, r.page): r for r in interactions if type(r) is Visit}
    listed_pages = {record.page for record in listings}
    public_pages = listed_pages | {page for _, page in bookmarks}
    reader_counts = Counter(page for _, page in visits if page in public_pages)
    repeatable: list[PageRecord | Visit] = [
        *listings,
        *(r for r in visits.values() if reader_counts[r.page] >= MIN_READERS),
    ]
    first_events = [replace(r, time=r.first_time) for r in repeatable if 0 <= r.first_time < r.time]
    events: list[Interaction | PageRecord] = [*bookmarks.values(), *repeatable, *first_events]
    events.sort(key=_get_sort_key)

    def is_shared_text(text: TextRecord) -> bool:
        if text.source is TextSource.BOOKMARK and (
            bookmark := bookmarks.get((text.user, text.page))
        ):
            return bookmark.is_text_public(text.time, text.private)
        return text.source is TextSource.PAGE and text.page in listed_pages

    texts = [r for r in scan_records() if isinstance(r, TextRecord) and is_shared_text(r)]
    return History(
        events, [block for block in blocks if not block.url or is_valid_url(block.url)], texts
    )


def _get_sort_key(record: Interaction | PageRecord) -> tuple[float, str, int, bool]:
    """At equal times a listing comes first. The order is the same for any number of partitions."""
    return record.time, getattr(record, "user", ""), record.page, type(record) is Bookmark


def _keep_latest[R: Interaction | PageRecord](records: list[R], count: int) -> None:
    if len(records) > count:
        records.sort(key=attrgetter("time"))
        del records[:-count]


def _drop_private_tags(bookmark: Bookmark) -> Bookmark:
    if any(map(is_private_tag, bookmark.tags)):
        return replace(bookmark, tags=tuple(t for t in bookmark.tags if not is_private_tag(t)))
    return bookmark


def _is_valid_url(url: str) -> bool:
    """Format 1 could store a URL that no view can apply."""
    try:
        extract_host(url)
    except InvalidError:
        return False
    return True
