"""Fixtures shared by all tests. Servers are session-scoped, and `prefix` isolates each test."""

from uuid import uuid4

import pytest

from tests.servers.certificates import Certificates
from tests.servers.compose import is_docker_engine_available, run_compose_kafka
from tests.servers.kafka import KafkaServer
from tests.servers.redis import RedisCluster, RedisServer
from tests.servers.serve import REPEATABLE, Serve

SLOWEST_FILES = ("test_chaos.py", "test_replay.py", "test_restore.py", "test_failover.py")


def pytest_collection_modifyitems(items):
    """Start the slowest files first, so that parallel workers finish together."""
    items.sort(key=lambda item: item.path.name not in SLOWEST_FILES)


@pytest.fixture
def prefix():
    return f"test-{uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def redis_url():
    with RedisServer(durable=True) as server:
        yield server.url


@pytest.fixture(scope="session")
def redis_cluster_url():
    with RedisCluster(durable=True) as cluster:
        yield cluster.url


@pytest.fixture(scope="session")
def kafka_address(tmp_path_factory):
    if is_docker_engine_available():
        with run_compose_kafka(tmp_path_factory.mktemp("compose")) as address:
            yield address
    else:
        with KafkaServer() as server:
            yield server.address


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def server():
    """A `rensou serve` shared by one module, whose tests must use distinct users and URLs."""
    with Serve(*REPEATABLE) as serve:
        yield serve
