"""Applies view and text events to the records from which word graphs are built."""

from collections.abc import Sequence

from msgspec.structs import replace

from rensou.events.validated import Event
from rensou.store.records import (
    NEVER,
    Record,
    TextPart,
    TextRecord,
    TextSource,
    Visit,
    build_record_field,
    merge_first_time,
)
from rensou.text.content import NO_WORDS, tokenize_content, tokenize_text
from rensou.worker.fold import RecordsByField

_SOURCE_BY_EVENT_TYPE = {
    "page": TextSource.PAGE,
    "bookmark": TextSource.BOOKMARK,
    "text": TextSource.BOOKMARK,
    "unbookmark": TextSource.BOOKMARK,
    "view": TextSource.VIEW,
}


class TextFold:
    """Stores text and visits. An event's fields are title, body and, for a view, visit."""

    def get_fields(self, event: Event) -> Sequence[bytes]:
        fields = []
        has_body = event.text or event.html or event.words
        if event.title or event.html_title or has_body or event.type == "unbookmark":
            source = _SOURCE_BY_EVENT_TYPE[event.type]
            fields += [build_record_field(f"t{source:d}{part:d}", event.page) for part in TextPart]
        if event.type == "view":
            fields.append(build_record_field("v", event.page))
        return fields

    def apply_event(self, event: Event, fields: Sequence[bytes], records: RecordsByField) -> None:
        is_latest = [event.time >= getattr(records.get(field), "time", NEVER) for field in fields]
        if len(fields) > 1 and any(is_latest[:2]):
            for part, text_record in _build_text_records(event):
                if is_latest[part]:
                    text_record.arrival = _get_arrival(
                        records.get(fields[part]), text_record, event
                    )
                    records[fields[part]] = text_record
        if event.type == "view":
            visit = Visit(event.user, event.page, event.time, event.url)
            if isinstance(old_visit := records.get(fields[-1]), Visit):
                first_time = merge_first_time(old_visit, event.time)
                visit = replace(visit if is_latest[-1] else old_visit, first_time=first_time)
            records[fields[-1]] = visit

    def is_superseded(self, event: Event, fields: Sequence[bytes], records: RecordsByField) -> bool:
        """Return whether `event` is a `text` event that a newer edit superseded.

        cluster-stats reports the other edits, and a view is not an edit.
        """
        times = [getattr(records.get(field), "time", NEVER) for field in fields]
        return event.type == "text" and event.time not in times and max(times) > event.time


def _get_arrival(old_record: Record | None, new_record: TextRecord, event: Event) -> int:
    """Return the arrival stamp of `old_record` if the content is unchanged, else of `event`."""
    if isinstance(old_record, TextRecord) and (
        old_record.words,
        old_record.private,
        old_record.raw,
    ) == (
        new_record.words,
        new_record.private,
        new_record.raw,
    ):
        return old_record.arrival
    return event.arrival


def _build_text_records(event: Event) -> list[tuple[TextPart, TextRecord]]:
    def build_text_record(
        part: TextPart, words: str, raw: str | None = None
    ) -> tuple[TextPart, TextRecord]:
        source = _SOURCE_BY_EVENT_TYPE[event.type]
        return part, TextRecord(
            event.user, event.page, source, part, event.time, words, event.private, raw
        )

    if event.type == "unbookmark":
        return [build_text_record(part, "") for part in TextPart]
    words, html_title = tokenize_content(event.words, event.text, event.html)
    title = event.title or event.html_title or html_title
    text_records = [build_text_record(TextPart.TITLE, tokenize_text(title), title)] if title else []
    if words:
        text_records.append(build_text_record(TextPart.BODY, "" if words == NO_WORDS else words))
    return text_records
