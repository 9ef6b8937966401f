"""Receipts, in which workers report the superseded events of a request with `wait=true`."""

from collections.abc import Iterable, Sequence

from rensou.responses import SupersededReason
from rensou.store.connection import Redis, translate_redis_errors
from rensou.store.fence import Command
from rensou.store.keys import Keys

# This exceeds the wait timeout of any request.
_EXPIRY_SECONDS = 120


def build_receipt_commands(
    keys: Keys, partition: int, superseded: Sequence[tuple[str, int, SupersededReason]]
) -> list[Command]:
    """Return the commands that store `superseded`: request ids, event indexes and reasons."""
    commands: list[Command] = [
        ("HSET", keys.get_superseded_key(partition, request_id), index, reason)
        for request_id, index, reason in superseded
    ]
    for request_id in {request_id for request_id, _, _ in superseded}:
        commands.append(("EXPIRE", keys.get_superseded_key(partition, request_id), _EXPIRY_SECONDS))
    return commands


def read_superseded(
    redis: Redis, keys: Keys, request_id: str, partitions: Iterable[int]
) -> dict[int, SupersededReason]:
    """Return, by index, why events of the request had no effect in `partitions`."""
    pipeline = redis.pipeline(transaction=False)
    for partition in partitions:
        pipeline.hgetall(keys.get_superseded_key(partition, request_id))
    with translate_redis_errors():
        replies = pipeline.execute()
    return {int(index): reason.decode() for reply in replies for index, reason in reply.items()}
