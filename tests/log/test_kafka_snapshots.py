"""Tests of snapshots: erasure from every topic, log truncation and rebuilding Redis."""

import itertools
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rensou.log import Topic
from rensou.log.kafka_snapshots import (
    SnapshotAbortedError,
    SnapshotWriter,
    find_latest_snapshot,
    read_pages,
)
from rensou.log.kafka_truncation import truncate_topic
from rensou.store.dead_letters import Letter
from rensou.store.fence import FencedError
from rensou.store.keys import compute_digest
from rensou.store.layout import CLUSTER_STATS
from rensou.store.members import HeartbeatPublisher
from rensou.worker import compaction, snapshot
from rensou.worker.restore import StateRestorer
from rensou_services.cluster_stats.bitmaps import BitmapIndex
from rensou_services.ingest.relay import run_relay
from rensou_services.ingest.service import IngestService
from tests.faults.topics import wait_until_applied
from tests.log.deployment import build_bookmark
from tests.replay.community import Community
from tests.replay.observed import assert_same
from tests.replay.topic import build_keyed_records, produce_records, wait_for_relay
from tests.servers.process import wait_until

pytestmark = pytest.mark.kafka

ERASED_USER = "erased-user"


def relay_records(deployment, records):
    address, prefix, stop = deployment.settings.kafka, deployment.settings.prefix, threading.Event()
    with ThreadPoolExecutor(1) as executor:
        executor.submit(
            run_relay, deployment.backends, IngestService(deployment.backends).append_events, stop
        )
        try:
            wait_for_relay(address, prefix, produce_records(address, prefix, records))
        finally:
            stop.set()


def copy_state(deployment, on_page=lambda: None):
    """Return the offset and pages of a copy of partition 0 of cluster-stats."""
    pages, heartbeat = [], HeartbeatPublisher(deployment.redis, deployment.keys, "test")

    def pin_change_log(position):
        heartbeat.member.positions = {CLUSTER_STATS: [position]}
        heartbeat.publish_heartbeat()

    def write_page(page):
        pages.append(page)
        on_page()

    try:
        copier = snapshot.StateCopier(deployment.get_store(), write_page, pin_change_log)
        return copier.copy_state(), pages
    finally:
        heartbeat.close()


def test_forgotten_user_is_erased_from_every_topic_and_other_users_are_rebuilt(
    create_deployment, kafka_address
):
    deployment = create_deployment(erasure_period=6)

    def find_topics_with(text):
        return {topic for topic in Topic if text.encode() in deployment.read_topic(topic)}

    with deployment.run_workers():
        deployment.apply_events(Community(1).generate_events(600))
        bookmark_event = build_bookmark(ERASED_USER, "a", title="Classified")
        deployment.wait_until_truncated(deployment.apply_events([bookmark_event]))
    relay_records(
        deployment, build_keyed_records([bookmark_event, bookmark_event | {"url": "invalid"}])
    )
    assert find_topics_with(ERASED_USER) == set(Topic)
    deployment.append_events([{"type": "forget", "user": ERASED_USER}])
    produce_records(
        kafka_address,
        deployment.settings.prefix,
        build_keyed_records([build_bookmark("unrelayed", "b")]),
    )

    with deployment.run_workers():
        wait_until(lambda: not find_topics_with(ERASED_USER), "the erasure")
        assert not find_topics_with("Classified")
        assert find_topics_with("unrelayed") == {Topic.EVENTS}
        deployment.apply_events(Community(2).generate_events(100))
        expected = deployment.read_state()
        deployment.replace_redis({})
        deployment.wait_until_caught_up()
        assert_same(deployment.read_state(), expected)
        # The tombstone is restored with the key of its hash.
        deployment.apply_events([bookmark_event | {"time": 1_700_000_000}])
        assert_same(deployment.read_state(), expected)


def test_oversized_log_is_truncated_and_stale_redis_is_restored(create_deployment, monkeypatch):
    monkeypatch.setattr(compaction, "MIN_LOG_BYTES", 1000)
    deployment, community = create_deployment(partitions=1), Community(3)
    with deployment.run_workers():
        bookmark_event = build_bookmark(ERASED_USER, "a", tags=["private"], title="Classified")
        deployment.apply_events([*community.generate_events(100), bookmark_event])
        deployment.backends.dead_letters.add_letters(
            [
                Letter(user, "ingest", time.time(), "", json.dumps({"user": user}))
                for user in (ERASED_USER, "other")
            ]
        )
        stale_dump = deployment.dump_redis()
        events = [*community.generate_events(100), {"type": "forget", "user": ERASED_USER}]
        end_offsets = deployment.apply_events(events)
        for _ in range(20):
            deployment.append_events(events[:-1])
        deployment.wait_until_truncated(end_offsets)
        deployment.apply_events(community.generate_events(20))
        expected = deployment.read_state()
    deployment.replace_redis(stale_dump)
    with deployment.run_workers():
        wait_until_applied(deployment.backends)
        deployment.wait_until_caught_up()
    assert_same(deployment.read_state(), expected)
    assert [letter.id for letter in deployment.backends.dead_letters.read_letters()] == ["other"]
    assert not list(
        deployment.redis.scan_iter(f"{deployment.keys.prefix}:*{compute_digest(ERASED_USER)}*")
    )


def test_copy_during_writes_is_consistent_and_restore_recovers_from_crash(
    create_deployment, monkeypatch
):
    monkeypatch.setattr(snapshot, "_PAGE_BYTES", 8000)
    deployment, community, page_count = (
        create_deployment(partitions=1),
        Community(4),
        itertools.count(),
    )
    store = deployment.get_store()

    def write_between_pages():
        if (index := next(page_count)) < 4:
            forget = {"type": "forget", "user": f"user-{index}"}
            deployment.apply_events(
                [*community.generate_events(30), forget, build_bookmark(forget["user"], 1)]
            )

    with deployment.run_workers():
        deployment.apply_events(community.generate_events(1500))
        offset, pages = copy_state(deployment, write_between_pages)
    assert len(pages) > 4
    assert offset == store.read_checkpoint().offset
    expected, checkpoint = deployment.read_state(), store.read_checkpoint()

    def read_until_crash():
        yield from pages[:2]
        with pytest.raises(FencedError):
            store.run_commands(0, [("HSET", store.checkpoint_key, "offset", 1)])
        # A second owner takes over, and the first can then write nothing.
        StateRestorer(store, BitmapIndex()).restore_state("00", pages)
        yield pages[0]

    with pytest.raises(FencedError):
        StateRestorer(store, BitmapIndex()).restore_state(str(offset), read_until_crash())
    assert_same(deployment.read_state(), expected)
    assert store.read_checkpoint() == checkpoint

    with pytest.raises(ZeroDivisionError):
        failing_pages = (pages[1 // count] for count in (1, 0))
        StateRestorer(store, BitmapIndex()).restore_state(str(offset), failing_pages)
    with deployment.run_workers():
        deployment.wait_until_caught_up()
    assert_same(deployment.read_state(), expected)


def test_copy_is_aborted_if_redis_is_emptied(create_deployment, monkeypatch):
    monkeypatch.setattr(snapshot, "_PAGE_BYTES", 1)
    deployment = create_deployment(partitions=1)

    def empty_and_rebuild():
        deployment.replace_redis({})
        deployment.wait_until_caught_up()

    with deployment.run_workers():
        deployment.apply_events([build_bookmark("aoi", "a"), build_bookmark("ren", "b")])
        with pytest.raises(SnapshotAbortedError):
            copy_state(deployment, empty_and_rebuild)


def test_undecodable_record_larger_than_kafka_record_is_restored(create_deployment):
    deployment, value = (
        create_deployment(partitions=1, erasure_period=3),
        random.Random(1).randbytes(2**21),
    )
    key = deployment.get_store().get_records_key(compute_digest("aoi"))
    with deployment.run_workers():
        deployment.apply_events([build_bookmark("aoi", "a")])
        deployment.redis.hset(key, "malformed", b"\xc1" + value)
        expected = deployment.redis.hgetall(key)
        wait_until(lambda: value[:100] in deployment.read_topic(Topic.STATE), "a snapshot")
        deployment.wait_until_truncated(deployment.apply_events([build_bookmark("ren", "b")]))
        deployment.replace_redis({})
        deployment.wait_until_caught_up()
    assert deployment.redis.hgetall(key) == expected


def test_stopped_service_prevents_truncation_and_is_reported(create_deployment, caplog):
    deployment = create_deployment(partitions=1, erasure_period=1.5)
    deployment.append_events([build_bookmark("aoi", "a")])
    with deployment.run_workers([CLUSTER_STATS]):
        wait_until(lambda: find_latest_snapshot(deployment.log, 1), "a snapshot")
        wait_until(lambda: "usermodel has written no snapshot" in caplog.text, "the error")
    assert deployment.log.get_bounds(Topic.LOG)[0][0] == 0


def test_find_latest_snapshot_ignores_incomplete_and_overlapping_snapshots(create_deployment):
    log = create_deployment().log

    def read_latest():
        latest = find_latest_snapshot(log, 1)
        return latest and (latest.log_offset, list(read_pages(log, latest)))

    paused_writer = SnapshotWriter(log, 1)
    paused_writer.write_page(b"paused")
    assert read_latest() is None
    complete_writer = SnapshotWriter(log, 1)
    complete_writer.write_page(b"complete")
    complete_writer.commit(10)
    with pytest.raises(SnapshotAbortedError, match="another worker"):
        paused_writer.commit(20)
    stale_writer = SnapshotWriter(log, 1)
    stale_writer.write_page(b"older")
    with pytest.raises(SnapshotAbortedError, match="older than the previous"):
        stale_writer.commit(9)
    assert read_latest() == (10, [b"complete"])
    latest = find_latest_snapshot(log, 1)
    truncate_topic(log, Topic.STATE, latest.topic_id, {1: latest.start_offset + 1})
    assert read_latest() is None


def test_dead_letter_of_largest_event_is_truncated_to_fit(create_deployment):
    deployment = create_deployment()
    event = "\x01" * 7_000_000
    deployment.backends.dead_letters.add_letters(
        [Letter("ingest-0-0", "ingest", time.time(), "", event)]
    )
    assert b"ingest-0-0" in deployment.read_topic(Topic.DEAD)
