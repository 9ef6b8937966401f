"""One event log produces the same responses, records and bitmaps over every transport."""

import json
import re
from typing import get_args

import pytest
from kafka import KafkaConsumer, TopicPartition

from rensou.events import wire
from rensou.ranking.methods import MethodName
from tests.replay.community import build_event_log, build_url
from tests.replay.observed import StoreInspector, assert_same, fetch_query_responses
from tests.replay.topic import build_keyed_records, produce_records, wait_for_relay
from tests.servers.kafka import KafkaCluster, SecureKafkaServer
from tests.servers.process import wait_until
from tests.servers.redis import RedisCluster, RedisServer
from tests.servers.serve import NOW
from tests.servers.stack import Stack

REPEATABLE = {"auto_tune": False, "now": NOW, "counters_from": 0}


def replay_log(stack, log_file):
    result = stack.ingest.run("replay", log_file)
    assert result.returncode == 0, result.stderr


def assert_expected_state(stack, expected):
    with StoreInspector(stack.settings["redis"], stack.settings["prefix"]) as store:
        assert_same(store.read_records_and_bitmaps(), expected.stored_state)
        assert any(store.wait_for_counters(stack.recommender.client).values())
    recommenders = list(stack.get_replicas("recommender"))
    assert recommenders
    for recommender in recommenders:
        assert_same(fetch_query_responses(recommender.client), expected.responses)
        metrics = recommender.http.get("/metrics").text
        assert re.search(r'reads_total{result="hit"} [1-9]', metrics)


def test_log_covers_every_event_type_and_query_route(expected):
    types = {event_class.__struct_config__.tag for event_class in get_args(wire.AnyWireEvent)}
    assert {event["type"] for event in build_event_log()} == types - {"erasure"}
    non_empty_requests = [
        request
        for request, response in expected.responses.items()
        if response.get("items")
        or response.get("edges")
        or response.get("k")
        or response.get("users")
    ]
    assert {request.split()[0] for request in non_empty_requests} == {
        request.split()[0] for request in expected.responses
    }
    # The log is older than the period of the method `trending`. `/v1/trending` covers its code.
    for method in set(get_args(MethodName)) - {"trending"}:
        method_requests = [
            request
            for request in non_empty_requests
            if request.startswith("/v1/recommendations") and f"'{method}'" in request
        ]
        assert {"'tag'" in request for request in method_requests} == {True, False}, method


@pytest.mark.parametrize("log", ["streams", pytest.param("kafka", marks=pytest.mark.kafka)])
def test_http_replay_is_idempotent(log, request, redis_url, prefix, log_file, expected):
    kafka = request.getfixturevalue("kafka_address") if log == "kafka" else ""
    with Stack(redis=redis_url, kafka=kafka, prefix=prefix, **REPEATABLE) as stack:
        for _ in range(2):
            replay_log(stack, log_file)
            assert_expected_state(stack, expected)


@pytest.mark.kafka
def test_topic_replay_is_idempotent_and_records_dead_letters(
    kafka_address, redis_url, prefix, expected
):
    misspelt_event = {"type": "bookmark", "user": "late", "url": build_url(0, 1), "Private": True}
    invalid_values = [b"\xff\xfe", b"[1,", b'{"type": "like"}', json.dumps(misspelt_event).encode()]
    records = build_keyed_records(build_event_log())
    for index, value in enumerate(invalid_values):
        records.insert(400 * index, (b"any", value))
    with Stack(redis=redis_url, kafka=kafka_address, prefix=prefix, **REPEATABLE) as stack:
        ingest = stack.ingest.client
        for _ in range(2):
            wait_for_relay(kafka_address, prefix, produce_records(kafka_address, prefix, records))
            ingest.settle()
            assert_expected_state(stack, expected)
            # Resent invalid records would be new dead letters, which the repeated `forget` would
            # drop.
            records = build_keyed_records(build_event_log(), group_by_key=True)

        letters = list(ingest.every("/v1/dead-letters"))
        fields = sorted(letter["error"].partition(":")[0] for letter in letters)
        assert fields == ["Private", "body", "event", "type"]
        with KafkaConsumer(bootstrap_servers=kafka_address) as consumer:
            dead_letter_partition = TopicPartition(f"{prefix}.dead", 0)
            end_offsets = consumer.end_offsets([dead_letter_partition])
            assert end_offsets[dead_letter_partition] >= len(invalid_values)

        (letter,) = [letter for letter in letters if "late" in letter["event"]]
        path = f"/v1/dead-letters/{letter['id']}/retry?wait=true"
        assert stack.ingest.http.post(path).status_code == 422
        corrected = {name.lower(): value for name, value in misspelt_event.items()}
        assert stack.ingest.http.post(path, json=corrected).status_code == 200
        assert [item.private for item in stack.recommender.client.bookmarks("late").items] == [True]
        assert len(list(ingest.every("/v1/dead-letters"))) == len(invalid_values) - 1


@pytest.mark.kafka
def test_replicated_deployment_preserves_state_after_broker_failure(prefix, log_file, expected):
    events = build_event_log()
    with (
        KafkaCluster() as kafka,
        RedisCluster(durable=True) as redis,
        Stack(2, redis=redis.url, kafka=kafka.address, prefix=prefix, **REPEATABLE) as stack,
    ):
        first, second = (service.client for service in stack.get_replicas("ingest"))
        first.send(events[:500], wait=True)
        with StoreInspector(redis.url, prefix) as store:
            store.wait_for_counters(stack.recommender.client)
        second.send(events[500:1000])
        kafka.nodes[0].kill()
        first.send(events[1000:1300])
        redis.nodes[1].restart()
        second.send(events[1300:1600])
        wait_for_relay(
            kafka.address,
            prefix,
            produce_records(kafka.address, prefix, build_keyed_records(events[1600:])),
        )
        wait_until(redis.is_ready, "the Redis node to be ready")
        first.settle()
        assert_expected_state(stack, expected)
        assert all(node.client.dbsize() for node in redis.nodes)
        replay_log(stack, log_file)
        assert_expected_state(stack, expected)
        assert all(service.process.poll() is None for service in stack.nodes)


@pytest.mark.kafka
def test_secure_deployment_replays_log_and_serves_queries_without_broker(
    certificates, prefix, log_file, expected
):
    with (
        SecureKafkaServer(certificates) as kafka,
        RedisServer(password="redis-password", certificates=certificates) as redis,
    ):
        security_settings = {
            "kafka_protocol": "SASL_SSL",
            "kafka_ca_file": certificates.authority,
            "kafka_cert_file": certificates.certificate,
            "kafka_key_file": certificates.key,
            "kafka_sasl_mechanism": "SCRAM-SHA-512",
            "kafka_username": "admin",
            "kafka_password": kafka.PASSWORD,
        }
        with Stack(
            redis=redis.url, kafka=kafka.address, prefix=prefix, **security_settings, **REPEATABLE
        ) as stack:
            replay_log(stack, log_file)
            assert_expected_state(stack, expected)
            kafka.kill()
            response = stack.ingest.http.post("/v1/events", json=build_event_log()[0])
            assert (response.status_code, response.headers.get("Retry-After")) == (503, "1")
            assert stack.recommender.client.recommend("user-0").items
            assert not any("-password" in service.read_output() for service in stack.nodes)
