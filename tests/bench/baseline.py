"""Compare with another release in one run: `python -m tests.bench.baseline LOG OTHER_RENSOU`.

`OTHER_RENSOU` is the `rensou` executable of that release's installation. The two servers take
turns with the same queries. Each line has the other's value, this one's, and their ratio.
"""

import statistics
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from tests.bench.speed.loading import load_events
from tests.bench.speed.timing import (
    QUERIES_PER_SECOND,
    RECOMMENDATIONS_PATH,
    HttpConnection,
    encode_request,
    send_background_events,
    time_call,
    time_paced_calls,
)
from tests.bench.speed.workload import Workload
from tests.servers.serve import RENSOU, Serve

ROUND_COUNT = 5
QUERIES_PER_ROUND = 150


def print_comparison(label, other, this):
    print(f"{label:38} {other:8.2f} {this:8.2f} {this / other:6.2f}", flush=True)


def compare_queries(servers, workload):
    """Print the median latencies. 1,000 events a second arrive during the paced queries."""
    events = [workload.generate_events() for _ in servers]
    for kind, queries in workload.queries.items():
        latencies = defaultdict(lambda: ([], []))
        for start in range(0, ROUND_COUNT * QUERIES_PER_ROUND, QUERIES_PER_ROUND):
            batch = queries[start : start + QUERIES_PER_ROUND]
            messages = [encode_request(RECOMMENDATIONS_PATH, **query) for query in batch]
            for index, server in enumerate(servers):
                send_bytes = HttpConnection(server.port).send_bytes
                latencies["back to back"][index].extend(time_call(send_bytes, m) for m in messages)
                with send_background_events(server.port, islice(events[index], 1100)):
                    paced = time_paced_calls(send_bytes, messages, QUERIES_PER_SECOND, 1)
                latencies["paced"][index].extend(paced)
                server.client.settle()
        for label, samples in latencies.items():
            print_comparison(
                f"{kind} query, {label}, ms", *(1000 * statistics.median(s) for s in samples)
            )


def main(log, other_executable):
    workload = Workload(Path(log), seconds=1, with_peers=False)
    with ExitStack() as stack:
        servers, start_times = [], []
        for executable in (other_executable, RENSOU):
            environment = {"NUMBA_CACHE_DIR": stack.enter_context(tempfile.TemporaryDirectory())}
            servers.append(Serve("--no-auto-tune", env=environment, executable=executable))
            start_times.append(time_call(stack.enter_context, servers[-1]))
        print_comparison("first start, empty kernel cache, s", *start_times)
        print_comparison("load, s", *(load_events(s, workload.lines)["seconds"] for s in servers))
        print_comparison("tune, s", *(server.client.tune().seconds for server in servers))
        compare_queries(servers, workload)


if __name__ == "__main__":
    main(*sys.argv[1:])
