"""Deletes the start of a topic's partitions, after which no consumer can read it."""

from collections.abc import Mapping

from kafka import TopicPartition, errors

from rensou.errors import RensouError
from rensou.log.base import Topic
from rensou.log.kafka import KafkaLog
from rensou.log.kafka_client import Client
from rensou.log.kafka_reader import get_committed_offset
from rensou.log.kafka_topics import get_topic_name

_RELAY_GROUP = "ingest"


def truncate_topic(log: KafkaLog, topic: Topic, topic_id: str, offsets: Mapping[int, int]) -> None:
    """Delete each partition's records before `offsets`, if the topic's id is `topic_id`.

    `offsets` are Kafka's offsets, without the base offset.
    """
    name = get_topic_name(log.settings, topic)

    def delete_records(admin: Client) -> None:
        # One request per partition, since the client merges several failures into a generic error.
        for partition, offset in offsets.items():
            log.require_topic_id(topic, topic_id)
            try:
                admin.delete_records({TopicPartition(name, partition): offset})
            except errors.AuthorizationError as error:
                raise RensouError(f"the Kafka user lacks Delete on the topic {name}") from error
            except errors.PolicyViolationError as error:
                raise RensouError(f"the cleanup.policy of the topic {name} lacks delete") from error

    if offsets:
        log.catalog.call_admin(delete_records)


def delete_relayed_events(log: KafkaLog) -> None:
    """Delete the records of `PREFIX.events` that ingest has committed."""
    info, name = log.catalog.fetch_topic(Topic.EVENTS), get_topic_name(log.settings, Topic.EVENTS)
    group = f"{log.settings.prefix}.{_RELAY_GROUP}"
    commits = log.catalog.call_admin(lambda admin: admin.list_group_offsets(group)[group])
    offsets = {
        topic_partition.partition: offset
        for topic_partition, commit in commits.items()
        if topic_partition.topic == name and (offset := get_committed_offset(commit, info.id))
    }
    truncate_topic(log, Topic.EVENTS, info.id, offsets)


def delete_dead_letters(log: KafkaLog, before_time: float) -> None:
    """Delete the records of `PREFIX.dead` that were written before `before_time`."""
    info, bounds = log.fetch_bounds(Topic.DEAD)
    first, end = bounds[0]
    if first < end:
        topic_partition = TopicPartition(get_topic_name(log.settings, Topic.DEAD), 0)
        query = {topic_partition: int(before_time * 1000)}
        offsets = log.catalog.call_admin(lambda admin: admin.list_partition_offsets(query))
        offset = offsets[topic_partition].offset
        truncate_topic(log, Topic.DEAD, info.id, {0: end if offset < 0 else offset})
