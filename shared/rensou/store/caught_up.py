"""Tracks whether Redis has applied the Kafka log since this Redis server became the primary.

A Redis that restarts or fails over may have lost a `forget` or a revocation. A worker therefore
marks a partition's checkpoint with the server id once it has reached the end of the log, and a mark
with another server id is ignored.
"""

import secrets
from collections import defaultdict
from collections.abc import Iterable

from rensou.store.connection import Redis, is_cluster, translate_redis_errors
from rensou.store.keys import Keys
from rensou.store.layout import KAFKA

CAUGHT_UP_FIELD = "caught_up"

# `run_id` changes with the process, and `master_replid` with each promotion.
_SERVER_ID = r"""
local server_id = (string.match(redis.call('INFO', 'server'), 'run_id:(%w+)') or '') .. '/' ..
  (string.match(redis.call('INFO', 'replication'), 'master_replid:(%w+)') or '')
"""
_READ_SERVER_ID = f"#!lua flags=no-writes{_SERVER_ID}return server_id"
_CHECK_MARKS = f"""#!lua flags=no-writes{_SERVER_ID}
for _, key in ipairs(KEYS) do
  if redis.call('HGET', key, '{CAUGHT_UP_FIELD}') ~= server_id then return 0 end
end
return 1
"""
_BEGIN_CATCH_UP = f"""#!lua flags=allow-oom{_SERVER_ID}
local mark = redis.call('HGET', KEYS[1], '{CAUGHT_UP_FIELD}') or ''
if mark == server_id then return false end
if string.sub(mark, 1, #server_id + 1) ~= server_id .. '?' then
  mark = server_id .. '?' .. ARGV[1]
  redis.call('HSET', KEYS[1], '{CAUGHT_UP_FIELD}', mark)
end
return mark
"""
_FINISH_CATCH_UP = f"""#!lua flags=allow-oom
local mark, offset = unpack(redis.call('HMGET', KEYS[1], '{CAUGHT_UP_FIELD}', 'offset'))
if mark == ARGV[1] and tonumber(offset or 0) >= tonumber(ARGV[2]) then
  redis.call('HSET', KEYS[1], '{CAUGHT_UP_FIELD}', string.match(mark, '^[^?]*'))
end
"""


def is_caught_up(redis: Redis, keys: Keys, service_partitions: Iterable[tuple[str, int]]) -> bool:
    """Return whether the current server has marked every `(service, partition)` pair.

    The result is true for a Redis Streams log, and false for a Redis with no layout, which is
    empty. This takes two round trips, or one on Redis Streams.
    """
    with translate_redis_errors():
        log_kind = redis.hget(keys.get_layout_key(), "log")
        if log_kind != KAFKA.encode():
            return log_kind is not None
        keys_by_slot: dict[int, list[str]] = defaultdict(list)
        for service, partition in service_partitions:
            slot = partition if is_cluster(redis) else 0
            keys_by_slot[slot].append(keys.get_checkpoint_key(service, partition))
        pipeline = redis.pipeline(transaction=False)
        for checkpoint_keys in keys_by_slot.values():
            pipeline.execute_command("EVAL", _CHECK_MARKS, len(checkpoint_keys), *checkpoint_keys)
        return all(pipeline.execute())


def read_server_id(redis: Redis, key: str) -> bytes:
    """Return the server id of the primary that stores `key`."""
    with translate_redis_errors():
        return bytes(redis.eval(_READ_SERVER_ID, 1, key))


def begin_catch_up(redis: Redis, checkpoint_keys: list[str]) -> list[bytes | None]:
    """Return for each checkpoint a token for `finish_catch_up`, or `None` if it is marked.

    Read the end of the log after this call. The token stays the same until Redis loses it.
    """
    with translate_redis_errors():
        pipeline = redis.pipeline(transaction=False)
        for key in checkpoint_keys:
            pipeline.execute_command("EVAL", _BEGIN_CATCH_UP, 1, key, secrets.token_hex(8))
        return list(pipeline.execute())


def finish_catch_up(redis: Redis, checkpoint_key: str, token: bytes, end_offset: int) -> None:
    """Mark the checkpoint if it still has `token`, and its offset has reached `end_offset`."""
    with translate_redis_errors():
        redis.eval(_FINISH_CATCH_UP, 1, checkpoint_key, token, end_offset)


def clear_caught_up(redis: Redis, checkpoint_key: str) -> None:
    """Remove the mark of a checkpoint that was rolled back while the server id stayed the same."""
    with translate_redis_errors():
        redis.hdel(checkpoint_key, CAUGHT_UP_FIELD)
