"""Tests of one worker, in a thread, with input that it cannot process."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import msgspec
import pytest

from rensou.backends import Backends
from rensou.events.parsing import parse_events
from rensou.events.validated import encode_log_records
from rensou.events.validation import Arrival
from rensou.formats import FORMAT, NewerFormatError
from rensou.log import Topic
from rensou.settings import Settings
from rensou.store import records
from rensou.store.layout import CLUSTER_STATS
from rensou.store.members import HeartbeatPublisher
from rensou.store.partition import PartitionStore
from rensou.worker import loop, trimming
from rensou_services.cluster_stats.bitmaps import BitmapIndex
from rensou_services.cluster_stats.fold import BookmarkFold
from tests.servers.process import wait_until


class FaultyFold(BookmarkFold):
    def apply_event(self, event, fields, stored_records):
        if "poison" in event.url:
            raise ZeroDivisionError("simulated internal error")
        super().apply_event(event, fields, stored_records)


@pytest.fixture
def backends(redis_url, prefix):
    with closing(Backends(Settings(redis=redis_url, prefix=prefix, partitions=1))) as backends:
        yield backends


@pytest.fixture
def store(backends):
    return PartitionStore(backends.redis, backends.keys, CLUSTER_STATS, 0)


@contextmanager
def run_worker(backends, fold):
    stop = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        try:
            yield thread.submit(loop.Worker(backends, CLUSTER_STATS, fold, BitmapIndex()).run, stop)
        finally:
            stop.set()


def encode_bookmark_event(name):
    return json.dumps({"type": "bookmark", "user": "aoi", "url": f"https://a.example/{name}"})


def send_events(backends, store, *lines):
    events, rejections = parse_events(
        [line.encode() for line in lines], Arrival.from_timestamp(1.0)
    )
    assert not rejections
    end_offset = backends.log.append(Topic.LOG, encode_log_records(events, 1, 1.0))[0]
    wait_until(
        lambda: store.read_checkpoint().offset == end_offset, "the worker to store the events"
    )


def read_stored_names(store):
    return {
        records.decode(record).url.rpartition("/")[2]
        for chunk in store.scan_records()
        for record in chunk
    }


def test_dead_letter_does_not_block_worker_and_can_be_retried(backends, store):
    with run_worker(backends, FaultyFold()):
        backends.log.append(Topic.LOG, [(0, b"\xc1 not a batch")])
        send_events(
            backends,
            store,
            encode_bookmark_event("before"),
            encode_bookmark_event("poison"),
            encode_bookmark_event("after"),
        )
    assert read_stored_names(store) == {"before", "after"}
    letters = {
        letter.error.partition(":")[0]: letter for letter in backends.dead_letters.read_letters()
    }
    assert letters.keys() == {"not a batch", "ZeroDivisionError"}
    with run_worker(backends, BookmarkFold()):
        send_events(backends, store, letters["ZeroDivisionError"].event)
    assert read_stored_names(store) == {"before", "poison", "after"}


def test_newer_format_record_stops_worker_and_is_kept(backends, store):
    backends.log.append(Topic.LOG, [(0, msgspec.msgpack.encode([FORMAT + 1, {"any": "shape"}]))])
    with run_worker(backends, BookmarkFold()) as worker, pytest.raises(NewerFormatError):
        worker.result(20)
    assert (store.read_checkpoint().offset, backends.dead_letters.count_letters()) == (0, 0)


def test_change_log_is_bounded_when_follower_stalls(backends, store, monkeypatch):
    monkeypatch.setattr(trimming, "MAX_CHANGE_LOG_BYTES", 2000)
    with closing(
        HeartbeatPublisher(backends.redis, backends.keys, "recommender")
    ) as stalled_follower:
        stalled_follower.member.positions = {CLUSTER_STATS: [0]}
        stalled_follower.publish_heartbeat()
        with run_worker(backends, BookmarkFold()):
            for number in range(40):
                send_events(backends, store, encode_bookmark_event(number))
            wait_until(
                lambda: 0 < backends.redis.xlen(store.change_log_key) < 20,
                "the change log to be trimmed",
            )
