"""Kafka is the only source of truth: a rebuild of Redis restores live data but no erased data."""

import json

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition

from tests.reference.events import list_urls, make_bookmark_event
from tests.replay.topic import produce_records, wait_for_relay
from tests.servers.process import wait_until
from tests.servers.redis import RedisServer
from tests.servers.sites import Site, build_rss
from tests.servers.stack import Stack

pytestmark = pytest.mark.kafka

URL = "https://rebuild.example/page"
ERASED_USER = "zebulon"


@pytest.fixture
def redis():
    with RedisServer() as server:
        yield server


@pytest.fixture
def stack(redis, kafka_address, prefix):
    settings = {"kafka": kafka_address, "kafka_session": 2, "erasure_period": 6, "partitions": 2}
    with Stack(redis=redis.url, prefix=prefix, auto_tune=False, **settings) as services:
        yield services


def read_every_topic(address, prefix):
    """Return the concatenated keys and values of all records in the topics of `prefix`."""
    with KafkaAdminClient(bootstrap_servers=address) as admin:
        names = [name for name in admin.list_topics() if name.startswith(f"{prefix}.")]
    assert len(names) >= 4
    content = bytearray()
    with KafkaConsumer(bootstrap_servers=address, auto_offset_reset="earliest") as consumer:
        partitions = [
            TopicPartition(topic, index)
            for topic in names
            for index in consumer.partitions_for_topic(topic)
        ]
        consumer.assign(partitions)
        end_offsets = consumer.end_offsets(partitions)
        while any(
            consumer.position(partition) < end_offsets[partition] for partition in partitions
        ):
            for records in consumer.poll(500).values():
                content += b"".join(
                    (record.key or b"") + (record.value or b"") for record in records
                )
    return bytes(content)


def create_token(stack, user):
    return stack.ingest.client.call("POST", "/v1/tokens", {"kind": "user", "user": user})


def get_status_code(service, token):
    headers = {"Authorization": f"Bearer {token['token']}"}
    return service.http.get("/v1/me", headers=headers).status_code


def test_redis_rollback_restores_no_revoked_token_or_erased_user(stack, redis):
    ingest, recommender = stack.ingest.client, stack.recommender
    ingest.send([make_bookmark_event(ERASED_USER, URL, "tag")], wait=True)
    revoked = create_token(stack, "revoked")
    assert get_status_code(recommender, revoked) == 200
    ingest.settle()
    redis.client.save()
    ingest.call("DELETE", f"/v1/tokens/{revoked['id']}")
    ingest.send([{"type": "forget", "user": ERASED_USER}], wait=True)
    newer = create_token(stack, "newer")

    workers = [*stack.get_replicas("cluster-stats"), *stack.get_replicas("usermodel")]
    for worker in workers:
        worker.pause()
    redis.restart()
    late_recommender = stack.add_replica("recommender")

    def is_waiting():
        processes = recommender.client.call("GET", "/v1/status")["processes"]
        return sum("up to date" in (process["problem"] or "") for process in processes) == 2

    wait_until(is_waiting, "both recommenders to wait for the workers", timeout=120)
    assert late_recommender.http.get("/readyz").status_code == 503
    assert late_recommender.http.get("/v1/recommendations?tag=tag").status_code == 503
    assert recommender.client.recommend(tag="tag").items == []
    assert get_status_code(recommender, revoked) == 503

    for worker in workers:
        worker.resume()
    late_recommender.wait_until_ready()
    assert late_recommender.client.recommend(tag="tag").items == []
    assert [get_status_code(late_recommender, token) for token in (revoked, newer)] == [401, 200]


def test_erased_user_is_removed_from_kafka_and_others_are_rebuilt(stack, redis, kafka_address):
    ingest, prefix = stack.ingest.client, stack.settings["prefix"]
    collector = stack.add_replica("collector")
    erased_event = make_bookmark_event(
        ERASED_USER, f"https://{ERASED_USER}.example/", title="Zebulon's page"
    )
    ingest.send([make_bookmark_event("kept", URL), erased_event], wait=True)
    values = [
        json.dumps(erased_event | overrides).encode() for overrides in ({}, {"url": "invalid"})
    ]
    end_offsets = produce_records(
        kafka_address, prefix, [(ERASED_USER.encode(), value) for value in values]
    )
    wait_for_relay(kafka_address, prefix, end_offsets)
    tokens = [create_token(stack, user) for user in ("kept", "revoked", ERASED_USER)]
    ingest.call("DELETE", f"/v1/tokens/{tokens[1]['id']}")
    assert ERASED_USER.encode() in read_every_topic(kafka_address, prefix)

    collector.wait_until_ready()
    with Site() as site:
        feed_url = site.add_page("/kept", build_rss(), "text/xml")
        removed = collector.client.call("POST", "/v1/feeds", {"url": f"{site.url}/removed"})
        collector.client.call("POST", "/v1/feeds", {"url": feed_url})
        collector.client.call("DELETE", f"/v1/feeds/{removed['id']}")
        ingest.send([{"type": "forget", "user": ERASED_USER}], wait=True)
        wait_until(
            lambda: ERASED_USER.encode() not in read_every_topic(kafka_address, prefix).lower(),
            "the erasure from every topic",
        )

        poll_count = len(site.get_requests_to("/kept"))
        redis.restart()
        wait_until(lambda: get_status_code(stack.recommender, tokens[0]) == 200, "the rebuild")
        ingest.settle()
        assert [get_status_code(stack.recommender, token) for token in tokens] == [200, 401, 401]
        assert [item["user"] for item in stack.recommender.client.every("/v1/users")] == ["kept"]
        assert list_urls(collector.client.every("/v1/feeds")) == [feed_url]
        wait_until(lambda: len(site.get_requests_to("/kept")) > poll_count, "the next poll")


def test_corrected_dead_letter_keeps_its_time_and_invalid_events(stack, kafka_address):
    ingest, prefix = stack.ingest, stack.settings["prefix"]
    invalid_event = json.dumps(make_bookmark_event("late", URL, Private=False)).encode()
    wait_for_relay(
        kafka_address, prefix, produce_records(kafka_address, prefix, [(b"key", invalid_event)])
    )
    ingest.client.send([make_bookmark_event("late", URL, private=True)], wait=True)
    (letter,) = ingest.client.every("/v1/dead-letters")

    corrected = [
        make_bookmark_event("late", URL, private=False),
        make_bookmark_event("late", "invalid"),
    ]
    path = f"/v1/dead-letters/{letter['id']}/retry?wait=true"
    receipt = ingest.http.post(path, content=json.dumps(corrected, indent=2)).json()
    assert receipt["superseded"] == [{"index": 0, "reason": "newer_event"}]
    assert [item.private for item in stack.recommender.client.bookmarks("late").items] == [True]
    (remaining,) = ingest.client.every("/v1/dead-letters")
    assert (json.loads(remaining["event"]), remaining["time"]) == (corrected[1], letter["time"])
    assert remaining["error"].startswith("url: ")
