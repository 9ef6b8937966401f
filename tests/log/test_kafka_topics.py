"""Tests of topics that the operator has created, changed or recreated."""

import random

import pytest
from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.admin import ConfigResource

from rensou.errors import RensouError, UnavailableError
from rensou.events.validated import Event, encode_log_records
from rensou.formats import FORMAT
from rensou.log import Topic, kafka_catalog
from tests.faults.topics import recreate_topic, wait_until_rebuildable
from tests.log.deployment import build_bookmark
from tests.log.reading import get_record_values, poll_records, wait_for_rebalance
from tests.replay.community import Community
from tests.replay.observed import assert_same
from tests.servers.process import wait_until

pytestmark = pytest.mark.kafka

EVENTS = Topic.EVENTS


def list_urls(deployment):
    return {getattr(record, "url", "") for record in deployment.read_state().values()}


def assert_rebuilt_unchanged(deployment):
    expected = deployment.read_state()
    deployment.replace_redis({})
    with deployment.run_workers():
        deployment.wait_until_caught_up()
    assert_same(deployment.read_state(), expected)


@pytest.mark.parametrize("topics", [["log"], ["log", "state"]], ids=" and ".join)
def test_topics_recreated_while_stopped_skip_no_events(
    create_deployment, kafka_address, prefix, topics
):
    old_deployment = create_deployment(partitions=1)
    with old_deployment.run_workers():
        old_end = max(old_deployment.apply_events([build_bookmark("aoi", n)])[0] for n in range(2))
    for topic in topics:
        recreate_topic(kafka_address, f"{prefix}.{topic}", num_partitions=1)
    new_deployment = create_deployment()
    # The new topic grows past the stored offset, which is then no longer out of range.
    assert all(
        new_deployment.append_events([build_bookmark("aoi", n)])[0] > old_end for n in range(2, 7)
    )
    with new_deployment.run_workers():
        wait_until_rebuildable(new_deployment.backends)
        new_deployment.apply_events([build_bookmark("aoi", 7)])
    assert list_urls(new_deployment) >= {f"https://a.example/{n}" for n in range(8)}
    assert_rebuilt_unchanged(new_deployment)


def test_deleted_state_topic_is_recreated_with_snapshots(
    create_deployment, admin, prefix, monkeypatch
):
    monkeypatch.setattr(kafka_catalog, "RECREATE_DELAY_SECONDS", 0)
    old_deployment, deployment = create_deployment(erasure_period=3), create_deployment()
    with old_deployment.run_workers():
        old_deployment.wait_until_truncated(
            old_deployment.apply_events(Community(1).generate_events(100))
        )
    with deployment.run_workers():
        (deleted,) = admin.describe_topics([name := f"{prefix}.state"])
        admin.delete_topics([name])
        wait_until(
            lambda: admin.describe_topics([name])[0]["topic_id"] != deleted["topic_id"],
            "the deletion",
        )
        wait_until_rebuildable(deployment.backends)
    assert_rebuilt_unchanged(deployment)


def test_deleted_log_topic_raises_unavailable_during_recreate_delay(
    create_deployment, admin, prefix
):
    log = create_deployment().log
    admin.delete_topics([f"{prefix}.log"])
    wait_until(lambda: f"{prefix}.log" not in admin.list_topics(), "the deletion")
    with pytest.raises(UnavailableError, match="does not exist"):
        log.get_bounds(Topic.LOG)


def test_recreated_events_topic_is_read_from_first_offset(
    create_deployment, create_reader, kafka_address, prefix
):
    log = create_deployment().log
    log.append(EVENTS, [(0, b"old")] * 2)
    reader = create_reader(log, group="ingest", topic=EVENTS)
    poll_records(reader, 2)
    recreate_topic(kafka_address, f"{prefix}.events")
    expected = [b"%d" % index for index in range(5)]
    with KafkaProducer(bootstrap_servers=kafka_address) as producer:
        for value in expected:
            producer.send(f"{prefix}.events", value, partition=0).get(30)
    reader.commit({0: 2})
    assert get_record_values(poll_records(reader, 5, retry_on_outage=True)) == {0: expected}


def test_commit_advances_past_transaction_markers(
    create_deployment, create_reader, admin, kafka_address, prefix
):
    log, name, group = create_deployment().log, f"{prefix}.events", f"{prefix}.ingest"
    with KafkaProducer(bootstrap_servers=kafka_address, transactional_id=prefix) as producer:
        producer.init_transactions()
        for finish_transaction in (producer.commit_transaction, producer.abort_transaction):
            producer.begin_transaction()
            producer.send(name, b"value", partition=0).get(30)
            finish_transaction()
    reader = create_reader(log, group="ingest", topic=EVENTS)
    poll_records(reader, 1)

    def poll_committed_offset():
        assert reader.poll(0.1) == {}
        commit = admin.list_group_offsets(group)[group].get(TopicPartition(name, 0))
        return commit.offset if commit else 0

    # The record is not committed automatically, however long the caller processes it.
    assert max(poll_committed_offset() for _ in range(15)) == 0
    reader.commit({0: 1})
    wait_until(lambda: poll_committed_offset() == 4, "a commit past both markers")


@pytest.mark.parametrize(("committed", "message"), [(1, "offsets 1 to 1"), (9, "ends at offset 3")])
def test_out_of_range_commit_is_logged_and_reading_continues(
    create_deployment, create_reader, admin, prefix, caplog, committed, message
):
    log, partition = create_deployment().log, TopicPartition(f"{prefix}.events", 0)
    log.append(EVENTS, [(0, b"relayed"), (0, b"deleted"), (0, b"kept")])
    commit = {partition: OffsetAndMetadata(committed, "", -1)}
    admin.alter_group_offsets(f"{prefix}.ingest", commit)
    admin.delete_records({partition: 2})
    assert get_record_values(poll_records(create_reader(log, group="ingest", topic=EVENTS), 1)) == {
        0: [b"kept"]
    }
    assert message in caplog.text


def test_partitions_added_to_log_topic_stay_unused(create_deployment, create_reader, admin, prefix):
    old_deployment = create_deployment()
    old_deployment.append_events(Community(1).generate_events(100))
    admin.create_partitions({f"{prefix}.log": 5})
    new_deployment = create_deployment(partitions=5)
    assert new_deployment.backends.partition_count == 2
    with new_deployment.run_workers():
        new_deployment.apply_events(Community(2).generate_events(100))
    assert_rebuilt_unchanged(new_deployment)
    bounds = new_deployment.log.get_bounds(Topic.LOG)
    readers = [
        create_reader(new_deployment.log, lambda partition: bounds[partition][1]) for _ in range(2)
    ]
    wait_for_rebalance(*readers, partition_count=2)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("cleanup.policy", "compact"),
        ("cleanup.policy", "compact,delete"),
        ("unclean.leader.election.enable", "true"),
    ],
)
def test_log_topic_with_unsafe_config_is_rejected(
    open_test_log, admin, kafka_address, prefix, name, value
):
    admin.create_topics({f"{prefix}.log": {"configs": {name: value}}}, wait_for_metadata=True)
    with pytest.raises(RensouError, match=f"^the Kafka topic {prefix}.log has {name}={value}, "):
        open_test_log(kafka=kafka_address)


def test_retention_of_existing_log_topic_is_disabled(open_test_log, admin, kafka_address, prefix):
    name, limits = f"{prefix}.log", {"retention.ms": "604800000", "retention.bytes": "1000000"}
    admin.create_topics({name: {"configs": limits}}, wait_for_metadata=True)
    open_test_log(kafka=kafka_address)

    def read_configs():
        entries = admin.describe_configs([ConfigResource("topic", name)])["topic"][name]
        return {key: entries[key]["value"] for key in (*limits, "segment.ms") if key in entries}

    expected = {"retention.ms": "-1", "retention.bytes": "-1", "segment.ms": "43200000"}
    wait_until(lambda: read_configs() == expected, "the new settings")


def test_topics_and_offsets_of_first_release_are_upgraded(
    create_deployment, admin, kafka_address, prefix
):
    """The first release had no state topic and allowed 8 MiB records.

    The topics also have partitions that were added after the layout was stored.
    """
    configs = {"max.message.bytes": "8519680", "retention.ms": "-1"}
    topics = {f"{prefix}.{topic}": {"num_partitions": 3, "configs": configs} for topic in Topic}
    del topics[f"{prefix}.state"]
    admin.create_topics(topics, wait_for_metadata=True)
    text = random.Random(1).randbytes(1_500_000).hex()
    events = [
        Event("bookmark", 1.0, user="aoi", page=page, url=f"https://a.example/{page}", html=html)
        for page, html in enumerate([None, text])
    ]
    options = {"bootstrap_servers": kafka_address, "max_request_size": 2**23}
    with KafkaProducer(**options) as producer:
        for event in events:
            producer.send(
                f"{prefix}.log", encode_log_records([event], 1, 1.0)[0][1], partition=0
            ).get(30)
    deployment = create_deployment(erasure_period=3)
    layout = {"format": FORMAT, "log": "Kafka", "partitions": 1}
    deployment.redis.hset(deployment.keys.get_layout_key(), mapping=layout)
    deployment.redis.hset(deployment.get_store().checkpoint_key, "offset", 1)
    with deployment.run_workers():
        deployment.wait_until_truncated({0: 2})
    assert deployment.backends.partition_count == 1
    assert list_urls(deployment) - {""} == {"https://a.example/1"}
    assert_rebuilt_unchanged(deployment)
