"""Start-up checks that reject a Redis which could lose acknowledged data, or denies a command."""

import logging
from contextlib import suppress

from redis import exceptions

from rensou.errors import RensouError
from rensou.store.connection import Redis, get_primaries, translate_startup_errors
from rensou.store.keys import Keys

logger = logging.getLogger(__name__)

REQUIRED_COMMANDS = (
    "APPEND KEY 0", "BITCOUNT KEY", "BITFIELD KEY", "DEL KEY", "EVAL 0 1 KEY", "EXISTS KEY",
    "EXPIRE KEY 0", "GET KEY", "HDEL KEY 0", "HEXISTS KEY 0", "HGET KEY 0", "HGETALL KEY",
    "HINCRBY KEY 0 0", "HLEN KEY", "HMGET KEY 0", "HSCAN KEY 0", "HSET KEY 0 0", "HSETNX KEY 0 0",
    "HVALS KEY", "INCRBY KEY 0", "INFO", "SADD KEY 0", "SET KEY 0", "SETBIT KEY 0 0", "SREM KEY 0",
    "SSCAN KEY 0", "STRLEN KEY", "TIME", "XADD KEY 0 0 0", "XRANGE KEY 0 0", "XREAD STREAMS KEY 0",
    "XREVRANGE KEY 0 0", "XTRIM KEY MINID 0", "ZADD KEY 0 0", "ZCARD KEY", "ZRANGEBYSCORE KEY 0 0",
    "ZREM KEY 0", "ZREMRANGEBYSCORE KEY 0 0", "ZREVRANGE KEY 0 0", "ZSCORE KEY 0",
)  # fmt: skip
"""Each command has placeholder arguments, which Redis needs to evaluate key permissions."""

_FIND_DENIED_COMMANDS = """#!lua flags=no-writes
local denied = {}
for _, command in ipairs(ARGV) do
  local words = {}
  for word in string.gmatch(command, '%S+') do
    words[#words + 1] = word == 'KEY' and KEYS[1] or word
  end
  local is_known, is_allowed = pcall(redis.acl_check_cmd, unpack(words))
  if is_known and not is_allowed then denied[#denied + 1] = words[1] end
end
return denied
"""


def require_permissions(redis: Redis, keys: Keys) -> None:
    """Raise `RensouError`, naming every required command that the ACL user may not run."""
    with translate_startup_errors():
        try:
            denied_commands = redis.eval(
                _FIND_DENIED_COMMANDS, 1, keys.get_layout_key(), *REQUIRED_COMMANDS
            )
        except exceptions.NoPermissionError as error:
            # A denied command and a denied key have the same error code. Without keys, the same
            # call raises only if EVAL itself is denied.
            redis.eval(_FIND_DENIED_COMMANDS, 0)
            message = f"Redis denies access to Rensou's keys: grant ~{keys.prefix}:*"
            raise RensouError(f"{message} to the ACL user") from error
    if denied_commands:
        grants = " ".join(f"+{name.decode().lower()}" for name in denied_commands)
        raise RensouError(
            f"Redis denies commands that Rensou needs on ~{keys.prefix}:*: "
            f"grant {grants} to the ACL user"
        )


def require_no_eviction(redis: Redis) -> None:
    """Raise `RensouError` if a primary may evict keys."""
    _require_settings(redis, {"maxmemory-policy": "noeviction"}, "may evict stored data")


def require_persistence(redis: Redis) -> None:
    """Raise `RensouError` if a primary replies to a write before it is on disk."""
    expected = {"appendonly": "yes", "appendfsync": "always", "no-appendfsync-on-rewrite": "no"}
    _require_settings(redis, expected, "may lose acknowledged events without --kafka")


def _require_settings(redis: Redis, expected: dict[str, str], risk: str) -> None:
    for server_name, primary in get_primaries(redis).items():
        with translate_startup_errors():
            actual = _read_settings(primary, list(expected))
        if mismatched_names := [
            name for name in expected if actual.get(name) not in (None, expected[name])
        ]:
            current, required = (
                " and ".join(f"{name} {values[name]}" for name in mismatched_names)
                for values in (actual, expected)
            )
            raise RensouError(f"{server_name} has {current}, so it {risk}: set {required}")
        if unreadable_names := [name for name in expected if name not in actual]:
            required = " and ".join(f"{name} {expected[name]}" for name in unreadable_names)
            logger.warning("%s hides its settings: make sure that it has %s", server_name, required)


def _read_settings(primary: Redis, names: list[str]) -> dict[str, str]:
    """Read the settings `names` from `CONFIG`, or else `INFO`. Omit those that neither reports."""
    settings: dict[str, str] = {}
    # Managed services remove the command, or deny it.
    with suppress(exceptions.ResponseError):
        settings = primary.config_get(*names)
    if not settings.keys() >= set(names):
        info = primary.info()
        if "maxmemory_policy" in info:
            settings.setdefault("maxmemory-policy", info["maxmemory_policy"])
        if "aof_enabled" in info:
            settings.setdefault("appendonly", "yes" if info["aof_enabled"] else "no")
    return settings
