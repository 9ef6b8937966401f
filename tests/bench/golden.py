"""Record the responses of every query route and method, or compare two recordings.

    python -m tests.bench.golden record FILE     reads RENSOU_URL and RENSOU_API_KEY
    python -m tests.bench.golden compare FILE FILE

Record before and after a refactoring, on copies of one data directory, with `--now` and
`--no-auto-tune`. Scores count as equal within a relative tolerance of 1e-4.
"""

import json
import math
import os
import sys
from collections import Counter
from pathlib import Path

from rensou.client import Client

METHODS = ("blend", "clusters", "composed", "words", "associations", "diffusion")
USER_COUNT = 24


def generate_requests(client):
    """Yield the HTTP method, path, body and query parameters of each request."""
    for path in ("stats", "users", "blocks", "blend"):
        yield "GET", f"/v1/{path}", None, {}
    yield "GET", "/v1/recommendations", None, {}
    users = [item["user"] for item in client.call("GET", "/v1/users", limit=1000)["items"]]
    for user in users[:: max(len(users) // USER_COUNT, 1)]:
        for path in ("tags", "bookmarks", "graph"):
            yield "GET", f"/v1/{path}", None, {"user": user, "limit": 30}
        tags = [item["tag"] for item in client.call("GET", "/v1/tags", user=user, limit=2)["items"]]
        popular = client.call("GET", "/v1/recommendations", limit=40)["items"]
        urls = sorted(item["url"] for item in popular)
        url = urls[len(user) * sum(user.encode()) % len(urls)]
        pages = [{"url": url} for url in urls] + [{"url": "https://new.example/", "text": "data"}]
        yield "GET", "/v1/tags/suggest", None, {"user": user, "url": url}
        yield "GET", "/v1/related", None, {"url": url}
        yield "GET", "/v1/related", None, {"url": url, "user": user}
        for method in METHODS:
            for topic in ({}, *({"tag": tag} for tag in tags)):
                query = {"user": user, "method": method, **topic}
                yield "GET", "/v1/recommendations", None, query
                yield "POST", "/v1/rank", {**query, "pages": pages}, {}
        for tag in tags:
            cluster = {"user": user, "tag": tag}
            yield "GET", "/v1/recommendations", None, {"tag": tag}
            yield "GET", "/v1/clusters/neighbors", None, {**cluster, "unlike": True, "limit": 30}
            for source in client.call("GET", "/v1/clusters/neighbors", limit=2, **cluster)["items"]:
                body = {"query": cluster, "source": {"user": source["user"], "tag": source["tag"]}}
                yield "POST", "/v1/clusters/compare", body, {}


def record_responses(output_path):
    with Client(os.environ["RENSOU_URL"], os.environ["RENSOU_API_KEY"]) as client:
        responses = {}
        for http_method, path, body, query in generate_requests(client):
            parameters = {k: v for k, v in (body or query).items() if k != "pages"}
            key = f"{path} {parameters.get('method', '')}|{json.dumps(parameters)}"
            responses[key] = client.call(http_method, path, body, **query)
    output_path.write_text(json.dumps(responses, ensure_ascii=False))
    print(f"recorded {len(responses):,} responses")


def is_equal(first, second):
    if isinstance(first, dict) and isinstance(second, dict):
        # A cursor may encode a score.
        keys = (first.keys() | second.keys()) - {"next"}
        return all(is_equal(first.get(key), second.get(key)) for key in keys)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(is_equal, first, second, strict=True))
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=1e-4, abs_tol=1e-7)
    return first == second


def compare_recordings(expected_path, actual_path):
    """Print the number of different responses for each route and method. Return their total."""
    expected, actual = (json.loads(path.read_text()) for path in (expected_path, actual_path))
    totals, differences = Counter(), Counter()
    for key in expected.keys() | actual.keys():
        route = key.partition("|")[0]
        totals[route] += 1
        differences[route] += not is_equal(expected.get(key), actual.get(key))
    for route in sorted(+differences):
        print(f"{differences[route]:5} of {totals[route]:4} differ: {route}")
    print(f"{differences.total():,} of {totals.total():,} responses differ")
    return differences.total()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["record", output]:
            record_responses(Path(output))
        case ["compare", expected, actual]:
            sys.exit(bool(compare_recordings(Path(expected), Path(actual))))
        case _:
            sys.exit(__doc__)
