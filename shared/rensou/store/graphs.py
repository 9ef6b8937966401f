"""The summed word graphs of active users.

A graph is stored with a fingerprint of the page graphs that it sums, so a reader can tell whether
it is current without comparing positions.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from rensou.formats import FORMAT
from rensou.store.connection import Redis, translate_redis_errors
from rensou.store.fence import FencedJob, run_fenced
from rensou.store.keys import Keys
from rensou.store.layout import CLUSTER_STATS


class GraphId(NamedTuple):
    user_hash: int
    word_count: int
    """The graph is restricted to this many of its heaviest words."""

    def __str__(self) -> str:
        return f"{self.user_hash}:{self.word_count}"

    @classmethod
    def parse_text(cls, text: str) -> GraphId:
        return cls(*map(int, text.split(":")))


class GraphEntry(msgspec.Struct, frozen=True):
    """Where a stored graph is, and what it holds."""

    partition: int
    owner: str
    fingerprint: int
    byte_count: int


class StoredGraph(msgspec.Struct):
    format: int
    fingerprint: int
    stems: list[str]
    cells: bytes
    """The flat indexes of the non-zero cells on and above the diagonal, as little-endian uint32."""
    weights: bytes
    """Their values, as little-endian float32."""

    @classmethod
    def from_matrix(
        cls, fingerprint: int, stems: list[str], matrix: NDArray[np.float32]
    ) -> StoredGraph:
        cells = np.flatnonzero(matrix > 0)
        cells = cells[cells // len(matrix) <= cells % len(matrix)]
        weights = matrix.take(cells).astype("<f4").tobytes()
        return cls(FORMAT, fingerprint, stems, cells.astype("<u4").tobytes(), weights)

    def build_matrix(self) -> NDArray[np.float32]:
        size = len(self.stems)
        matrix, (rows, columns) = (
            np.zeros((size, size), np.float32),
            np.divmod(np.frombuffer(self.cells, "<u4"), size),
        )
        matrix[rows, columns] = matrix[columns, rows] = np.frombuffer(self.weights, "<f4")
        return matrix


@dataclass(frozen=True)
class StoredGraphs:
    redis: Redis
    keys: Keys

    def read_index(self) -> dict[GraphId, GraphEntry]:
        with translate_redis_errors():
            fields = self.redis.hgetall(self.keys.get_graph_index_key())
        return {
            GraphId.parse_text(id.decode()): msgspec.json.decode(entry, type=GraphEntry)
            for id, entry in fields.items()
        }

    def read_graph(self, id: GraphId, entry: GraphEntry) -> StoredGraph | None:
        with translate_redis_errors():
            data = self.redis.hget(self._get_key(entry), str(id.word_count))
        graph = msgspec.msgpack.decode(data, type=StoredGraph) if data else None
        return graph if graph and graph.format == FORMAT else None

    def write_graph(self, id: GraphId, entry: GraphEntry, data: bytes, erasure_offset: int) -> None:
        """Raises `FencedError` if the partition has erased a user after `erasure_offset`."""
        checkpoint = self.keys.get_checkpoint_key(CLUSTER_STATS, entry.partition)
        command = "HSET", self._get_key(entry), id.word_count, data
        run_fenced(self.redis, FencedJob(checkpoint, "erased", str(erasure_offset), [command]))
        with translate_redis_errors():
            self.redis.hset(self.keys.get_graph_index_key(), str(id), msgspec.json.encode(entry))

    def delete_graphs(self, entries: Collection[tuple[GraphId, GraphEntry]]) -> None:
        pipeline = self.redis.pipeline(transaction=False)
        for id, entry in entries:
            pipeline.hdel(self._get_key(entry), str(id.word_count))
            pipeline.hdel(self.keys.get_graph_index_key(), str(id))
        with translate_redis_errors():
            pipeline.execute()

    def _get_key(self, entry: GraphEntry) -> str:
        return self.keys.get_graphs_key(entry.partition, entry.owner)


def count_users(ids: Iterable[GraphId]) -> int:
    return len({id.user_hash for id in ids})
