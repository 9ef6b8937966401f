"""Runs both worker services on Kafka, in threads of the test process."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from kafka import KafkaConsumer, TopicPartition

from rensou.backends import Backends
from rensou.events.parsing import Arrival, parse_events
from rensou.events.validated import encode_log_records
from rensou.log import Topic
from rensou.store.caught_up import is_caught_up
from rensou.store.layout import CLUSTER_STATS, USERMODEL, WORKERS
from rensou.store.partition import PartitionStore
from rensou.worker.loop import Worker
from rensou_services.cluster_stats.bitmaps import BitmapIndex
from rensou_services.cluster_stats.fold import BookmarkFold
from rensou_services.usermodel.fold import TextFold
from tests.faults.topics import wait_until_applied
from tests.replay.observed import StoreInspector
from tests.servers.process import wait_until


def build_bookmark(user, name, **fields):
    return {"type": "bookmark", "user": user, "url": f"https://a.example/{name}", **fields}


class Deployment:
    def __init__(self, settings):
        self.settings, self.backends = settings, Backends(settings)
        self.redis, self.keys = self.backends.redis, self.backends.keys

    @property
    def log(self):
        return self.backends.log

    def close(self):
        self.backends.close()

    @contextmanager
    def run_workers(self, services=WORKERS):
        """Run the workers of `services` with new connections, as after a process restart."""
        stop = threading.Event()
        with closing(Backends(self.settings)) as backends, ThreadPoolExecutor(2) as executor:
            backends.ensure_layout()
            workers = [
                Worker(backends, CLUSTER_STATS, BookmarkFold(), BitmapIndex()),
                Worker(backends, USERMODEL, TextFold()),
            ]
            jobs = [
                executor.submit(worker.run, stop)
                for worker in workers
                if worker.service in services
            ]
            try:
                yield
            finally:
                stop.set()
                for job in jobs:
                    job.result()

    def append_events(self, events):
        now = time.time()
        valid_events, rejections = parse_events(
            [json.dumps(event).encode() for event in events], Arrival.from_timestamp(now)
        )
        assert not rejections
        return self.log.append(
            Topic.LOG, encode_log_records(valid_events, self.backends.partition_count, now)
        )

    def apply_events(self, events):
        end_offsets = self.append_events(events)
        wait_until_applied(self.backends)
        return end_offsets

    def get_store(self, service=CLUSTER_STATS, partition=0):
        return PartitionStore(self.redis, self.keys, service, partition)

    def is_caught_up(self):
        service_partitions = [
            (service, p) for service in WORKERS for p in range(self.backends.partition_count)
        ]
        return is_caught_up(self.redis, self.keys, service_partitions)

    def wait_until_caught_up(self):
        wait_until(self.is_caught_up, "the workers to catch up")

    def wait_until_truncated(self, end_offsets):
        def is_truncated():
            bounds = self.log.get_bounds(Topic.LOG)
            return all(bounds[partition][0] >= end for partition, end in end_offsets.items())

        wait_until(is_truncated, "the truncation of the log")

    def read_state(self):
        """Return the records, slots, bitmaps and tombstones."""
        with StoreInspector(self.settings.redis, self.settings.prefix) as store:
            return store.read_records_and_bitmaps()

    def dump_redis(self):
        return {key: self.redis.dump(key) for key in self.redis.scan_iter(f"{self.keys.prefix}:*")}

    def replace_redis(self, dump):
        """Atomically replace the keys of the prefix with the result of `dump_redis`."""
        script = "for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end"
        transaction = self.redis.pipeline()
        transaction.eval(script, 0, f"{self.keys.prefix}:*")
        for key, value in dump.items():
            transaction.restore(key, 0, value)
        transaction.execute()

    def read_topic(self, topic):
        """Return every value that a consumer can read, concatenated."""
        name, values = f"{self.settings.prefix}.{topic}", []
        options = {"auto_offset_reset": "earliest", "fetch_max_wait_ms": 10}
        with closing(KafkaConsumer(bootstrap_servers=self.settings.kafka, **options)) as consumer:
            partitions = [TopicPartition(name, p) for p in consumer.partitions_for_topic(name)]
            consumer.assign(partitions)
            end_offsets = consumer.end_offsets(partitions)
            while any(consumer.position(partition) < end for partition, end in end_offsets.items()):
                values += [m.value for messages in consumer.poll(50).values() for m in messages]
        return b"".join(values)
