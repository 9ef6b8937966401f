"""Injects faults under load, and compares with a fault-free baseline server after each round.

    python -m tests.faults.chaos [--serve 100] [--kafka 160] [--sentinel 120] [--cluster 120]

Each deployment runs in its own user and network namespace, which requires `unshare`, `nsenter`,
`ip` and `nft`, but not root. The seed determines the events and the faults, but not their timing.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path

from rensou_services.runtime.programs import find_redis_server
from tests.faults.distributed import DistributedDeployment
from tests.faults.redis_faults import ClusterRedis, SentinelRedis, StandaloneRedis
from tests.faults.rounds import plan_rounds, run_rounds
from tests.faults.single_node import SingleNodeDeployment
from tests.servers.kafka_jars import fetch_kafka_jars, find_java
from tests.servers.network import ISOLATE, Network

DEPLOYMENTS = {
    "cluster": (
        partial(DistributedDeployment, ClusterRedis),
        120,
        "Kafka and a Redis Cluster with replicas",
    ),
    "sentinel": (
        partial(DistributedDeployment, SentinelRedis),
        120,
        "Kafka and Redis with Sentinel",
    ),
    "kafka": (partial(DistributedDeployment, StandaloneRedis), 160, "Kafka and one Redis"),
    "serve": (lambda network: SingleNodeDeployment(), 100, "`serve` with its private Redis"),
}


def run_deployment(name, fault_count, seed, pattern):
    """Inject faults into one deployment and return its statistics. Call this in its namespace."""
    rng = random.Random(f"{name} {seed}")
    with Network() as network, DEPLOYMENTS[name][0](network) as deployment:
        for faults in (deployment.faults, deployment.rebuilds):
            for fault in [fault for fault in faults if pattern not in fault]:
                del faults[fault]
        if not deployment.faults and not deployment.rebuilds:
            sys.exit(f"{name}: no fault's name contains {pattern!r}")
        rounds = plan_rounds(deployment, fault_count, rng)
        totals, seconds, mismatches = run_rounds(
            deployment, rounds, rng, partial(print, f"{name}:", flush=True)
        )
    totals.update(comparisons=len(rounds), differences=len(mismatches))
    return {"faults": Counter(chain(*rounds)), "seconds": seconds, "totals": totals}


def run_isolated(name, arguments):
    """Run one deployment in a new namespace. Return its statistics, or `None` if it failed."""
    with tempfile.NamedTemporaryFile("r") as result_file:
        command = [*ISOLATE, sys.executable, "-m", __spec__.name, *arguments]
        status = subprocess.call([*command, "--isolated", name, result_file.name])
        return None if status else json.load(result_file)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, (_, default, description) in DEPLOYMENTS.items():
        parser.add_argument(
            f"--{name}", type=int, metavar="COUNT", help=f"faults on {description} ({default})"
        )
    parser.add_argument("--jobs", type=int, default=2, help="deployments that run concurrently")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--only", default="", help="inject only faults whose name contains this text"
    )
    parser.add_argument("--isolated", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    explicit_counts = {
        name: count for name in DEPLOYMENTS if (count := getattr(options, name)) is not None
    }
    counts = explicit_counts or {name: default for name, (_, default, _) in DEPLOYMENTS.items()}
    return options, {name: count for name, count in counts.items() if count > 0}


def main():
    options, counts = parse_arguments()
    if options.isolated:
        name, result_path = options.isolated
        result = run_deployment(name, counts[name], options.seed, options.only)
        Path(result_path).write_text(json.dumps(result))
        return
    # Nothing can be downloaded from inside the namespaces.
    for fetch_program in (find_redis_server, find_java, fetch_kafka_jars):
        fetch_program()
    started_at, faults, seconds, totals = time.monotonic(), Counter(), Counter(), Counter()
    with ThreadPoolExecutor(options.jobs) as threads:
        results = list(threads.map(partial(run_isolated, arguments=sys.argv[1:]), counts))
    for result in filter(None, results):
        faults.update(result["faults"])
        seconds.update(result["seconds"])
        totals.update(result["totals"])
    print("count  mean seconds  fault")
    for name, count in sorted(faults.items()):
        print(f"{count:5}  {seconds[name] / count:12.1f}  {name}")
    summary = ", ".join(
        f"{total:,} {name}" for name, total in {"faults": faults.total(), **totals}.items()
    )
    print(f"{summary}, in {time.monotonic() - started_at:.0f} s")
    if failed := [name for name, result in zip(counts, results, strict=True) if not result]:
        sys.exit(f"failed and excluded from the totals: {', '.join(failed)}")
    sys.exit(1 if totals["differences"] else 0)


if __name__ == "__main__":
    main()
