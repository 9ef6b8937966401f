"""Splits and validates request bodies without stalling the event loop."""

import asyncio
import time
from collections.abc import Callable, Sequence

from rensou.errors import UnavailableError
from rensou.events.arrivals import reserve_arrival_stamps
from rensou.events.parsing import Json, Rejection, parse_events, split_body
from rensou.events.validated import Event
from rensou.events.validation import Arrival
from rensou.process_pool import OPERATOR_PARSING_KEY, POOL, JobFailedError
from rensou.web.fairness import KeyedLocks, run_in_parser_thread

_INLINE_BODY_BYTES = 2**16
_TIME_SLICE_SECONDS = 0.0005
_CHUNK_BYTES = 2**12
_CHUNK_EVENTS = 32
# One call of the JSON decoder holds the GIL throughout, for up to 10 ms a MiB.
_IN_PROCESS_BYTES = 2**19
# The client sends JSON Lines in batches of 4 MiB, and splitting lines needs no decoder.
_IN_PROCESS_LINES_BYTES = 5 * 2**20


async def split_events(body: bytes, key: str) -> Sequence[Json]:
    """Return `split_body(body)`. `key` is the sender's user, or empty for the operator."""
    if len(body) <= _INLINE_BODY_BYTES:
        return split_body(body)
    is_json_lines = body.startswith(b"{") and body.find(b"}\n{", 0, _IN_PROCESS_BYTES) >= 0
    if len(body) <= (_IN_PROCESS_LINES_BYTES if is_json_lines and not key else _IN_PROCESS_BYTES):
        return await run_in_parser_thread(key, split_body, body)
    return await _run_in_subprocess(key, _split_to_bytes, body)


async def _run_in_subprocess[T](key: str, function: Callable[..., T], *arguments: object) -> T:
    try:
        return await POOL.run(key or OPERATOR_PARSING_KEY, function, *arguments)
    except JobFailedError:
        raise UnavailableError("the subprocess that parses the body has stopped") from None


def _split_to_bytes(body: bytes) -> list[bytes]:
    return [bytes(raw_event) for raw_event in split_body(body)]


class EventValidator:
    """Runs one time slice of validation per event loop iteration, for all requests together."""

    def __init__(self) -> None:
        self._slice_lock = asyncio.Lock()
        self._sender_locks = KeyedLocks()

    async def validate_events(
        self, raw_events: Sequence[Json], arrival: Arrival, key: str
    ) -> tuple[list[Event], list[Rejection]]:
        """Return `parse_events(raw_events, arrival)`. Senders are served round-robin by `key`."""
        if len(raw_events) <= _CHUNK_EVENTS and sum(map(len, raw_events)) <= _CHUNK_BYTES:
            return parse_events(raw_events, arrival)
        events: list[Event] = []
        rejections: list[Rejection] = []
        start = 0
        while start < len(raw_events):
            if len(raw_events[start]) > _IN_PROCESS_BYTES:
                chunk_events, chunk_rejections = await _validate_in_subprocess(
                    raw_events[start], arrival, start, key
                )
                events += chunk_events
                rejections += chunk_rejections
                start += 1
                continue
            async with self._sender_locks[key], self._slice_lock:
                deadline = time.perf_counter() + _TIME_SLICE_SECONDS
                while (end := _find_chunk_end(raw_events, start)) > start:
                    chunk_events, chunk_rejections = parse_events(
                        raw_events[start:end], arrival, start
                    )
                    events += chunk_events
                    rejections += chunk_rejections
                    start = end
                    if time.perf_counter() > deadline:
                        break
                await asyncio.sleep(0)
        return events, rejections


def _find_chunk_end(raw_events: Sequence[Json], start: int) -> int:
    """Return the end of the next chunk, which stops before an event that needs a subprocess."""
    end, size = start, 0
    for length in map(len, raw_events[start : start + _CHUNK_EVENTS]):
        if size >= _CHUNK_BYTES or length > _IN_PROCESS_BYTES:
            break
        end, size = end + 1, size + length
    return end


async def _validate_in_subprocess(
    raw_event: Json, arrival: Arrival, index: int, key: str
) -> tuple[list[Event], list[Rejection]]:
    events, rejections = await _run_in_subprocess(
        key, parse_events, [bytes(raw_event)], arrival, index
    )
    # Arrival stamps increase strictly only within one process.
    for event, stamp in zip(events, reserve_arrival_stamps(len(events)), strict=True):
        event.arrival = stamp
    return events, rejections
