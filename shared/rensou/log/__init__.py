"""The event log: Kafka in a distributed deployment, Redis Streams in a single-node one."""

from rensou.log.base import (
    LOG_GROUPS,
    MAX_RECORD_BYTES,
    Log,
    LogFullError,
    LogGapError,
    Reader,
    Record,
    ResumeCallback,
    Topic,
)
from rensou.log.streams import StreamsLog
from rensou.settings import Settings
from rensou.store.connection import Redis

__all__ = [
    "LOG_GROUPS",
    "MAX_RECORD_BYTES",
    "Log",
    "LogFullError",
    "LogGapError",
    "Reader",
    "Record",
    "ResumeCallback",
    "Topic",
    "open_log",
]


def open_log(settings: Settings, redis: Redis) -> Log:
    """Open the log, creating any missing topics or keys.

    Raises `UnavailableError` if the server is unavailable.
    """
    if settings.kafka:
        from rensou.log.kafka import KafkaLog

        return KafkaLog(settings, redis)
    return StreamsLog(settings, redis)
