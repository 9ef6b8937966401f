"""Parsing of JSON into validated events, with one error for each rejected event."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cache, lru_cache
from itertools import islice
from typing import NamedTuple

import msgspec

from rensou.errors import InvalidError, TooLargeError
from rensou.events import wire
from rensou.events.arrivals import reserve_arrival_stamps
from rensou.events.log_files import MAX_EVENT_BYTES, remove_byte_order_mark
from rensou.events.validated import Event
from rensou.events.validation import EVENT_TYPES, Arrival, validate_event
from rensou.json_depth import check_json_depth

MAX_EVENTS = 10_000
MAX_BODY_BYTES = 32 * 2**20

Json = bytes | msgspec.Raw

_FIELDS = {
    name: ("type", *event_class.__struct_fields__) for event_class, name in EVENT_TYPES.items()
}
_FIELD_LETTERS = {
    name: [(field, set(field)) for field in fields if field not in {"id", *wire.EXPORT_FIELDS}]
    for name, fields in _FIELDS.items()
}
_LINE = re.compile(rb"\S[^\n]*")
_decode_wire_event = msgspec.json.Decoder(wire.AnyWireEvent).decode
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_string = msgspec.json.Decoder(str).decode
_decode_raw = msgspec.json.Decoder(msgspec.Raw).decode


class Rejection(NamedTuple):
    position: int
    error: str


def split_body(body: bytes) -> Sequence[Json]:
    """Split `body` (one JSON object, an array or JSON Lines) into undecoded events."""
    body = remove_byte_order_mark(body).strip()
    raw_events: Sequence[Json]
    try:
        raw_events = _split_array(body) if body.startswith(b"[") else [_decode_raw(body)]
    except (msgspec.DecodeError, RecursionError) as error:
        if _is_array_start(body):
            check_json_depth(body, "body")
            raise InvalidError(f"body: {error}") from None
        raw_events = [line[0] for line in islice(_LINE.finditer(body), MAX_EVENTS + 1)]
    if len(raw_events) > MAX_EVENTS:
        raise TooLargeError(f"body: more than {MAX_EVENTS:,} events; split them across requests")
    return raw_events


def _is_array_start(body: bytes) -> bool:
    """Return whether `body` starts a JSON array, rather than JSON Lines with a bad first line."""
    first_line, _, remainder = body.partition(b"\n")
    is_continued = first_line.rstrip().endswith(
        (b"[", b"{", b",")
    ) or not remainder.lstrip().startswith(b"{")
    return first_line.startswith(b"[") and is_continued


def _split_array(body: bytes) -> Sequence[Json]:
    """Split a JSON array, keeping at most `MAX_EVENTS + 1` values if it may be very long.

    A list of millions of small values would use many times the memory of `body`.
    """
    if body.count(b",") < 50 * MAX_EVENTS:
        return _decode_array(body)
    array_prefix = msgspec.json.decode(body, type=_build_array_prefix_type())
    return [value for value in msgspec.structs.astuple(array_prefix) if len(value)]


@cache
def _build_array_prefix_type() -> type[msgspec.Struct]:
    """Return a struct type that decodes the first `MAX_EVENTS + 1` array values and skips
    the rest.
    """
    fields = [(f"item{index}", msgspec.Raw, msgspec.Raw()) for index in range(MAX_EVENTS + 1)]
    return msgspec.defstruct("FirstValues", fields, array_like=True)


def parse_events(
    raw_events: Sequence[Json], arrival: Arrival, start_index: int = 0
) -> tuple[list[Event], list[Rejection]]:
    """Return the valid events and the rejections, which are indexed from `start_index`."""
    events, rejections = [], []
    stamps = reserve_arrival_stamps(len(raw_events))
    for index, raw_event in enumerate(raw_events, start_index):
        try:
            events.append(
                validate_event(_decode_event(raw_event), arrival, stamps[index - start_index])
            )
        except InvalidError as error:
            rejections.append(Rejection(index, str(error)))
    return events, rejections


def _decode_event(raw_event: Json) -> wire.AnyWireEvent:
    if len(raw_event) > MAX_EVENT_BYTES:
        raise InvalidError(f"event: larger than {MAX_EVENT_BYTES >> 20} MiB")
    wire_event: wire.AnyWireEvent
    try:
        try:
            wire_event = _decode_wire_event(raw_event)
        except (msgspec.DecodeError, RecursionError) as error:
            # Known fields cannot nest, so only an event that fails to decode needs this check.
            check_json_depth(bytes(raw_event), "event")
            is_schema_error = isinstance(error, msgspec.ValidationError)
            if not (is_schema_error and (filtered_event := _remove_unknown_fields(raw_event))):
                raise
            wire_event = _decode_wire_event(filtered_event)
    except msgspec.ValidationError as error:
        raise InvalidError(format_validation_error(error, "event")) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidError(f"event: not valid JSON in UTF-8 ({error})") from None
    return wire_event


def _remove_unknown_fields(raw_event: Json) -> bytes | None:
    """Return `raw_event` without its unknown fields, or `None` if it has none or no valid `type`.

    A misspelt field raises `InvalidError` instead: dropping `Private` would make a bookmark public.
    """
    try:
        fields = _decode_object(raw_event)
        event_type = _decode_string(fields["type"])
        known_names = _FIELDS[event_type]
    except msgspec.ValidationError, KeyError:
        return None
    if not (unknown_names := fields.keys() - known_names):
        return None
    if len(fields) > 100:
        raise InvalidError("event: more than 100 fields")
    for name in sorted(unknown_names):
        intended_name = _find_intended_field(name[:40].strip().lower(), event_type)
        if intended_name and intended_name not in fields:
            raise InvalidError(f"{name[:40]}: unknown field; did you mean {intended_name}?")
    return msgspec.json.encode({name: fields[name] for name in known_names if name in fields})


@lru_cache(maxsize=4096)
def _find_intended_field(name: str, event_type: str) -> str | None:
    """Return the field of `event_type` that `name` is probably a misspelling of."""
    # A ratio of 0.8 leaves at most a third of `name` unmatched. This prefilter avoids slow difflib
    # calls.
    letters = set(name)
    candidates = [
        field
        for field, field_letters in _FIELD_LETTERS[event_type]
        if 3 * len(letters - field_letters) <= len(name) and 2 * len(name) <= 3 * len(field)
    ]
    matches = get_close_matches(name, candidates, n=1, cutoff=0.8) if candidates else []
    return matches[0] if matches else None


def format_validation_error(error: msgspec.ValidationError, root_name: str) -> str:
    """Reformat msgspec's `Expected ... - at $.url` as `url: expected ...`.

    `root_name` is the prefix for an error in the top-level value. The message has to be parsed,
    because `error` has no attribute for the path or the cause.
    """
    message, _, path = str(error).partition(" - at `$.")
    path = path.rstrip("`")
    if missing := re.search(r"missing required field `(\w+)`", message):
        return f"{path + '.' if path else ''}{missing[1]}: is required"
    if path == "type" and root_name == "event":
        return f"type: must be one of {', '.join(_FIELDS)}"
    return f"{path or root_name}: {message[:1].lower()}{message[1:200].replace('`', '')}"
