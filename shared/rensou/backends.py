"""A process's connections to Redis and to the event log."""

import threading
from collections.abc import Iterable
from functools import cached_property

from tenacity import Retrying, retry_if_exception_type, sleep_using_event, wait_fixed

from rensou.errors import InvalidError, UnavailableError
from rensou.log import Log, Reader, ResumeCallback, Topic, open_log
from rensou.migration import migrate_store
from rensou.settings import Settings
from rensou.store.connection import connect_redis
from rensou.store.dead_letters import DeadLetters
from rensou.store.keys import Keys
from rensou.store.layout import (
    KAFKA,
    STREAMS,
    can_be_rebuilt,
    ensure_layout,
    read_stored_partition_count,
)
from rensou.store.readiness import WriteProbe
from rensou.store.requirements import require_no_eviction, require_permissions, require_persistence
from rensou.store.tokens import Tokens

_RETRY_INTERVAL_SECONDS = 0.3


class Backends:
    """Owns the connections. `log` is opened lazily, so that a recommender never needs Kafka."""

    def __init__(self, settings: Settings) -> None:
        if not settings.redis:
            raise InvalidError("redis: specify the server's URL with --redis or RENSOU_REDIS")
        self.settings = settings
        self.keys = Keys(settings.prefix)
        self.redis = connect_redis(settings.redis)
        self.tokens = Tokens(self.redis, self.keys)
        self._write_probe = WriteProbe(self.redis, self.keys.get_log_state_key())
        self._is_persistence_checked = False
        require_permissions(self.redis, self.keys)
        require_no_eviction(self.redis)
        # A recommender has no `kafka` setting, so only a stored layout identifies the log backend.
        if read_stored_partition_count(self.redis, self.keys):
            self._require_durable_log()

    def _require_durable_log(self) -> None:
        if self._is_persistence_checked or self.settings.kafka:
            return
        if not can_be_rebuilt(self.redis, self.keys):
            require_persistence(self.redis)
        self._is_persistence_checked = True

    async def require_writable(self, service_names: Iterable[str]) -> None:
        """Raise `UnavailableError` if a service in `service_names` needs writes that Redis rejects.

        A recommender serves queries from memory, and with Kafka, ingest appends events without
        Redis.
        """
        independent_services = {"recommender", "ingest"} if self.settings.kafka else {"recommender"}
        if not independent_services.issuperset(service_names):
            await self._write_probe.verify_writable()

    @cached_property
    def log(self) -> Log:
        self._require_durable_log()
        return open_log(self.settings, self.redis)

    @cached_property
    def partition_count(self) -> int:
        return self.log.get_partition_count(Topic.LOG)

    @cached_property
    def dead_letters(self) -> DeadLetters:
        return DeadLetters(self.redis, self.keys, self.log if self.settings.kafka else None)

    def join_consumer_group(
        self, topic: Topic, group: str, stop: threading.Event, resume: ResumeCallback | None = None
    ) -> Reader | None:
        """Return a reader of `topic` in the consumer `group`, retrying while the log is
        unavailable.

        Return `None` if `stop` is set first.
        """
        retrying = Retrying(
            retry=retry_if_exception_type(UnavailableError),
            wait=wait_fixed(_RETRY_INTERVAL_SECONDS),
            sleep=sleep_using_event(stop),
        )
        return retrying(
            lambda: None if stop.is_set() else self.log.create_reader(topic, group, resume)
        )

    def ensure_layout(self) -> None:
        # Reject a newer format before opening the log, which may write.
        read_stored_partition_count(self.redis, self.keys)
        log_kind = KAFKA if self.settings.kafka else STREAMS
        ensure_layout(self.redis, self.keys, log_kind, self.partition_count)
        migrate_store(self.redis, self.keys, self.log)

    def close(self) -> None:
        if "log" in vars(self):
            self.log.close()
        self.redis.close()
