"""Bitmaps, stored counters and `clusters` scores equal plain sets, with two workers and crashes."""

import itertools
import re

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rensou.events.validated import compute_user_partition
from rensou.ranking.overlaps import count_overlaps
from rensou.ranking.query import Query
from rensou.store.connection import connect_redis
from rensou.store.counters import StoredCounters, list_offsets, sum_rows
from rensou.store.fence import FencedError
from rensou.store.keys import Keys, compute_digest
from rensou.store.layout import CLUSTER_STATS, read_stored_positions
from rensou.urls import compute_hash64, parse_url
from rensou.view.journal import BookmarkJournal
from rensou_services.cluster_stats.counters import ClusterCounters
from rensou_services.cluster_stats.fold import BookmarkFold
from tests.reference.bookmarks import ReferenceBookmarks, generate_bookmark_events
from tests.reference.events import build_test_view, make_bookmark_event, parse_valid_events
from tests.servers.process import wait_until
from tests.servers.stack import Stack

KEYS = Keys("counters-test")
PARTITION_COUNT = 4
EXAMPLE_NUMBERS = itertools.count()


def compute_cluster_hash(user, tag):
    return (compute_hash64(user) * 3 + compute_hash64(tag) + 2**63) % 2**64 - 2**63


def convert_rows(rows):
    return {cluster: (n, k) for cluster, n, k in sum_rows(rows).tolist()}


def compute_expected_rows(reference, cluster):
    overlaps = reference.count_overlaps(*cluster)
    return {compute_cluster_hash(*other): counts for other, counts in overlaps.items()}


@pytest.fixture(scope="module")
def stack(redis_url):
    with Stack({"cluster-stats": 2}, redis=redis_url, prefix=KEYS.prefix, auto_tune=False) as stack:
        yield stack, connect_redis(redis_url)


def read_bitmap(redis, user, tag=None):
    partition, owner = compute_user_partition(user, PARTITION_COUNT), compute_digest(user)
    key = KEYS.get_saved_bitmap_key(partition, owner)
    if tag:
        key = KEYS.get_tagged_bitmap_key(partition, owner, compute_digest(tag))
    slots = np.frombuffer(redis.get(KEYS.get_slots_key(partition, owner)) or b"", ">i8")
    bits = np.unpackbits(np.frombuffer(redis.get(key) or b"", np.uint8))
    return set(slots[np.flatnonzero(bits)].tolist())


def wait_for_stored_rows(redis, cluster):
    partitions = [(CLUSTER_STATS, partition) for partition in range(PARTITION_COUNT)]
    offsets = list_offsets(read_stored_positions(redis, KEYS, partitions))
    store, cluster_hash = StoredCounters(redis, KEYS), compute_cluster_hash(*cluster)

    def read_current_rows():
        state = store.read_state()
        try:
            is_current = state.offsets == offsets and cluster_hash in state.versions
            return is_current and store.read_rows(state, [cluster_hash])
        except FencedError:
            return False

    return convert_rows(wait_until(read_current_rows, "the counters")[0])


def read_metric(service, pattern):
    return float(re.search(pattern + r'"} (\S+)', service.http.get("/metrics").text)[1])


@settings(max_examples=5, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(events=generate_bookmark_events())
def test_running_services_store_the_reference_counters(stack, events):
    (stack, redis), number = stack, next(EXAMPLE_NUMBERS)
    events = [{**e, "user": f"{e['user']}{number}", "url": f"{e['url']}/{number}"} for e in events]
    client, third = stack.recommender.client, len(events) // 3 + 1
    for end in range(third, len(events) + third, third):
        for event in events[end - third : end]:
            stack.ingest.client.send([event])
        stack.ingest.client.settle()
        reference = ReferenceBookmarks(events[:end])
        for user, tag in itertools.product({e["user"] for e in events}, ("x", "y", "z", ".own")):
            expected = [{parse_url(u).page for u in urls} for urls in reference.get_sets(user, tag)]
            assert [read_bitmap(redis, user), read_bitmap(redis, user, tag)] == expected
        for cluster in reference.clusters:
            # A query also requests the counters, so that the next third updates them.
            items = client.recommend(*cluster, method="clusters").items
            expected = reference.compute_scores(*cluster)
            assert {item.url: item.score for item in items} == pytest.approx(expected, 1e-6)
        for cluster in reference.clusters:
            assert wait_for_stored_rows(redis, cluster) == compute_expected_rows(reference, cluster)
    assert client.call("GET", "/v1/stats")["stored_counters"] >= len(reference.clusters)
    hits_before = read_metric(stack.recommender, 'nk_reads_total{result="hit')
    for cluster in reference.clusters:
        items = client.neighbors(*cluster, unlike=True, limit=100).items
        assert {(x.user, x.tag): (x.n, x.k) for x in items} == reference.count_overlaps(*cluster)
        client.recommend(*cluster, method="blend")
    hit_count = read_metric(stack.recommender, 'nk_reads_total{result="hit') - hits_before
    assert hit_count == 2 * len(reference.clusters)


def test_counters_are_seeded_from_bitmaps_and_survive_a_crash(stack):
    (stack, redis), cluster = stack, ("crash0", "x")
    events = [
        make_bookmark_event(
            f"crash{i % 3}", f"https://crash.example/{i % 7}", "xy"[i % 4 // 3], time=i
        )
        for i in range(1, 40)
    ]

    def count_bitmap_reads():
        pattern = 'bitmap_reads_total{result="used'
        return sum(read_metric(worker, pattern) for worker in stack.get_replicas("cluster-stats"))

    for end in (15, 39):
        read_count = count_bitmap_reads()
        stack.ingest.client.send(events[:end])
        stack.ingest.client.settle()
        stack.recommender.client.recommend(*cluster)
        expected = compute_expected_rows(ReferenceBookmarks(events[:end]), cluster)
        assert expected and wait_for_stored_rows(redis, cluster) == expected
        assert count_bitmap_reads() > read_count
        for worker in stack.get_replicas("cluster-stats") if end == 15 else ():
            worker.restart()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(generate_bookmark_events(), st.integers(1, 9))
def test_journal_deltas_sum_to_the_reference(events, events_per_round):
    view, fold, records_by_user, tracked = build_test_view([]), BookmarkFold(), {}, {}
    view.journal = BookmarkJournal()
    for count, event in enumerate(parse_valid_events(events), 1):
        records, fields = records_by_user.setdefault(event.user, {}), fold.get_fields(event)
        fold.apply_event(event, fields, records)
        view.apply_records(CLUSTER_STATS, [records[fields[0]]])
        if count % events_per_round:
            continue
        reference = ReferenceBookmarks(events[:count])
        for cluster, (counters, rows) in tracked.items():
            rows.append(counters.apply_journal(view.journal))
            query = Query.for_user(view, *cluster)
            recounted = counters.encode_rows(count_overlaps(view, query.user, query.cluster))
            expected = compute_expected_rows(reference, cluster)
            assert convert_rows(np.concatenate(rows)) == convert_rows(recounted) == expected
        for cluster in reference.clusters - tracked.keys():
            counters = ClusterCounters(view, Query.for_user(view, *cluster).cluster_id)
            tracked[cluster] = counters, [counters.encode_rows(counters.table)]
        view.journal = BookmarkJournal()
