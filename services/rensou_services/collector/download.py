"""HTTP GET of an untrusted URL, with limits on the address, the body size and the duration."""

import asyncio
import socket
import zlib
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from importlib.metadata import version
from ipaddress import ip_address
from typing import TYPE_CHECKING, NamedTuple

import ada_url

from rensou.errors import InvalidError, RensouError
from rensou.urls import parse_url
from rensou_services.collector.addresses import AddressRules, parse_host

if TYPE_CHECKING:
    import httpx

USER_AGENT_NAME = "Rensou"

_REDIRECT_STATUSES = (301, 302, 303, 307, 308)
_CONNECT_TIMEOUT_SECONDS = 8.0
_MAX_ADDRESS_ATTEMPTS = 4


class DownloadError(RensouError):
    """A download failed; a retry may succeed."""


class BlockedError(DownloadError):
    """An address rule or the crawl policy forbids the request, so it was not sent."""


class ResponseTooLargeError(DownloadError):
    pass


class DownloadLimits(NamedTuple):
    max_bytes: int
    """The maximum size of the body, both before and after decompression."""
    timeout: float = 30.0
    """The timeout in seconds for each request, from the DNS lookup to the last byte."""
    max_redirects: int = 5
    media_types: tuple[str, ...] = ()
    """If not empty, a body of any other media type is not read."""


class DownloadResponse(NamedTuple):
    url: str
    """The final URL, after redirects."""
    status: int
    headers: Mapping[str, str]
    body: bytes
    """Empty unless the status is 200."""


async def download_url(
    url: str,
    rules: AddressRules,
    limits: DownloadLimits,
    headers: Mapping[str, str] | None = None,
    before_request: Callable[[str], Awaitable[None]] | None = None,
) -> DownloadResponse:
    """Download `url`, following redirects. Raise `DownloadError` on failure.

    `before_request` is awaited with each URL before it is requested, and may raise to cancel the
    download.
    """
    for _ in range(limits.max_redirects + 1):
        url = ada_url.normalize_url(url)
        if before_request:
            await before_request(url)
        response = await _send_request(url, rules, limits, headers or {})
        if response.status not in _REDIRECT_STATUSES or "location" not in response.headers:
            return response
        try:
            url = parse_url(ada_url.join_url(url, response.headers["location"])).url
        except InvalidError, ValueError:
            raise BlockedError("the redirect target is not an http or https URL") from None
    raise DownloadError(f"the URL redirects more than {limits.max_redirects} times")


@cache
def _get_transport() -> tuple[httpx.AsyncHTTPTransport, dict[str, str]]:
    """Return the shared transport and the default request headers.

    Unlike a client, a transport stores no cookies and uses no proxy.
    """
    import httpx

    # Connections are pooled by IP address, so a reused one could serve an unverified host name.
    transport = httpx.AsyncHTTPTransport(limits=httpx.Limits(max_keepalive_connections=0))
    return transport, {
        "User-Agent": f"{USER_AGENT_NAME}/{version('rensou')}",
        "Accept-Encoding": "gzip",
    }


async def _send_request(
    url: str, rules: AddressRules, limits: DownloadLimits, headers: Mapping[str, str]
) -> DownloadResponse:
    transport, default_headers = await asyncio.to_thread(_get_transport)
    import httpx

    try:
        async with asyncio.timeout(limits.timeout):
            target, host = httpx.URL(url), parse_host(url)
            addresses = await _resolve_allowed_addresses(host, rules)
            while True:
                # Connect by IP address, so that DNS rebinding cannot bypass the address check.
                request = httpx.Request(
                    "GET",
                    target.copy_with(host=addresses.pop(0)),
                    headers={**default_headers, **headers, "Host": target.netloc.decode()},
                    extensions={
                        "sni_hostname": host,
                        "timeout": {"connect": _CONNECT_TIMEOUT_SECONDS},
                    },
                )
                try:
                    response = await transport.handle_async_request(request)
                    break
                except httpx.ConnectError, httpx.ConnectTimeout:
                    if not addresses:
                        raise
            try:
                body = await _read_body(response, limits)
                return DownloadResponse(url, response.status_code, response.headers, body)
            finally:
                await response.aclose()
    except TimeoutError:
        raise DownloadError(f"no complete response within {limits.timeout:g} seconds") from None
    except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError, zlib.error) as error:
        reason = str(error)[:200] or type(error).__name__
        raise DownloadError(f"the request failed: {reason}") from None


async def _resolve_allowed_addresses(host: str, rules: AddressRules) -> list[str]:
    address_infos = await asyncio.get_running_loop().getaddrinfo(
        host, None, type=socket.SOCK_STREAM
    )
    addresses = dict.fromkeys(ip_address(info[4][0]) for info in address_infos)
    allowed_addresses = [str(address) for address in addresses if rules.is_allowed(host, address)]
    if not allowed_addresses:
        raise BlockedError(f"{host} has no public address; allow it with --allow-addresses")
    return allowed_addresses[:_MAX_ADDRESS_ATTEMPTS]


async def _read_body(response: httpx.Response, limits: DownloadLimits) -> bytes:
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    if response.status_code != 200 or (limits.media_types and media_type not in limits.media_types):
        return b""
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > limits.max_bytes:
            break
    else:
        # httpx would decompress without a size limit.
        if response.headers.get("content-encoding", "").lower() == "gzip":
            inflate = zlib.decompressobj(wbits=31).decompress
            body = bytearray(await asyncio.to_thread(inflate, body, limits.max_bytes + 1))
    if len(body) > limits.max_bytes:
        raise ResponseTooLargeError(f"the response body exceeds {limits.max_bytes:,} bytes")
    return bytes(body)
