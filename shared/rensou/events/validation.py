"""Normalisation and validation of all events.

An event that passes can be stored, loaded, exported and replayed.
"""

from typing import NamedTuple, Self, get_args

import msgspec

from rensou.errors import InvalidError
from rensou.events import wire
from rensou.events.validated import Event, TimestampSource
from rensou.formats import FORMAT
from rensou.names import MAX_STORED_TAG_LENGTH, parse_tag, parse_user
from rensou.redaction import has_identifying_credential, redact_url
from rensou.store.tombstones import Tombstone
from rensou.times import UNDATED, parse_time
from rensou.titles import normalize_title
from rensou.urls import MAX_STORED_URL_LENGTH, MAX_URL_LENGTH, parse_host, parse_url

EVENT_TYPES: dict[type[wire.WireEvent], str] = {
    event_class: event_class.__struct_config__.tag for event_class in get_args(wire.AnyWireEvent)
}


class Arrival(NamedTuple):
    """The time and the mode in which a batch of events reached ingest."""

    now: float
    default_time: float
    timestamp_source: TimestampSource
    """The timestamp source of events that receive `default_time`."""
    is_operator: bool = False
    """Only the operator may restore an export's arrival stamps, and values above current limits."""

    @classmethod
    def from_timestamp(cls, now: float, replayed: bool = False, is_operator: bool = False) -> Self:
        source = TimestampSource.REPLAYED if replayed else TimestampSource.ARRIVAL
        return cls(now, round(now, 6), source, is_operator)


def validate_event(wire_event: wire.AnyWireEvent, arrival: Arrival, stamp: int) -> Event:
    """Return `wire_event` normalised, with the arrival stamp `stamp`, or raise `InvalidError`."""
    if wire_event.format and wire_event.format > FORMAT:
        raise InvalidError(
            f"format: {wire_event.format} is newer than this Rensou reads; upgrade it"
        )
    event = _create_event(wire_event, arrival)
    is_restored = arrival.is_operator and wire_event.format is not None

    if isinstance(wire_event, wire.ContentEvent):
        _add_content(event, wire_event, is_restored)
        event.arrival = stamp
        if is_restored and (wire_event.arrival_stamp is not None or wire_event.format == 1):
            event.arrival = wire_event.arrival_stamp or 0
    elif isinstance(wire_event, wire.Block):
        if (wire_event.url, wire_event.host, wire_event.user).count(None) != 2:
            raise InvalidError("url, host, user: exactly one is required")
        if wire_event.host is not None:
            event.host = parse_host(wire_event.host)
    elif isinstance(wire_event, wire.Unbookmark) and wire_event.url is None:
        if wire_event.page_hash is None:
            raise InvalidError("url: is required")
        event.page = int.from_bytes(bytes.fromhex(wire_event.page_hash), signed=True)
        event.private = wire_event.was_private or None
    elif isinstance(wire_event, wire.Erasure):
        event.record = _encode_erasure(wire_event)
    if (user := getattr(wire_event, "user", None)) is not None:
        event.user = parse_user(user)
    if (url := getattr(wire_event, "url", None)) is not None:
        # Every URL that format 1 stored must remain restorable and removable.
        is_stored = is_restored or event.type in ("unbookmark", "unblock")
        event.url, event.page = parse_url(
            url, "url", MAX_STORED_URL_LENGTH if is_stored else MAX_URL_LENGTH
        )
    if event.type == "page" and not is_restored and has_identifying_credential(event.url, True):
        # The page is recommended under its redacted URL, and the credential is never stored.
        event.url, event.page = parse_url(redact_url(event.url, is_listed=True))
    return event


def _create_event(wire_event: wire.AnyWireEvent, arrival: Arrival) -> Event:
    """Return an event with only the type and the time of `wire_event`."""
    event_type, replayed = (
        EVENT_TYPES[type(wire_event)],
        arrival.timestamp_source is TimestampSource.REPLAYED,
    )
    time = UNDATED if wire_event.time is None else parse_time(wire_event.time)
    # From a client, 0 means unset. It means "older than every event" only in Rensou's own output.
    if time == UNDATED and (wire_event.time is None or wire_event.format is None):
        return Event(event_type, arrival.default_time, arrival.timestamp_source, replayed=replayed)
    if time > arrival.now:
        # A future timestamp would supersede every later edit and removal.
        return Event(event_type, round(arrival.now, 6), replayed=replayed, future_time=time)
    return Event(event_type, time, replayed=replayed)


def _add_content(event: Event, wire_event: wire.ContentEvent, is_restored: bool) -> None:
    if wire_event.title:
        event.title = normalize_title(wire_event.title) or None
    event.text, event.html, event.words = (
        wire_event.text or None,
        wire_event.html or None,
        wire_event.words,
    )
    private = getattr(wire_event, "private", None)
    if event.type != "page":
        event.private = private
    elif private:
        raise InvalidError(
            "private: a page is offered to every user, and an audience cannot be set yet; "
            "send a private bookmark instead"
        )
    if tags := getattr(wire_event, "tags", None):
        tag_parser = _parse_stored_tag if is_restored else parse_tag
        event.tags = tuple(dict.fromkeys(filter(None, map(tag_parser, tags))))


def _parse_stored_tag(tag: str | int) -> str:
    return parse_tag(tag, max_length=MAX_STORED_TAG_LENGTH)


def _encode_erasure(wire_event: wire.Erasure) -> bytes:
    if not isinstance(wire_event.time, float) or wire_event.time < 0 or wire_event.time > 1e11:
        raise InvalidError("time: an erasure requires Unix seconds, as written in its export")
    fields = {name: getattr(wire_event, name) for name in Tombstone.__struct_fields__}
    return msgspec.json.encode([wire_event.user_hash, Tombstone(**fields)])
