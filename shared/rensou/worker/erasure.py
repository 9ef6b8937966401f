"""Pure functions that decide which events a `forget` excludes, and whether it is a duplicate."""

import math
from collections.abc import Iterable

from rensou.events.validated import Event, TimestampSource
from rensou.store.records import CappedTimes, Record
from rensou.store.tombstones import Tombstone


def is_erased(event: Event, tombstone: Tombstone | None) -> bool:
    """Return whether `event` is, or may be, from before its user was forgotten."""
    if tombstone is None or tombstone.lifted:
        return False
    if tombstone.keeps_block and event.type in ("block", "unblock"):
        return False
    if event.timestamp_source is not TimestampSource.EXPLICIT:
        return event.timestamp_source is TimestampSource.REPLAYED
    if event.future_time:
        # A future time does not indicate the event's age, so it is treated as undated.
        return event.replayed or event.future_time in tombstone.future_times
    return event.time < tombstone.time or event.time in tombstone.future_times


def is_repeated(forget: Event, tombstone: Tombstone | None) -> bool:
    """Return whether `forget` repeats one that is still in effect, and must not erase newer data.

    After an `unforget` it erases again, since a resent log has restored the data that it erased.
    """
    if tombstone is None or tombstone.lifted or forget.timestamp_source is TimestampSource.ARRIVAL:
        return False
    if forget.timestamp_source is TimestampSource.REPLAYED:
        return True
    stated_time = forget.future_time or forget.time
    return stated_time <= tombstone.forget_time or stated_time in tombstone.future_times


def build_tombstone(
    forget: Event, old_tombstone: Tombstone | None, erased_records: Iterable[Record]
) -> Tombstone:
    """Return the tombstone that results from `forget` deleting `erased_records`."""
    stated_time = forget.future_time or forget.time
    if (
        old_tombstone
        and forget.timestamp_source is TimestampSource.EXPLICIT
        and stated_time <= old_tombstone.forget_time
    ):
        # A revoked `forget` is being replayed, and the events that followed it are replayed next.
        time, forget_time, future_times = (
            old_tombstone.time,
            old_tombstone.forget_time,
            set(old_tombstone.future_times),
        )
    else:
        time, forget_time = (
            max(forget.time, old_tombstone.time if old_tombstone else 0),
            forget.time,
        )
        future_times = {forget.future_time, *(old_tombstone.future_times if old_tombstone else ())}
        for record in erased_records:
            # A replay must not restore an erased record, even one dated after the `forget`.
            time = max(time, math.nextafter(getattr(record, "time", 0.0), math.inf))
            if isinstance(record, CappedTimes):
                future_times.update(stated for stated, _ in record.pairs)
    return Tombstone(
        time=time,
        forget_time=forget_time,
        future_times=tuple(
            sorted(
                future_time for future_time in future_times if future_time and future_time >= time
            )
        ),
        keeps_block=forget.keeps_block,
    )
