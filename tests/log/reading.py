"""Polling functions for tests of log readers."""

from rensou.errors import UnavailableError
from tests.servers.process import wait_until


def poll_records(reader, count, retry_on_outage=False):
    """Poll until at least `count` records have arrived, and return them by partition."""
    records_by_partition = {}

    def poll_once():
        new_records = (
            retry_until_available(lambda: reader.poll(0.1)) if retry_on_outage else reader.poll(0.1)
        )
        for partition, records in new_records.items():
            records_by_partition.setdefault(partition, []).extend(records)
        return sum(map(len, records_by_partition.values())) >= count

    wait_until(poll_once, f"{count} records")
    return records_by_partition


def get_record_values(records_by_partition):
    return {
        partition: [record.value for record in records]
        for partition, records in records_by_partition.items()
    }


def wait_for_rebalance(*readers, partition_count=4):
    """Poll until every reader has partitions and each partition has exactly one reader."""

    def is_balanced():
        for reader in readers:
            assert reader.poll(0.05) == {}
        assignments = [reader.get_assigned_partitions() for reader in readers]
        partitions = sorted(partition for assignment in assignments for partition in assignment)
        return all(assignments) and partitions == list(range(partition_count))

    wait_until(is_balanced, "the rebalance")


def retry_until_available(function):
    def try_call():
        try:
            return [function()]
        except UnavailableError:
            return None

    return wait_until(try_call, "the outage to end")[0]
