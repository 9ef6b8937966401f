"""Body formats, errors, limits and event ordering of `POST /v1/events`."""

import json
from itertools import permutations
from pathlib import Path

import pytest

from tests.reference.events import list_urls, make_bookmark_event, make_page_event

URL = "https://events.example/a"


def post_body(server, body, path="/v1/events"):
    return server.http.post(
        path, content=body if not isinstance(body, dict | list) else json.dumps(body)
    )


@pytest.mark.parametrize(
    ("body", "expected_count"),
    [
        (json.dumps(make_bookmark_event("forms", URL), indent=2), 1),
        (json.dumps([make_bookmark_event("forms", URL)] * 2), 2),
        ("\ufeff" + "\r\n\r\n".join([json.dumps(make_bookmark_event("forms", URL))] * 3), 3),
        (json.dumps(make_bookmark_event("forms", URL, referrer="elsewhere", title=None)), 1),
    ],
)
def test_every_body_format_is_accepted(server, body, expected_count):
    response = post_body(server, body)
    assert (response.status_code, response.json()) == (
        202,
        {"accepted": expected_count, "rejected": []},
    )


@pytest.mark.parametrize(
    ("event", "field"),
    [
        ({"type": "like"}, "type"),
        ({"user": "a", "url": URL}, "type"),
        ({"type": "view", "url": URL}, "user"),
        (make_bookmark_event("", URL), "user"),
        (make_bookmark_event(True, URL), "user"),
        (make_bookmark_event("a", "javascript:alert(1)"), "url"),
        (make_bookmark_event("a", URL + "x" * 9000), "url"),
        (make_bookmark_event("a", URL, time="yesterday"), "time"),
        (make_bookmark_event("a", URL, private="yes"), "private"),
        (make_bookmark_event("a", URL, Private=True), "Private"),
        (make_bookmark_event("a", URL, *map(str, range(5000))), "tags"),
        (make_bookmark_event("a", URL, format=3), "format"),
        (make_page_event(URL, text="x" * 1_000_001), "text"),
        (make_page_event(URL, html="x" * 5_000_001), "html"),
        ({"type": "block", "url": URL, "user": "a"}, "url, host, user"),
        ([1], "event"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_event_does_not_reject_other_events(server, event, field):
    receipt = post_body(
        server, [make_bookmark_event("good", URL), event, make_bookmark_event("good", URL)]
    ).json()
    assert receipt["accepted"] == 2
    assert [
        (rejection["index"], rejection["error"].split(":")[0]) for rejection in receipt["rejected"]
    ] == [(1, field)]


@pytest.mark.parametrize("line", ["[1]", "[INFO] started"])
def test_first_line_with_bracket_does_not_reject_other_lines(server, line):
    receipt = post_body(server, f"{line}\n{json.dumps(make_bookmark_event('good', URL))}").json()
    assert (receipt["accepted"], receipt["rejected"][0]["index"]) == (1, 0)


def test_truncated_array_is_rejected_entirely(server):
    response = post_body(
        server, "[\n" + ",\n".join([json.dumps(make_bookmark_event("good", URL))] * 2)
    )
    assert (response.status_code, response.json()["field"]) == (422, "body")


def test_request_without_valid_events_returns_problem_document(server):
    response = post_body(server, make_bookmark_event("a", "nowhere"))
    assert (response.status_code, response.headers["content-type"]) == (
        422,
        "application/problem+json",
    )
    assert (response.json()["field"], response.json()["accepted"]) == ("url", 0)


def build_nested_union(depth):
    expression = '{"user": "a", "tag": "b"}'
    return '{"union": [' * depth + expression + f", {expression}]}}" * depth


@pytest.mark.parametrize(
    ("path", "build_body", "expected_status", "expected_detail"),
    [
        ("/v1/events", lambda: b" " * (32 * 2**20 + 1), 413, "larger than"),
        ("/v1/events", lambda: (b" " * 2**20 for _ in range(40)), 413, "larger than"),
        ("/v1/events", lambda: b"{}\n" * 10_001, 413, "10,000 events"),
        ("/v1/events", lambda: b"[" + b"1," * 16_000_000 + b"1]", 413, "10,000 events"),
        ("/v1/events", lambda: b"1\n" * 16_000_000, 413, "10,000 events"),
        ("/v1/events", lambda: b"[" * 1_000_000, 422, "nested too deeply"),
        ("/v1/events", lambda: b'{"type":"view","x":' + b"[" * 100_000, 422, "nested too deeply"),
        ("/v1/events", lambda: b"", 422, "no events"),
        ("/v1/events", lambda: b'{"type": "view", "user": "\xff", "url": "a"}', 422, "UTF-8"),
        (
            "/v1/clusters/compare",
            lambda: f'{{"query": {build_nested_union(70)}, "source": {build_nested_union(1)}}}',
            422,
            "64 clusters",
        ),
        (
            "/v1/clusters/compare",
            lambda: f'{{"query": {build_nested_union(1500)}}}',
            422,
            "nested too deeply",
        ),
        ("/v1/rank", lambda: {"user": "a", "pages": [{"url": URL}] * 1001}, 422, "pages"),
    ],
)
def test_body_over_limit_is_rejected_with_bounded_memory(
    server, path, build_body, expected_status, expected_detail
):
    def read_peak_mib(process):
        process_status = Path(f"/proc/{process.pid}/status").read_text()
        return int(process_status.split("VmHWM:")[1].split()[0]) >> 10

    def list_ingest_processes():
        (ingest,) = server.list_processes("recommender")
        return [ingest, *ingest.children()]

    for process in list_ingest_processes():
        # This resets the peak, so that an earlier case cannot mask this one.
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    initial_peaks = {process.pid: read_peak_mib(process) for process in list_ingest_processes()}
    response = post_body(server, build_body(), path)
    assert (response.status_code, expected_detail in response.json()["detail"]) == (
        expected_status,
        True,
    ), response.text
    growth_mib = [
        read_peak_mib(process) - initial_peaks.get(process.pid, 0)
        for process in list_ingest_processes()
    ]
    assert max(growth_mib) < 200


def test_latest_event_wins_in_any_arrival_order(server):
    for case_index, order in enumerate(permutations(range(4))):
        user, removal = f"order{case_index}", {"type": "unbookmark", "url": URL}
        events = [
            make_bookmark_event(user, URL, "first", time=1, private=True, title="Removed with it"),
            {**removal, "user": user, "time": 2},
            make_bookmark_event(user, URL + "/", "second", time=3),
            make_bookmark_event(user, "http://www.events.example/a", "third", time=4),
        ]
        server.send_valid_events(*(events[index] for index in (*order, order[0])))
        assert server.get_items("/v1/bookmarks", user=user) == [
            {
                "url": "http://www.events.example/a",
                "title": None,
                "tags": ["third"],
                "private": True,
                "time": "1970-01-01T00:00:04Z",
            }
        ]


def test_removal_may_be_duplicated_or_arrive_first(server):
    removal = {"type": "unbookmark", "user": "undone", "url": URL, "time": 5}
    server.send_valid_events(removal, removal)
    server.send_valid_events(make_bookmark_event("undone", URL, time=4))
    assert server.get_items("/v1/bookmarks", user="undone") == []


def test_displayed_page_comes_from_page_event_else_first_bookmark(server):
    def get_displayed_page():
        (item,) = server.get_items("/v1/recommendations", tag="shown")
        return item["url"], item["title"]

    server.send_valid_events(
        make_bookmark_event("b", "https://shown.example/p/", "shown", title="Later", time=20)
    )
    server.send_valid_events(
        make_bookmark_event("a", "http://shown.example/p", title="Earlier", time=10)
    )
    assert get_displayed_page() == ("https://shown.example/p/", "Later")
    html = "<title>From markup</title><article><p>Body text.</p></article>"
    server.send_valid_events(make_page_event("https://www.shown.example/p", html=html))
    assert get_displayed_page() == ("https://www.shown.example/p", "From markup")
    assert list_urls(server.get_items("/v1/bookmarks", user="b")) == ["https://shown.example/p/"]


def test_replay_reports_rejected_lines_and_stores_valid_lines(server, tmp_path):
    lines = [
        json.dumps(make_bookmark_event("replayed", URL, title="\x1b[2Jhello")),
        "",
        '{"type": "view"}',
    ]
    (log_path := tmp_path / "log.jsonl").write_text("\n".join(lines))
    result = server.run("replay", log_path, "--speed", 1000)
    assert result.returncode == 1 and f"{log_path}:3: " in result.stderr
    assert list_urls(server.get_items("/v1/bookmarks", user="replayed")) == [URL]


def test_cli_strips_terminal_escape_codes_from_titles(server):
    server.send_valid_events(
        make_page_event("https://terminal.example/", title="\x1b[2J[bold]wipe")
    )
    output = server.run("recommend", "nobody", "--limit", 100).stdout
    assert " [bold]wipe" in output and "\x1b" not in output
