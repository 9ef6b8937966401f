"""Validated events, and their encoding as log records."""

from collections.abc import Iterable
from enum import IntEnum
from zlib import crc32

import msgspec

from rensou.formats import FORMAT, require_format

# This is below Kafka's default message size limit of 1 MiB.
_MAX_RECORD_BYTES = 700_000
_MAX_RECORD_EVENTS = 2500


class TimestampSource(IntEnum):
    """The origin of an event's `time`, which determines whether the event survives a `forget`."""

    EXPLICIT = 0
    ARRIVAL = 1
    """The event was sent live without a time, so it is new regardless of the clock."""
    REPLAYED = 2
    """The event was replayed without a time, so its age is unknown."""


class Event(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """A validated event. Fields are stored by position, so new ones go at the end."""

    type: str
    time: float
    timestamp_source: TimestampSource = TimestampSource.EXPLICIT
    user: str = ""
    page: int = 0
    url: str = ""
    tags: tuple[str, ...] = ()
    private: bool | None = None
    title: str | None = None
    text: str | None = None
    html: str | None = None
    words: str | None = None
    host: str = ""
    arrival: int = 0
    """The arrival stamp, which breaks ties in a page's public attributes. It is 0 in format 1."""
    html_title: str | None = None
    """The title found in `html`, if ingest has already replaced `html` with `words`."""
    replayed: bool = False
    """Whether the event was sent by `replay`, so that it may be of any age."""
    future_time: float = 0.0
    """The sender's timestamp, if it was later than the arrival time, which `time` then contains."""
    receipt: tuple[str, int] | None = None
    """A request's id and the event's index in it, to report if the event has no effect."""
    keeps_block: bool = False
    """Whether the user sent this `forget`, which then must not remove the operator's block."""
    service: str = ""
    """For the type `record`: the worker service that stores it."""
    record: bytes = b""
    """For the type `record`, an encoded record; for `erasure`, a user's hash and tombstone."""


class _Versioned(msgspec.Struct, array_like=True):
    format: int


class _Batch(_Versioned):
    send_time: float
    events: msgspec.Raw


_encode = msgspec.msgpack.Encoder().encode
_decode_batch = msgspec.msgpack.Decoder(_Batch).decode
_decode_events = msgspec.msgpack.Decoder(list[Event]).decode


def compute_user_partition(user: str, partition_count: int) -> int:
    return crc32(user.encode()) % partition_count


def encode_log_records(
    events: Iterable[Event], partition_count: int, send_time: float
) -> list[tuple[int, bytes]]:
    """Encode `events` as `(partition, record)` pairs, preserving their order in each partition."""
    events_by_partition: list[list[Event]] = [[] for _ in range(partition_count)]
    for event in events:
        if owner := event.user or event.host:
            events_by_partition[compute_user_partition(owner, partition_count)].append(event)
        elif event.type == "erasure":
            # Only a keyed hash of the user is known, which does not determine the partition.
            for partition_events in events_by_partition:
                partition_events.append(event)
        else:
            events_by_partition[event.page % partition_count].append(event)
    return [
        (partition, record)
        for partition, partition_events in enumerate(events_by_partition)
        if partition_events
        for record in _encode_batches(partition_events, send_time)
    ]


def _encode_batches(events: list[Event], send_time: float) -> list[bytes]:
    body = _encode(events)
    batch_count = min(
        len(events), 1 + max(len(body) // _MAX_RECORD_BYTES, len(events) // _MAX_RECORD_EVENTS)
    )
    if batch_count == 1:
        return [_encode(_Batch(FORMAT, send_time, msgspec.Raw(body)))]
    batch_size = -(-len(events) // batch_count)
    return [
        record
        for start in range(0, len(events), batch_size)
        for record in _encode_batches(events[start : start + batch_size], send_time)
    ]


def decode_log_record(record: bytes) -> tuple[float, list[Event]]:
    """Return the send time and the events of `record`, or raise `msgspec.DecodeError`."""
    try:
        batch = _decode_batch(record)
    except msgspec.ValidationError:
        # In a newer format, only the first field has a known meaning.
        require_format(msgspec.msgpack.decode(record, type=_Versioned).format, "The log")
        raise
    require_format(batch.format, "The log")
    return batch.send_time, _decode_events(batch.events)
