import json

import pytest

from tests.collector.server_state import export_events, get_counter_value
from tests.servers.process import wait_until
from tests.servers.sites import build_rss

RSS_MEDIA_TYPE = "application/rss+xml"


@pytest.fixture(autouse=True)
def unsubscribe(server):
    yield
    for feed in server.get_items("/v1/feeds"):
        server.http.delete(f"/v1/feeds/{feed['id']}")


def add_feed_and_wait(server, url):
    feed_id = server.http.post("/v1/feeds", json={"url": url}).json()["id"]
    return wait_until(
        lambda: next(
            (
                feed
                for feed in server.get_items("/v1/feeds")
                if feed["id"] == feed_id and feed["checked"]
            ),
            0,
        ),
        "a poll",
    )


def test_feed_entries_are_published_once(server, site):
    def count_published_events():
        return (
            get_counter_value(server, "collected_events", source="feed", outcome="accepted")
            - initial_count
        )

    def handle_conditional_request(visit):
        if visit.headers.get("If-None-Match") == f'"{len(entries)}"':
            return 304, {}, ""
        return 200, {"ETag": f'"{len(entries)}"', "Last-Modified": date}, build_rss(*entries)

    initial_count = get_counter_value(server, "collected_events", source="feed", outcome="accepted")
    date = "Mon, 01 Jan 2024 00:00:00 GMT"
    entry_xml = f"<pubDate>{date}</pubDate><description>&lt;p>Walrus tusks&lt;/p></description>"
    entries = [("https://once.example/1", "First", entry_xml), ("javascript:void(0)", "Not a page")]
    site.pages["/feed"] = handle_conditional_request
    feed = add_feed_and_wait(server, site.url + "/feed")
    assert (feed["state"], feed["title"], feed["error"]) == ("ok", "A feed", None)
    server.client.settle()
    (page,) = export_events(server, "page", url_prefix="https://once.example/")
    assert (page["title"], page["time"]) == ("First", 1704067200)
    assert "walrus" in page["words"]

    wait_until(lambda: len(site.received_requests) > 1, "a second poll")
    request_headers = site.received_requests[1].headers
    assert (request_headers["If-None-Match"], request_headers["If-Modified-Since"]) == ('"2"', date)
    entries.append(("https://once.example/2", "Second"))
    wait_until(lambda: server.get_items("/v1/feeds")[0]["entries"] == 3, "the new entry")
    assert count_published_events() == 2


@pytest.mark.parametrize(
    ("page", "error"),
    [
        ((500, {}, ""), "status 500"),
        ((200, {"Content-Type": "text/html"}, "<html><p>A blog"), "not an RSS or Atom feed"),
        ((302, {"Location": "file:///feed"}, ""), "not an http or https URL"),
    ],
)
def test_failing_feed_reports_error(server, site, page, error):
    site.pages["/feed"] = page
    feed = add_feed_and_wait(server, site.url + "/feed")
    assert feed["state"] == "failing"
    assert error in feed["error"]


def test_adding_feed_again_overrides_retry_after(server, site):
    site.pages["/feed"] = 429, {"Retry-After": "7200"}, ""
    feed = add_feed_and_wait(server, site.url + "/feed")
    assert feed["due"][11:13] != feed["checked"][11:13]
    added = server.run("feeds", "add", site.add_page("/feed", build_rss(), RSS_MEDIA_TYPE))
    assert (added.returncode, added.stdout.split("\t")[1]) == (0, "ok")


def test_cli_adds_lists_and_removes_feeds(server, site):
    url = site.add_page("/feed", build_rss(("https://commands.example/", "One")), RSS_MEDIA_TYPE)
    added = server.run("feeds", "add", url, "--title", "Mine\x1b[2J")
    assert added.stdout.split("\t")[1:] == ["ok", url, "Mine\ufffd[2J", "1 entries\n"]
    assert export_events(server, "page", url_prefix="https://commands.example/")
    assert server.http.post("/v1/feeds", json={"url": url + "/?utm_source=a"}).status_code == 200
    (feed,) = json.loads(server.run("feeds", "list", "--json").stdout)
    assert feed["title"].startswith("Mine")
    assert server.run("feeds", "remove", url).returncode == 0
    assert server.http.delete(f"/v1/feeds/{feed['id']}").status_code == 404
    missing = server.run("feeds", "add", site.url + "/missing")
    assert (missing.returncode, "status 404" in missing.stdout) == (1, True)


def test_feed_routes_paginate_and_require_operator(server, site):
    urls = [f"{site.url}/{number}" for number in range(3)]
    assert [server.http.post("/v1/feeds", json={"url": url}).status_code for url in urls] == [
        201
    ] * 3
    first_page = server.get_json("/v1/feeds", limit=2)
    second_page = server.get_items("/v1/feeds", cursor=first_page["next"])
    assert [feed["url"] for feed in first_page["items"] + second_page] == urls
    assert server.http.post("/v1/feeds", json={"url": "feed.xml"}).json()["field"] == "url"
    headers = {"Authorization": f"Bearer {server.issue_token('user', 'someone')}"}
    for method, path in (("GET", ""), ("POST", ""), ("DELETE", f"/{second_page[0]['id']}")):
        assert server.http.request(method, f"/v1/feeds{path}", headers=headers).status_code == 403
