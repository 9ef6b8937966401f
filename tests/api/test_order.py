"""Order and erasure, with resent events and clocks that are unset, skewed or set back."""

import json
import time

import pytest

from tests.reference.events import list_urls, make_bookmark_event, make_view_event
from tests.servers.serve import Serve

URL = "https://order.example/page"
NINE_HOURS_SECONDS = 9 * 3600


@pytest.fixture(scope="module")
def server():
    """Start a server with a running clock. The shared fixture's clock is fixed."""
    with Serve("--no-auto-tune") as serve:
        yield serve


def post_events(server, *events, token=None, **query):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    parameters = {"wait": True, **query}
    response = server.http.post("/v1/events", json=events, params=parameters, headers=headers)
    assert (response.status_code, response.json().get("rejected")) == (200, []), response.text
    return response.json().get("superseded", [])


def get_privacy(server, user):
    return [item["private"] for item in server.get_items("/v1/bookmarks", user=user)]


def is_token_valid(server, token):
    return server.http.get("/v1/me", headers={"Authorization": f"Bearer {token}"}).is_success


def write_log(path, *events):
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


@pytest.mark.parametrize(
    "unset_time",
    [0, "0", "", "0001-01-01T00:00:00Z", "1601-01-01T00:00:00Z", "1970-01-01T00:00:00Z"],
)
def test_unset_time_is_treated_as_omitted(server, unset_time):
    user = f"unset {unset_time!r}"
    post_events(server, make_bookmark_event(user, URL, time="2024-12-01T10:00:00Z"))
    post_events(server, make_bookmark_event(user, URL, private=True, time=unset_time))
    assert get_privacy(server, user) == [True]
    post_events(server, {"type": "unbookmark", "user": user, "url": URL, "time": unset_time})
    assert get_privacy(server, user) == []


def test_undated_imported_row_does_not_override_edits(server, tmp_path):
    post_events(server, make_bookmark_event("undated row", URL, private=True, time=5))
    (csv_path := tmp_path / "table.csv").write_text(f"url,private\n{URL},no\n")
    server.run("import", csv_path, "--user", "undated row", check=True)
    assert get_privacy(server, "undated row") == [True]


def test_outdated_edit_is_listed_as_superseded(server):
    newer_bookmark = make_bookmark_event("superseded", URL, text="Newer", time=20)
    assert post_events(server, newer_bookmark) == []
    older_text = {"type": "text", "user": "superseded", "url": URL, "text": "Older", "time": 10}
    events = (
        make_view_event("superseded", URL, time=1),
        make_bookmark_event("superseded", URL, time=10),
        newer_bookmark,
        older_text,
    )
    response = server.http.post("/v1/events?wait=true", json=[{"type": "unknown"}, *events])
    assert response.json()["superseded"] == [
        {"index": 2, "reason": "newer_event"},
        {"index": 4, "reason": "newer_event"},
    ]
    receipt = server.client.send(
        [*[newer_bookmark] * 5000, make_bookmark_event("superseded", URL, time=10)], wait=True
    )
    assert [entry.index for entry in receipt.superseded] == [5000]


def test_resent_future_dated_event_does_not_undo_later_edit(server):
    for user, skew_seconds in (("skewed", NINE_HOURS_SECONDS), ("slightly skewed", 0.5)):
        public_bookmark = make_bookmark_event(
            user, URL, private=False, time=(stated_time := time.time() + skew_seconds)
        )
        post_events(server, public_bookmark)
        post_events(server, make_bookmark_event(user, URL, private=True))
        # In the second case the stated time is then in the past, but after the edit.
        time.sleep(max(stated_time - time.time(), 0) if skew_seconds < 1 else 0)
        assert post_events(server, public_bookmark) == [{"index": 0, "reason": "newer_event"}]
        assert get_privacy(server, user) == [True]


@pytest.mark.parametrize("replay", [True, False])
@pytest.mark.parametrize("skew_seconds", [NINE_HOURS_SECONDS, 0.7])
def test_future_dated_bookmark_stays_erased(server, skew_seconds, replay):
    user, stated_time = f"ahead {skew_seconds} {replay}", time.time() + skew_seconds
    post_events(server, bookmark := make_bookmark_event(user, URL, time=stated_time))
    post_events(server, {"type": "forget", "user": user})
    time.sleep(max(stated_time - time.time(), 0) if skew_seconds < 1 else 0)
    assert post_events(server, bookmark, replay=replay) == [{"index": 0, "reason": "forgotten"}]
    assert get_privacy(server, user) == []
    post_events(server, make_bookmark_event(user, f"{URL}/new", time=time.time() + skew_seconds))
    assert list_urls(server.get_items("/v1/bookmarks", user=user)) == [f"{URL}/new"]


@pytest.mark.parametrize("offset", [None, -60, NINE_HOURS_SECONDS])
def test_duplicate_forget_is_applied_once(server, tmp_path, offset):
    user = f"twice {offset}"
    forget = {"type": "forget", "user": user, "time": offset and time.time() + offset}
    log_path = write_log(tmp_path / "forget.jsonl", forget)
    post_events(server, make_bookmark_event(user, URL))
    old_token = server.issue_token("user", user)
    server.run("replay", log_path, check=True)
    assert (get_privacy(server, user), is_token_valid(server, old_token)) == ([], False)

    new_token = server.issue_token("user", user)
    post_events(server, make_bookmark_event(user, f"{URL}/new"), token=new_token)
    result = server.run("replay", log_path, check=True)
    if offset is None:
        assert "already forgotten" in result.stderr
    else:
        assert post_events(server, forget) == [{"index": 0, "reason": "repeated_forget"}]
    assert (get_privacy(server, user), is_token_valid(server, new_token)) == ([False], True)

    assert "had 1 stored events" in server.run("forget", user, check=True).stdout
    assert (get_privacy(server, user), is_token_valid(server, new_token)) == ([], False)


def test_forget_by_user_does_not_remove_block(server):
    post_events(server, make_bookmark_event("spammer", URL), {"type": "block", "user": "spammer"})
    for _ in range(2):
        token = server.issue_token("user", "spammer")
        post_events(server, {"type": "forget", "user": "spammer"}, token=token)
        assert get_privacy(server, "spammer") == []
    post_events(server, make_bookmark_event("spammer", f"{URL}/spam", "spam"))
    assert [block["user"] for block in server.get_items("/v1/blocks")] == ["spammer"]
    assert server.get_items("/v1/recommendations", tag="spam") == []
    post_events(server, {"type": "unblock", "user": "spammer"})
    assert list_urls(server.get_items("/v1/recommendations", tag="spam")) == [f"{URL}/spam"]


def test_arrival_times_are_monotonic_across_restart():
    with Serve("--no-auto-tune", "--now", "2025-06-01T12:00:00Z") as server:
        server.send_valid_events(
            make_bookmark_event("undated", URL),
            make_bookmark_event("dated", URL, time="2025-06-01T11:59:00Z"),
            make_bookmark_event("skewed", URL),
            make_bookmark_event("text", URL, private=True),
            {"type": "text", "user": "text", "url": URL, "text": "Confidential"},
        )
        server.stop()
        server.options = "--no-auto-tune", "--now", "2025-06-01T11:00:00Z"
        server.start()
        server.send_valid_events(
            make_bookmark_event("undated", URL, private=True),
            make_bookmark_event("dated", URL, private=True),
            make_bookmark_event("skewed", URL, private=True, time="2025-06-01T12:00:05Z"),
            make_bookmark_event("text", URL, private=False),
            make_view_event("reader", URL),
        )
        assert [get_privacy(server, user) for user in ("undated", "dated", "skewed")] == [
            [True]
        ] * 3
        assert server.client.graph("text").nodes and not server.client.graph("reader").nodes
