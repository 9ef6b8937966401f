"""A third-party Kafka producer that writes JSON to the topic `PREFIX.events`."""

import json
from collections import defaultdict
from contextlib import suppress

from kafka import KafkaAdminClient, KafkaProducer
from kafka.errors import KafkaError

from rensou.urls import parse_url
from tests.servers.process import wait_until


def produce_records(address, prefix, records):
    """Write `records`, which are `(key, value)` pairs. Return the end offset of each partition."""
    with KafkaProducer(bootstrap_servers=address.split(","), acks="all") as producer:
        futures = [producer.send(f"{prefix}.events", value, key=key) for key, value in records]
        results = [future.get(20) for future in futures]
        return {result.partition: result.offset + 1 for result in results}


def build_keyed_records(events, group_by_key=False):
    """Return one record per event, or per key with `group_by_key`. Keys preserve event order."""
    records = [(_get_record_key(event).encode(), json.dumps(event).encode()) for event in events]
    values_by_key = defaultdict(list)
    for key, value in records:
        values_by_key[key].append(value)
    return (
        [(key, b"\n".join(values)) for key, values in values_by_key.items()]
        if group_by_key
        else records
    )


def _get_record_key(event):
    return event.get("user") or event.get("host") or str(parse_url(event["url"]).page)


def wait_for_relay(address, prefix, end_offsets):
    """Block until ingest has relayed the events topic to the log, up to `end_offsets`."""
    group = f"{prefix}.ingest"
    with KafkaAdminClient(bootstrap_servers=address.split(",")) as admin:

        def is_relayed():
            with suppress(KafkaError):
                group_offsets = admin.list_group_offsets(group)[group]
                committed_offsets = {
                    topic_partition.partition: metadata.offset
                    for topic_partition, metadata in group_offsets.items()
                }
                return all(
                    committed_offsets.get(partition, 0) >= end
                    for partition, end in end_offsets.items()
                )

        wait_until(is_relayed, "ingest to read the topic")
