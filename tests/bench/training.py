"""Query latency while the trainer runs: `python -m tests.bench.training LOG [SERVE_OPTION...]`."""

import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

from tests.bench.speed.loading import load_events
from tests.bench.speed.timing import (
    QUERIES_PER_SECOND,
    RECOMMENDATIONS_PATH,
    HttpConnection,
    encode_request,
    summarize_latencies,
    time_paced_calls,
)
from tests.bench.speed.workload import Workload
from tests.servers.serve import Serve

IDLE_SECONDS = 10


def main(log, *options):
    workload = Workload(Path(log), seconds=1, with_peers=False)
    messages = cycle(encode_request(RECOMMENDATIONS_PATH, **q) for q in workload.home_queries)
    with Serve("--no-auto-tune", *options) as server, ThreadPoolExecutor(1) as thread:
        load_events(server, workload.lines)
        send_bytes = HttpConnection(server.port).send_bytes

        def time_queries(seconds):
            batch = list(islice(messages, QUERIES_PER_SECOND * seconds))
            return time_paced_calls(send_bytes, batch, QUERIES_PER_SECOND, seconds)

        idle_latencies, busy_latencies = time_queries(IDLE_SECONDS), []
        training = thread.submit(server.client.tune)
        while not training.done():
            busy_latencies += time_queries(1)
        idle_latencies += time_queries(IDLE_SECONDS)
        print("training", training.result())
        print("before and after", summarize_latencies(idle_latencies))
        print("during", summarize_latencies(busy_latencies))


if __name__ == "__main__":
    main(*sys.argv[1:])
