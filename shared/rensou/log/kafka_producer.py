"""The producer that all threads of a process share."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kafka import KafkaProducer

from rensou.errors import RensouError, UnavailableError
from rensou.log.base import LogFullError
from rensou.log.kafka_client import (
    CONNECT_TIMEOUT_MS,
    REQUEST_TIMEOUT_MS,
    Client,
    acquire_with_timeout,
    create_client,
    translate_kafka_errors,
)
from rensou.settings import Settings

APPEND_TIMEOUT_SECONDS = 9.0
MAX_BATCH_BYTES = 2**20
"""Slightly less than a broker's default `message.max.bytes`."""
MAX_VALUE_BYTES = 1_000_000
"""Allows for a batch's framing, and for the overhead of compressing random bytes."""


class SharedProducer:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._producer: Client = None
        self._producer_lock = threading.Lock()
        self._in_flight_bytes = 0
        self._in_flight_lock = threading.Lock()

    def send_records(self, topic_name: str, records: Sequence[tuple[int, bytes]]) -> dict[int, int]:
        """Send `(partition, value)` pairs, and return Kafka's end offset for each partition."""
        deadline = time.monotonic() + APPEND_TIMEOUT_SECONDS
        with (
            self._reserve_in_flight_bytes(sum(len(value) for _, value in records)),
            self._use_producer() as producer,
        ):
            futures = [(p, producer.send(topic_name, value, partition=p)) for p, value in records]
            end_offsets = {
                p: future.get(max(0.0, deadline - time.monotonic())).offset + 1
                for p, future in futures
            }
        if 0 in end_offsets.values():
            raise UnavailableError(
                "Kafka acknowledged a duplicate batch without returning its offset"
            )
        return end_offsets

    def disconnect(self) -> None:
        """Discard the client with its metadata and sequence numbers. The next send connects."""
        self._discard_producer(self._producer)

    @contextmanager
    def _reserve_in_flight_bytes(self, byte_count: int) -> Iterator[None]:
        """Limit the bytes in flight to `backlog_mb`, since kafka-python's producer has no limit."""
        limit_mb = self._settings.backlog_mb
        with self._in_flight_lock:
            if self._in_flight_bytes and self._in_flight_bytes + byte_count > limit_mb * 2**20:
                raise LogFullError(
                    f"the log is full: at most {limit_mb} MB may be in flight to Kafka"
                )
            self._in_flight_bytes += byte_count
        try:
            yield
        finally:
            with self._in_flight_lock:
                self._in_flight_bytes -= byte_count

    @contextmanager
    def _use_producer(self) -> Iterator[Client]:
        """Yield the shared producer, and discard it after any failure.

        A failed producer may have a gap in its sequence numbers or may have lost its producer id.
        Without an id, it retains every batch until a broker responds.
        """
        with acquire_with_timeout(self._producer_lock):
            producer = self._producer = self._producer or create_client(
                KafkaProducer,
                self._settings,
                acks="all",
                enable_idempotence=True,
                compression_type="zstd",
                batch_size=2**18,
                max_request_size=MAX_BATCH_BYTES,
                max_block_ms=CONNECT_TIMEOUT_MS,
                delivery_timeout_ms=2 * REQUEST_TIMEOUT_MS,
                metrics_enabled=False,
            )
        try:
            with translate_kafka_errors():
                try:
                    yield producer
                except (ValueError, RuntimeError) as error:
                    # The topic is missing from the metadata, or another thread closed the producer.
                    raise UnavailableError(f"Kafka is unavailable: {error}") from error
        except RensouError:
            self._discard_producer(producer)
            raise

    def _discard_producer(self, producer: Client) -> None:
        with self._in_flight_lock:
            if producer is None or producer is not self._producer:
                return
            self._producer = None
        threading.Thread(target=_force_close_producer, args=[producer], daemon=True).start()


def _force_close_producer(producer: Client) -> None:
    # `close` alone flushes first, and leaves the batches queued if the flush times out.
    producer._sender.force_close()
    producer._sender.join()
    producer.close(timeout=0)
