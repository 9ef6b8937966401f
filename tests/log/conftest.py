from contextlib import ExitStack, closing

import pytest
from kafka import KafkaAdminClient

from rensou.log import Topic, open_log
from rensou.settings import Settings
from rensou.store.connection import connect_redis
from tests.log.deployment import Deployment


@pytest.fixture
def exit_stack():
    with ExitStack() as exit_stack:
        yield exit_stack


@pytest.fixture
def open_test_log(prefix, exit_stack):
    """Return a function that opens a log from `Settings` keywords. It is closed after the test."""

    def open_with_options(**options):
        settings = Settings(prefix=prefix, **options)
        redis = (
            exit_stack.enter_context(closing(connect_redis(settings.redis)))
            if settings.redis
            else None
        )
        return exit_stack.enter_context(closing(open_log(settings, redis)))

    return open_with_options


@pytest.fixture
def create_reader(exit_stack):
    def join_group(log, resume=None, group="usermodel", topic=Topic.LOG):
        return exit_stack.enter_context(closing(log.create_reader(topic, group, resume)))

    return join_group


@pytest.fixture
def admin(kafka_address):
    with KafkaAdminClient(bootstrap_servers=kafka_address) as admin:
        yield admin


@pytest.fixture
def create_deployment(kafka_address, redis_url, prefix, exit_stack):
    """Return a function that creates a `Deployment`, with no workers, from `Settings` keywords."""

    def create_with_options(**options):
        defaults = {"kafka": kafka_address, "redis": redis_url, "prefix": prefix, "partitions": 2}
        return exit_stack.enter_context(closing(Deployment(Settings(**defaults | options))))

    return create_with_options
