"""Gaps in a reader's input: a trimmed change log, and a trimmed or recreated Kafka log."""

import pytest
from kafka import KafkaAdminClient, TopicPartition

from rensou.store.members import list_live_members
from tests.faults.topics import recreate_log_topic
from tests.replay.community import Community
from tests.replay.observed import StoreInspector, assert_same, fetch_query_responses
from tests.servers.process import wait_until
from tests.servers.redis import RedisServer
from tests.servers.serve import NOW
from tests.servers.stack import Stack


@pytest.mark.kafka
def test_trimmed_change_log_reloads_view_and_trimmed_log_stops_workers(kafka_address, prefix):
    community, settings = Community(3), {"prefix": prefix, "now": NOW, "auto_tune": False}
    with (
        RedisServer() as redis,
        StoreInspector(redis.url, prefix) as store,
        Stack({"recommender": 2}, redis=redis.url, kafka=kafka_address, **settings) as stack,
    ):
        current_replica, lagging_replica = stack.get_replicas("recommender")
        stack.ingest.client.send(community.generate_events(500), wait=True)
        lagging_replica.pause()
        wait_until(
            lambda: (
                sum(member.serving for member in list_live_members(store.redis, store.keys)) == 1
            ),
            "the paused recommender's lease to expire",
        )
        stack.ingest.client.send(community.generate_events(500))
        stack.ingest.client.settle()
        lagging_replica.resume()
        wait_until(
            lambda: "view_loads_total 2" in lagging_replica.http.get("/metrics").text, "a reload"
        )
        assert "the change log has a gap" in lagging_replica.read_output()
        stack.ingest.client.settle()
        expected = fetch_query_responses(current_replica.client)
        assert_same(fetch_query_responses(lagging_replica.client), expected)

        with KafkaAdminClient(bootstrap_servers=kafka_address) as admin:
            admin.delete_records({TopicPartition(f"{prefix}.log", 2): 1})
        redis.client.flushall()
        for worker in stack.get_replicas("cluster-stats") + stack.get_replicas("usermodel"):
            assert worker.process.wait(60) == 1
            assert worker.read_output().splitlines()[-1] == (
                f"rensou: retention has dropped events that are still needed: partition 2 of "
                f"{prefix}.log starts at offset 1, and reading must resume at 0"
            )
        assert_same(fetch_query_responses(current_replica.client), expected)


@pytest.mark.kafka
def test_recreated_log_topic_loses_no_events_and_supports_rebuild(kafka_address, prefix):
    settings = {"prefix": prefix, "now": NOW, "auto_tune": False, "partitions": 2}
    with (
        RedisServer() as redis,
        StoreInspector(redis.url, prefix) as store,
        Stack(redis=redis.url, kafka=kafka_address, **settings) as stack,
    ):
        ingest, recommender = stack.ingest, stack.recommender.client

        def add_and_count_bookmarks(number):
            event = {"type": "bookmark", "user": "aoi", "url": f"https://a.example/{number}"}
            assert ingest.http.post("/v1/events?wait=true", json=event).status_code == 200
            return len(recommender.call("GET", "/v1/bookmarks", user="aoi", limit=100)["items"])

        ingest.client.send(Community(3).generate_events(300), wait=True)
        assert [add_and_count_bookmarks(number) for number in range(5)] == [1, 2, 3, 4, 5]
        recreate_log_topic(kafka_address, redis.url, prefix, [ingest])
        assert [add_and_count_bookmarks(number) for number in range(5, 12)] == [*range(6, 13)]

        expected = store.read_records_and_bitmaps()
        redis.client.flushall()
        ingest.client.settle()
        assert_same(store.read_records_and_bitmaps(), expected)
        assert add_and_count_bookmarks(12) == 13
