"""Applies bookmark, page, dismiss and block events to records, with last-write-wins by time."""

from collections.abc import Sequence
from copy import copy

from rensou.events.validated import Event
from rensou.store.records import (
    NEVER,
    Block,
    Bookmark,
    Dismissal,
    PageRecord,
    build_record_field,
    merge_first_time,
)
from rensou.urls import compute_hash64
from rensou.worker.fold import NO_SLOT, RecordsByField

_RECORD_KIND_BY_EVENT_TYPE = {"bookmark": "b", "unbookmark": "b", "page": "p", "dismiss": "d"}


class BookmarkFold:
    def get_fields(self, event: Event) -> Sequence[bytes]:
        if kind := _RECORD_KIND_BY_EVENT_TYPE.get(event.type):
            return (build_record_field(kind, event.page),)
        if event.type in ("block", "unblock"):
            return (
                build_record_field("h", compute_hash64(event.host))
                if event.host
                else build_record_field("x", event.page),
            )
        return ()

    def apply_event(self, event: Event, fields: Sequence[bytes], records: RecordsByField) -> None:
        field = fields[0]
        old_record = records.get(field)
        if event.type in ("bookmark", "unbookmark"):
            bookmark = (
                copy(old_record)
                if isinstance(old_record, Bookmark)
                else Bookmark(event.user, event.page, NO_SLOT)
            )
            records[field] = (
                _apply_bookmark(bookmark, event)
                if event.type == "bookmark"
                else _apply_unbookmark(bookmark, event)
            )
        elif event.type == "page":
            page_record = (
                copy(old_record)
                if isinstance(old_record, PageRecord)
                else PageRecord(event.page, NEVER, "")
            )
            records[field] = _apply_page(page_record, event)
        elif event.time >= getattr(old_record, "time", NEVER):
            if event.type == "dismiss":
                records[field] = Dismissal(event.user, event.page, event.time, event.url)
            else:
                active = event.type == "block"
                records[field] = Block(
                    event.time, active, event.user, event.host, event.page, event.url
                )

    def is_superseded(self, event: Event, fields: Sequence[bytes], records: RecordsByField) -> bool:
        return event.time < getattr(records.get(fields[0]), "time", NEVER)


def _apply_bookmark(bookmark: Bookmark, event: Event) -> Bookmark:
    displayed_fields = bookmark.url, bookmark.title, bookmark.private
    # Tags, privacy and title each have their own time, since an event may omit the last two.
    if event.time >= bookmark.time:
        bookmark.time, bookmark.url, bookmark.tags = event.time, event.url, event.tags
    _set_privacy(bookmark, event)
    if event.title and event.time >= max(bookmark.title_time, bookmark.removal_time):
        bookmark.title, bookmark.title_time = event.title, event.time
        bookmark.title_private = event.private
    if bookmark.url and displayed_fields != (bookmark.url, bookmark.title, bookmark.private):
        bookmark.arrival = max(bookmark.arrival, event.arrival)
    return bookmark


def _apply_unbookmark(bookmark: Bookmark, event: Event) -> Bookmark:
    if event.time >= bookmark.time:
        bookmark.time, bookmark.url, bookmark.tags = event.time, "", ()
        bookmark.arrival = 0
    _set_privacy(bookmark, event)
    bookmark.removal_time = max(bookmark.removal_time, event.time)
    if event.time >= bookmark.title_time:
        bookmark.title, bookmark.title_time, bookmark.title_private = None, NEVER, None
    return bookmark


def _set_privacy(bookmark: Bookmark, event: Event) -> None:
    if event.private is not None:
        bookmark.was_private |= event.private
        if event.time >= bookmark.privacy_time:
            bookmark.private, bookmark.privacy_time = event.private, event.time


def _apply_page(page_record: PageRecord, event: Event) -> PageRecord:
    page_record.first_time = merge_first_time(page_record, event.time)
    if event.time >= page_record.time:
        page_record.time, page_record.url = event.time, event.url
    if event.title and event.time >= page_record.title_time:
        page_record.title, page_record.title_time = event.title, event.time
    return page_record
