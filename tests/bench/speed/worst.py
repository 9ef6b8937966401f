"""Measures every route for typical and worst-case inputs, and the delay to other requests."""

import random
import threading
import time
from typing import get_args

from rensou.ranking.methods import MethodName
from tests.bench.speed.loading import load_events
from tests.bench.speed.text import generate_pages
from tests.bench.speed.timing import RECOMMENDATIONS_PATH, HttpConnection, time_call
from tests.servers.serve import Serve

POPULAR_URL = "https://everyone.example/"


def generate_worst_case_events(workload):
    """Yield 18,000 bookmarks of one user, 50,000 views of another, and one page saved by all."""
    heavy_user_bookmarks = workload.build_heavy_user_bookmarks()
    event_by_url = workload.event_by_url
    saved_urls = [event["url"] for event in heavy_user_bookmarks]
    viewed_urls = random.Random(1).sample(sorted(event_by_url), min(50_000, len(event_by_url)))
    yield from heavy_user_bookmarks
    yield from ({"type": "view", "user": "reader", "url": url} for url in viewed_urls)
    for user in workload.users:
        yield {"type": "bookmark", "user": user, "url": POPULAR_URL, "tags": ["everyone"]}
    urls_with_text = [
        *saved_urls[:2500],
        *viewed_urls[:2500],
        *(event["url"] for event in workload.sample[:2500]),
    ]
    yield from (
        {**page, "url": url}
        for page, url in zip(generate_pages(len(urls_with_text)), urls_with_text, strict=True)
    )


def generate_requests(user, tag, url):
    user_query, cluster = {"user": user}, {"user": user, "tag": tag}
    for method in get_args(MethodName):
        yield f"{method} home", RECOMMENDATIONS_PATH, None, {**user_query, "method": method}
        yield f"{method} tag", RECOMMENDATIONS_PATH, None, {**cluster, "method": method}
    yield "blend home, limit 1000", RECOMMENDATIONS_PATH, None, {**user_query, "limit": 1000}
    for path in (
        "related",
        "tags/suggest",
        "tags",
        "bookmarks",
        "graph",
        "stats",
        "users",
        "export",
    ):
        yield path, f"/v1/{path}", None, {**user_query, "url": url}
    yield "neighbors", "/v1/clusters/neighbors", None, cluster
    yield (
        "compare",
        "/v1/clusters/compare",
        {"query": cluster, "source": {"union": [cluster] * 2}},
        {},
    )
    yield "rank 100 pages", "/v1/rank", {**user_query, "pages": list(generate_pages(100))}, {}


def run(workload):
    with Serve("--no-auto-tune") as server:
        load_events(server, [*workload.lines, *generate_worst_case_events(workload)])
        typical_query = (workload.tag_queries or workload.home_queries)[0]
        cases = {
            "typical": (
                typical_query["user"],
                typical_query.get("tag", "everyone"),
                workload.sample[0]["url"],
            ),
            "18,000 bookmarks": ("heavy-user", "all", POPULAR_URL),
            "50,000 views": ("reader", "all", POPULAR_URL),
            "page saved by all users": (typical_query["user"], "everyone", POPULAR_URL),
        }
        connection, health_connection = HttpConnection(server.port), HttpConnection(server.port)
        for case, parameters in cases.items():
            for name, path, body, query in generate_requests(*parameters):
                latencies, health_latencies = [], []

                def repeat_request(path=path, body=body, query=query, latencies=latencies):
                    latencies.extend(
                        time_call(connection.send_request, path, body, **query) for _ in range(3)
                    )

                (thread := threading.Thread(target=repeat_request)).start()
                while not health_latencies or thread.is_alive():
                    health_latencies.append(time_call(health_connection.send_request, "/healthz"))
                    time.sleep(0.002)
                results = {"ms": sorted(latencies)[1], "max health check ms": max(health_latencies)}
                yield (
                    f"{case}: {name}",
                    {label: round(value * 1000, 1) for label, value in results.items()},
                )
