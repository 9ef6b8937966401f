import threading

from rensou.backends import Backends
from rensou.settings import Settings
from rensou_services.collector.missing_text import MissingTextScanner
from tests.collector.server_state import export_events, get_counter_value
from tests.servers.process import wait_until
from tests.servers.sites import build_article_html

TIMESTAMP = 1_700_000_000


def use_localhost(url):
    return url.replace("127.0.0.1", "localhost")


def make_bookmark_event(user, url, **fields):
    return {
        "type": "bookmark",
        "user": user,
        "url": use_localhost(url),
        "time": TIMESTAMP,
        **fields,
    }


def get_words(server, user):
    return " ".join(event.get("words", "") for event in export_events(server, user=user))


def list_urls_missing_text(server, user):
    backends = Backends(Settings(redis=server.redis_url))
    urls = [
        bookmark.url
        for batch in MissingTextScanner(backends).scan_bookmarks()
        for bookmark in batch
        if bookmark.user == user
    ]
    backends.close()
    return urls


def test_fetch_adds_text_and_leaves_bookmark_unchanged(server, site):
    body = "<meta charset=shift_jis>" + build_article_html(
        "海象は北極の海に住む動物です。", "Theirs"
    )
    url = site.add_page("/a", body.encode("shift_jis"), "text/html")
    server.send_valid_events(make_bookmark_event("kept", url, tags=["sea"], title="Mine"))
    before = server.get_items("/v1/bookmarks", user="kept")
    assert len(before) == 1
    wait_until(lambda: "北極" in get_words(server, "kept"), "the text")
    assert "sitemenu" not in get_words(server, "kept")
    assert server.get_items("/v1/bookmarks", user="kept") == before
    assert {event.get("title") for event in export_events(server, user="kept")} <= {"Mine", None}
    assert site.received_requests[-1].headers["User-Agent"].startswith("Rensou/")


def test_only_bookmarks_without_text_are_fetched(server, site):
    site.add_page("/robots.txt", "User-agent: *\nDisallow: /shut", "text/plain")
    for path in ("/viewed", "/has-text", "/listed", "/shut", "/unlisted", "/last"):
        site.add_page(path, build_article_html("Narwhals dive."))
    initial_blocked_count = get_counter_value(
        server, "collections", source="fetch", outcome="refused"
    )
    server.send_valid_events(
        {"type": "page", "url": use_localhost(site.url + "/listed"), "text": "From a feed."}
    )
    server.send_valid_events(
        {"type": "view", "user": "picky", "url": use_localhost(site.url + "/viewed")},
        make_bookmark_event("picky", site.url + "/has-text", text="My own notes."),
        make_bookmark_event("picky", site.url + "/listed"),
        make_bookmark_event("picky", site.url + "/shut"),
        make_bookmark_event("picky", site.add_redirect("/to-shut", "/shut")),
        make_bookmark_event("picky", site.add_redirect("/to-unlisted", site.url + "/unlisted")),
        make_bookmark_event("picky", site.url + "/last"),
    )
    wait_until(lambda: "narwhal" in get_words(server, "picky"), "the text")
    wait_until(
        lambda: (
            get_counter_value(server, "collections", source="fetch", outcome="refused")
            >= initial_blocked_count + 3
        ),
        "the blocked requests",
    )
    assert {visit.path for visit in site.received_requests} == {
        "/robots.txt",
        "/to-shut",
        "/to-unlisted",
        "/last",
    }


def test_only_transient_failure_is_retried_by_next_scan(server, site):
    site.pages["/down"] = 500, {}, ""
    site.add_page("/film", "not text", "video/mp4")
    site.add_page("/blank", "<html></html>")
    server.send_valid_events(
        *(
            make_bookmark_event("tried", site.url + path)
            for path in ("/gone", "/film", "/blank", "/down")
        )
    )
    wait_until(lambda: site.get_requests_to("/down"), "the last request")
    wait_until(
        lambda: list_urls_missing_text(server, "tried") == [use_localhost(site.url + "/down")],
        "the outcomes",
    )
    assert not get_words(server, "tried").strip()


def test_fetched_text_of_private_bookmark_stays_private(server, site):
    def get_recommended_urls():
        return [item["url"] for item in server.get_items("/v1/recommendations", **query)]

    query = {"user": "curious", "method": "words"}
    text = "The quokka grazes on the island. A quokka rests in the shade."
    private_url, public_url = (
        use_localhost(site.add_page(path, build_article_html(text)))
        for path in ("/hidden", "/shown")
    )
    server.send_valid_events(
        {"type": "view", "user": "curious", "url": "https://quokka.example/", "text": text},
        {"type": "page", "url": private_url, "title": "Nothing telling"},
        {"type": "page", "url": "https://other.example/", "text": "Trams run on rails."},
        make_bookmark_event("shy", private_url, private=True),
        make_bookmark_event("open", public_url),
    )
    wait_until(
        lambda: all("quokka" in get_words(server, user) for user in ("shy", "open")), "texts"
    )
    server.send_valid_events(
        make_bookmark_event("shy", private_url, private=False, time=TIMESTAMP + 1)
    )
    server.client.settle()
    assert public_url in get_recommended_urls()
    assert private_url not in get_recommended_urls()


def test_in_flight_fetch_does_not_restore_removed_data(server, site):
    release_response = threading.Event()
    for path in ("/removed", "/forgotten"):
        site.pages[path] = lambda _: (
            release_response.wait(30) and (200, html_headers, build_article_html("Late axolotl."))
        )
    html_headers = {"Content-Type": "text/html"}
    server.send_valid_events(
        make_bookmark_event("left", site.url + "/removed"),
        make_bookmark_event("erased", site.url + "/forgotten"),
    )
    wait_until(
        lambda: site.get_requests_to("/removed") and site.get_requests_to("/forgotten"),
        "the requests",
    )
    server.send_valid_events(
        {
            "type": "unbookmark",
            "user": "left",
            "url": use_localhost(site.url + "/removed"),
            "time": TIMESTAMP,
        },
        {"type": "forget", "user": "erased"},
    )
    release_response.set()
    server.send_valid_events(
        make_bookmark_event("left", site.add_page("/later", build_article_html("Punctual newt.")))
    )
    wait_until(lambda: "newt" in get_words(server, "left"), "a later fetch")
    assert "axolotl" not in get_words(server, "left")
    assert export_events(server, user="erased") == []
