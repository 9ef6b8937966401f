"""Tests of `export` followed by `replay` into an empty server."""

from tests.replay.observed import assert_same, fetch_query_responses, sort_export_lines
from tests.servers.serve import REPEATABLE, Serve

FORMERLY_PRIVATE_URL = "https://intranet.example/plan"


def test_replayed_export_produces_same_responses(expected):
    # The partition count differs, because export and replay is also a way to change it.
    with Serve(*REPEATABLE, "--partitions", "3") as serve:
        for _ in range(2):
            serve.run("replay", "-", input=expected.export, check=True)
            assert_same(fetch_query_responses(serve.client), expected.responses)
        second_export = serve.run("export", check=True).stdout
        assert sort_export_lines(second_export) == sort_export_lines(expected.export)

        assert "passing-1" not in second_export
        bookmarks = serve.get_items("/v1/bookmarks", user="user-0")
        assert [
            (item["title"], item["private"])
            for item in bookmarks
            if item["url"] == FORMERLY_PRIVATE_URL
        ] == [("Sealed", False)]
        words = {
            node["word"] for node in serve.get_json("/v1/graph", user="user-0", limit=1000)["nodes"]
        }
        assert "merger" in words
        recommendations = serve.get_items("/v1/recommendations", tag="cooking")
        assert [
            page["title"] for page in recommendations if page["url"] == FORMERLY_PRIVATE_URL
        ] == [None]
        serve.send_valid_events({"type": "view", "user": "reader", "url": FORMERLY_PRIVATE_URL})
        assert serve.get_json("/v1/graph", user="reader")["nodes"] == []
