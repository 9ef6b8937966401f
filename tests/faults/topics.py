"""Faults that delete and recreate Kafka topics."""

from contextlib import ExitStack, closing, suppress

from kafka import KafkaAdminClient
from kafka.errors import TopicAlreadyExistsError

from rensou.backends import Backends
from rensou.errors import UnavailableError
from rensou.log import Topic
from rensou.log.kafka_snapshots import find_latest_snapshot, get_state_partition
from rensou.settings import Settings
from rensou.store.layout import WORKERS, read_stored_positions
from tests.servers.process import wait_until


def recreate_topic(kafka_address, name, **options):
    """Delete the topic and create it with the same partition count and the broker's defaults."""
    with KafkaAdminClient(bootstrap_servers=kafka_address.split(",")) as admin:
        (description,) = admin.describe_topics([name])
        options = {"num_partitions": len(description["partitions"])} | options
        admin.delete_topics([name])

        def create_topic():
            with suppress(TopicAlreadyExistsError):
                return admin.create_topics({name: options}, wait_for_metadata=True)

        wait_until(create_topic, f"the deletion of {name}")


def recreate_log_topic(kafka_address, redis_url, prefix, writers):
    """Recreate `PREFIX.log` under load, and return once Kafka can rebuild Redis again.

    Acknowledged events that the workers have not applied are lost with the topic. So `writers`,
    the ingest processes, are paused until the workers have reached the end of the log. They are
    not notified of the new topic. No fault may run concurrently: losing Redis between the deletion
    and the next snapshot loses data.
    """
    settings = Settings(kafka=kafka_address, redis=redis_url, prefix=prefix)
    with closing(Backends(settings)) as backends:
        with ExitStack() as cleanup:
            for writer in writers:
                writer.pause()
                cleanup.callback(writer.resume)
            wait_until_applied(backends)
            recreate_topic(kafka_address, f"{prefix}.log")
        wait_until_rebuildable(backends)


def wait_until_applied(backends):
    """Wait until both worker services have stored everything up to the log's current end."""
    bounds = _wait_with_retries(lambda: backends.log.get_bounds(Topic.LOG), "the log's bounds")
    change_logs = [(service, partition) for service in WORKERS for partition in bounds]

    def is_applied():
        offsets = read_stored_positions(backends.redis, backends.keys, change_logs)
        return all(offset >= bounds[partition][1] for (_, partition), offset in offsets.items())

    _wait_with_retries(is_applied, "the workers to reach the end of the log")


def wait_until_rebuildable(backends):
    """Wait until the log continues from a snapshot, or from offset 0, in each partition."""

    def is_rebuildable():
        for partition, (start_offset, _) in backends.log.get_bounds(Topic.LOG).items():
            for service in WORKERS if start_offset else ():
                index = get_state_partition(service, partition)
                snapshot = find_latest_snapshot(backends.log, index)
                if not snapshot or snapshot.log_offset < start_offset:
                    return False
        return True

    _wait_with_retries(is_rebuildable, "a snapshot of each partition")


def _wait_with_retries(condition, description):
    def evaluate_condition():
        with suppress(UnavailableError):
            return condition()

    return wait_until(evaluate_condition, description, timeout=120)
