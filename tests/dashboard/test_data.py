"""The data view: import, export, forget, feeds and dead letters."""

import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from playwright.sync_api import expect

from tests.servers.process import HOST

pytestmark = pytest.mark.browser

CSV_CONTENT = (
    "url,title,tags\nhttps://dropped.example/a,落とした頁,red\njavascript:void(0),A script,\n"
)
RSS = '<rss version="2.0"><channel><title>Notes</title></channel></rss>'
CREATE_DATA_TRANSFER_SCRIPT = """([name, text]) => {
  const transfer = new DataTransfer();
  transfer.items.add(new File([text], name));
  return transfer;
}"""


def import_dropped_file(page, name, text):
    transfer = page.evaluate_handle(CREATE_DATA_TRANSFER_SCRIPT, [name, text])
    page.locator(".drop-zone").dispatch_event("drop", {"dataTransfer": transfer})
    page.get_by_role("button", name="Import", exact=True).click()


@pytest.fixture
def feed_url(tmp_path):
    (tmp_path / "feed.xml").write_text(RSS)
    with HTTPServer((HOST, 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as site:
        threading.Thread(target=site.serve_forever, args=[0.02]).start()
        yield f"http://{HOST}:{site.server_port}/feed.xml"
        site.shutdown()


def test_dropped_file_is_imported_exported_and_forgotten(page, server, open_view, console_errors):
    open_view("data")
    import_card, export_card, forget_card = (
        page.get_by_role("region", name=name) for name in ("Import", "Export", "Forget a user")
    )
    import_dropped_file(page, "links.csv", CSV_CONTENT)
    expect(import_card.get_by_role("alert")).to_contain_text("user")
    assert "422" in console_errors.pop()
    import_card.get_by_label("User").fill("新人")
    page.keyboard.press("Enter")
    expect(import_card.get_by_role("status")).to_contain_text("Imported 1 private bookmark")
    expect(import_card.get_by_role("status")).to_contain_text("Skipped 1")

    export_card.get_by_label("User").fill("新人")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    events = [json.loads(line) for line in download.value.path().read_text().splitlines()]
    assert {(event["user"], event["title"]) for event in events} == {("新人", "落とした頁")}

    forget_card.get_by_label("User", exact=True).fill("新人")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Cancel")).to_be_focused()
    page.keyboard.press("Enter")
    assert server.get_items("/v1/bookmarks", user="新人")
    page.get_by_role("button", name="Forget…").click()
    page.get_by_role("button", name="Erase").click()
    expect(forget_card.get_by_role("status")).to_have_text("Forgot 新人.")
    assert server.get_items("/v1/bookmarks", user="新人") == []

    import_dropped_file(page, "links.csv", CSV_CONTENT)
    page.get_by_role("button", name="Revoke the erasure").click()
    expect(import_card.get_by_role("status")).to_contain_text("Imported 1 private bookmark")


def test_forgetting_own_user_signs_out(page, server, open_view):
    server.send_valid_events(
        {"type": "bookmark", "user": "erased", "url": "https://erased.example/"}
    )
    open_view("data", server.issue_token("user", "erased"))
    page.get_by_role("button", name="Forget…").click()
    page.get_by_role("button", name="Erase").click()
    expect(page.get_by_role("alert")).to_contain_text("erased")
    assert server.get_items("/v1/bookmarks", user="erased") == []


def test_feeds_are_added_by_url_or_opml_and_removed(page, server, open_view, feed_url):
    open_view("data")
    feeds = page.get_by_role("region", name="Feeds")
    feeds.get_by_label("Feed URL").fill(feed_url)
    page.keyboard.press("Enter")
    feeds.get_by_role("button", name="Remove").click()
    expect(feeds).to_contain_text("No feeds")

    import_dropped_file(
        page, "a.opml", f'<opml><body><outline text="覚え書き" xmlUrl="{feed_url}"/></body></opml>'
    )
    page.get_by_role("button", name="Subscribe to 1 feed").click()
    expect(feeds.locator("li strong")).to_have_text(["覚え書き"])
    [feed] = server.get_items("/v1/feeds")
    assert feed["url"] == feed_url
    server.http.delete(f"/v1/feeds/{feed['id']}")


def test_dead_letters_are_retried_or_dropped(page, server, open_view, add_dead_letter):
    event = {"type": "bookmark", "user": "corrected", "url": "nowhere"}
    add_dead_letter("b", "url: not a web address", json.dumps(event))
    add_dead_letter("a", "body: not JSON", "{")
    open_view("data")
    letters = page.get_by_role("region", name="Dead letters")
    letters.get_by_text("url: not a web address").click()
    letters.get_by_role("textbox").fill(json.dumps(event | {"url": "https://corrected.example/"}))
    letters.get_by_role("button", name="Retry").click()
    expect(letters.locator("li")).to_have_count(1)
    assert len(server.get_items("/v1/bookmarks", user="corrected")) == 1
    letters.locator("summary").click()
    letters.get_by_role("button", name="Drop").click()
    expect(letters).to_contain_text("No dead letters")
    assert server.get_items("/v1/dead-letters") == []
