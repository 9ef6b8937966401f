"""Converts stored records to events that reproduce the same results on an empty server."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from html import escape
from itertools import batched, chain

from rensou.errors import InvalidError
from rensou.events.validated import Event
from rensou.store.records import (
    NEVER,
    Block,
    Bookmark,
    Dismissal,
    PageRecord,
    Record,
    TextPart,
    TextRecord,
    TextSource,
    Visit,
)
from rensou.urls import extract_host, parse_host

_SORT_RUN_LENGTH = 2000
# A whitespace-only value removes a stored text. An empty string would count as omitted.
_BLANK_WORDS = " "


def convert_to_events(records: list[Record]) -> Iterator[Event]:
    """Return the events for `records`, which must include both services' records of each owner."""
    text_records: dict[tuple[str, int, TextSource], list[TextRecord]] = defaultdict(list)
    bookmarks = {
        (record.user, record.page): record for record in records if isinstance(record, Bookmark)
    }
    for record in records:
        if isinstance(record, TextRecord) and _is_exported(record, bookmarks):
            text_records[record.user, record.page, record.source].append(record)

    def get_text_records(
        record: Bookmark | PageRecord | Visit, source: TextSource
    ) -> list[TextRecord]:
        user = "" if isinstance(record, PageRecord) else record.user
        return text_records.get((user, record.page, source), [])

    groups: list[list[Event]] = []
    for record in filter(_is_replayable, records):
        group_count = len(groups)
        match record:
            case Bookmark():
                texts = get_text_records(record, TextSource.BOOKMARK)
                events = _convert_bookmark(record, texts) if record.url else []
                groups.append([*_convert_removal(record), *events])
            case PageRecord():
                groups.append(
                    _convert_page_record(record, get_text_records(record, TextSource.PAGE))
                )
            case Visit(user=user, page=page, url=url):
                events = _convert_text_records(
                    "view", url, get_text_records(record, TextSource.VIEW)
                )
                groups.append(
                    _merge_events([*events, Event("view", record.time, user=user, url=url)])
                )
                bookmark = bookmarks.get((user, page))
                if not (bookmark and bookmark.url):
                    # The text of an unbookmarked page still represents it in the user's graph.
                    for text in _convert_text_records(
                        "text", url, get_text_records(record, TextSource.BOOKMARK)
                    ):
                        text.private = True if bookmark and bookmark.was_private else text.private
                        groups[-1].insert(0, text)
            case Dismissal():
                groups.append([Event("dismiss", record.time, user=record.user, url=record.url)])
            case Block(user=user, url=url, host=host):
                event_type = "block" if record.active else "unblock"
                groups.append([Event(event_type, record.time, user=user, url=url, host=host)])
        if isinstance(record, PageRecord | Visit) and record.first_time != NEVER:
            _prepend_first_event(groups[group_count], record)
    # One long sort would hold the GIL, and so delay every query.
    runs = [
        sorted(run, key=_get_sort_key) for run in batched(groups, _SORT_RUN_LENGTH, strict=False)
    ]
    return chain.from_iterable(heapq.merge(*runs, key=_get_sort_key))


def _prepend_first_event(events: list[Event], record: PageRecord | Visit) -> None:
    """Add the earliest `view` or `page` event, unless one of `events` already has its time."""
    event_type, user = ("view", record.user) if isinstance(record, Visit) else ("page", "")
    if not any((event.type, event.time) == (event_type, record.first_time) for event in events):
        events.insert(0, Event(event_type, record.first_time, user=user, url=record.url))


def _is_exported(text_record: TextRecord, bookmarks: dict[tuple[str, int], Bookmark]) -> bool:
    """Return whether to export `text_record`.

    An empty body is exported to override older text, unless the bookmark's removal already does.
    """
    if text_record.words or text_record.raw:
        return True
    bookmark = bookmarks.get((text_record.user, text_record.page))
    removal_time = (
        bookmark.removal_time if bookmark and text_record.source is TextSource.BOOKMARK else NEVER
    )
    return text_record.part is TextPart.BODY and text_record.time > removal_time


def _is_replayable(record: Record) -> bool:
    """Return false for the unparsable URLs and unmatchable hosts that format 1 could store."""
    try:
        if url := getattr(record, "url", ""):
            extract_host(url)
        if isinstance(record, Block) and record.host:
            parse_host(record.host)
    except InvalidError:
        return False
    return True


def _get_sort_key(group: list[Event]) -> tuple[str, bool, float, str, int, str, str]:
    """Return a key that sorts removals first, so that they lose a tie with later text."""
    event = group[-1]
    is_kept = event.type != "unbookmark"
    return event.user, is_kept, event.time, event.url, event.page, event.host, event.type


def _convert_text_records(event_type: str, url: str, text_records: list[TextRecord]) -> list[Event]:
    events = []
    for text_record in sorted(text_records, key=lambda text_record: text_record.part):
        event = Event(
            event_type,
            text_record.time,
            user=text_record.user,
            url=url,
            private=text_record.private,
        )
        if text_record.part is TextPart.TITLE:
            event.title = text_record.raw
        else:
            event.words = text_record.words or _BLANK_WORDS
        if text_record.source is TextSource.BOOKMARK:
            event.arrival = text_record.arrival
        events.append(event)
    return events


def _convert_page_record(page_record: PageRecord, text_records: list[TextRecord]) -> list[Event]:
    url, texts = page_record.url, _convert_text_records("page", page_record.url, text_records)
    events = (
        [Event("page", page_record.title_time, url=url, title=page_record.title)]
        if page_record.title
        else []
    )
    if texts and texts[0].title:
        title = texts.pop(0)
        if (title.title, title.time) != (page_record.title, page_record.title_time):
            # A title from HTML is indexed as words and does not replace an explicit title.
            html = f"<html><head><title>{escape(title.title or '')}</title></head></html>"
            events.append(Event("page", title.time, url=url, html=html))
            return [*events, *_merge_events([*texts, Event("page", page_record.time, url=url)])]
    return _merge_events([*events, *texts, Event("page", page_record.time, url=url)])


def _convert_removal(bookmark: Bookmark) -> list[Event]:
    """Return the `unbookmark` event, if any. It keeps a bookmark private if saved again."""
    if bookmark.removal_time == NEVER:
        return []
    private = True if bookmark.private and not bookmark.url else None
    time, user, page = bookmark.removal_time, bookmark.user, bookmark.page
    return [Event("unbookmark", time, user=user, page=page, private=private)]


def _convert_bookmark(bookmark: Bookmark, text_records: list[TextRecord]) -> list[Event]:
    """Return the events for `bookmark` and its text.

    Each text has an explicit `private` value, because the export omits the history that set it.
    """

    def create_event(time: float, private: bool, title: str | None = None) -> Event:
        event = Event("bookmark", time, user=bookmark.user, url=bookmark.url, tags=bookmark.tags)
        event.private, event.title, event.arrival = private, title, bookmark.arrival
        return event

    events = [create_event(bookmark.time, bookmark.private)]
    if bookmark.title:
        is_title_private = not bookmark.is_text_public(bookmark.title_time, bookmark.title_private)
        events = _merge_events(
            [create_event(bookmark.title_time, is_title_private, bookmark.title), *events]
        )
    leading_events, trailing_events = [], []
    for text in _convert_text_records("text", bookmark.url, text_records):
        text.private = not bookmark.is_text_public(text.time, text.private)
        matching_event = next(
            (event for event in events if _get_merge_key(event)[1:] == _get_merge_key(text)[1:]),
            None,
        )
        if matching_event and text.words:
            matching_event.words = text.words
        elif not text.title or (text.title, text.private) != (events[0].title, events[0].private):
            # It must come last to win a tie with the title of a `bookmark` event.
            trailing_events.append(text)
        elif matching_event is not events[0]:
            # Of two equal titles, the first sets the arrival stamp.
            leading_events.append(text)
    return [*leading_events, *events, *_merge_events(trailing_events)]


def _get_merge_key(event: Event) -> tuple[str, float, bool | None, int]:
    return event.type, event.time, event.private, event.arrival


def _merge_events(events: list[Event]) -> list[Event]:
    """Merge the events that differ only in `title` and `words`."""
    merged: dict[tuple[str, float, bool | None, int], Event] = {}
    for event in events:
        if earlier_event := merged.pop(_get_merge_key(event), None):
            event.title = event.title or earlier_event.title
            event.words = event.words or earlier_event.words
        merged[_get_merge_key(event)] = event
    return list(merged.values())
