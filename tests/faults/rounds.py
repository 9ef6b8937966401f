"""Rounds of faults under load, each followed by a comparison with a fault-free `serve`."""

import random
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

from rensou.store.members import list_live_members
from tests.faults.load import Load
from tests.replay.community import Community
from tests.replay.observed import StoreInspector, describe_differences, fetch_query_responses
from tests.servers.process import wait_until
from tests.servers.serve import REPEATABLE, Serve

# These faults stop ingestion, which weakens concurrent faults, so each runs every third round.
_INFREQUENT_FAULTS = {"kill broker": 0, "recreate log topic": 1}
_INFREQUENT_PERIOD = 3


def plan_rounds(deployment, fault_count, rng):
    """Return each round's fault names: a rebuild, if `deployment` has any, then other faults."""
    rounds, rebuilds = [], list(deployment.rebuilds)
    while (remaining := fault_count - sum(map(len, rounds))) > 0:
        rebuild_names = [rebuilds[len(rounds) % len(rebuilds)]] if rebuilds else []
        names = rng.sample(list(deployment.faults), len(deployment.faults))
        phase = len(rounds) % _INFREQUENT_PERIOD
        names = [name for name in names if _INFREQUENT_FAULTS.get(name, phase) == phase] or names
        rounds.append((rebuild_names + names)[:remaining])
    return rounds


def inject_faults(deployment, names, rng):
    """Inject the faults in `names`, and return the seconds spent on each.

    Exclusive faults run first. The others run concurrently, with one thread per fault target.
    """
    seconds = Counter()

    def inject_in_order(names, rng):
        for name in names:
            time.sleep(rng.uniform(0.1, 0.8))
            started_at = time.monotonic()
            (deployment.faults | deployment.rebuilds)[name](rng)
            seconds[name] += time.monotonic() - started_at

    names_by_target = defaultdict(list)
    for name in names:
        names_by_target[
            None if name in deployment.rebuilds else deployment.get_fault_target(name)
        ].append(name)
    inject_in_order(names_by_target.pop(None, []), rng)
    generators = [random.Random(rng.random()) for _ in names_by_target]
    with ThreadPoolExecutor(len(names_by_target) or 1) as threads:
        list(threads.map(inject_in_order, names_by_target.values(), generators))
    return seconds


def _settle_all_recommenders(deployment, store):
    """Repeat `settle`, which skips a recommender whose lease expired during a partition."""

    def try_settle():
        deployment.assert_healthy()
        deployment.ingest.settle()
        expected_round = int(store.redis.get(store.keys.get_settle_round_key()))
        members = list_live_members(store.redis, store.keys)
        settled = [m for m in members if m.serving and m.settled >= expected_round]
        return len(settled) == len(deployment.recommenders)

    wait_until(try_settle, "every recommender to settle", timeout=180)


def _observe_baseline(baseline_server, events):
    baseline_server.client.send(events)
    baseline_server.client.settle()
    with StoreInspector(baseline_server.redis_url) as store:
        return (
            store.read_records_and_bitmaps(),
            fetch_query_responses(baseline_server.client),
            store.wait_for_counters(baseline_server.client),
        )


def _compare_with_baseline(deployment, baseline_server, events):
    """Return the mismatches with `baseline_server`, and a description of the compared data."""
    with (
        ThreadPoolExecutor() as threads,
        StoreInspector(deployment.redis_url, deployment.prefix) as store,
    ):
        expected = threads.submit(_observe_baseline, baseline_server, events)
        _settle_all_recommenders(deployment, store)
        actual_records = store.read_records_and_bitmaps()
        actual_counters = store.wait_for_counters(deployment.recommenders[0])
        responses_by_recommender = list(threads.map(fetch_query_responses, deployment.recommenders))
        expected_records, expected_responses, expected_counters = expected.result()
    deployment.assert_healthy()
    mismatches = describe_differences(actual_records, expected_records)
    mismatches += describe_differences(actual_counters, expected_counters)
    for actual_responses in responses_by_recommender:
        mismatches += describe_differences(actual_responses, expected_responses)
    return mismatches, (
        f"{len(expected_records):,} records and bitmaps, the counters and "
        f"{len(expected_responses)} responses"
    )


def run_rounds(deployment, rounds, rng, report):
    """Return the load counters, the seconds spent on each fault, and the mismatches."""
    community, totals, all_mismatches = Community(rng.random()), Counter(), []
    fault_seconds = Counter()
    with Serve(*REPEATABLE, "--counters-from", "0") as baseline_server:
        initial_events = community.generate_events(800)
        for client in (baseline_server.client, deployment.ingest):
            client.send(initial_events, wait=True)
        for index, names in enumerate(rounds):
            started_at = time.monotonic()
            with Load(
                deployment, community, through_topic=bool(deployment.kafka) and index % 4 == 2
            ) as load:
                fault_seconds.update(inject_faults(deployment, names, rng))
            injected_at = time.monotonic()
            mismatches, scope = _compare_with_baseline(
                deployment, baseline_server, load.acknowledged_events
            )
            all_mismatches += mismatches
            totals.update(
                events=len(load.acknowledged_events),
                rejections=load.rejection_count,
                queries=load.response_count,
            )
            summary = (
                f"round {index + 1} of {len(rounds)}: {len(names)} faults in "
                f"{injected_at - started_at:.0f} s; {len(mismatches)} differences in {scope}, "
                f"after {time.monotonic() - injected_at:.0f} s"
            )
            report("\n".join([summary, *mismatches[:3]]))
    return totals, fault_seconds, all_mismatches
