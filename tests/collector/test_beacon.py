import pytest

from tests.collector.server_state import export_events
from tests.servers.browser import launch_chromium
from tests.servers.process import wait_until

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def tab():
    with launch_chromium() as browser:
        yield browser.new_page()


def make_page_html(server, user, attributes=""):
    token = server.issue_token("beacon", user)
    tag = f'<script src="{server.url}/beacon.js" data-token="{token}" {attributes} defer></script>'
    return (
        f"<!doctype html><title>灯台</title>{tag}<nav>Sitemenu</nav><main>Lighthouse lamps.</main>"
    )


def test_beacon_reports_each_url(server, listed_origin, tab):
    url = listed_origin.add_page("/a", make_page_html(server, "visitor"))
    tab.goto(url + "#secret=1")
    (view,) = wait_until(lambda: export_events(server, user="visitor"), "the view")
    assert (view["type"], view["url"], view["title"]) == ("view", url, "灯台")
    assert "words" not in view
    tab.evaluate("history.pushState(null, '', '/b'); document.title = 'Second'")
    (view,) = wait_until(
        lambda: export_events(server, user="visitor", url_prefix=url[:-1] + "b"), "the second view"
    )
    assert view["title"] == "Second"


def test_beacon_sends_text_when_data_text_is_set(server, listed_origin, tab):
    tab.goto(
        listed_origin.add_page(
            "/c", make_page_html(server, "wordy", 'data-user="wordy" data-text="main"')
        )
    )
    (view,) = wait_until(lambda: export_events(server, user="wordy"), "the view")
    assert "lamp" in view["words"]
    assert "sitemenu" not in view["words"]


def test_beacon_on_unlisted_origin_records_nothing(server, site, tab):
    with tab.expect_console_message(lambda message: "was not recorded" in message.text):
        tab.goto(site.add_page("/a", make_page_html(server, "stranger", 'data-user="stranger"')))
    server.client.settle()
    assert export_events(server, user="stranger") == []
