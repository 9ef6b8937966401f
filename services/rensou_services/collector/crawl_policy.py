"""The crawl policy: robots.txt rules (RFC 9309) and a rate limit for each host."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from rensou_services.collector.addresses import AddressRules
from rensou_services.collector.download import (
    USER_AGENT_NAME,
    BlockedError,
    DownloadError,
    DownloadLimits,
    download_url,
)

if TYPE_CHECKING:
    from protego import Protego

MAX_CRAWL_DELAY = 60.0
"""A site whose `Crawl-delay` exceeds this number of seconds is not fetched."""

_LIMITS = DownloadLimits(max_bytes=512 * 2**10, timeout=15)
_ROBOTS_TTL_SECONDS = 3600
_MAX_CACHED_HOSTS = 256


@dataclass
class _HostState:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    last_request_time: float = float("-inf")
    robots: dict[str, tuple[float, Protego | None]] = field(default_factory=dict)
    """For each origin, the expiry time and the rules, or `None` if requests are suspended."""


class CrawlPolicy:
    def __init__(self, rules: AddressRules, delay: float) -> None:
        self._rules, self._delay = rules, delay
        self._hosts: dict[str, _HostState] = {}  # The least recently used comes first.

    async def wait_until_allowed(self, url: str) -> None:
        """Wait until `url` may be requested. Raise `BlockedError` if it is disallowed."""
        host, origin = self._get_host_and_origin(url)
        async with host.lock:
            if host.robots.get(origin, (0, None))[0] < time.monotonic():
                await self._wait_for_delay(host, self._delay)
                robots = await self._download_robots(origin)
                host.robots[origin] = time.monotonic() + _ROBOTS_TTL_SECONDS, robots
                host.last_request_time = time.monotonic()
            if (robots := host.robots[origin][1]) is None:
                raise BlockedError(
                    "requests to the origin are suspended: robots.txt was unreachable, "
                    "or the server returned status 429 or 503"
                )
            crawl_delay = robots.crawl_delay(USER_AGENT_NAME) or 0
            if crawl_delay > MAX_CRAWL_DELAY or not await asyncio.to_thread(
                robots.can_fetch, url, USER_AGENT_NAME
            ):
                raise BlockedError(
                    f"robots.txt disallows the URL or sets a Crawl-delay over {MAX_CRAWL_DELAY:g} s"
                )
            await self._wait_for_delay(host, max(self._delay, crawl_delay))

    def suspend_origin(self, url: str) -> None:
        """Suspend requests to the origin of `url`, whose server reported that it is overloaded."""
        host, origin = self._get_host_and_origin(url)
        host.robots[origin] = time.monotonic() + _ROBOTS_TTL_SECONDS, None

    def _get_host_and_origin(self, url: str) -> tuple[_HostState, str]:
        parts = urlsplit(url)
        name = parts.hostname or ""
        host = self._hosts[name] = self._hosts.pop(name, _HostState())
        if len(self._hosts) > _MAX_CACHED_HOSTS:
            idle_hosts = (name for name, state in self._hosts.items() if not state.lock.locked())
            del self._hosts[next(idle_hosts)]
        return host, f"{parts.scheme}://{parts.netloc}"

    async def _wait_for_delay(self, host: _HostState, delay: float) -> None:
        await asyncio.sleep(max(host.last_request_time + delay - time.monotonic(), 0))
        host.last_request_time = time.monotonic()

    async def _download_robots(self, origin: str) -> Protego | None:
        """Return the robots.txt rules of `origin`, or `None` if the file is unreachable.

        A missing file allows every URL, and an unreachable one allows none.
        """
        try:
            response = await download_url(f"{origin}/robots.txt", self._rules, _LIMITS)
        except DownloadError:
            return None
        if response.status >= 500 or response.status == 429:
            return None
        return await asyncio.to_thread(_parse_robots, response.body)


def _parse_robots(body: bytes) -> Protego:
    from protego import Protego

    return Protego.parse(body.decode("utf-8-sig", "replace"))
