"""The observable state of an installation: its API responses and its Redis keys."""

import re
from contextlib import suppress
from itertools import zip_longest
from typing import get_args

from rensou.names import parse_tag
from rensou.ranking.methods import MethodName
from rensou.store import records
from rensou.store.connection import connect_redis
from rensou.store.counters import StoredCounters, list_offsets, sum_rows
from rensou.store.fence import FencedError
from rensou.store.keys import Keys
from rensou.store.layout import CLUSTER_STATS, read_stored_partition_count, read_stored_positions
from rensou.store.tombstones import decode_tombstone
from rensou.urls import compute_hash64
from tests.replay.community import REGULAR_USERS, TRANSIENT_USERS, build_url, get_topic_tag
from tests.servers.process import wait_until

USERS = [*REGULAR_USERS[:3], *REGULAR_USERS[-2:], *TRANSIENT_USERS[:2]]
COUNTED_CLUSTERS = [
    (user, get_topic_tag(user, topic))
    for user in REGULAR_USERS[:3] + REGULAR_USERS[-2:]
    for topic in (0, 2)
]
"""The clusters that are queried through a route that maintains counters."""
URLS = [build_url(0, 9), build_url(1, 12), build_url(2, 14), "https://intranet.example/plan"]


def _generate_requests():
    yield from (("GET", f"/v1/{path}", None, {}) for path in ("stats", "users", "blocks"))
    pages = [{"url": url} for url in URLS] + [{"url": "https://new.example/", "text": "京都の温泉"}]
    for user in USERS:
        for path in ("tags", "bookmarks", "graph"):
            yield "GET", f"/v1/{path}", None, {"user": user, "limit": 1000}
        yield "GET", "/v1/tags/suggest", None, {"user": user, "url": URLS[0]}
        for method in get_args(MethodName):
            yield "GET", "/v1/recommendations", None, {"user": user, "method": method}
            yield "POST", "/v1/rank", {"user": user, "method": method, "pages": pages}, {}
    for user, tag in COUNTED_CLUSTERS:
        yield "GET", "/v1/clusters/neighbors", None, {"user": user, "tag": tag, "unlike": True}
        for method in get_args(MethodName):
            yield "GET", "/v1/recommendations", None, {"user": user, "tag": tag, "method": method}
    yield "GET", "/v1/trending", None, {"hours": 500_000}
    for url in URLS:
        yield "GET", "/v1/related", None, {"url": url}
    yield "GET", "/v1/recommendations", None, {"tag": "cooking", "limit": 1000}
    clusters = [{"user": user, "tag": tag} for user, tag in COUNTED_CLUSTERS]
    for source in (clusters[2], {"union": clusters[2:4]}, {"difference": clusters[4:6]}):
        yield "POST", "/v1/clusters/compare", {"query": clusters[0], "source": source}, {}


def fetch_query_responses(client):
    """Return the response of every query route and method, keyed by request."""
    responses = {
        f"{path} {body or query}": client.call(http_method, path, body, **query)
        for http_method, path, body, query in _generate_requests()
    }
    # These depend on which queries the server has had.
    del responses["/v1/stats {}"]["stored_counters"], responses["/v1/stats {}"]["stored_graphs"]
    return responses


def sort_export_lines(export):
    """Return the sorted lines without the start and end markers, which depend on partitioning."""
    return sorted(re.sub(r',"export_(start|end)":true', "", export).splitlines())


def describe_differences(actual, expected):
    """Describe each key whose values differ, with excerpts from around the first mismatch."""
    lines = []
    for name in sorted(actual.keys() | expected.keys()):
        if actual.get(name) != expected.get(name):
            actual_text, expected_text = str(actual.get(name)), str(expected.get(name))
            pairs = zip_longest(actual_text, expected_text)
            mismatch_index = next((index for index, (a, b) in enumerate(pairs) if a != b), 0)
            start = max(mismatch_index - 150, 0)
            excerpt = slice(start, start + 400)
            lines.append(
                f"{name}\n  actual   {actual_text[excerpt]}\n  expected {expected_text[excerpt]}"
            )
    return lines


def assert_same(actual, expected):
    mismatches = describe_differences(actual, expected)
    assert not mismatches, "\n".join(
        [f"{len(mismatches)} of {len(expected)} differ:", *mismatches[:5]]
    )


class StoreInspector:
    """Reads the keys of one Redis prefix in a form that does not depend on event batching."""

    def __init__(self, url, prefix="rensou"):
        self.redis, self.keys = connect_redis(url), Keys(prefix)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.redis.close()

    def read_records_and_bitmaps(self):
        state = {}
        for key in self.redis.scan_iter(f"{self.keys.prefix}:{{p*", count=1000):
            name = key.decode().partition(":")[2]
            name_parts = name.split(":")[1:3]
            if name_parts[1] == "records":
                for field, record in self.redis.hgetall(key).items():
                    state[f"{name} {field.hex()}"] = records.decode(record)
            elif name_parts[1] == "owners":
                state[name] = self.redis.smembers(key)
            elif name_parts[1] == "forgotten":
                # The user names are hashed with a per-installation secret.
                tombstones = map(decode_tombstone, self.redis.hvals(key))
                state[name] = sorted((tombstone.time, tombstone.lifted) for tombstone in tombstones)
            elif name_parts[0] == "slots":
                state[name] = self.redis.get(key)
            elif name_parts[0] in ("B", "T") and (bits := self.redis.get(key).rstrip(b"\0")):
                state[name] = bits
        return state

    def wait_for_counters(self, client):
        """Query `COUNTED_CLUSTERS` until Redis has current counters for each, and return those."""

        redis, keys, store = self.redis, self.keys, StoredCounters(self.redis, self.keys)
        hashes = [
            (compute_hash64(user) * 3 + compute_hash64(parse_tag(tag, "tag")) + 2**63) % 2**64
            - 2**63
            for user, tag in COUNTED_CLUSTERS
        ]

        def read_current_counters():
            for user, tag in COUNTED_CLUSTERS:
                client.neighbors(user, tag)
            partitions = [
                (CLUSTER_STATS, p) for p in range(read_stored_partition_count(redis, keys))
            ]
            state, positions = store.read_state(), read_stored_positions(redis, keys, partitions)
            with suppress(FencedError):
                if state.offsets == list_offsets(positions) and state.versions.keys() >= {*hashes}:
                    return store.read_rows(state, hashes)
            return None

        rows = wait_until(read_current_counters, "the counters", interval=0.1)
        return {
            f"counters {c}": sum_rows(r).tolist()
            for c, r in zip(COUNTED_CLUSTERS, rows, strict=True)
        }
