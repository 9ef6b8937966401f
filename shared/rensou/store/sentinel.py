"""Discovery of the current primary through Redis Sentinel."""

import threading
import time
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

import redis
from redis import exceptions
from redis.connection import parse_url

from rensou.errors import InvalidError, RensouError

Address = tuple[str, int]
Options = dict[str, Any]
"""Keyword arguments of a redis-py connection pool."""

SCHEMES = ("redis+sentinel://", "rediss+sentinel://")

_DEFAULT_PORT = 26379
_REFRESH_INTERVAL_SECONDS = 0.5
_TIMEOUT_SECONDS = 1.0
_NETWORK_ERRORS = (exceptions.ConnectionError, exceptions.TimeoutError)


class SentinelUrl(NamedTuple):
    addresses: list[Address]
    primary_name: str
    options: Options


def parse_port(url_parts: SplitResult) -> int | None:
    """Return the port of `url_parts`, or raise a `ValueError` that does not quote it.

    An invalid port may be part of an unescaped password.
    """
    try:
        return url_parts.port
    except ValueError:
        raise ValueError("the port must be an integer from 0 to 65535") from None


def parse_sentinel_url(url: str) -> SentinelUrl:
    """Parse `redis[s]+sentinel://[USER:PASSWORD@]HOST[:PORT],.../[NAME[/DB]][?OPTIONS]`."""
    scheme, _, remainder = url.partition("+sentinel://")
    location, _, query = remainder.partition("?")
    authority, _, path = location.partition("/")
    credentials, _, hosts = authority.rpartition("@")
    primary_name, _, database = path.partition("/")
    addresses = []
    for host in hosts.split(","):
        parts = urlsplit(f"//{host}")
        if not parts.hostname:
            raise ValueError("a Sentinel's host is empty")
        addresses.append((parts.hostname, parse_port(parts) or _DEFAULT_PORT))
    options = parse_url(f"{scheme}://{credentials}@/{database}?{query}")  # type: ignore[no-untyped-call]
    return SentinelUrl(addresses, unquote(primary_name), options)


class Sentinels:
    """Tracks the primary's `address`, as reported by the Sentinel with the highest config epoch.

    redis-py's own client queries only when it connects, and trusts the first reply. It therefore
    stays with an old primary, or a Sentinel, on the minority side of a network partition.
    """

    def __init__(self, url: SentinelUrl, credentials: Options) -> None:
        """`credentials` are the Sentinels' own. If empty, the primary's are tried, then none."""
        timeouts = dict.fromkeys(("socket_timeout", "socket_connect_timeout"), _TIMEOUT_SECONDS)
        options = url.options | timeouts | {"db": 0, "decode_responses": True}
        anonymous = options | {"username": None, "password": None}
        self._logins = [anonymous | credentials] if credentials else [options, anonymous]
        self._seeds, self._peers = url.addresses, set[Address]()
        self._clients: dict[Address, Any] = {}
        self._primary_name = url.primary_name
        self._epoch, self._last_refresh_time = -1, 0.0
        self._refresh_lock = threading.Lock()
        self.address: Address = ("", 0)
        self._refresh_address()

    def schedule_refresh(self) -> None:
        """Query the Sentinels in a thread if the refresh interval has elapsed. Never blocks."""
        is_due = time.monotonic() - self._last_refresh_time > _REFRESH_INTERVAL_SECONDS
        if is_due and self._refresh_lock.acquire(blocking=False):
            threading.Thread(target=self._refresh_and_unlock, name="sentinel", daemon=True).start()

    def reset_epoch(self) -> None:
        """Accept any epoch next, since `address` has failed and Sentinels may have been reset."""
        self._epoch = -1

    def _refresh_and_unlock(self) -> None:
        try:
            # The last known primary stays in use while no Sentinel replies.
            with suppress(exceptions.RedisError, RensouError):
                self._refresh_address()
        finally:
            self._last_refresh_time = time.monotonic()
            self._refresh_lock.release()

    def _refresh_address(self) -> None:
        replies, errors, peers = [], [], set[Address]()
        for address in dict.fromkeys([*self._seeds, *self._peers]):
            try:
                replies.append(self._query_primary(address, peers))
            except (exceptions.RedisError, RensouError) as error:
                errors.append(error)
        if not replies:
            # A configuration error is more useful than another Sentinel's outage.
            raise min(errors, key=lambda error: isinstance(error, _NETWORK_ERRORS))
        self._peers = peers
        epoch, address = max(replies, key=lambda reply: reply[0])
        if epoch >= self._epoch:
            self._epoch, self.address = epoch, address

    def _query_primary(self, sentinel: Address, peers: set[Address]) -> tuple[int, Address]:
        """Return the config epoch and the primary's address. Adds other Sentinels to `peers`."""
        client = self._get_client(sentinel)
        primaries = client.sentinel_masters()
        if not self._primary_name and len(primaries) == 1:
            (self._primary_name,) = primaries
        if self._primary_name not in primaries:
            raise InvalidError(
                f"redis: the Sentinel monitors {', '.join(sorted(primaries)) or 'no primary'}: "
                "name one primary, as in redis+sentinel://HOST:PORT/NAME"
            )
        # During a failover, only this command already returns the promoted replica.
        host, port = client.sentinel_get_master_addr_by_name(self._primary_name)
        with suppress(exceptions.NoPermissionError):
            peers |= {
                (peer["ip"], peer["port"]) for peer in client.sentinel_sentinels(self._primary_name)
            }
        return int(primaries[self._primary_name]["config-epoch"]), (host, int(port))

    def _get_client(self, address: Address) -> Any:
        if address not in self._clients:
            self._clients[address] = self._create_authenticated_client(address)
        return self._clients[address]

    def _create_authenticated_client(self, address: Address) -> Any:
        errors = []
        for login in self._logins:
            options: Options = login | {"host": address[0], "port": address[1]}
            client: Any = redis.Redis.from_pool(redis.ConnectionPool(**options))
            try:
                client.sentinel_masters()
            except exceptions.AuthenticationError as error:
                client.close()
                errors.append(error)
            else:
                return client
        raise RensouError(f"Sentinel rejected the password (see sentinel_password): {errors[0]}")
