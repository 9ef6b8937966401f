"""Tombstones of forgotten users: a keyed hash of the name, and which events to ignore."""

import hmac
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import msgspec

from rensou.store.connection import translate_redis_errors
from rensou.store.fence import Command
from rensou.store.partition import PartitionStore


class Tombstone(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    time: float
    """Events dated before this time are ignored."""
    forget_time: float
    """The time of the latest `forget` that took effect."""
    future_times: tuple[float, ...] = ()
    """The timestamps of erased events at or after `time`. Events with these are ignored too."""
    lifted: bool = False
    """Whether a later `unforget` revoked the erasure, so that no event is ignored."""
    keeps_block: bool = False
    """The user sent the `forget`, so it does not apply to the operator's block of that user."""
    revision: int = 0
    """Orders the copies of a tombstone: a restored one is stored in every partition."""
    secret: str = ""
    """The HMAC key of the user hash, or empty for the key in its own partition's checkpoint."""


encode_tombstone = msgspec.json.Encoder().encode


def decode_tombstone(value: bytes) -> Tombstone:
    """Decode `value`. Format 1 stored only the time, negated if the erasure was revoked."""
    stored = msgspec.json.decode(value, type=Tombstone | float)
    if isinstance(stored, float):
        return Tombstone(time=abs(stored), forget_time=abs(stored), lifted=stored < 0)
    tombstone: Tombstone = stored
    return tombstone


def hash_user(secret: str, user: str) -> str:
    return hmac.digest(secret.encode(), user.encode(), "sha256")[:16].hex()


def select_latest(copies: Iterable[Tombstone | None]) -> Tombstone | None:
    """Return the copy with the highest revision, or `None` if there is no copy."""
    return max(filter(None, copies), key=lambda copy: (copy.revision, copy.time), default=None)


@dataclass
class Tombstones:
    """The tombstones of one worker service in one partition, by the hash of the user's name."""

    store: PartitionStore
    secrets: list[str]
    """The partition's own key, then those of restored tombstones."""
    by_hash: dict[str, Tombstone]

    @classmethod
    def read_from_store(cls, store: PartitionStore, users: Iterable[str] | None = None) -> Self:
        """Read the tombstones of `users`, or all of them."""
        checkpoint = store.read_checkpoint()
        secrets = [checkpoint.secret.decode(), *checkpoint.restored_secrets]
        stored: Mapping[bytes, bytes | None]
        with translate_redis_errors():
            if users is None:
                stored = store.redis.hgetall(store.tombstones_key)
            else:
                fields = [hash_user(secret, user).encode() for user in users for secret in secrets]
                values = store.redis.hmget(store.tombstones_key, fields) if fields else []
                stored = dict(zip(fields, values, strict=True))
        by_hash = {
            field.decode(): decode_tombstone(value) for field, value in stored.items() if value
        }
        return cls(store, secrets, by_hash)

    def find_by_user(self, user: str) -> Tombstone | None:
        return select_latest(self.by_hash.get(hash_user(secret, user)) for secret in self.secrets)

    def find_erasure_time(self, user: str) -> float | None:
        """Return the time before which the events of `user` are ignored, if any are."""
        tombstone = self.find_by_user(user)
        return None if tombstone is None or tombstone.lifted else tombstone.time

    def export_all(self) -> dict[str, Tombstone]:
        """Return every tombstone with its `secret` filled in, for another installation."""
        return {
            user_hash: msgspec.structs.replace(
                tombstone, secret=tombstone.secret or self.secrets[0]
            )
            for user_hash, tombstone in self.by_hash.items()
        }

    def update_user(self, user: str, tombstone: Tombstone) -> list[Command]:
        """Replace every tombstone of `user` with `tombstone`. Return the commands that
        persist it.
        """
        latest, commands = self.find_by_user(user), []
        revision = latest.revision + 1 if latest else 0
        for secret in self.secrets:
            user_hash, is_partition_secret = hash_user(secret, user), secret == self.secrets[0]
            if is_partition_secret or user_hash in self.by_hash:
                changes = {"revision": revision, "secret": "" if is_partition_secret else secret}
                commands.append(
                    self._store_tombstone(user_hash, msgspec.structs.replace(tombstone, **changes))
                )
        return commands

    def restore_tombstone(self, user_hash: str, tombstone: Tombstone) -> list[Command]:
        """Add a tombstone from `export_all`. Return the commands that persist it."""
        if select_latest([self.by_hash.get(user_hash), tombstone]) is not tombstone:
            return []
        commands = [self._store_tombstone(user_hash, tombstone)]
        if tombstone.secret not in self.secrets:
            self.secrets.append(tombstone.secret)
            restored = " ".join(self.secrets[1:])
            commands.append(("HSET", self.store.checkpoint_key, "restored_secrets", restored))
        return commands

    def _store_tombstone(self, user_hash: str, tombstone: Tombstone) -> Command:
        self.by_hash[user_hash] = tombstone
        return "HSET", self.store.tombstones_key, user_hash, encode_tombstone(tombstone)
