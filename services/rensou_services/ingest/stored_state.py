"""Reads the workers' stored state, for exports and backups. Every function blocks."""

from collections.abc import Iterator
from itertools import batched, chain
from typing import NamedTuple

from rensou.backends import Backends
from rensou.errors import UnavailableError
from rensou.events.validated import compute_user_partition
from rensou.store.fields import get_user_owner
from rensou.store.layout import WORKERS, read_stored_positions
from rensou.store.partition import PartitionStore
from rensou.store.tombstones import Tombstone, Tombstones, select_latest

_OWNERS_PER_GROUP = 16


class RecordGroup(NamedTuple):
    """All the records of a few owners."""

    partition: int
    values_by_service: dict[str, set[bytes]]
    progress: float
    """The completed fraction of the scan, from 0 to 1."""


def list_stores(backends: Backends, partition: int) -> list[PartitionStore]:
    return [
        PartitionStore(backends.redis, backends.keys, service, partition) for service in WORKERS
    ]


def scan_record_groups(backends: Backends, user: str | None = None) -> Iterator[RecordGroup]:
    """Yield the records of `user`, or of all owners if `user` is `None`.

    Raises `UnavailableError` if Redis loses data during the scan.
    """
    partition_count = backends.partition_count
    partitions = (
        range(partition_count) if user is None else [compute_user_partition(user, partition_count)]
    )
    service_partitions = [(service, partition) for service in WORKERS for partition in partitions]
    start_positions = read_stored_positions(backends.redis, backends.keys, service_partitions)
    for partition_index, partition in enumerate(partitions):
        stores = list_stores(backends, partition)
        owners = (
            [get_user_owner(user)]
            if user
            else sorted({owner for store in stores for owner in store.list_owners()})
        )
        groups = list(batched(owners, _OWNERS_PER_GROUP, strict=False))
        for group_count, group in enumerate(groups, 1):
            values = {
                store.service: set(chain.from_iterable(store.scan_records(group)))
                for store in stores
            }
            progress = (partition_index + group_count / len(groups)) / len(partitions)
            yield RecordGroup(partition, values, progress)
    end_positions = read_stored_positions(backends.redis, backends.keys, service_partitions)
    if any(
        end_positions[service_partition] < offset
        for service_partition, offset in start_positions.items()
    ):
        raise UnavailableError("Redis lost data while it was being read")


def read_all_tombstones(backends: Backends) -> dict[str, Tombstone]:
    """Return the latest copy of each tombstone, by the hash of its user's name."""
    latest_by_hash: dict[str, Tombstone] = {}
    for partition in range(backends.partition_count):
        for store in list_stores(backends, partition):
            for user_hash, tombstone in Tombstones.read_from_store(store).export_all().items():
                latest_by_hash[user_hash] = (
                    select_latest([latest_by_hash.get(user_hash), tombstone]) or tombstone
                )
    return latest_by_hash
