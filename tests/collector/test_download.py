"""Tests of downloads and the crawl policy against a local test server."""

import asyncio
import gzip
import ssl
import time
from itertools import repeat

import pytest
import trustme

from rensou_services.collector import download as download_module
from rensou_services.collector.addresses import AddressRules
from rensou_services.collector.crawl_policy import CrawlPolicy
from rensou_services.collector.download import (
    BlockedError,
    DownloadError,
    DownloadLimits,
    ResponseTooLargeError,
)
from tests.servers.sites import Site

LOCALHOST_RULES = AddressRules.parse("localhost")


def use_localhost(url):
    return url.replace("127.0.0.1", "localhost")


def download_sync(url, rules=LOCALHOST_RULES, **limits):
    return asyncio.run(download_module.download_url(url, rules, DownloadLimits(10_000, **limits)))


def test_host_name_with_private_address_is_blocked(site):
    with pytest.raises(BlockedError, match="localhost has no public address"):
        download_sync(use_localhost(site.add_page("/a", "text")), AddressRules())
    assert not site.received_requests


def test_each_redirect_target_is_checked(site):
    assert (
        download_sync(
            use_localhost(site.add_redirect("/near", use_localhost(site.add_page("/a", "text"))))
        ).body
        == b"text"
    )
    for target in (site.add_page("/unlisted", "text"), "ftp://localhost/"):
        with pytest.raises(BlockedError):
            download_sync(use_localhost(site.add_redirect("/far", target)))
    assert not site.get_requests_to("/unlisted")
    with pytest.raises(DownloadError, match="more than 5 times"):
        download_sync(use_localhost(site.add_redirect("/loop", "/loop")))


def test_tls_verifies_host_name_when_connecting_by_address(tmp_path, monkeypatch):
    issuer, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issuer.issue_cert("localhost").configure_cert(context)
    issuer.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    download_module._get_transport.cache_clear()
    with Site(context) as site:
        assert download_sync(use_localhost(site.add_page("/a", "text"))).body == b"text"
        assert site.received_requests[0].headers["Host"] == f"localhost:{site.port}"
        with pytest.raises(DownloadError, match="CERTIFICATE_VERIFY_FAILED"):
            download_sync(site.url + "/a", AddressRules.parse("127.0.0.1"))
    download_module._get_transport.cache_clear()


def test_size_is_limited_before_and_after_decompression(site):
    gzip_headers = {"Content-Encoding": "gzip"}
    assert (
        download_sync(
            use_localhost(site.add_page("/small", gzip.compress(b"text"), **gzip_headers))
        ).body
        == b"text"
    )
    site.add_page("/packed", gzip.compress(bytes(10**6)), **gzip_headers)
    site.add_page("/long", repeat(bytes(1000), 1000))
    for path in ("/packed", "/long"):
        with pytest.raises(ResponseTooLargeError, match="10,000 bytes"):
            download_sync(use_localhost(site.url + path))


def test_slow_response_times_out(site):
    slow_body = (time.sleep(0.05) or b"." for _ in range(100))
    with pytest.raises(DownloadError, match=r"within 0\.3 seconds"):
        download_sync(use_localhost(site.add_page("/slow", slow_body)), timeout=0.3)


def get_request_times(site, *paths, delay=0.001):
    async def request_all():
        policy = CrawlPolicy(LOCALHOST_RULES, delay)

        async def get_request_time(path):
            try:
                await policy.wait_until_allowed(use_localhost(site.url + path))
            except BlockedError:
                return None
            return time.monotonic()

        return await asyncio.gather(*map(get_request_time, paths))

    return asyncio.run(request_all())


def test_robots_txt_is_downloaded_once_and_obeyed(site):
    rules = "User-agent: *\nDisallow: /\n\nUser-agent: rensou\nDisallow: /*.php$\nDisallow: /a\n"
    site.add_page("/robots.txt", rules + "Allow: /a/open", "text/plain")
    request_times = get_request_times(site, "/b", "/b.php", "/a/shut", "/a/open")
    assert list(map(bool, request_times)) == [True, False, False, True]
    assert len(site.received_requests) == 1


@pytest.mark.parametrize(("status", "allowed"), [(404, True), (429, False), (503, False)])
def test_robots_txt_error_status_decides_access(site, status, allowed):
    site.pages["/robots.txt"] = status, {}, ""
    assert bool(get_request_times(site, "/a")[0]) == allowed


@pytest.mark.parametrize(("delay", "crawl_delay"), [(0.1, 0), (0.001, 0.1)])
def test_requests_to_one_host_are_rate_limited(site, delay, crawl_delay):
    site.add_page("/robots.txt", f"User-agent: *\nCrawl-delay: {crawl_delay}", "text/plain")
    assert (
        max(get_request_times(site, "/a", "/b", "/c", delay=delay)) - site.received_requests[0].time
        > 0.29
    )
