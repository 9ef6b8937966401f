"""Migration of Redis from format 1 to format 2. Each step is idempotent, so it is crash-safe."""

import logging

import msgspec

from rensou.formats import FORMAT
from rensou.log import Log
from rensou.store.connection import Redis, translate_redis_errors
from rensou.store.keys import Keys
from rensou.store.layout import MIGRATING, read_layout
from rensou.store.resources import FEEDS, TOKENS, Resources

logger = logging.getLogger(__name__)


def migrate_store(redis: Redis, keys: Keys, log: Log) -> None:
    """Append the tokens and feed subscriptions of format 1 to `log`.

    Records and tombstones of format 1 remain readable without conversion.
    """
    layout = read_layout(redis, keys)
    if layout is None or not layout.needs_migration:
        return
    logger.warning("migrating the stored data to format %d", FORMAT)
    with translate_redis_errors():
        # After this write, a process that supports only format 1 rejects this Redis.
        redis.hset(keys.get_layout_key(), mapping={"format": FORMAT, MIGRATING: 1})
        for kind, key in (
            (TOKENS, keys.get_format_1_tokens_key()),
            (FEEDS, keys.get_format_1_feeds_key()),
        ):
            for resource_id, value in redis.hgetall(key).items():
                user = msgspec.json.decode(value).get("user") or ""
                Resources(redis, keys, kind).put_value(log, resource_id.decode(), value, user)
                redis.hdel(key, resource_id)
        redis.hdel(keys.get_layout_key(), MIGRATING)
