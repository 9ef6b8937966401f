"""Tests of the collector's pure functions. No test here opens a connection."""

from ipaddress import ip_address

import pytest

from rensou.errors import InvalidError
from rensou.settings import Settings
from rensou_services.collector.addresses import AddressRules, is_public, parse_host
from rensou_services.collector.download import DownloadResponse
from rensou_services.collector.entries import parse_feed
from rensou_services.collector.feeds import MAX_POLL_DELAY_SECONDS, compute_poll_delay
from rensou_services.collector.fetch import _decode_content
from tests.servers.sites import build_rss

NON_PUBLIC_ADDRESSES = """
0.0.0.0 127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.192 198.18.0.1
224.0.0.1 255.255.255.255 :: ::1 fe80::1 fc00::1 fec0::1 ff0e::1 ::ffff:10.0.0.1 ::10.0.0.1
64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: 2001::1
"""


@pytest.mark.parametrize("address", NON_PUBLIC_ADDRESSES.split())
def test_non_public_address_is_blocked(address):
    assert not AddressRules().is_allowed("a.example", ip_address(address))


@pytest.mark.parametrize("address", ["11.0.0.1", "2a00::1", "::ffff:11.0.0.1", "64:ff9b::b00:1"])
def test_global_address_is_public(address):
    assert is_public(ip_address(address))


def test_allowlist_accepts_hosts_and_networks():
    rules = AddressRules.parse("Wiki.example, 10.1.0.0/16, 192.168.0.7,fd00::/8")
    for address in ("10.1.9.9", "192.168.0.7", "fd00::5"):
        assert rules.is_allowed("a.example", ip_address(address))
    assert rules.is_allowed("wiki.example", ip_address("10.2.0.1"))
    assert not rules.is_allowed("sub.wiki.example", ip_address("10.2.0.1"))


@pytest.mark.parametrize("entry", ["10.0.0.1/8", "10.1", "*.example", "http://a", "a.example:80"])
def test_invalid_allowlist_entry_is_rejected(entry):
    with pytest.raises(InvalidError, match=r"^allow_addresses: "):
        AddressRules.parse(entry)


@pytest.mark.parametrize(
    ("url", "address", "is_allowed"),
    [
        ("http://192.168.0.7:81/feed", "192.168.0.7", True),
        ("http://localhost/feed", "::1", True),
        ("http://blog.example/feed", "192.168.0.7", False),
        ("http://169.254.1.1/feed", "169.254.1.1", False),
        ("http://0xa9fe0101/feed", "169.254.1.1", False),
        ("http://[::ffff:169.254.1.1]/feed", "::ffff:169.254.1.1", False),
    ],
)
def test_feed_url_allows_only_its_own_address_literal(url, address, is_allowed):
    rules = AddressRules().with_feed_host(url)
    assert rules.is_allowed(parse_host(url), ip_address(address)) == is_allowed
    assert not rules.is_allowed("redirected.example", ip_address(address))


def test_poll_delay_backs_off_after_failures():
    assert [compute_poll_delay(1800, n) for n in range(4)] == [1800, 120, 240, 480]
    assert compute_poll_delay(1800, 1, "900") == 900
    assert (
        compute_poll_delay(1800, 10_000)
        == compute_poll_delay(1800, 1, "9" * 5000)
        == MAX_POLL_DELAY_SECONDS
    )


def test_atom_entry_uses_published_date_and_full_content():
    body = """<?xml version="1.0" encoding="Shift_JIS"?>
    <feed xmlns="http://www.w3.org/2005/Atom"><title>日記</title>
      <entry><link href="../a"/><title type="html">&lt;b>太字&lt;/b> &amp;amp; more</title>
        <published>2024-01-01T09:00:00+09:00</published><updated>2025-01-01T00:00:00Z</updated>
        <summary>short</summary><content type="html">&lt;p>long&lt;/p></content></entry>
      <entry><link href="/b"/><title>1 &lt;b> 2</title><summary>plain</summary></entry>
      <entry><title>No link</title></entry>
    </feed>""".encode("shift_jis")
    entries = parse_feed(body, "https://a.example/feeds/atom", "application/atom+xml")
    assert entries.title == "日記"
    first = {"url": "https://a.example/a", "title": "太字 & more", "html": "<p>long</p>"}
    assert entries.events == [
        {"type": "page", "time": 1704067200, **first},
        {"type": "page", "url": "https://a.example/b", "title": "1 <b> 2", "text": "plain"},
    ]


def test_page_truncated_inside_meta_tag_is_decoded():
    headers = {"content-type": "text/html"}
    response = DownloadResponse("https://a.example/", 200, headers, b"<p>Otters</p><meta")
    assert _decode_content(response)["html"].startswith("<p>Otters</p>")


def test_entry_with_invalid_date_is_kept_as_undated():
    body = build_rss(("https://a.example/", "A", "<pubDate>0000-00-00</pubDate>")).encode()
    assert [event["time"] for event in parse_feed(body, "https://a.example/", "").events] == [0]


@pytest.mark.parametrize("secrets", ["hunter2", "=hunter2", "a=hunter2,b=hunter2", "a=,b=hunter2"])
def test_invalid_secret_is_rejected_and_not_quoted(secrets):
    with pytest.raises(InvalidError, match=r"^miniflux_secrets: ") as exception_info:
        Settings(miniflux_secrets=secrets)
    assert "hunter2" not in str(exception_info.value)
