"""Fenced commands, which run atomically and only if a hash field has the expected value."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import hiredis
from redis import exceptions

from rensou.store.connection import Connection, Redis, acquire_connection, translate_redis_errors

Command = tuple[str | bytes | int, ...]

# Lua scripts have no rollback, so the only check comes first. Redis rejects a script for lack of
# memory only at its first write. In ARGV, the fence is followed by each command's argument count
# and arguments.
_SCRIPT = """
if (redis.call('HGET', KEYS[1], ARGV[1]) or '0') ~= ARGV[2] then return false end
local replies, index = {}, 3
while index <= #ARGV do
  local last_index = index + ARGV[index]
  replies[#replies + 1] = redis.call(unpack(ARGV, index + 1, last_index))
  index = last_index + 1
end
return replies
"""
_ALLOW_OOM_SCRIPT = f"#!lua flags=allow-oom{_SCRIPT}"
# Lua's `unpack` is limited to about 8,000 values.
_MAX_ARGUMENTS = 4000
# A transaction needs one more round trip than the script, but half the time per command.
_MIN_TRANSACTION_COMMANDS = 200

_pack_command: Any = hiredis.pack_command


class FencedJob(NamedTuple):
    """Commands that run only if `field` of the hash `key` equals `value`.

    All their keys must be in the hash slot of `key`.
    """

    key: str
    field: str
    value: str
    """The expected value. A missing field is treated as `0`."""
    commands: Sequence[Command]


class FencedError(Exception):
    """The fence check failed: another owner wrote, or Redis rolled back. Nothing was written."""


def split_command(name: str, key: str, arguments: Sequence[str | bytes]) -> Iterator[Command]:
    """Yield the command `name` for `key`, split so that each has at most `_MAX_ARGUMENTS`."""
    for start in range(0, len(arguments), _MAX_ARGUMENTS):
        yield name, key, *arguments[start : start + _MAX_ARGUMENTS]


def run_fenced(redis: Redis, job: FencedJob, allow_oom: bool = False) -> list[Any]:
    """Return the reply to each command of `job`, or raise `FencedError`.

    With `allow_oom`, the commands run even if Redis exceeds `maxmemory`.
    """
    (replies,) = run_fenced_jobs(redis, [job], allow_oom)
    if replies is None:
        raise FencedError
    return replies


def run_fenced_jobs(
    redis: Redis, jobs: Sequence[FencedJob], allow_oom: bool = False
) -> list[list[Any] | None]:
    """Return the replies of each job, or `None` for a job whose fence check failed.

    Small jobs share one round trip and one disk write. A job with no commands is not sent, so its
    fence is not checked.
    """
    script = _ALLOW_OOM_SCRIPT if allow_oom else _SCRIPT
    pipeline = redis.pipeline(transaction=False)
    with translate_redis_errors():
        transaction_replies = [_try_transaction(redis, job) if job.commands else [] for job in jobs]
        for (*fence, commands), replies in zip(jobs, transaction_replies, strict=True):
            if replies is None:
                arguments = [
                    argument for command in commands for argument in (len(command), *command)
                ]
                pipeline.execute_command("EVAL", script, 1, *fence, *arguments)
        script_replies = pipeline.execute(raise_on_error=False)
        _raise_first_error(script_replies)
    return [
        script_replies.pop(0) if replies is None else replies for replies in transaction_replies
    ]


def _try_transaction(redis: Redis, job: FencedJob) -> list[Any] | None:
    """Run `job` with MULTI and EXEC, or return `None` to fall back to the script.

    The fallback applies if `job` is small, Redis rejects the transaction, or the fence check fails.
    This uses a raw connection, because redis-py's pipelines spend more time per command than Redis.
    """
    if len(job.commands) < _MIN_TRANSACTION_COMMANDS:
        return None
    with acquire_connection(redis, job.key) as connection:
        setup_commands = ("WATCH", job.key), ("HGET", job.key, job.field), ("MULTI",)
        watch_reply, stored_value, multi_reply = _send_commands(connection, *setup_commands)
        if (watch_reply, stored_value or b"0", multi_reply) != (b"OK", job.value.encode(), b"OK"):
            connection.disconnect()
            return None
        replies = _send_commands(connection, *job.commands, ("EXEC",))[-1]
    if replies is None or isinstance(replies, exceptions.ResponseError):
        return None
    _raise_first_error(replies)
    return list(replies)


def _raise_first_error(replies: list[Any]) -> None:
    """Raise the first error in `replies` unchanged.

    redis-py would add the command, which contains user data, to the message.
    """
    for reply in replies:
        if isinstance(reply, Exception):
            raise reply


def _send_commands(connection: Connection, *commands: Command) -> list[Any]:
    """Send `commands` and return their replies, including errors, so that none is left unread."""
    connection.send_packed_command([b"".join(map(_pack_command, commands))])
    replies = []
    for _ in commands:
        try:
            replies.append(connection.read_response())
        except exceptions.ResponseError as error:
            replies.append(error)
    return replies
