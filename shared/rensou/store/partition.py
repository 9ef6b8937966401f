"""The Redis state of one worker service for one partition of the log."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any

from rensou.formats import FORMAT, require_format
from rensou.store.connection import Redis, translate_redis_errors
from rensou.store.fence import Command, FencedJob, run_fenced
from rensou.store.keys import Keys

SITE = "site"


@dataclass(frozen=True)
class Checkpoint:
    offset: int
    secret: bytes
    """The HMAC key for the names of forgotten users. It is generated if none is stored yet."""
    restored_secrets: list[str]
    """The HMAC keys of tombstones that were restored from an export or a backup."""
    latest_time: float
    latest_future_time: float


@dataclass(frozen=True)
class PartitionStore:
    redis: Redis
    keys: Keys
    service: str
    partition: int
    allow_oom: bool = False
    """Whether to write above `maxmemory`. If the log is in Redis, only such writes free its
    memory.
    """

    @property
    def checkpoint_key(self) -> str:
        return self.keys.get_checkpoint_key(self.service, self.partition)

    @property
    def change_log_key(self) -> str:
        return self.keys.get_change_log_key(self.service, self.partition)

    @property
    def owners_key(self) -> str:
        return self.keys.get_owners_key(self.service, self.partition)

    @property
    def tombstones_key(self) -> str:
        return self.keys.get_tombstones_key(self.service, self.partition)

    def get_records_key(self, owner: str) -> str:
        return self.keys.get_records_key(self.service, self.partition, owner)

    def read_checkpoint(self) -> Checkpoint:
        with translate_redis_errors():
            fields = self.redis.hgetall(self.checkpoint_key)
        require_format(int(fields.get(b"format", FORMAT)), "Redis")
        return Checkpoint(
            int(fields.get(b"offset", 0)),
            fields.get(b"secret") or secrets.token_hex(16).encode(),
            fields.get(b"restored_secrets", b"").decode().split(),
            float(fields.get(b"latest_time", 0)),
            float(fields.get(b"latest_future_time", 0)),
        )

    def build_fenced_job(self, offset: int, commands: list[Command]) -> FencedJob:
        """Return a job that runs `commands` only if the stored offset equals `offset`."""
        return FencedJob(self.checkpoint_key, "offset", str(offset), commands)

    def run_commands(self, offset: int, commands: list[Command]) -> list[Any]:
        return run_fenced(self.redis, self.build_fenced_job(offset, commands), self.allow_oom)

    def list_owners(self) -> list[str]:
        with translate_redis_errors():
            return [owner.decode() for owner in self.redis.sscan_iter(self.owners_key, count=5000)]

    def scan_records(self, owners: Sequence[str] | None = None) -> Iterator[list[bytes]]:
        """Yield the encoded records of `owners` (by default, of all) in batches, possibly
        repeated.
        """
        owners = self.list_owners() if owners is None else owners
        with translate_redis_errors():
            for start in range(0, len(owners), 32):
                cursors = dict.fromkeys(owners[start : start + 32], 0)
                while cursors:
                    pipeline = self.redis.pipeline(transaction=False)
                    for owner, cursor in cursors.items():
                        pipeline.hscan(self.get_records_key(owner), cursor, count=1000)
                    replies = dict(zip(cursors, pipeline.execute(), strict=True))
                    cursors = {owner: cursor for owner, (cursor, _) in replies.items() if cursor}
                    yield [value for _, fields in replies.values() for value in fields.values()]

    def scan_hashes(self, owners: Sequence[str]) -> Iterator[dict[str, dict[bytes, bytes]]]:
        """Yield each round trip's records, by owner and field. A record may be repeated."""
        with translate_redis_errors():
            for owner_batch in batched(owners, 32, strict=False):
                cursors = dict.fromkeys(owner_batch, 0)
                while cursors:
                    pipeline = self.redis.pipeline(transaction=False)
                    for owner, cursor in cursors.items():
                        pipeline.hscan(self.get_records_key(owner), cursor, count=1000)
                    replies = dict(zip(cursors, pipeline.execute(), strict=True))
                    cursors = {owner: cursor for owner, (cursor, _) in replies.items() if cursor}
                    yield {owner: fields for owner, (_, fields) in replies.items() if fields}
