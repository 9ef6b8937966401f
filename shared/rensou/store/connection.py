"""Connections to a standalone Redis, a Sentinel-managed primary or a cluster, selected by URL."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import redis
from redis import exceptions
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from rensou.errors import InvalidError, RensouError, UnavailableError
from rensou.store import data_marker, sentinel
from rensou.store.data_marker import DataMarker
from rensou.store.primary import create_primary_client
from rensou.store.sentinel import Options, Sentinels, SentinelUrl

# redis-py types each reply as "a value or an awaitable", which no caller can use without a cast.
Redis = Any
Connection = Any

_SOCKET_TIMEOUT_SECONDS = 10.0

_DEFAULT_OPTIONS: Options = {
    "socket_timeout": _SOCKET_TIMEOUT_SECONDS,
    "socket_connect_timeout": 3.0,
    "retry": Retry(NoBackoff(), 0),
    "protocol": 2,
}
_TRANSIENT_ERROR_CODES = ("MISCONF", "BUSY", "NOREPLICAS", "UNBLOCKED")
# Inside a script, a denied command has the generic code ERR and no exception class, so only its
# message identifies it. The second message is that of Redis 7.0.
_SCRIPT_DENIAL_MESSAGES = ("ACL failure in script", "The user executing the script")
_TRANSIENT_ERRORS = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.OutOfMemoryError,
    exceptions.ReadOnlyError,
    exceptions.NoPermissionError,
    exceptions.ClusterError,
    exceptions.AskError,
    exceptions.TryAgainError,
    exceptions.RedisClusterException,
)


@contextmanager
def translate_redis_errors() -> Iterator[None]:
    """Convert transient Redis errors, which can end without a restart, to `UnavailableError`."""
    try:
        yield
    except _TRANSIENT_ERRORS as error:
        raise UnavailableError(f"Redis is unavailable: {error}") from error
    except exceptions.ResponseError as error:
        if error.status_code in _TRANSIENT_ERROR_CODES or any(
            message in str(error) for message in _SCRIPT_DENIAL_MESSAGES
        ):
            raise UnavailableError(f"Redis is unavailable: {error}") from error
        raise


@contextmanager
def translate_startup_errors() -> Iterator[None]:
    """Act as `translate_redis_errors`, but treat a wrong password or a denied command as fatal."""
    with translate_redis_errors():
        try:
            yield
        except exceptions.AuthenticationError as error:
            raise RensouError(f"Redis rejected the password: {error}") from error
        except exceptions.NoPermissionError as error:
            raise RensouError(f"Redis denies a permission that Rensou needs: {error}") from error
        except exceptions.ResponseError as error:
            if isinstance(error, _TRANSIENT_ERRORS) or error.status_code in _TRANSIENT_ERROR_CODES:
                raise
            raise RensouError(f"Redis rejects a command that Rensou needs: {error}") from error


def connect_redis(url: str) -> Redis:
    """Return a thread-safe client for `url`. It never retries a command: callers decide that."""
    try:
        sentinel_url, options = _parse_url(url)
        encoded_marker = options.pop(data_marker.URL_PARAMETER, None)
        marker = DataMarker.decode(encoded_marker) if encoded_marker else None
    except ValueError as error:
        raise InvalidError(f"redis: {error}") from None
    sentinel_credentials = {
        name: value
        for name in ("username", "password")
        if (value := options.pop(f"sentinel_{name}", None))
    }
    with translate_startup_errors():
        mode = "sentinel" if sentinel_url else _detect_mode(options, sentinel_credentials)
        if mode == "cluster":
            return redis.RedisCluster.from_url(url, **_DEFAULT_OPTIONS)
        sentinels = None
        if mode == "sentinel":
            address = options.get("host", "localhost"), options.get("port", 6379)
            sentinel_url = sentinel_url or SentinelUrl([address], "", options)
            sentinels = Sentinels(sentinel_url, sentinel_credentials)
        return create_primary_client(options, sentinels, marker)


def _parse_url(url: str) -> tuple[SentinelUrl | None, Options]:
    if url.startswith(("redis://", "rediss://")):
        sentinel.parse_port(urlsplit(url))  # redis-py's own error would quote an invalid port.
    if not url.startswith(sentinel.SCHEMES):
        return None, _DEFAULT_OPTIONS | parse_url(url)  # type: ignore[no-untyped-call]
    sentinel_url = sentinel.parse_sentinel_url(url)
    options = _DEFAULT_OPTIONS | sentinel_url.options
    return sentinel_url._replace(options=options), options


def _detect_mode(options: Options, sentinel_credentials: Options) -> str:
    """Return `standalone`, `sentinel` or `cluster`."""
    try:
        return _query_mode(options)
    except exceptions.AuthenticationError:
        # The URL has the primary's password. A Sentinel may have another one, or none.
        login = {"username": None, "password": None} | sentinel_credentials
        with suppress(exceptions.AuthenticationError, exceptions.NoPermissionError):
            if _query_mode(options | login) == "sentinel":
                return "sentinel"
        raise


def _query_mode(options: Options) -> str:
    options = options | {"db": 0}  # A Sentinel has no SELECT.
    client: Redis = redis.Redis.from_pool(redis.ConnectionPool(**options))
    with client:
        info = client.info()
        if info.get("cluster_enabled"):
            # redis-py reports a denial of this command as "Cluster mode is not enabled".
            client.execute_command("CLUSTER SLOTS")
            return "cluster"
    is_sentinel = "sentinel" in (info.get("redis_mode"), info.get("server_mode"))
    return "sentinel" if is_sentinel else "standalone"


def get_primaries(client: Redis) -> dict[str, Redis]:
    """Return a client for each primary, keyed by its display name for messages."""
    if not is_cluster(client):
        return {"Redis": client}
    return {
        f"Redis node {node.name}": client.get_redis_connection(node)
        for node in client.get_primaries()
    }


def read_replication_ids(client: Redis) -> frozenset[str]:
    """Return the primaries' replication ids, which change at each restart and each failover.

    While they stay the same, no write has been rolled back.
    """
    with translate_redis_errors():
        if is_cluster(client):
            # A pipeline, unlike a node's own client, refreshes the topology after a failure.
            pipeline = client.pipeline()
            for node in client.get_primaries():
                pipeline.execute_command("INFO", "replication", target_nodes=node)
            sections = pipeline.execute()
        else:
            sections = [client.info("replication")]
    return frozenset(str(section.get("master_replid")) for section in sections)


@contextmanager
def acquire_connection(client: Redis, key: str) -> Iterator[Connection]:
    """Yield an exclusive connection to the server that stores `key`."""
    node = client.get_node_from_key(key) if is_cluster(client) else None
    pool = (client.get_redis_connection(node) if node else client).connection_pool
    try:
        connection = pool.get_connection()
        try:
            yield connection
        except BaseException:
            connection.disconnect()
            raise
        finally:
            pool.release(connection)
    except exceptions.ConnectionError, exceptions.TimeoutError:
        if node:
            # redis-py discovers a promoted replica only when one of its own calls fails.
            client.nodes_manager.initialize(last_failed_node_name=node.name)
        raise


def is_cluster(client: Redis) -> bool:
    return isinstance(client, redis.RedisCluster)
