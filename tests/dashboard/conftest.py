"""Fixtures for a shared demo server and browser. Every test fails on a console error."""

from contextlib import closing
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from rensou.backends import Backends
from rensou.settings import Settings
from rensou.store.dead_letters import Letter
from tests.servers.browser import launch_chromium
from tests.servers.serve import KEY, REPEATABLE, Serve

expect.set_options(timeout=20_000)


@pytest.fixture(scope="package")
def server():
    with Serve("--demo", *REPEATABLE) as serve:
        serve.wait_for("Ctrl-C")
        yield serve


@pytest.fixture(scope="package")
def browser():
    with launch_chromium() as instance:
        yield instance


@pytest.fixture
def console_errors():
    """The browser's errors and warnings. A test that causes one on purpose must remove it."""
    errors = []
    yield errors
    assert errors == []


@pytest.fixture
def page(browser, server, console_errors):
    def record_console_error(message):
        if message.type in ("error", "warning"):
            console_errors.append(f"{message.text} {message.location['url']}")

    with closing(browser.new_context(base_url=server.url)) as context:
        page = context.new_page()
        page.on("console", record_console_error)
        page.on("pageerror", lambda error: console_errors.append(error.stack))
        yield page


@pytest.fixture
def open_view(page):
    """Return a function that opens a view, signed in with `key`, and waits until it loads."""

    def navigate_to_view(view, key=KEY, **parameters):
        if page.url == "about:blank":
            page.add_init_script(f"sessionStorage.setItem('rensou-key', {key!r})")
        page.goto(f"/#/{view}?{urlencode(parameters)}")
        expect(page.locator(f"nav [aria-current=page][href^='#/{view}']")).to_be_visible()
        expect(page.locator(".loading")).to_have_count(0)
        expect(page.get_by_role("alert")).to_have_count(0)

    return navigate_to_view


@pytest.fixture
def add_dead_letter(server):
    """Yield a function that stores a dead letter directly, since ingest rejects invalid events."""
    with closing(Backends(Settings(redis=server.redis_url))) as backends:
        letters = backends.dead_letters
        yield lambda id, error, event: letters.add_letters(
            [Letter(id, "ingest", 1.7e9, error, event)]
        )
        letters.remove_letters(letters.read_letters())
