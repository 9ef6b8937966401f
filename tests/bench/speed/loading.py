"""Measures the throughput of each ingestion path, until the events are visible."""

import time
from collections import Counter

from kafka import KafkaProducer

from tests.bench.speed.timing import (
    RECOMMENDATIONS_PATH,
    HttpConnection,
    encode_request,
    measure_each_call,
    measure_memory,
    time_call,
)
from tests.servers.kafka import KafkaServer
from tests.servers.process import wait_until
from tests.servers.serve import Serve


def load_events(server, lines):
    seconds = time_call(server.client.send, lines) + time_call(server.client.settle)
    return {"events/s": round(len(lines) / seconds), "seconds": round(seconds, 1)}


def measure_client_load(workload):
    with Serve("--no-auto-tune") as server:
        yield "load: Python client", load_events(server, workload.lines)


def measure_replay(workload):
    with Serve("--no-auto-tune") as server:
        seconds = time_call(lambda: server.run("replay", workload.path).check_returncode())
        yield "load: rensou replay", {"events/s": round(len(workload.lines) / seconds)}


def measure_kafka_load(workload):
    with KafkaServer() as broker:
        options = ("--no-auto-tune", "--kafka", broker.address)
        with Serve(*options) as server:
            server.client.send(workload.sample[:1], wait=True)
            yield "load: Python client, through Kafka", load_events(server, workload.lines)
            yield "memory with Kafka, excluding the broker", measure_memory(server)
            expected_stats = server.client.stats()
        with Serve(*options, "--prefix", "topic") as server:
            server.client.send(workload.sample[:1], wait=True)
            producer = KafkaProducer(bootstrap_servers=broker.address)
            started_at = time.perf_counter()
            for index in range(0, len(workload.lines), 500):
                producer.send("topic.events", b"\n".join(workload.lines[index : index + 500]))
            producer.close()
            wait_until(
                lambda: time.sleep(0.1) or server.client.stats() == expected_stats, "the topic", 900
            )
            rate = len(workload.lines) / (time.perf_counter() - started_at)
            yield "load: the events topic, 500 events per record", {"events/s": round(rate)}


def measure_counters(workload):
    """Measure queries and ingestion with and without counters for the queried clusters.

    The first half of the log is loaded before the queries, and the second half is timed.
    """
    midpoint = len(workload.lines) // 2
    cluster_sizes = Counter(
        (event["user"], tag) for event in workload.sample for tag in event.get("tags", ())
    )
    cases = {
        "typical clusters": workload.tag_queries[:30],
        "the largest clusters": [
            {"user": user, "tag": tag} for (user, tag), _ in cluster_sizes.most_common(30)
        ],
        "a cluster of 18,000 pages": [{"user": "heavy-user", "tag": "all"}],
    }
    for case, queries in cases.items() if cluster_sizes else ():
        for counter_limit in (0, 32):
            options = "--no-auto-tune", "--counters", str(counter_limit), "--counters-from", "0"
            with Serve(*options) as server:
                load_events(
                    server, [*workload.lines[:midpoint], *workload.build_heavy_user_bookmarks()]
                )
                connection = HttpConnection(server.port)
                messages = [
                    encode_request(RECOMMENDATIONS_PATH, **query, method="clusters")
                    for query in queries
                ]
                for _ in range(3):
                    time.sleep(0.5)
                    latencies = measure_each_call(
                        connection.send_bytes, messages * (150 // len(queries))
                    )
                yield f"{case}, {counter_limit} counters: clusters over HTTP", latencies
                yield (
                    f"{case}, {counter_limit} counters: load",
                    load_events(server, workload.lines[midpoint:]),
                )
