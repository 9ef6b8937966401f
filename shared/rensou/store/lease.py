"""A lease in Redis, which elects one process at a time to run a job."""

import secrets
from contextlib import suppress
from functools import partial
from typing import Any

from redis.exceptions import LockNotOwnedError
from redis.lock import Lock

from rensou.store.connection import Redis, translate_redis_errors


class _EvalLock(Lock):
    """A `Lock` whose `acquire`, `reacquire` and `release` need only `REQUIRED_COMMANDS`.

    The base class also needs the ACL permissions EVALSHA, PEXPIRE and SCRIPT LOAD. In a cluster,
    SCRIPT LOAD goes to every primary, so it fails while any of them is unavailable.
    """

    LUA_REACQUIRE_SCRIPT = """
        if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
        redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
        return 1
    """

    def register_scripts(self) -> None:
        self.lua_release: Any = partial(_evaluate_script, self.LUA_RELEASE_SCRIPT)
        self.lua_reacquire: Any = partial(_evaluate_script, self.LUA_REACQUIRE_SCRIPT)


def _evaluate_script(script: str, keys: list[str], args: list[object], client: Redis) -> Any:
    return client.eval(script, len(keys), *keys, *args)


class Lease:
    """A lock on `key` that expires after `seconds` unless it is renewed. Any thread may use it.

    A paused holder may not know that its lease has expired, so its writes also need a fence.
    """

    def __init__(self, redis: Redis, key: str, seconds: int) -> None:
        self._lock = _EvalLock(redis, key, timeout=seconds, blocking=False, thread_local=False)
        # The token is constant, so an acquisition whose reply was lost can be renewed or released.
        self._token = self._lock.local.token = secrets.token_hex()

    def acquire_or_renew(self) -> bool:
        """Acquire or renew the lease. Return `False` if another process holds it."""
        with translate_redis_errors():
            try:
                return self._lock.reacquire()
            except LockNotOwnedError:
                return bool(self._lock.acquire(token=self._token))

    def release(self) -> None:
        """Release the lease, or do nothing if this object does not hold it."""
        with translate_redis_errors(), suppress(LockNotOwnedError):
            # `Lock.release` would also clear the token.
            self._lock.do_release(self._token)
