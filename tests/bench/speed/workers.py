"""Measures home recommendation throughput with one and with two HTTP workers, alternately."""

import multiprocessing
import time
from collections import defaultdict
from contextlib import ExitStack
from statistics import median

from tests.bench.speed.loading import load_events
from tests.bench.speed.timing import RECOMMENDATIONS_PATH, HttpConnection, encode_request
from tests.servers.serve import Serve, get_role

CLIENT_COUNT = 6
ROUND_COUNT = 9


def _send_queries(port, messages, seconds):
    """Return the query count. Reconnecting regularly spreads the load over the workers."""
    query_count, deadline = 0, time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        connection = HttpConnection(port)
        for _ in range(25):
            connection.send_bytes(messages[query_count % len(messages)])
            query_count += 1
    return query_count


def _get_cpu_seconds(server):
    return sum(
        sum(process.cpu_times()[:2])
        for process in server.list_processes()
        if get_role(process) == "recommender"
    )


def run(workload):
    messages = [encode_request(RECOMMENDATIONS_PATH, **query) for query in workload.home_queries]
    samples_by_worker_count = defaultdict(list)
    with ExitStack() as stack:
        servers = {n: Serve("--no-auto-tune", "--workers", str(n)) for n in (1, 2)}
        for server in servers.values():
            load_events(stack.enter_context(server), workload.lines)
        pool = stack.enter_context(multiprocessing.get_context("fork").Pool(CLIENT_COUNT))
        for worker_count, server in [*servers.items()] * ROUND_COUNT:
            jobs = [
                (server.port, messages[n::CLIENT_COUNT], workload.seconds / 4)
                for n in range(CLIENT_COUNT)
            ]
            initial_cpu_seconds, started_at = _get_cpu_seconds(server), time.perf_counter()
            query_count = sum(pool.starmap(_send_queries, jobs))
            seconds = time.perf_counter() - started_at
            samples_by_worker_count[worker_count].append(
                (query_count / seconds, (_get_cpu_seconds(server) - initial_cpu_seconds) / seconds)
            )
    for worker_count, samples in samples_by_worker_count.items():
        rate, cores = map(median, zip(*samples, strict=True))
        yield (
            f"home recommendations with {worker_count} worker(s)",
            {"queries/s": round(rate), "cores": round(cores, 2)},
        )
