"""Measures one `rensou serve`: loading, queries during ingestion, freshness, memory and restart."""

import time
from collections import defaultdict
from contextlib import nullcontext
from itertools import cycle, islice

from tests.bench.speed import peers
from tests.bench.speed.loading import load_events
from tests.bench.speed.timing import (
    QUERIES_PER_SECOND,
    RECOMMENDATIONS_PATH,
    HttpConnection,
    encode_request,
    measure_at_rate,
    measure_each_call,
    measure_memory,
    send_background_events,
    summarize_latencies,
    time_call,
    time_paced_calls,
)
from tests.servers.serve import Serve

ROUND_COUNT = 5


def run(workload):
    # Peers are fitted first: fitting item-kNN to a large log leaves no memory for a server.
    peer_models = peers.fit_peers(workload) if workload.with_peers else {}
    for name, peer in peer_models.items():
        yield f"{name}: refit", {"seconds": peer.refit_seconds}
    with Serve("--no-auto-tune") as server:
        yield "load: Python client", load_events(server, workload.lines)
        yield "tune", {"seconds": server.client.tune().seconds}
        events = workload.generate_events()
        yield from compare_with_peers(server, workload, peer_models, events)
        connection = HttpConnection(server.port)
        with send_background_events(
            server.port, islice(events, round(1000 * (workload.seconds + 6)))
        ):
            keys = {
                query["user"]: server.issue_token("read", query["user"])
                for query in workload.home_queries[:150]
            }
            messages = [
                encode_request(RECOMMENDATIONS_PATH, key=keys[query["user"]])
                for query in workload.home_queries[:150]
            ]
            yield (
                "blend home: HTTP, with a token",
                measure_at_rate(connection.send_bytes, messages, QUERIES_PER_SECOND, 3),
            )
            latencies = measure_at_rate(
                lambda query: server.client.recommend(**query),
                workload.home_queries,
                QUERIES_PER_SECOND,
                3,
            )
            yield "blend home: Python client", latencies
            yield "event to another user's result", measure_freshness(connection, workload.seconds)
        user = workload.home_queries[0]["user"]
        yield (
            "rensou recommend",
            measure_each_call(lambda _: server.run("recommend", user), range(10)),
        )
        yield "memory", measure_memory(server)
        server.stop()
        yield "restart until ready", {"seconds": round(time_call(server.start), 1)}
        yield "memory after restart", measure_memory(server)


def compare_with_peers(server, workload, peer_models, events):
    """Measure Rensou and the peers alternately on the same queries, as machine speed varies.

    Events are sent only during Rensou's paced queries.
    """
    seconds, latencies_by_label = workload.seconds / ROUND_COUNT, defaultdict(list)
    query_count = round(QUERIES_PER_SECOND * seconds)
    for kind, queries in workload.queries.items():
        messages = [encode_request(RECOMMENDATIONS_PATH, **query) for query in queries]
        for offset in range(0, ROUND_COUNT * 2 * query_count, 2 * query_count):
            systems = {"blend": (HttpConnection(server.port).send_bytes, messages)}
            systems |= {
                name: (peer.recommend_pages, peer.queries[kind])
                for name, peer in peer_models.items()
            }
            for name, (send_query, inputs) in systems.items():
                round_inputs = list(islice(cycle(inputs), offset, offset + 2 * query_count))
                latencies_by_label[f"{name} {kind}: back to back"] += [
                    time_call(send_query, query_input) for query_input in round_inputs[query_count:]
                ]
                event_load = send_background_events(
                    server.port, islice(events, round(1100 * seconds))
                )
                with event_load if name == "blend" else nullcontext():
                    latencies_by_label[f"{name} {kind}: paced"] += time_paced_calls(
                        send_query, round_inputs, QUERIES_PER_SECOND, seconds
                    )
                server.client.settle()
    return (
        (label, summarize_latencies(latencies)) for label, latencies in latencies_by_label.items()
    )


def measure_freshness(connection, seconds):
    """Measure the delay until a new bookmark is recommended to a user with a similar cluster."""
    bookmark_fields = {"type": "bookmark", "user": "probe-saver", "tags": ["probe"]}
    shared_bookmarks = [
        {**bookmark_fields, "url": f"https://probe.example/shared/{n}"} for n in range(5)
    ]
    connection.send_request(
        "/v1/events",
        [*shared_bookmarks, *({**event, "user": "probe-reader"} for event in shared_bookmarks)],
        wait="true",
    )
    latencies, deadline = [], time.perf_counter() + seconds
    while (started_at := time.perf_counter()) < deadline:
        event = {**bookmark_fields, "url": f"https://probe.example/new/{len(latencies)}/"}
        connection.send_request("/v1/events", event)
        while event["url"].encode() not in connection.send_request(
            RECOMMENDATIONS_PATH, user="probe-reader", tag="probe"
        ):
            assert time.perf_counter() < started_at + 60
            time.sleep(0.001)
        latencies.append(time.perf_counter() - started_at)
        connection.send_request(
            "/v1/events",
            {"type": "unbookmark", "user": bookmark_fields["user"], "url": event["url"]},
        )
        time.sleep(0.013)
    return summarize_latencies(latencies)
