"""Generates continuous event and query load, with retries as in a well-behaved client."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
from kafka import KafkaProducer
from kafka.errors import KafkaError

from tests.replay.observed import COUNTED_CLUSTERS
from tests.replay.topic import build_keyed_records, wait_for_relay
from tests.servers.serve import create_http_client

_BATCH_SIZE = 12
_BATCH_INTERVAL_SECONDS = 0.08
_FAILURE_BACKOFF_SECONDS = 6


class Load:
    """A context manager that sends events and queries from background threads.

    Each batch is retried until it is acknowledged, before the next is sent. `acknowledged_events`
    lists the acknowledged events, `rejection_count` counts retryable errors, and `response_count`
    counts successful queries.
    """

    def __init__(self, deployment, community, through_topic=False):
        self.acknowledged_events, self.rejection_count, self.response_count = [], 0, 0
        self._deployment, self._community = deployment, community
        self._send_events = self._produce_events if through_topic else self._post_events
        self._stop, self._abort = threading.Event(), threading.Event()
        self._threads = ThreadPoolExecutor(2)

    def __enter__(self):
        self._jobs = [
            self._threads.submit(self._send_events),
            self._threads.submit(self._send_queries),
        ]
        return self

    def __exit__(self, exception_type, *_):
        self._stop.set()
        try:
            for job in self._jobs if exception_type is None else ():
                job.result(120)
        finally:
            self._abort.set()
            self._threads.shutdown()

    def _generate_batches(self):
        while not self._stop.wait(_BATCH_INTERVAL_SECONDS):
            batch = self._community.generate_events(_BATCH_SIZE)
            yield batch
            self.acknowledged_events += batch

    def _generate_attempts(self):
        yield
        while not self._abort.wait(0.1):
            yield

    def _post_events(self):
        with ExitStack() as cleanup:
            clients = [
                cleanup.enter_context(create_http_client(url))
                for url in self._deployment.ingest_urls
            ]
            retry_times = dict.fromkeys(clients, 0.0)
            for batch in self._generate_batches():
                for _ in self._generate_attempts():
                    # Clients alternate, but a failed one backs off to maintain throughput.
                    client = min(retry_times, key=retry_times.get)
                    retry_times[client] = time.monotonic() + _FAILURE_BACKOFF_SECONDS
                    # A request that timed out may still be stored, even after later requests.
                    with suppress(httpx.TransportError):
                        response = client.post("/v1/events", json=batch, timeout=2)
                        if response.status_code == 202:
                            assert response.json()["accepted"] == len(batch), response.text
                            retry_times[client] = time.monotonic()
                            break
                        assert response.status_code in (429, 503), response.text
                        assert response.headers["Retry-After"].isdecimal()
                        self.rejection_count += 1

    def _produce_events(self):
        address, prefix, end_offsets = self._deployment.kafka.address, self._deployment.prefix, {}
        producer = None
        for batch in self._generate_batches():
            for _ in self._generate_attempts():
                try:
                    producer = producer or KafkaProducer(bootstrap_servers=address, acks="all")
                    records = build_keyed_records(batch, group_by_key=True)
                    futures = [
                        producer.send(f"{prefix}.events", value, key=key) for key, value in records
                    ]
                    end_offsets |= {
                        (metadata := future.get(60)).partition: metadata.offset + 1
                        for future in futures
                    }
                    break
                except KafkaError:
                    self.rejection_count += 1
        if producer:
            producer.close()
        if not self._abort.is_set():
            wait_for_relay(address, prefix, end_offsets)

    def _send_queries(self):
        """Assert that each recommender without a fault responds, even if its backends are down."""
        with ExitStack() as cleanup:
            clients = {
                url: cleanup.enter_context(create_http_client(url))
                for url in self._deployment.instance_by_url
            }
            queries = itertools.cycle(
                itertools.product(COUNTED_CLUSTERS, ("clusters", "blend"), clients)
            )
            while not self._stop.wait(0.15):
                (user, tag), method, url = next(queries)
                if (instance := self._deployment.instance_by_url[url]) is None:
                    continue
                query = {"user": user, "tag": tag, "method": method}
                try:
                    response = clients[url].get("/v1/recommendations", params=query, timeout=30)
                    failure = None if response.status_code == 200 else response.text
                except httpx.TransportError as error:
                    failure = repr(error)
                assert not failure or self._deployment.instance_by_url[url] is not instance, failure
                self.response_count += not failure
