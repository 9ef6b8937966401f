"""API tokens with fewer permissions than the operator's key. Redis stores only their digests."""

import hashlib
import secrets
from collections.abc import Sequence
from typing import Literal

import msgspec

from rensou.log import Log
from rensou.store.connection import Redis
from rensou.store.keys import Keys
from rensou.store.resources import TOKENS, Resources
from rensou.times import format_time

TokenKind = Literal["atom", "beacon", "read", "user", "metrics"]

TOKEN_PREFIX = "rensou_"


class Token(msgspec.Struct, frozen=True):
    id: str
    kind: TokenKind
    user: str | None
    name: str | None
    created: str


_decode_token = msgspec.json.Decoder(Token).decode


def compute_token_id(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()[:32]


class Tokens:
    """The token store. Every method blocks. Writes go through the log, so Kafka can restore
    them.
    """

    def __init__(self, redis: Redis, keys: Keys) -> None:
        self._resources = Resources(redis, keys, TOKENS)

    def create_token(
        self, log: Log, kind: TokenKind, user: str | None, name: str | None, now: float
    ) -> tuple[Token, str]:
        """Return the new token and its secret."""
        secret = TOKEN_PREFIX + secrets.token_urlsafe(24)
        token = Token(compute_token_id(secret), kind, user, name, format_time(now))
        self._resources.put_value(log, token.id, msgspec.json.encode(token), user or "", now)
        return token, secret

    def find_by_id(self, id: str) -> Token | None:
        resource = self._resources.find_by_id(id)
        return _decode_token(resource.value) if resource else None

    def filter_valid_ids(self, ids: Sequence[str]) -> set[str]:
        """Return those of `ids` whose tokens have not been revoked."""
        return {resource.id for resource in self._resources.find_by_ids(ids)}

    def list_all(self) -> list[Token]:
        return [_decode_token(resource.value) for resource in self._resources.list_all()]

    def revoke_token(self, log: Log, id: str, now: float) -> bool:
        """Return whether a token with this `id` existed."""
        if resource := self._resources.find_by_id(id):
            self._resources.put_value(log, id, b"", resource.user, now)
        return resource is not None
