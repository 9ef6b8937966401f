import redis

from rensou.store.keys import compute_digest
from tests.collector.server_state import get_counter_value
from tests.servers.process import wait_until

# With a description, `--fetch` does not download these pages.
TEXT = {"description": "Some words."}


def wait_for_sync(server, linkding, user):
    """Return the bookmarks of `user` after a complete sync that started after this call."""
    sync_count = linkding.count_syncs(f"{user}-token")
    wait_until(lambda: linkding.count_syncs(f"{user}-token") >= sync_count + 3, "a complete sync")
    server.client.settle()
    bookmarks = server.get_items("/v1/bookmarks", user=user)
    return {
        bookmark["url"].rpartition("/")[2]: (bookmark["tags"], bookmark["private"])
        for bookmark in bookmarks
    }


def test_sync_applies_additions_edits_and_deletions(server, linkding):
    def save_bookmark(name, *tags, **fields):
        return linkding.add_bookmark(
            "ann-token", f"https://ann.example/{name}", tags, **TEXT, **fields
        )

    local_bookmark = {
        "type": "bookmark",
        "user": "ann",
        "url": "https://ann.example/own",
        "text": "Mine.",
    }
    server.send_valid_events(local_bookmark)
    shared, moved, deleted = (
        save_bookmark("shared", "A", shared=True),
        save_bookmark("moved"),
        save_bookmark("gone"),
    )
    archived = save_bookmark("archived", "old", is_archived=True)
    linkding.add_bookmark("ann-token", "javascript:void(0)")
    assert wait_for_sync(server, linkding, "ann") == {
        "own": ([], False),
        "shared": (["a"], False),
        "moved": ([], True),
        "gone": ([], True),
        "archived": (["old"], True),
    }

    shared |= {"tag_names": ["b"], "shared": False, "date_modified": "2025-04-01T00:00:00Z"}
    moved["url"] = "https://ann.example/elsewhere"
    del linkding.accounts["ann-token"][deleted["id"]]
    linkding.unlisted.add(archived["id"])
    expected = {"own": ([], False), "shared": (["b"], True), "elsewhere": ([], True)}
    assert wait_for_sync(server, linkding, "ann") == {**expected, "archived": (["old"], True)}

    published_count = get_counter_value(
        server, "collected_events", source="linkding", outcome="accepted"
    )
    linkding.broken = True
    wait_until(lambda: "status 404" in server.output.read_text(), "a failed sync")
    linkding.broken = False
    assert len(wait_for_sync(server, linkding, "ann")) == 4
    assert (
        get_counter_value(server, "collected_events", source="linkding", outcome="accepted")
        == published_count
    )


def test_only_shared_bookmarks_are_public(server, linkding):
    linkding.add_bookmark("bo-token", "https://bo.example/a", shared=True, **TEXT)
    linkding.add_bookmark("bo-token", "https://bo.example/twice", ["x"], shared=True, **TEXT)
    newer = linkding.add_bookmark(
        "bo-token", "http://bo.example/twice", ["y"], "2025-04-01", **TEXT
    )
    assert wait_for_sync(server, linkding, "bo") == {"a": ([], False), "twice": (["x", "y"], True)}
    del linkding.accounts["bo-token"][newer["id"]]
    linkding.sharing["bo-token"] = False
    assert wait_for_sync(server, linkding, "bo") == {"a": ([], True), "twice": (["x"], True)}


def test_cleared_note_removes_its_words(server, linkding):
    def get_graph_words():
        wait_for_sync(server, linkding, "bo")
        return {node["word"] for node in server.get_json("/v1/graph", user="bo")["nodes"]}

    link = linkding.add_bookmark(
        "bo-token", "https://bo.example/noted", description="Secret quokka."
    )
    assert "quokka" in get_graph_words()
    link |= {"description": "", "date_modified": "2025-04-01T00:00:00Z"}
    assert "quokka" not in get_graph_words()


def test_sync_does_not_restore_forgotten_user(server, linkding):
    linkding.add_bookmark("cy-token", "https://cy.example/a", **TEXT)
    assert wait_for_sync(server, linkding, "cy")
    with redis.Redis.from_url(server.redis_url) as store:
        assert store.keys(f"*synced:{compute_digest('cy')}")
        server.send_valid_events({"type": "forget", "user": "cy"})
        assert wait_for_sync(server, linkding, "cy") == {}
        assert store.keys(f"*{compute_digest('cy')}*") == []


def test_rejected_token_is_reported_without_its_value(server):
    def list_problems():
        return [p["problem"] for p in server.get_json("/v1/status")["processes"] if p["problem"]]

    wait_until(
        lambda: list_problems() == ["linkding token 4: the server rejected the token"], "the error"
    )
    assert "revoked-token" not in server.output.read_text()
