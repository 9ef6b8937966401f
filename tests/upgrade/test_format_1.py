"""Upgrade tests on a data directory, Kafka records and an export of simulated events from 0.1.0."""

import base64
import gzip
import itertools
import json
import tarfile
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
from kafka import KafkaAdminClient, KafkaProducer

from rensou.backends import Backends
from rensou.formats import FORMAT
from rensou.log import open_log
from rensou.migration import migrate_store
from rensou.settings import Settings
from rensou.store.connection import connect_redis
from rensou.store.keys import Keys
from rensou.store.resources import FEEDS, Resources
from rensou.store.tokens import Token, Tokens
from tests.reference.events import list_urls, make_bookmark_event
from tests.servers.serve import REPEATABLE, Serve

FIXTURES = Path(__file__).with_name("format_1")


def read_fixture(name):
    return json.loads(gzip.decompress((FIXTURES / name).read_bytes()))


EXPECTED = read_fixture("expected.json.gz")


def assert_responses_of_format_1(server):
    """Assert that `server` returns the responses that 0.1.0 returned.

    The exception is one page: 0.1.0 stored the block of `*.junk.example` but did not apply it.
    """
    server.client.settle()
    assert EXPECTED["responses"]
    for path, query, expected in EXPECTED["responses"]:
        if path == "/v1/stats":
            expected = expected | {"public_pages": expected["public_pages"] - 1}
        response = server.get_json(path, **query)
        assert {name: response[name] for name in expected} == expected, (path, query)
    assert server.get_items("/v1/recommendations", tag="junk") == []


def assert_removals_and_erasures_persist(server):
    server.send_valid_events(
        make_bookmark_event("wide", removed_url := "https://e.example/removed")
    )
    bookmarks = server.get_items("/v1/bookmarks", user="wide")
    assert [item["private"] for item in bookmarks if item["url"] == removed_url] == [True]
    server.send_valid_events(make_bookmark_event("erased", "https://e.example/erased", time=1.7e9))
    assert server.get_items("/v1/bookmarks", user="erased") == []
    server.send_valid_events({"type": "unblock", "host": "*.junk.example"})
    assert list_urls(server.get_items("/v1/recommendations", tag="junk")) == [
        "https://a.junk.example/"
    ]


def get_status_code(server, token):
    return server.http.get("/v1/me", headers={"Authorization": f"Bearer {token}"}).status_code


def test_data_directory_opens_with_unparsable_url_quarantined():
    server = Serve(*REPEATABLE)
    with tarfile.open(FIXTURES / "data.tar.xz") as archive:
        archive.extractall(server.data)
    with server:
        server.client.settle()
        assert list_urls(server.get_items("/v1/bookmarks", user="pending")) == [
            "https://e.example/pending"
        ]
        server.send_valid_events({"type": "forget", "user": "pending"})
        for _ in range(2):
            assert_responses_of_format_1(server)
            assert server.get_items("/v1/tokens") == EXPECTED["tokens"]
            assert server.get_items("/v1/feeds") == EXPECTED["feeds"]
            status_codes = [
                get_status_code(server, EXPECTED[name]) for name in ("token", "revoked")
            ]
            assert status_codes == [200, 401]
            assert [item["service"] for item in server.get_items("/v1/dead-letters")] == [
                "recommender"
            ]
            server.stop()
            server.start()
        export = server.run("export", check=True).stdout
        assert_removals_and_erasures_persist(server)
    with Serve(*REPEATABLE) as clone:
        clone.run("replay", "-", input=export, check=True)
        assert_responses_of_format_1(clone)
        assert_removals_and_erasures_persist(clone)


@pytest.mark.kafka
def test_kafka_records_rebuild_empty_redis(kafka_address, prefix):
    configs = {"retention.ms": "-1", "max.message.bytes": "8519680"}
    with KafkaAdminClient(bootstrap_servers=kafka_address) as admin:
        topic = {"num_partitions": 4, "replication_factor": 1, "configs": configs}
        admin.create_topics({f"{prefix}.log": topic})
        admin.wait_for_topics([f"{prefix}.log"])
    with KafkaProducer(bootstrap_servers=kafka_address, acks="all") as producer:
        for partition, value in read_fixture("kafka-records.json.gz"):
            producer.send(f"{prefix}.log", base64.b64decode(value), partition=partition).get(20)
    with Serve(*REPEATABLE, "--kafka", kafka_address, "--prefix", prefix) as server:
        assert_responses_of_format_1(server)
        assert_removals_and_erasures_persist(server)


@pytest.mark.parametrize("command", ["replay", "import"])
def test_export_is_read_completely(command):
    with Serve(*REPEATABLE) as server:
        result = server.run(command, FIXTURES / "export.jsonl.gz")
        assert result.returncode == 0, result.stderr
        assert_responses_of_format_1(server)


class SimulatedCrashError(Exception):
    pass


class CrashingRedis:
    """A client that simulates a killed process by raising after `command_count` commands."""

    def __init__(self, client, command_count):
        self._client, self._remaining_count = client, command_count

    def __getattr__(self, name):
        if self._remaining_count == 0:
            raise SimulatedCrashError
        self._remaining_count -= 1
        return getattr(self._client, name)


def test_migration_completes_on_restart_after_crash_at_any_command(redis_url, prefix):
    tokens = [
        Token(f"id{index}", "read", f"user{index}", None, "2025-01-01T00:00:00Z")
        for index in range(2)
    ]
    subscription = b'{"id":"feed","url":"https://feeds.example/","title":null}'
    for command_count in itertools.count():
        settings = Settings(redis=redis_url, prefix=f"{prefix}-{command_count}")
        keys = Keys(settings.prefix)
        with closing(connect_redis(redis_url)) as redis:
            redis.hset(
                keys.get_layout_key(),
                mapping={"format": 1, "log": "Redis Streams", "partitions": 4},
            )
            redis.hset(
                keys.get_format_1_tokens_key(),
                mapping={token.id: msgspec.json.encode(token) for token in tokens},
            )
            redis.hset(keys.get_format_1_feeds_key(), "feed", subscription)
            try:
                migrate_store(CrashingRedis(redis, command_count), keys, open_log(settings, redis))
            except SimulatedCrashError:
                pass
            else:
                break
            with closing(Backends(settings)) as backends:
                backends.ensure_layout()
            assert set(Tokens(redis, keys).list_all()) == set(tokens)
            assert [resource.value for resource in Resources(redis, keys, FEEDS).list_all()] == [
                subscription
            ]
            assert int(redis.hget(keys.get_layout_key(), "format")) == FORMAT
            assert not redis.exists(keys.get_format_1_tokens_key(), keys.get_format_1_feeds_key())
    assert command_count > 8
