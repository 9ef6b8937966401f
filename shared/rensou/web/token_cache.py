"""Token lookups that continue while Redis is unavailable, without accepting a revoked token."""

import asyncio
import time
from contextlib import suppress

from rensou.errors import StaleStoreError, UnavailableError
from rensou.store.tokens import Token, Tokens

# An unresponsive Redis must not block queries, which need nothing else from it.
_LOOKUP_TIMEOUT_SECONDS = 0.5
_REFRESH_INTERVAL_SECONDS = 1.0
_IDLE_EXPIRY_SECONDS = 3600


class TokenCache:
    """Queries Redis for every lookup, and uses the cache only if Redis does not respond."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._entries: dict[str, tuple[Token, float]] = {}
        """Each token and the time of its last use, by token id."""
        self._refresh_task: asyncio.Task[None] | None = None

    async def find_token(self, id: str) -> Token | None:
        """Return the token with this `id`, or `None` if it is unknown or revoked.

        Raises `UnavailableError` if neither Redis nor the cache can determine its validity.
        """
        try:
            async with asyncio.timeout(_LOOKUP_TIMEOUT_SECONDS if id in self._entries else None):
                token = await asyncio.to_thread(self._tokens.find_by_id, id)
        except StaleStoreError:
            # A revocation may be among the records that the workers have yet to restore.
            raise
        except UnavailableError, TimeoutError:
            if id not in self._entries:
                raise UnavailableError(
                    "Redis is unavailable, so the token cannot be checked"
                ) from None
            token = self._entries[id][0]
        if token is None:
            self._entries.pop(id, None)
            return None
        self._entries[id] = token, time.monotonic()
        if self._refresh_task is None or self._refresh_task.done():
            self._refresh_task = asyncio.create_task(self._evict_invalid_tokens())
        return token

    async def _evict_invalid_tokens(self) -> None:
        """Evict revoked and idle tokens, so that a revoked one is not accepted in an outage."""
        while ids := list(self._entries):
            with suppress(UnavailableError):
                valid_ids = await asyncio.to_thread(self._tokens.filter_valid_ids, ids)
                cutoff = time.monotonic() - _IDLE_EXPIRY_SECONDS
                for id in self._entries.keys() & ids:
                    if id not in valid_ids or self._entries[id][1] < cutoff:
                        del self._entries[id]
            await asyncio.sleep(_REFRESH_INTERVAL_SECONDS)
