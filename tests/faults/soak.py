"""Adds and removes bookmarks of a fixed set of pages, to check that memory and disk are bounded.

    python -m tests.faults.soak [--minutes 20] [--rate 300]

The data is simulated. The run fails if any peak in its last third exceeds the peak in its middle
third by more than 10% plus 4 MB.
"""

import argparse
import random
import sys
import time
from collections import defaultdict
from contextlib import suppress

import psutil
import redis

from tests.servers.serve import Serve, get_role

USER_COUNT, PAGE_COUNT, TAG_COUNT = 40, 150, 8
_STEP_SECONDS = 0.2


def generate_event(rng):
    user, page = f"user-{rng.randrange(USER_COUNT)}", rng.randrange(PAGE_COUNT)
    event = {"user": user, "url": f"https://site{page % 9}.example/{page}"}
    event_type = rng.choices(["bookmark", "unbookmark", "view"], [5, 4, 1])[0]
    if event_type == "bookmark":
        event["tags"] = [f"tag-{rng.randrange(TAG_COUNT)}" for _ in range(2)]
        event["private"] = rng.random() < 0.1
        event["title"] = f"Notes on topic{page % 20} and subject{page}"
    return {"type": event_type, **event}


def measure_usage(serve, store):
    """Return the bytes used by the Redis data set, the data directory and each process."""
    sizes = {"Redis, used": store.info("memory")["used_memory"], "disk": 0}
    for file in serve.data.rglob("*"):
        with suppress(FileNotFoundError):
            sizes["disk"] += file.stat().st_size
    for process in [psutil.Process(serve.process.pid), *serve.list_processes()]:
        sizes[f"{get_role(process) or 'serve'} {process.pid}"] = process.memory_info().rss
    return sizes


def run_soak_test(seconds, rate):
    """Return the peak of each `measure_usage` value in each third of the run."""
    rng, peaks = random.Random(1), defaultdict(lambda: [0, 0, 0])
    with Serve("--counters-from", "0") as serve, redis.Redis.from_url(serve.redis_url) as store:
        started_at, step_count = time.monotonic(), 0
        while (elapsed := time.monotonic() - started_at) < seconds:
            serve.client.send([generate_event(rng) for _ in range(int(rate * _STEP_SECONDS))])
            user, tag = f"user-{rng.randrange(USER_COUNT)}", f"tag-{rng.randrange(TAG_COUNT)}"
            serve.client.recommend(user, tag, method=rng.choice(["blend", "clusters", "words"]))
            step_count += 1
            for name, size in measure_usage(serve, store).items() if step_count % 10 == 0 else ():
                third = int(3 * elapsed / seconds)
                peaks[name][third] = max(peaks[name][third], size)
            time.sleep(max(started_at + step_count * _STEP_SECONDS - time.monotonic(), 0))
        serve.client.settle()
        print(f"{step_count * int(rate * _STEP_SECONDS):,} events and {step_count:,} queries")
        assert "exited with status" not in serve.output.read_text(), serve.output.read_text()
    return peaks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=int, default=300, help="events per second")
    options = parser.parse_args()
    peaks = run_soak_test(options.minutes * 60, options.rate)
    print(f"{'peak MB in each third':24}")
    for name, sizes in peaks.items():
        print(f"{name:24}", *(f"{size / 2**20:8.1f}" for size in sizes))
    growing = [name for name, (_, middle, last) in peaks.items() if last > 1.1 * middle + 2**22]
    sys.exit(f"still growing: {', '.join(growing)}" if growing else 0)


if __name__ == "__main__":
    main()
