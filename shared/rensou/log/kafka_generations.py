"""The generations of the log: one for each topic id that `PREFIX.log` has had.

Kafka's offsets restart at 0 in a recreated topic, so each generation adds a higher base offset
to them. Partition 0 of `PREFIX.state` lists the generations and is never truncated. If processes
register the same topic id concurrently, the first record for it takes precedence.
"""

import time
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from rensou.formats import FORMAT, require_format
from rensou.log.base import Topic
from rensou.log.kafka_partition import open_partition
from rensou.log.kafka_producer import SharedProducer
from rensou.log.kafka_topics import get_topic_name
from rensou.settings import Settings

GENERATION_SIZE = 2**40
"""The difference between consecutive base offsets, which no partition's record count reaches."""
_PARTITION = 0


class _Versioned(msgspec.Struct):
    format: int


class Generation(_Versioned):
    topic_id: str
    base_offset: int
    partition_count: int
    """The modulus of the user hash. Partitions that are added later stay unused."""
    created_at: float


def build_generation(
    topic_id: str, partition_count: int, known_offsets: Mapping[str, int]
) -> Generation:
    """Return the generation of `topic_id`, given any offset of each topic id seen so far."""
    if topic_id in known_offsets:
        index = known_offsets[topic_id] // GENERATION_SIZE
    else:
        index = max(known_offsets.values(), default=-1) // GENERATION_SIZE + 1
    return Generation(FORMAT, topic_id, index * GENERATION_SIZE, partition_count, time.time())


def read_generations(settings: Settings) -> dict[str, Generation]:
    """Return the registered generations by topic id."""
    name = get_topic_name(settings, Topic.STATE)
    generations: dict[str, Generation] = {}
    with open_partition(settings, name, _PARTITION) as reader:
        for value in reader.read_values(*reader.get_bounds()):
            with suppress(msgspec.DecodeError):
                require_format(msgspec.json.decode(value, type=_Versioned).format, name)
                generation = msgspec.json.decode(value, type=Generation)
                generations.setdefault(generation.topic_id, generation)
    return generations


def register_generation(
    settings: Settings, producer: SharedProducer, candidate: Generation
) -> Generation:
    """Append `candidate`, and return the first generation registered for its topic id."""
    record = _PARTITION, msgspec.json.encode(candidate)
    producer.send_records(get_topic_name(settings, Topic.STATE), [record])
    return read_generations(settings).get(candidate.topic_id, candidate)
