"""The speed benchmark: `python -m tests.bench.speed LOG [--only PART,...]`.

It drives real servers on loopback with the events of LOG, and runs implicit on the same data and
cores. Results are printed as they are measured, and `--json` also writes them to a file.
"""

import argparse
import json
import os
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from tests.bench.speed import inside, loading, plot, serving, text, workers, worst
from tests.bench.speed.workload import Workload

PARTS = {
    "serving": serving.run,
    "inside": inside.run,
    "load": loading.measure_client_load,
    "replay": loading.measure_replay,
    "kafka": loading.measure_kafka_load,
    "counters": loading.measure_counters,
    "workers": workers.run,
    "worst": worst.run,
    "text": text.run,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="JSON Lines, plain or .gz")
    parser.add_argument("--only", default=",".join(PARTS), help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=10, help="duration of each timed run")
    parser.add_argument(
        "--no-peers",
        action="store_true",
        help="skip implicit's models, which are slow on a large log",
    )
    parser.add_argument("--json", type=Path)
    parser.add_argument("--plot", type=Path, help="requires the `serving` part with peers")
    options = parser.parse_args()
    workload, results = Workload(options.log, options.seconds, not options.no_peers), {}
    for name in options.only.split(","):
        for label, value in PARTS[name](workload):
            results[label] = value
            print(f"{label:62} {json.dumps(value)}", flush=True)
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))
    if options.plot:
        plot.plot_results(results, options.plot)


if __name__ == "__main__":
    main()
