"""Sign-in, the views available to each token kind, and protection against markup injection."""

import httpx
import pytest
from playwright.sync_api import expect

from tests.servers.serve import KEY

pytestmark = pytest.mark.browser

MARKUP = '<img src=x onerror="alert(1)"><b>bold</b>'


def test_static_files_are_public_with_strict_policy_and_no_path_traversal(server):
    with httpx.Client(base_url=server.url, trust_env=False) as anonymous_client:
        for path in ("/", "/docs", "/assets/app.js"):
            response = anonymous_client.get(path)
            assert response.status_code == 200
            policy = response.headers["Content-Security-Policy"]
            assert "default-src 'none'" in policy and "unsafe" not in policy
            assert response.headers["Referrer-Policy"] == "no-referrer"
        for path in ("%2e%2e/routes.py", "vendor", "%00", "absent.js"):
            assert anonymous_client.get(f"/assets/{path}").status_code == 404
        assert anonymous_client.get("/openapi.json").status_code == 401


def test_key_link_signs_in_and_removes_key_from_url(page, server):
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(f"/#key={KEY}")
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    assert page.url == f"{server.url}/"
    assert KEY not in page.evaluate("JSON.stringify(localStorage) + document.cookie")
    assert requested_urls
    assert all(url.startswith(server.url) and KEY not in url for url in requested_urls)

    page.goto("/docs")
    expect(page.get_by_role("heading", name="API reference")).to_be_visible()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Key or token")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0


def test_sign_in_shows_error_for_unusable_key(page, server, console_errors):
    page.goto("/")
    for key, expected_error in [
        ("wrong", "not accept"),
        ("鍵", "ASCII"),
        (server.issue_token("beacon", "a"), "beacon"),
    ]:
        page.get_by_label("Key or token").fill(key)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(expected_error)
    assert "401" in console_errors.pop()
    page.get_by_label("Key or token").fill(server.issue_token("metrics"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Overview", "API"])
    expect(page.locator(".weights")).to_have_count(2)


def test_user_token_shows_only_its_own_user(page, server, open_view):
    token = server.issue_token("user", "mika")
    for view in ("pages", "clusters", "graph"):
        open_view(view, token, user="oriole")
        expect(page.locator("h1")).to_contain_text("for mika")
        expect(page.get_by_label("User", exact=True)).to_have_count(0)
    open_view("data")
    expect(page.locator("section h2:visible")).to_have_text(["Import", "Export", "Forget me"])
    expect(page.get_by_role("link", name="Overview")).to_have_count(0)


def test_read_token_shows_no_action_buttons(page, server, open_view):
    open_view("pages", server.issue_token("read", "mika"))
    expect(page.locator(".ranking > li")).to_have_count(10)
    expect(page.locator(".actions")).to_have_count(0)


def test_every_view_escapes_markup_and_fits_mobile_viewport(
    page, server, open_view, add_dead_letter
):
    title = f"{MARKUP} {'長' * 80} {'x' * 200}"
    bookmark_counts = [(MARKUP, 2), ("<i>other</i>", 3)]
    server.send_valid_events(
        *(
            {"type": "bookmark", "user": user, "url": f"https://markup.example/{index}?q=<b>"}
            | {"tags": [MARKUP], "title": title}
            for user, count in bookmark_counts
            for index in range(count)
        )
    )
    add_dead_letter("markup", MARKUP, f"</textarea>{MARKUP}")
    page.set_viewport_size({"width": 360, "height": 740})
    for view, parameters, selector in [
        ("pages", {}, ".ranking .title"),
        ("pages", {"compare": 1}, ".methods .title"),
        ("clusters", {}, ".neighbours .tag"),
        ("graph", {}, "h1"),
        ("data", {}, "summary"),
        ("overview", {}, None),
        ("api", {}, None),
    ]:
        open_view(view, user=MARKUP, tag=MARKUP, **parameters)
        if selector:
            expect(page.locator(selector).first).to_contain_text(MARKUP)
        expect(page.locator("main img, main b")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, view


def test_content_security_policy_blocks_inner_html(page, open_view, console_errors):
    open_view("api")
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("markup => document.body.innerHTML = markup", MARKUP)
    console_errors[:] = [error for error in console_errors if "TrustedHTML" not in error]
