"""Measures a normal client's latency and the server's memory while another sends costly requests.

    python -m tests.bench.abuse [--operator] [--seconds N] [ROW ...]

It starts its own `serve`. The abusive client is a separate process, which repeats the requests of
its ROW for the whole measurement. Latency is measured from each request's scheduled time, so a
stall counts for every request that it delays.
"""

import argparse
import json
import multiprocessing
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count
from types import SimpleNamespace

import numpy as np
import psutil

from tests.bench.speed.timing import HttpConnection, encode_request
from tests.reference import abuse
from tests.servers.raw_http import open_connection, read_response, start_chunked_request
from tests.servers.serve import KEY, Serve

ABUSER = "abuser"
QUERIES_PER_SECOND = 40
EVENTS_PER_SECOND = 15


def encode_post(path, key, body):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {key}\r\n"
    return f"{head}Content-Length: {len(data)}\r\n\r\n".encode() + data


def encode_events(key, events):
    return encode_post("/v1/events", key, events)


# For each row: the number of parallel connections, and the requests that they send in rotation.
ROWS = {
    "headers": (1, lambda key: [b"GET /healthz HTTP/1.1\r\n" + b"X-A: b\r\n" * 300_000 + b"\r\n"]),
    "stalled": (0, lambda key: []),
    "svg": (1, lambda key: [encode_events(key, abuse.build_html_views(ABUSER, abuse.SVG_PAGE, 1))]),
    "tables": (
        1,
        lambda key: [encode_events(key, abuse.build_html_views(ABUSER, abuse.TABLE_PAGE, 20))],
    ),
    "fields": (1, lambda key: [encode_events(key, abuse.build_unknown_field_views(ABUSER))]),
    "rank": (8, lambda key: [encode_post("/v1/rank", key, abuse.encode_rank_request(ABUSER))]),
    "words": (
        1,
        lambda key: [
            encode_events(key, abuse.build_new_word_views(ABUSER, seed)) for seed in (0, 400, 800)
        ],
    ),
}


def run_abuser(port, key, row, started, stopped, results):
    """Repeat the row until `stopped` is set, then put the count of each status in `results`."""
    server, (connection_count, build_requests) = SimpleNamespace(port=port), ROWS[row]
    messages, statuses = build_requests(key), []

    def send_requests():
        for index in count():
            with open_connection(server, messages[index % len(messages)]) as connection:
                response, _ = read_response(connection)
            statuses.append(response.status)
            if stopped.wait(float(response.getheader("Retry-After", 0))):
                return

    with ExitStack() as stack, ThreadPoolExecutor(8) as threads:
        for _ in range(20 if row == "stalled" else 0):
            stack.enter_context(start_chunked_request(server, "/v1/events", key))
        started.set()
        senders = [threads.submit(send_requests) for _ in range(connection_count)]
        stopped.wait()
    for sender in senders:
        sender.result()
    results.put(dict(Counter(statuses)))


def measure_rss(server):
    """Return the resident MiB of `serve` and all its descendants, Redis included."""
    parent, total = psutil.Process(server.process.pid), 0
    for process in (parent, *parent.children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total >> 20


def measure_latency(port, build_request, rate, seconds):
    """Return the median and the 99th percentile, in milliseconds."""
    connection, started_at, latencies = HttpConnection(port), time.perf_counter(), []
    for index in range(int(rate * seconds)):
        message, scheduled_at = build_request(), started_at + index / rate
        if (delay := scheduled_at - time.perf_counter()) > 0:
            time.sleep(delay)
            scheduled_at = time.perf_counter()
        connection.send_bytes(message)
        latencies.append(time.perf_counter() - scheduled_at)
        if time.perf_counter() > started_at + 2 * seconds:
            break
    return np.percentile(latencies, [50, 99]) * 1000


def measure_normal_client(server, token, seconds):
    """Return the median and p99 of queries, then those of `wait=true` events."""

    def build_query():
        return encode_request("/v1/recommendations", key=token)

    def build_event():
        url = f"https://site.example/{random.randrange(2000)}"
        event = {"type": "bookmark", "user": "user0", "url": url, "tags": ["tag0"]}
        return encode_request("/v1/events", event, key=token, wait="true")

    with ThreadPoolExecutor(2) as threads:
        loads = [(build_query, QUERIES_PER_SECOND), (build_event, EVENTS_PER_SECOND)]
        futures = [threads.submit(measure_latency, server.port, *load, seconds) for load in loads]
        return np.concatenate([future.result() for future in futures])


def sample_peak_rss(pid, stopped, peak):
    server = SimpleNamespace(process=SimpleNamespace(pid=pid))
    while not stopped.wait(0.25):
        peak.value = max(peak.value, measure_rss(server))


def load_community(server):
    rng = random.Random(0)
    server.client.send(
        {
            "type": "bookmark",
            "user": f"user{user}",
            "url": f"https://site.example/{page}",
            "tags": [f"tag{page % 20}"],
            "title": f"topic{page % 20} page{page}",
        }
        for user in range(200)
        for page in rng.sample(range(2000), 50)
    )
    server.client.settle()


def measure_row(server, row, abuser_key, token, seconds):
    """Return the normal client's latencies, the resident MiB, and the abuser's status codes."""
    context, initial_rss = multiprocessing.get_context("fork"), measure_rss(server)
    started, stopped, results = context.Event(), context.Event(), context.Queue()
    peak = context.Value("i", initial_rss)
    children = [
        context.Process(target=target, args=arguments, daemon=True)
        for target, arguments in [
            (run_abuser, (server.port, abuser_key, row, started, stopped, results)),
            (sample_peak_rss, (server.process.pid, stopped, peak)),
        ]
    ]
    try:
        for child in children:
            child.start()
        assert started.wait(60)
        latencies = measure_normal_client(server, token, seconds)
        stopped.set()
        statuses = results.get(timeout=60)
    finally:
        for child in children:
            child.kill()
    server.client.settle()
    return latencies, (initial_rss, peak.value, measure_rss(server)), statuses


def print_row(name, latencies, idle_latencies, memory, statuses=""):
    pairs = zip(latencies, idle_latencies, strict=True)
    cells = [f"{latency:.1f} ({latency / baseline:.1f}x)" for latency, baseline in pairs]
    print(f"| {name} | {' | '.join(cells)} | {' / '.join(map(str, memory))} | {statuses} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", choices=list(ROWS), help="default: all")
    parser.add_argument(
        "--operator", action="store_true", help="give the abusive client the operator's key"
    )
    parser.add_argument("--seconds", type=float, default=10, help="duration of each measurement")
    options = parser.parse_args()
    with Serve("--no-auto-tune") as server:
        load_community(server)
        token = server.issue_token("user", "user0")
        abuser_key = KEY if options.operator else server.issue_token("user", ABUSER)
        measure_normal_client(server, token, 1)
        idle_latencies = measure_normal_client(server, token, options.seconds)
        print(
            "| Row | Query median, ms | Query p99 | Event median | Event p99 "
            "| RSS MiB: before / peak / after | Abuser's statuses |"
        )
        print("|---" * 7 + "|")
        print_row("idle", idle_latencies, idle_latencies, [measure_rss(server)])
        for row in options.rows or ROWS:
            latencies, memory, statuses = measure_row(
                server, row, abuser_key, token, options.seconds
            )
            print_row(row, latencies, idle_latencies, memory, statuses)


if __name__ == "__main__":
    main()
