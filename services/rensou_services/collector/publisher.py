"""Publishes the collector's events to the log."""

import asyncio
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice

import msgspec
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_exponential

from rensou import metrics
from rensou.backends import Backends
from rensou.errors import UnavailableError
from rensou.events.parsing import Rejection, parse_events
from rensou.events.validated import Event, encode_log_records
from rensou.events.validation import Arrival
from rensou.log import Topic
from rensou.store.layout import Positions, read_stored_positions
from rensou.text.preprocessing import preprocess_events

_BATCH_SIZE = 200
_STORE_TIMEOUT_SECONDS = 60


class _WorkerLagError(UnavailableError):
    """A worker has not yet stored the log up to the target offset."""


@dataclass(frozen=True)
class EventPublisher:
    backends: Backends
    source: str

    async def publish_events(self, events: Iterable[Mapping[str, object]]) -> dict[int, int]:
        """Validate `events` as ingest does, and append the valid ones durably to the log.

        Return the offset after the appended events in each partition.
        """
        backends, encoded_events = self.backends, map(msgspec.json.encode, events)

        def parse_next_batch() -> tuple[list[Event], list[Rejection]]:
            batch = list(islice(encoded_events, _BATCH_SIZE))
            return parse_events(batch, Arrival.from_timestamp(backends.settings.get_current_time()))

        end_offsets: dict[int, int] = {}
        while True:
            valid_events, rejections = await asyncio.to_thread(parse_next_batch)
            if not valid_events and not rejections:
                return end_offsets
            await preprocess_events(valid_events)
            end_offsets |= await asyncio.to_thread(self._append_events, valid_events)
            metrics.COLLECTED.labels(self.source, "accepted").inc(len(valid_events))
            metrics.COLLECTED.labels(self.source, "rejected").inc(len(rejections))

    def _append_events(self, events: list[Event]) -> dict[int, int]:
        records = encode_log_records(events, self.backends.partition_count, time.time())
        return self.backends.log.append(Topic.LOG, records) if records else {}

    @retry(
        retry=retry_if_exception_type(_WorkerLagError),
        wait=wait_exponential(multiplier=0.02, exp_base=1.25, max=2),
        stop=stop_after_delay(_STORE_TIMEOUT_SECONDS),
        reraise=True,
    )
    async def wait_until_stored(self, target_offsets: Positions) -> None:
        """Wait until the workers have stored the log up to `target_offsets`.

        Raise `UnavailableError` after `_STORE_TIMEOUT_SECONDS`.
        """
        redis, keys = self.backends.redis, self.backends.keys
        offsets = await asyncio.to_thread(read_stored_positions, redis, keys, list(target_offsets))
        for (worker, partition), target_offset in target_offsets.items():
            if (stored_offset := offsets[worker, partition]) < target_offset:
                raise _WorkerLagError(
                    f"timed out after {_STORE_TIMEOUT_SECONDS} s waiting for {worker} partition "
                    f"{partition} to reach offset {target_offset} (stored offset: {stored_offset})"
                )

    def record_outcome(self, outcome: str) -> None:
        metrics.COLLECTIONS.labels(self.source, outcome).inc()
