"""Sets and validates the topic configuration that Rensou depends on."""

import logging

from kafka.admin import ConfigResource

from rensou.errors import RensouError
from rensou.log.base import Topic
from rensou.log.kafka_client import Client
from rensou.log.kafka_producer import MAX_BATCH_BYTES
from rensou.settings import Settings

logger = logging.getLogger(__name__)

Configs = dict[str, str]

_DURABLE_TOPICS = (Topic.LOG, Topic.STATE)
_UNLIMITED_RETENTION = {"retention.ms": "-1", "retention.bytes": "-1"}
_MIN_DURATION_MS = 1000


def get_required_configs(topic: Topic, replica_count: int) -> Configs:
    """Return the settings without which `topic` could lose acknowledged records."""
    configs = {
        "cleanup.policy": "delete",
        "max.message.bytes": str(MAX_BATCH_BYTES),
        # With three or more replicas, an acknowledged event is on two brokers, and one broker may
        # be unavailable.
        "min.insync.replicas": "2" if replica_count >= 3 else "1",
        "unclean.leader.election.enable": "false",
    }
    return configs | _UNLIMITED_RETENTION if topic in _DURABLE_TOPICS else configs


def get_erasure_configs(settings: Settings, topic: Topic) -> Configs:
    """Return the maximum durations that remove deleted records within `erasure_period`.

    A broker removes only whole segments, and never the active one while it has a readable record.
    """
    durations = {"segment.ms": settings.erasure_period / 6}
    if topic == Topic.DEAD:
        durations["retention.ms"] = settings.erasure_period / 2
    return {
        name: str(max(int(seconds * 1000), _MIN_DURATION_MS)) for name, seconds in durations.items()
    }


def check_configs(
    admin: Client, settings: Settings, topic: Topic, topic_name: str, replica_count: int
) -> None:
    """Correct the retention of an existing topic, and raise if it could lose records."""
    # A denied or failed request returns no entries instead of an error.
    response = admin.describe_configs([ConfigResource("topic", topic_name)], config_filter="all")
    entries = response["topic"][topic_name].items()
    configs = {name: entry["value"] for name, entry in entries if entry["value"] is not None}
    if topic in _DURABLE_TOPICS:
        required = get_required_configs(topic, replica_count)
        if unreadable_names := sorted(required.keys() - configs.keys() - {"max.message.bytes"}):
            logger.warning(
                "cannot read %s of the Kafka topic %s: starting without checking them",
                ", ".join(unreadable_names),
                topic_name,
            )
        _reject_unsafe_configs(topic_name, configs, required)
        _disable_retention(admin, topic_name, configs)
    exceeded_limits = {
        name: limit
        for name, limit in get_erasure_configs(settings, topic).items()
        if name in configs and not 0 <= int(configs[name]) <= int(limit)
    }
    if exceeded_limits and (failure := _alter_configs(admin, topic_name, exceeded_limits)):
        logger.warning(
            "cannot set %s on the Kafka topic %s, so deleted records may stay on the brokers' "
            "disks longer than --erasure-period: %s",
            _format_configs(exceeded_limits),
            topic_name,
            failure,
        )


def _reject_unsafe_configs(topic_name: str, configs: Configs, required: Configs) -> None:
    for name in ("cleanup.policy", "unclean.leader.election.enable"):
        if configs.get(name, required[name]) != required[name]:
            raise _build_unsafe_config_error(topic_name, name, configs[name], required[name])
    name = "min.insync.replicas"
    if int(configs.get(name, required[name])) < int(required[name]):
        raise _build_unsafe_config_error(topic_name, name, configs[name], required[name])


def _disable_retention(admin: Client, topic_name: str, configs: Configs) -> None:
    """Disable retention, which would delete records that no snapshot has replaced yet.

    The workers delete the records that a snapshot has replaced.
    """
    limits = {
        name: configs[name] for name in _UNLIMITED_RETENTION if int(configs.get(name, -1)) >= 0
    }
    if not limits:
        return
    if _alter_configs(admin, topic_name, dict.fromkeys(limits, "-1")):
        name, value = next(iter(limits.items()))
        raise _build_unsafe_config_error(topic_name, name, value, "-1")
    logger.warning(
        "changed %s of the Kafka topic %s to -1: Rensou deletes its records itself",
        _format_configs(limits),
        topic_name,
    )


def _alter_configs(admin: Client, topic_name: str, configs: Configs) -> str | None:
    """Apply `configs` to the topic. Return the broker's error, or `None` on success."""
    resource = ConfigResource("topic", topic_name, configs)
    result: str = admin.alter_configs([resource], raise_on_unknown=False)["topic"][topic_name]
    return None if result == "OK" else result


def _format_configs(configs: Configs) -> str:
    return ", ".join(f"{name}={value}" for name, value in configs.items())


def _build_unsafe_config_error(
    topic_name: str, name: str, value: str, expected: str
) -> RensouError:
    return RensouError(
        f"the Kafka topic {topic_name} has {name}={value}, which can lose acknowledged events: "
        f"set {name}={expected}"
    )
