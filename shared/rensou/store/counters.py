"""The n/k counters of the clusters in use.

A query cluster's counters are one string of rows, each another cluster's hash with amounts to add
to its `n` and `k`. The writer appends deltas, and a reader sums the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from rensou.store.connection import Redis, translate_redis_errors
from rensou.store.fence import FencedJob, run_fenced
from rensou.store.keys import Keys
from rensou.store.layout import CLUSTER_STATS, Positions

ROW_TYPE = np.dtype([("cluster", "<i8"), ("n", "<i4"), ("k", "<i4")])
CounterRows = NDArray[np.void]


class CounterState(NamedTuple):
    fence: str
    """Changed by every write."""
    offsets: list[int]
    """The cluster-stats offset of each partition that the counters reflect."""
    versions: dict[int, bytes]
    """For the hash of each cluster that has counters, a value that changes when they do."""


def list_offsets(positions: Positions) -> list[int]:
    return [offset for (name, _), offset in sorted(positions.items()) if name == CLUSTER_STATS]


def sum_rows(rows: CounterRows) -> CounterRows:
    """Return one row for each cluster, in order of hash, without those that sum to zero."""
    # A stable sort is fast on rows that are in order except for the last few.
    rows = rows.take(np.argsort(rows["cluster"], kind="stable"))
    is_first = np.ones(len(rows), np.bool_)
    is_first[1:] = rows["cluster"][1:] != rows["cluster"][:-1]
    sums, later = rows.compress(is_first), np.flatnonzero(~is_first)
    for column in "nk":
        np.add.at(sums[column], later - np.arange(1, len(later) + 1), rows[column][later])
    return sums.take(np.flatnonzero(sums["n"] | sums["k"]))


@dataclass(frozen=True)
class StoredCounters:
    redis: Redis
    keys: Keys

    def read_state(self) -> CounterState:
        with translate_redis_errors():
            fields = self.redis.hgetall(self.keys.get_counters_state_key())
        fence, offsets = fields.pop(b"fence", b"0"), fields.pop(b"positions", b"[]")
        versions = {int(cluster): version for cluster, version in fields.items()}
        return CounterState(fence.decode(), msgspec.json.decode(offsets), versions)

    def read_rows(self, state: CounterState, cluster_hashes: Sequence[int]) -> list[CounterRows]:
        """Return each cluster's unsummed rows. Raises `FencedError` if `state` is outdated."""
        commands = [("GET", self.keys.get_counters_key(cluster)) for cluster in cluster_hashes]
        job = FencedJob(self.keys.get_counters_state_key(), "fence", state.fence, commands)
        return [np.frombuffer(data or b"", ROW_TYPE) for data in run_fenced(self.redis, job)]
