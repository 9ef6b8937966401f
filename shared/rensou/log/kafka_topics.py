"""Names, describes and creates Rensou's Kafka topics."""

from typing import NamedTuple

from kafka import errors

from rensou.errors import RensouError
from rensou.log.base import Topic
from rensou.log.kafka_client import Client
from rensou.log.kafka_configs import check_configs, get_erasure_configs, get_required_configs
from rensou.settings import Settings

_CONFIG_REJECTION_ERRORS = (errors.InvalidConfigurationError, errors.PolicyViolationError)


class TopicAccessError(RensouError):
    """The Kafka user may not access a topic, or the topic is missing and cannot be created."""


class TopicInfo(NamedTuple):
    id: str
    """Changes when the topic is deleted and created again."""
    partition_count: int
    replica_count: int
    base_offset: int = 0
    """Added to Kafka's offsets, so that they keep increasing across topic ids."""


def get_topic_name(settings: Settings, topic: Topic) -> str:
    return f"{settings.prefix}.{topic}"


def describe_topic(admin: Client, name: str) -> TopicInfo | None:
    """Return the topic's current metadata, or `None` if it does not exist."""
    (description,) = admin.describe_topics([name])
    error_type = errors.for_code(description["error_code"])
    if error_type is errors.UnknownTopicOrPartitionError:
        return None
    if error_type is errors.TopicAuthorizationFailedError:
        raise TopicAccessError(f"Kafka denied access to the topic {name}")
    if not (partitions := description["partitions"]):
        raise errors.LeaderNotAvailableError(f"a broker has no metadata for the topic {name} yet")
    replica_count = min(len(partition["replica_nodes"]) for partition in partitions)
    return TopicInfo(str(description["topic_id"]), len(partitions), replica_count)


def ensure_topic(
    admin: Client, settings: Settings, topic: Topic, min_partition_count: int | None
) -> TopicInfo:
    """Create the topic if it is missing, add the partitions that it lacks, and check its settings.

    If `min_partition_count` is `None`, an existing topic may have any partition count, and a new
    topic gets `settings.partitions`.
    """
    name = get_topic_name(settings, topic)
    if not (info := describe_topic(admin, name)):
        _create_topic(admin, settings, topic, min_partition_count or settings.partitions)
        if not (info := describe_topic(admin, name)):
            raise errors.LeaderNotAvailableError(
                f"a broker has no metadata for the topic {name} yet"
            )
    check_configs(admin, settings, topic, name, info.replica_count)
    if min_partition_count and info.partition_count < min_partition_count:
        _add_partitions(admin, name, info.partition_count, min_partition_count)
        return info._replace(partition_count=min_partition_count)
    return info


def _create_topic(admin: Client, settings: Settings, topic: Topic, partition_count: int) -> None:
    name = get_topic_name(settings, topic)
    replica_count = settings.kafka_replication or min(3, len(admin.describe_cluster()["brokers"]))
    required = get_required_configs(topic, replica_count)
    options = {"num_partitions": partition_count, "replication_factor": replica_count}
    # A managed service may fix or bound `segment.ms`. `check_configs` then warns of it.
    for configs in (required | get_erasure_configs(settings, topic), required):
        response = admin.create_topics({name: options | {"configs": configs}}, raise_errors=False)
        (result,) = response["topics"]
        if (error_type := errors.for_code(result["error_code"])) not in _CONFIG_REJECTION_ERRORS:
            break
    if issubclass(error_type, errors.RetriableError):
        raise error_type(result["error_message"])
    # Services that start concurrently race to create the topic.
    if error_type not in (errors.NoError, errors.TopicAlreadyExistsError):
        cause = result["error_message"] or error_type.message
        raise TopicAccessError(f"the Kafka topic {name} cannot be created: {cause}")
    admin.wait_for_topics([name])


def _add_partitions(admin: Client, name: str, current_count: int, expected_count: int) -> None:
    (result,) = admin.create_partitions({name: expected_count}, raise_errors=False).results
    error_type = errors.for_code(result.error_code)
    if issubclass(error_type, errors.RetriableError):
        raise error_type(result.error_message)
    # `InvalidPartitionsError` means that another service has added them.
    if error_type not in (errors.NoError, errors.InvalidPartitionsError):
        raise RensouError(
            f"the Kafka topic {name} has {current_count} partitions and needs {expected_count}, "
            f"but they cannot be added: {result.error_message or error_type.message}"
        )
    admin.wait_for_topics([name])
