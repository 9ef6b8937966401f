"""Each view displays the API's data, and its controls send the expected requests."""

import json
import math
import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def get_recommended_titles(server, **query):
    return [item["title"] for item in server.get_json("/v1/recommendations", **query)["items"]]


def format_signed(value):
    return f"{value:+.2f}".replace("-", "−")


def test_overview_updates_metrics_and_shows_blend_weights(page, server, open_view):
    open_view("overview")
    views = page.locator(".totals div", has_text="Views").locator("dd")
    initial_count = server.get_json("/v1/stats")["views"]
    expect(views).to_have_text(str(initial_count))
    server.send_valid_events({"type": "view", "user": "visitor", "url": "https://live.example/"})
    get_recommended_titles(server, user="mika")
    expect(views).to_have_text(str(initial_count + 1))
    for tile in ("Events", "Event to visible", "Query latency"):
        metric = page.get_by_role("region", name=tile, exact=True).locator(".metric")
        expect(metric).to_have_text(re.compile("[1-9]"))
    expect(page.locator(".tile canvas")).to_have_count(4)
    services = page.get_by_role("region", name="Services").locator(".badge")
    expect(services).to_have_text([re.compile("running", re.I)] * 5)

    with page.expect_response("**/v1/tune") as tuning:
        page.get_by_role("button", name="Tune now").click()
    assert tuning.value.ok
    page.get_by_role("button", name="All signals").click()
    weights = server.get_json("/v1/blend")["kinds"]["feed"]["weights"]
    weight_rows = page.locator(".weights").first.locator("li")
    expect(weight_rows).to_have_count(len(weights))
    top_signal = max(weights, key=lambda name: abs(weights[name]))
    expect(weight_rows.first).to_contain_text(top_signal.replace("_", " "))
    metric = weight_rows.first.locator(".number").inner_text().replace("−", "-")
    assert float(metric) == pytest.approx(weights[top_signal], abs=0.006)


def test_overview_is_marked_stale_while_offline_and_recovers(page, open_view, console_errors):
    open_view("overview")
    page.context.set_offline(True)
    expect(page.locator(".heading .badge")).to_have_text("Stale")
    page.context.set_offline(False)
    expect(page.locator(".heading .badge")).to_have_text("Live")
    console_errors[:] = [error for error in console_errors if "DISCONNECTED" not in error]


def test_save_open_and_dismiss_update_recommendations(page, server, open_view):
    user = "kumo"
    open_view("pages", user=user)
    rows, title_links = page.locator(".ranking > li"), page.locator(".ranking .title")

    def assert_action_removes_first_item(perform_action, expected_status):
        [first, *_] = items = server.get_json("/v1/recommendations", user=user)["items"]
        expect(title_links).to_have_text([item["title"] for item in items])
        expect(rows.first.locator(".reasons li")).to_have_text(first["reasons"])
        perform_action(rows.first)
        expect(page.locator(".action-status")).to_have_text(f"{expected_status} {first['title']}")
        assert first["title"] not in get_recommended_titles(server, user=user)
        return first["url"]

    def save_bookmark(row):
        row.get_by_role("button", name="Save").click()
        row.get_by_label("Private").check()
        row.get_by_label("New tag").fill("あとで, 読む")
        page.keyboard.press("Enter")

    page.context.route(re.compile(r"^https://"), lambda route: route.fulfill(body="The page"))
    saved_url = assert_action_removes_first_item(save_bookmark, "Saved")
    opened_url = assert_action_removes_first_item(
        lambda row: row.get_by_role("link", name="Open", exact=True).click(), "Opened"
    )
    dismissed_url = assert_action_removes_first_item(
        lambda row: row.get_by_role("button", name="Dismiss").click(), "Dismissed"
    )
    expect(title_links).to_have_text(get_recommended_titles(server, user=user))
    expect(page.locator(".ranking .badge", has_text="New").first).to_be_visible()

    [bookmark] = server.get_items("/v1/bookmarks", user=user, tag="あとで, 読む")
    assert (bookmark["url"], bookmark["private"]) == (saved_url, True)
    exported = map(
        json.loads, server.http.get("/v1/export", params={"user": user}).text.splitlines()
    )
    assert {("view", opened_url), ("dismiss", dismissed_url)} <= {
        (event["type"], event["url"]) for event in exported
    }


def test_user_tag_and_comparison_are_keyboard_accessible(page, server, open_view):
    open_view("pages", user="oriole")
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Skip to content")).to_be_focused()
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.type("mika\n")
    page.get_by_role("link", name="分散システム").press("Enter")
    expected = get_recommended_titles(server, user="mika", tag="分散システム")
    assert expected
    expect(page.locator(".ranking .title")).to_have_text(expected)
    page.get_by_role("switch").press("Space")
    for method in ("blend", "clusters", "composed", "words", "associations", "diffusion"):
        expected = get_recommended_titles(
            server, user="mika", tag="分散システム", method=method, limit=6
        )
        expect(page.get_by_role("region", name=method).locator(".title")).to_have_text(expected)


def test_unions_and_differences_change_similarity(page, server, open_view):
    open_view("clusters", user="mika", tag="js")
    neighbours = server.get_items("/v1/clusters/neighbors", user="mika", tag="js")
    cells = page.locator(".neighbours tbody .number")
    columns = [
        (
            str(neighbour["size"]),
            str(neighbour["n"]),
            str(neighbour["k"]),
            format_signed(neighbour["similarity"]),
        )
        for neighbour in neighbours
    ]
    expect(cells).to_have_text([cell for row in columns for cell in row])

    def assert_comparison_shown(query, source):
        comparison = server.client.call(
            "POST", "/v1/clusters/compare", {"query": query, "source": source}
        )
        expect(page.locator(".overlap-summary .metric")).to_contain_text(
            f"{format_signed(comparison['similarity'])}sim"
        )
        expect(page.locator(".dots .matched")).to_have_count(comparison["k"])
        return comparison["similarity"]

    query_cluster = {"user": "mika", "tag": "js"}
    a, b, c = ({"user": neighbour["user"], "tag": neighbour["tag"]} for neighbour in neighbours[:3])
    single_similarity = assert_comparison_shown(query_cluster, a)
    page.get_by_label(f"Add {b['user']} {b['tag']}").click()
    union_similarity = assert_comparison_shown(query_cluster, {"union": [a, b]})
    page.get_by_label(f"Subtract {c['user']} {c['tag']}").click()
    difference = {"difference": [{"union": [a, b]}, c]}
    difference_similarity = assert_comparison_shown(query_cluster, difference)
    assert len({single_similarity, union_similarity, difference_similarity}) == 3
    page.get_by_label("Undo step 1").click()
    page.get_by_label("Add a query tag").select_option("bread")
    assert_comparison_shown(
        {"union": [query_cluster, {"user": "mika", "tag": "bread"}]}, {"difference": [a, c]}
    )


def test_circle_distance_matches_intersection_area(page, open_view):
    open_view("api")
    distance_script = (
        "args => import('/assets/components/overlap.js')"
        ".then(module => module.findCenterDistance(...args))"
    )
    # Unit circles through each other's centres; and a circle wholly inside another.
    assert page.evaluate(distance_script, [1, 1, 2 * math.pi / 3 - 3**0.5 / 2]) == pytest.approx(1)
    assert page.evaluate(distance_script, [3, 1, math.pi]) == pytest.approx(2, abs=0.001)


def test_word_graph_draws_predicted_edges_dashed(page, server, open_view):
    open_view("graph", user="mika")
    graph = server.get_json("/v1/graph", user="mika", limit=64)
    expect(page.locator(".word")).to_have_text([node["word"] for node in graph["nodes"]])
    expect(page.locator("line.predicted").first).not_to_have_css("stroke-dasharray", "none")
    expect(page.locator("line.observed").first).to_have_css("stroke-dasharray", "none")

    edge = next(edge for edge in graph["edges"] if edge["predicted"])
    page.get_by_role("button", name=edge["source"], exact=True).press("Enter")
    expect(page.locator(".strongest .predicted li").first).to_have_text(edge["target"])
    page.get_by_role("switch").uncheck()
    expect(page.locator("line.predicted")).to_have_count(0)


def test_empty_views_show_hints(page, open_view):
    for view, expected_hint in [
        ("pages", "Save a page"),
        ("clusters", "Tag a few"),
        ("graph", "Send title"),
    ]:
        open_view(view, user="nobody")
        expect(page.locator(".empty").last).to_contain_text(expected_hint)


def test_theme_follows_system_until_switched(page, open_view):
    light, dark = "rgb(246, 245, 241)", "rgb(16, 18, 24)"
    open_view("api")
    expect(page.locator("html")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_css("background-color", dark)
    page.get_by_label("Switch theme").click()
    page.reload()
    expect(page.locator("html")).to_have_css("background-color", light)


def test_api_reference_lists_every_operation_and_sends_requests(page, server, open_view):
    open_view("api")
    paths = server.get_json("/openapi.json")["paths"]
    expect(page.locator("summary")).to_have_count(sum(map(len, paths.values())))
    operation = page.locator(
        "details", has=page.locator("summary").get_by_text("/v1/tags", exact=True)
    )
    operation.locator("summary").click()
    operation.get_by_label("user").fill("mika")
    operation.get_by_role("button", name="Try it").click()
    expect(operation.locator("pre")).to_contain_text('"tag": "分散システム"')

    # The response schema must not be replaced by the event schema of the same name.
    operation = page.locator("details", has=page.locator("summary").get_by_text("/v1/bookmarks"))
    [bookmark, *_] = server.get_items("/v1/bookmarks", user="mika")
    expect(operation.locator(".component").last.locator("th")).to_have_text(list(bookmark))
