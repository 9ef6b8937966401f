"""Tracks the topics that a process uses, and handles their deletion and recreation."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from kafka import KafkaAdminClient, errors
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from rensou.errors import RensouError, UnavailableError
from rensou.log.base import LOG_GROUPS, Topic
from rensou.log.kafka_client import (
    CONNECT_TIMEOUT_MS,
    REQUEST_TIMEOUT_MS,
    Client,
    acquire_with_timeout,
    call_with_timeout,
    create_client,
    translate_kafka_errors,
)
from rensou.log.kafka_generations import (
    Generation,
    build_generation,
    read_generations,
    register_generation,
)
from rensou.log.kafka_producer import SharedProducer
from rensou.log.kafka_topics import (
    TopicAccessError,
    TopicInfo,
    describe_topic,
    ensure_topic,
    get_topic_name,
)
from rensou.settings import Settings
from rensou.store.connection import Redis
from rensou.store.keys import Keys
from rensou.store.log_topic import read_partition_count, read_topic_offsets

logger = logging.getLogger(__name__)

RECREATE_DELAY_SECONDS = 30.0
"""How long a running process waits for the operator to recreate a deleted topic."""
_SETUP_TIMEOUT_SECONDS = 30.0
_RETRY_DELAY_SECONDS = 0.02


class _Setup(NamedTuple):
    topics: dict[Topic, TopicInfo]
    """Omits `Topic.STATE` if that topic is unusable."""
    generation: Generation
    state_error: str | None


class TopicCatalog:
    """A thread-safe cache of topic metadata that detects recreated topics.

    kafka-python produces and fetches by topic name, so it does not detect a changed topic id.
    """

    def __init__(self, settings: Settings, redis: Redis | None, producer: SharedProducer) -> None:
        self._settings, self._redis, self._producer = settings, redis, producer
        self._keys = Keys(settings.prefix)
        self._missing_since: dict[Topic, float] = {}
        self._lock = threading.Lock()
        self._setup = call_with_timeout(partial(self._set_up_topics, None), _SETUP_TIMEOUT_SECONDS)
        self._admin = create_client(KafkaAdminClient, settings)

    @property
    def generation(self) -> Generation:
        return self._setup.generation

    @property
    def state_error(self) -> str | None:
        """The reason that `PREFIX.state` is unusable, or `None` if it is usable."""
        return self._setup.state_error

    def get_cached_topic(self, topic: Topic) -> TopicInfo:
        """Return the cached metadata of `topic`. Raises `TopicAccessError` if it is unusable."""
        setup = self._setup
        if topic not in setup.topics:
            raise TopicAccessError(setup.state_error)
        return setup.topics[topic]

    def fetch_topic(self, topic: Topic) -> TopicInfo:
        """Return the current metadata of `topic`, repeating the setup if its id has changed."""
        setup, name = self._setup, get_topic_name(self._settings, topic)
        try:
            current = self._describe_topic(name)
        except TopicAccessError:
            if topic in setup.topics:
                raise
            current = None
        if current:
            self._missing_since.pop(topic, None)
            if topic not in setup.topics or current.id != setup.topics[topic].id:
                self._repeat_setup(setup)
        elif self._is_due_for_creation(topic):
            self._repeat_setup(setup)
            self._missing_since.pop(topic, None)
        elif topic in setup.topics:
            raise UnavailableError(f"Kafka is unavailable: the topic {name} does not exist")
        return self.get_cached_topic(topic)

    def call_admin[T](self, function: Callable[[Client], T]) -> T:
        """Call `function` with a new admin client, which has current broker metadata."""

        def call_function() -> T:
            with create_client(KafkaAdminClient, self._settings) as admin, translate_kafka_errors():
                return function(admin)

        return call_with_timeout(call_function, _SETUP_TIMEOUT_SECONDS)

    def close(self) -> None:
        self._admin.close()

    # The client fails immediately while another thread's call is still connecting.
    @translate_kafka_errors()
    @retry(
        retry=retry_if_exception_type((errors.NodeNotReadyError, errors.KafkaConnectionError)),
        stop=stop_after_delay(CONNECT_TIMEOUT_MS / 1000),
        wait=wait_fixed(_RETRY_DELAY_SECONDS),
        reraise=True,
    )
    def _describe_topic(self, name: str) -> TopicInfo | None:
        return call_with_timeout(
            partial(describe_topic, self._admin, name), REQUEST_TIMEOUT_MS / 1000
        )

    def _is_due_for_creation(self, topic: Topic) -> bool:
        now = time.monotonic()
        return now - self._missing_since.setdefault(topic, now) >= RECREATE_DELAY_SECONDS

    def _repeat_setup(self, stale_setup: _Setup) -> None:
        with acquire_with_timeout(self._lock):
            if self._setup is not stale_setup:
                return
            try:
                self._setup = call_with_timeout(
                    partial(self._set_up_topics, stale_setup), _SETUP_TIMEOUT_SECONDS
                )
            except RensouError as error:
                # A running service waits for the operator to correct the new topic.
                raise UnavailableError(str(error)) from error
        for topic, info in stale_setup.topics.items():
            if self._setup.topics.get(topic, info).id != info.id:
                logger.warning(
                    "the Kafka topic %s has been recreated: using the new one from its start",
                    get_topic_name(self._settings, topic),
                )

    def _set_up_topics(self, previous: _Setup | None) -> _Setup:
        settings, generations, state_error = self._settings, {}, None
        with create_client(KafkaAdminClient, settings) as admin, translate_kafka_errors():
            with suppress(TopicAccessError):
                if describe_topic(admin, get_topic_name(settings, Topic.STATE)):
                    generations = read_generations(settings)
            known_generations = [
                *generations.values(),
                *([previous.generation] if previous else []),
            ]
            partition_count = (
                known_generations[0].partition_count
                if known_generations
                else self._read_partition_count()
            )
            log = ensure_topic(admin, settings, Topic.LOG, partition_count)
            partition_count = partition_count or log.partition_count
            topics = {
                Topic.EVENTS: ensure_topic(admin, settings, Topic.EVENTS, None),
                Topic.DEAD: ensure_topic(admin, settings, Topic.DEAD, 1),
            }
            try:
                state_partition_count = 1 + len(LOG_GROUPS) * partition_count
                topics[Topic.STATE] = ensure_topic(
                    admin, settings, Topic.STATE, state_partition_count
                )
            except TopicAccessError as error:
                state_error = str(error)
        if previous and {info.id for info in previous.topics.values()} != {
            info.id for info in (log, *topics.values())
        }:
            self._producer.disconnect()
        if not (generation := generations.get(log.id)):
            generation = self._propose_generation(log.id, partition_count, known_generations)
            if not state_error:
                generation = register_generation(settings, self._producer, generation)
        topics[Topic.LOG] = log._replace(
            partition_count=generation.partition_count, base_offset=generation.base_offset
        )
        return _Setup(topics, generation, state_error)

    def _read_partition_count(self) -> int | None:
        return read_partition_count(self._redis, self._keys) if self._redis else None

    def _propose_generation(
        self, topic_id: str, partition_count: int, known_generations: list[Generation]
    ) -> Generation:
        """Build a candidate generation for `topic_id` that does not overlap `known_generations`.

        The checkpoints in Redis are also considered, since `PREFIX.state` may be new or unusable.
        """
        offsets = {generation.topic_id: generation.base_offset for generation in known_generations}
        if topic_id not in offsets and self._redis:
            offsets = read_topic_offsets(self._redis, self._keys, partition_count) | offsets
        return build_generation(topic_id, partition_count, offsets)
