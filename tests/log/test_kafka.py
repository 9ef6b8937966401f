"""Kafka-specific tests: topics, external producers, retention and broker failures."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing

import pytest
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource

from rensou.errors import RensouError, TooLargeError, UnavailableError
from rensou.log import LogFullError, LogGapError, Topic, kafka_reader, open_log
from rensou.settings import Settings
from tests.log.reading import (
    get_record_values,
    poll_records,
    retry_until_available,
    wait_for_rebalance,
)
from tests.servers.kafka import KafkaCluster, KafkaServer
from tests.servers.process import HOST, find_free_port, wait_until

pytestmark = pytest.mark.kafka

LOG = Topic.LOG


def read_topic_configs(admin, topic):
    response = admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
    return {name: entry["value"] for name, entry in response["topic"][topic].items()}


def test_concurrent_startup_creates_topics_with_unlimited_retention(
    open_test_log, admin, kafka_address, prefix
):
    with ThreadPoolExecutor(3) as executor:
        logs = list(executor.map(lambda _: open_test_log(kafka=kafka_address), range(3)))
    assert [[log.get_partition_count(topic) for topic in Topic] for log in logs] == [
        [4, 4, 1, 9]
    ] * 3
    configs_by_topic = {topic: read_topic_configs(admin, f"{prefix}.{topic}") for topic in Topic}
    for topic in (LOG, Topic.STATE):
        assert (
            configs_by_topic[topic]["retention.ms"]
            == configs_by_topic[topic]["retention.bytes"]
            == "-1"
        )
    assert all(int(configs["max.message.bytes"]) <= 2**20 for configs in configs_by_topic.values())
    assert all(int(configs["segment.ms"]) <= 86_400_000 for configs in configs_by_topic.values())


def test_existing_topic_keeps_its_partition_count_and_size_limit(
    open_test_log, admin, kafka_address, prefix
):
    name = f"{prefix}.log"
    topic_options = {"num_partitions": 2, "configs": {"max.message.bytes": "1000"}}
    admin.create_topics({name: topic_options}, wait_for_metadata=True)
    log = open_test_log(kafka=kafka_address)
    assert log.get_partition_count(LOG) == 2
    with pytest.raises(TooLargeError, match=r"max\.message\.bytes"):
        log.append(LOG, [(0, random.Random(1).randbytes(5000))])
    assert log.append(LOG, [(0, b"a")]) == {0: 1}


def test_replication_factor_above_broker_count_is_rejected_with_cause(open_test_log, kafka_address):
    with pytest.raises(RensouError, match=r"cannot be created.*replication factor"):
        open_test_log(kafka=kafka_address, kafka_replication=2)


def test_reader_decodes_compressed_and_transactional_external_records(
    open_test_log, create_reader, kafka_address, prefix
):
    log, name = open_test_log(kafka=kafka_address), f"{prefix}.events"
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        with KafkaProducer(bootstrap_servers=kafka_address, compression_type=codec) as producer:
            producer.send(name, codec.encode() * 100, key=b"\xff", partition=0).get(30)
    with KafkaProducer(bootstrap_servers=kafka_address, transactional_id=prefix) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(name, b"aborted", partition=0).get(30)
        producer.abort_transaction()
        producer.begin_transaction()
        producer.send(name, None, key=b"no value", partition=0)
        producer.send(name, b"committed", partition=0, timestamp_ms=1_500_000_000_500)
        producer.commit_transaction()
    records_by_partition = poll_records(create_reader(log, group="ingest", topic=Topic.EVENTS), 6)
    assert get_record_values(records_by_partition) == {
        0: [codec.encode() * 100 for codec in codecs] + [b"", b"committed"]
    }
    assert records_by_partition[0][-1].time == 1_500_000_000.5


def test_committed_offsets_are_visible_in_consumer_group(
    open_test_log, create_reader, admin, kafka_address, prefix
):
    log, group = open_test_log(kafka=kafka_address), f"{prefix}.usermodel"
    log.append(LOG, [(1, b"a")])
    reader = create_reader(log, lambda partition: 0)
    poll_records(reader, 1)
    reader.commit({1: 1})
    offsets = wait_until(lambda: admin.list_group_offsets(group)[group], "the commit")
    assert {
        topic_partition.partition: commit.offset for topic_partition, commit in offsets.items()
    } == {1: 1}


def test_resuming_at_deleted_offset_raises_gap_error(
    open_test_log, create_reader, admin, kafka_address, prefix
):
    log = open_test_log(kafka=kafka_address)
    log.append(LOG, [(0, b"a"), (0, b"b"), (0, b"c")])
    admin.delete_records({TopicPartition(f"{prefix}.log", 0): 2})
    assert log.get_bounds(LOG)[0] == (2, 3)
    with pytest.raises(LogGapError, match=r"retention has dropped.* 2,.* 0"):
        poll_records(create_reader(log, lambda partition: 0), 1)
    assert get_record_values(poll_records(create_reader(log, group="new"), 1)) == {0: [b"c"]}


def test_unreachable_broker_raises_unavailable_without_leaking_threads(open_test_log):
    address, threads = f"{HOST}:{find_free_port()}", set(threading.enumerate())
    with pytest.raises(UnavailableError, match=address):
        open_test_log(kafka=address)
    assert set(threading.enumerate()) <= threads


def test_log_bounds_in_flight_bytes_during_outage_and_recovers(
    open_test_log, create_reader, exit_stack
):
    server = exit_stack.enter_context(KafkaServer())
    log = open_test_log(kafka=server.address, backlog_mb=1)
    stored_offsets = {}
    reader = create_reader(log, lambda partition: stored_offsets.get(partition, 0))
    stored_offsets |= log.append(LOG, [(0, b"read")])
    wait_for_rebalance(reader)
    log.append(LOG, [(1, b"acknowledged")])
    server.kill()
    with ThreadPoolExecutor(4) as executor:
        appends = [executor.submit(log.append, LOG, [(2, b"x" * 400_000)]) for _ in range(3)]
        bounds = executor.submit(log.get_bounds, LOG)
        with pytest.raises(UnavailableError):
            poll_records(reader, 2)
        failures = [type(append.exception()) for append in as_completed(appends)]
    assert failures == [LogFullError, UnavailableError, UnavailableError]
    assert isinstance(bounds.exception(), UnavailableError)
    reader.commit(stored_offsets)
    server.start()
    assert retry_until_available(lambda: log.append(LOG, [(0, b"after")])) == {0: 2}
    reader.rewind(1)
    assert get_record_values(poll_records(reader, 2, retry_on_outage=True)) == {
        0: [b"after"],
        1: [b"acknowledged"],
    }
    assert retry_until_available(lambda: log.get_bounds(LOG))[2] == (0, 0)


def test_three_broker_cluster_loses_no_records_when_one_broker_fails(
    open_test_log, create_reader, exit_stack, prefix
):
    cluster = exit_stack.enter_context(KafkaCluster())
    log = open_test_log(kafka=cluster.address)
    with closing(KafkaAdminClient(bootstrap_servers=cluster.address.split(","))) as admin:
        assert read_topic_configs(admin, f"{prefix}.log")["min.insync.replicas"] == "2"
        partitions = admin.describe_topics([f"{prefix}.log"])[0]["partitions"]
        unsafe_options = {"replication_factor": 3, "configs": {"min.insync.replicas": "1"}}
        admin.create_topics({f"{prefix}-unsafe.log": unsafe_options}, wait_for_metadata=True)
    with pytest.raises(RensouError, match=r"has min\.insync\.replicas=1, "):
        open_log(Settings(kafka=cluster.address, prefix=f"{prefix}-unsafe"), None)
    assert [len(partition["replica_nodes"]) for partition in partitions] == [3] * 4
    stored_offsets = {}
    reader = create_reader(log, lambda partition: stored_offsets.get(partition, 0))
    end_offsets = log.append(LOG, [(partition, b"read") for partition in range(4)])
    poll_records(reader, 4)
    stored_offsets |= end_offsets
    log.append(LOG, [(partition, b"before") for partition in range(4)])
    cluster.nodes[partitions[0]["leader_id"] - 1].kill()
    end_offsets = retry_until_available(lambda: log.append(LOG, [(p, b"after") for p in range(4)]))
    # A failed append may have stored some of its records, and a rebalance repeats some.
    value_by_position = {}

    def has_all_records():
        for partition, records in poll_records(reader, 1, retry_on_outage=True).items():
            value_by_position.update(
                {(partition, record.offset): record.value for record in records}
            )
        return len(value_by_position) == sum(end_offsets.values()) - 4

    wait_until(has_all_records, "every record")
    assert value_by_position == {
        (partition, offset): b"before" if offset == 1 else b"after"
        for partition, end in end_offsets.items()
        for offset in range(1, end)
    }


def test_partitions_added_to_events_are_read(
    open_test_log, create_reader, admin, kafka_address, prefix, monkeypatch
):
    # Such short polls end during the rebalance, as longer ones do on a slow machine.
    monkeypatch.setattr(kafka_reader, "_FETCH_TIMEOUT_MS", 1)
    reader = create_reader(open_test_log(kafka=kafka_address), group="ingest", topic=Topic.EVENTS)
    wait_for_rebalance(reader)
    for count in range(5, 9):
        admin.create_partitions({f"{prefix}.events": count})

        def is_partition_assigned(count=count):
            # By default, the client refreshes its metadata every five minutes.
            reader._consumer._cluster.request_update()
            return not reader.poll(0.1) and len(reader.get_assigned_partitions()) == count

        wait_until(is_partition_assigned, "the new partition", timeout=20)
