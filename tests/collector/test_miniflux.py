import pytest

from tests.collector.server_state import export_events
from tests.servers.miniflux import build_miniflux_entry, deliver_webhook

HTML = "<p>Otters float.</p>"


def test_new_entries_become_pages(server):
    entries = [
        build_miniflux_entry("https://new.example/a", "A", HTML),
        build_miniflux_entry("magnet:?xt=1", "Not a page"),
    ]
    response = deliver_webhook(server, "flo-secret", "new_entries", "pages=true", entries=entries)
    assert (response.status_code, response.json()["accepted"]) == (200, 1)
    (page,) = export_events(server, "page", url_prefix="https://new.example/")
    assert (page["title"], int(page["time"])) == ("A", 1748574000)
    assert "otter" in page["words"]


def test_saved_entry_becomes_bookmark_of_secret_owner(server):
    def get_bookmarks(user):
        return [
            (bookmark["title"], bookmark["tags"], bookmark["private"])
            for bookmark in server.get_items(path, user=user)
        ]

    path, url = "/v1/bookmarks", "https://saved.example/a"
    deliver_webhook(
        server, "flo-secret", "save_entry", entry=build_miniflux_entry(url, "A", HTML, "Rivers")
    )
    deliver_webhook(
        server,
        "gus-secret",
        "save_entry",
        "public=true",
        entry=build_miniflux_entry(url, "A", HTML),
    )
    assert (get_bookmarks("flo"), get_bookmarks("gus")) == (
        [("A", ["rivers"], True)],
        [("A", [], False)],
    )
    deliver_webhook(
        server,
        "flo-secret",
        "save_entry",
        "public=true",
        entry=build_miniflux_entry(url, "B", HTML),
    )
    assert get_bookmarks("flo") == [("A", ["rivers"], True)]


def test_explanations_from_rensou_feed_are_not_stored_as_text(server, site):
    feed = {"feed_url": "https://rensou.example/v1/recommendations.atom?token=x"}
    rensou_entry = build_miniflux_entry(
        site.url + "/own", "A", "<p>shares words with your pages: walrus</p>"
    )
    deliver_webhook(
        server, "hal-secret", "new_entries", "pages=true", feed=feed, entries=[rensou_entry]
    )
    deliver_webhook(
        server, "hal-secret", "save_entry", "public=true", entry={**rensou_entry, "feed": feed}
    )
    (event,) = export_events(server, url_prefix=site.url + "/own")
    assert (event["type"], event.get("words")) == ("bookmark", None)


@pytest.mark.parametrize(
    ("secret", "event_type", "query", "status"),
    [
        ("another-secret", "new_entries", "pages=true", 401),
        ("flo-secret", "new_entries", "", 200),
        ("flo-secret", "new_entries", "pages=false", 200),
        ("flo-secret", "a_later_kind", "", 200),
        ("flo-secret", "save_entry", "", 422),
    ],
)
def test_ignored_or_invalid_delivery_stores_nothing(server, secret, event_type, query, status):
    entries = [build_miniflux_entry("https://nothing.example/", "A")]
    assert deliver_webhook(server, secret, event_type, query, entries=entries).status_code == status
    assert export_events(server, url_prefix="https://nothing.example/") == []


def test_api_key_does_not_replace_signature(server):
    response = server.http.post("/v1/webhooks/miniflux", json={"event_type": "new_entries"})
    assert (response.status_code, response.json()["field"]) == (401, "X-Miniflux-Signature")
