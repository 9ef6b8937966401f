"""A connection pool that connects only to the current primary of a non-cluster Redis."""

from dataclasses import dataclass
from typing import Any

import hiredis
import redis
from redis import exceptions
from redis.connection import AbstractConnection

from rensou.store.data_marker import DataMarker
from rensou.store.sentinel import Options, Sentinels

_Connection: Any = AbstractConnection

_DEMOTION_CODES = ("READONLY", "MASTERDOWN", "UNBLOCKED")


@dataclass
class _PoolState:
    sentinels: Sentinels | None
    marker: DataMarker | None
    generation: int = 0
    """A connection that was opened in an earlier generation reconnects before its next use."""

    def invalidate_connections(self) -> None:
        self.generation += 1
        if self.sentinels:
            self.sentinels.reset_epoch()


class _Packer:
    """Packs commands with hiredis. redis-py's per-argument checks took half of a worker's time."""

    def pack(self, name: str | bytes, *arguments: Any) -> list[bytes]:
        command: Any = (*name.split(), *arguments)
        return [hiredis.pack_command(command)]


class _PrimaryConnection(_Connection):  # type: ignore[misc]
    """A connection mixin that invalidates the whole pool when one connection fails.

    Otherwise, each pooled connection would have to fail separately.
    """

    def __init__(self, pool_state: _PoolState, **options: Any) -> None:
        super().__init__(command_packer=_Packer(), redis_connect_func=_verify_role, **options)
        self._pool_state, self._generation = pool_state, pool_state.generation
        self._is_first_reply = False

    def connect(self) -> None:
        """Connect to the current primary. The pool calls this on every checkout."""
        state = self._pool_state
        if self._generation != state.generation:
            self._generation = state.generation
            self.disconnect()
        if state.sentinels:
            state.sentinels.schedule_refresh()
            if (address := state.sentinels.address) != (self.host, self.port):
                self.disconnect()
                self.host: str = address[0]
                self.port: int = address[1]
        try:
            super().connect()
        except exceptions.ConnectionError, exceptions.TimeoutError:
            state.invalidate_connections()
            self._verify_marker()
            raise

    def send_packed_command(self, *arguments: Any, **options: Any) -> None:
        try:
            super().send_packed_command(*arguments, **options)
        except exceptions.TimeoutError:
            self._pool_state.invalidate_connections()
            raise
        self._is_first_reply = True

    def read_response(self, *arguments: Any, **options: Any) -> Any:
        try:
            reply = super().read_response(*arguments, **options)
        except exceptions.TimeoutError:
            self._pool_state.invalidate_connections()
            raise
        except exceptions.ResponseError as error:
            if error.status_code not in _DEMOTION_CODES:
                raise
            raise self._abort_connection(f"{error.status_code} {error}") from error
        if self._is_first_reply:
            # Verify after the reply, so that a write concurrent with the deletion is not
            # acknowledged.
            self._is_first_reply = False
            self._verify_marker()
        return reply

    def _verify_marker(self) -> None:
        if (marker := self._pool_state.marker) and (problem := marker.find_problem()):
            raise self._abort_connection(problem)

    def _abort_connection(self, message: str) -> exceptions.ConnectionError:
        self._pool_state.invalidate_connections()
        self.disconnect()
        return exceptions.ConnectionError(message)


def _verify_role(connection: Any) -> None:
    """Reject a replica, even for reads, because its replication lag is unbounded."""
    connection.on_connect()
    connection.send_command("INFO", "replication")
    if b"role:slave" in connection.read_response():
        raise exceptions.ConnectionError("the server is a read-only replica, not the primary")


def create_primary_client(
    options: Options, sentinels: Sentinels | None, marker: DataMarker | None
) -> Any:
    """Return a client. `sentinels`, if set, resolve its address; `marker` is verified per reply."""
    transport = options.get("connection_class", redis.Connection)
    connection_class = type(transport.__name__, (_PrimaryConnection, transport), {})
    pool_options: Options = {
        "connection_class": connection_class,
        "pool_state": _PoolState(sentinels, marker),
    }
    return redis.Redis.from_pool(redis.ConnectionPool(**options | pool_options))
