"""Forwards JSON events from the input topic, which external producers write to, to the log."""

import asyncio
import threading
from collections.abc import Callable

from rensou import metrics
from rensou.backends import Backends
from rensou.errors import InvalidError, TooLargeError, UnavailableError
from rensou.events.parsing import parse_events, split_body
from rensou.events.validated import Event, TimestampSource
from rensou.events.validation import Arrival
from rensou.log import Record, Topic
from rensou.store.dead_letters import Letter
from rensou.store.keys import compute_digest
from rensou.text.preprocessing import preprocess_events

AppendEvents = Callable[[list[Event]], object]


def run_relay(backends: Backends, append: AppendEvents, stop: threading.Event) -> None:
    """Forward events until `stop` is set.

    Delivery is at least once. An event that is forwarded twice has the same time, so it counts
    once.
    """
    if not (reader := backends.join_consumer_group(Topic.EVENTS, "ingest", stop)):
        return
    pending_records: dict[int, list[Record]] = {}
    try:
        while not stop.is_set():
            try:
                pending_records = pending_records or reader.poll(0.25)
                if pending_records:
                    _forward_records(backends, append, pending_records)
                    reader.commit({p: batch[-1].offset + 1 for p, batch in pending_records.items()})
                    pending_records = {}
            except UnavailableError:
                metrics.OUTAGES.labels("ingest").inc()
                stop.wait(0.3)
    finally:
        reader.close()


def _forward_records(
    backends: Backends, append: AppendEvents, pending_records: dict[int, list[Record]]
) -> None:
    now = backends.settings.get_current_time()
    accepted: list[tuple[str, Record, list[Event]]] = []
    letters: list[Letter] = []
    for partition, records in pending_records.items():
        for record in records:
            id_prefix = f"ingest-{partition}-{record.offset}"
            record_time = _get_record_time(record, now)
            try:
                raw_events = split_body(record.value)
            except (InvalidError, TooLargeError) as error:
                letters.append(_build_dead_letter(id_prefix, record.value, str(error), record_time))
                continue
            arrival = Arrival(now, record_time, TimestampSource.EXPLICIT, is_operator=True)
            events, rejections = parse_events(raw_events, arrival)
            accepted.append((id_prefix, record, events))
            letters += [
                _build_dead_letter(
                    f"{id_prefix}-{index}", bytes(raw_events[index]), error_message, record_time
                )
                for index, error_message in rejections
            ]
    # Dead letters are written first, so that a `forget` in the batch removes those of its user.
    _write_dead_letters(backends, letters)
    batch = [event for _, _, events in accepted for event in events]
    asyncio.run(preprocess_events(batch, is_bulk=True))
    try:
        append(batch)
    except TooLargeError:
        for id_prefix, record, events in accepted:
            try:
                append(events)
            except TooLargeError as error:
                record_time = _get_record_time(record, now)
                letter = _build_dead_letter(id_prefix, record.value, str(error), record_time)
                _write_dead_letters(backends, [letter])


def _get_record_time(record: Record, now: float) -> float:
    return min(record.time, now) if record.time > 0 else now


def _build_dead_letter(id_prefix: str, event: bytes, error: str, record_time: float) -> Letter:
    """Return a dead letter for `event`.

    Its id includes a digest, because a restored letter may have the same offset in another topic.
    """
    text = event.decode(errors="replace")
    return Letter(f"{id_prefix}-{compute_digest(text)[:8]}", "ingest", record_time, error, text)


def _write_dead_letters(backends: Backends, letters: list[Letter]) -> None:
    if letters:
        backends.dead_letters.add_letters(letters)
        metrics.EVENTS.labels("unknown", "rejected").inc(len(letters))
