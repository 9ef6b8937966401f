"""The word graphs in Redis equal the dense reference, with two workers, churn and a crash."""

import random
import re

import numpy as np
import pytest

from rensou.ranking.word_graphs import BLEND_WORDS
from rensou.store.connection import connect_redis
from rensou.store.graphs import GraphId, StoredGraphs
from rensou.store.keys import Keys
from rensou.urls import compute_hash64
from tests.reference.events import make_bookmark_event, make_page_event, make_view_event
from tests.reference.graphs import build_page_graph, format_text
from tests.servers.process import wait_until
from tests.servers.stack import Stack

KEYS = Keys("graphs-test")
WORDS = ["kafka", "graph", "tea", "river", "piano", "moss", "orbit", "comet"]
USERS = ["a", "b", "c"]
URLS = [f"https://graphs.example/{number}" for number in range(8)]
KEY_SENTENCE_COUNT = 2


@pytest.fixture
def stack(redis_url):
    settings = {"prefix": KEYS.prefix, "auto_tune": False, "key_sentences": KEY_SENTENCE_COUNT}
    with Stack({"usermodel": 2}, redis=redis_url, **settings) as stack:
        yield stack


def read_stored_matrix(store, user):
    """Return the user's stored graph over `WORDS`, which is all zero if there is none."""
    graph_id, matrix = GraphId(compute_hash64(user), BLEND_WORDS), np.zeros((len(WORDS),) * 2)
    if (entry := store.read_index().get(graph_id)) and (graph := store.read_graph(graph_id, entry)):
        indexes = list(map(WORDS.index, graph.stems))
        matrix[np.ix_(indexes, indexes)] = graph.build_matrix()
    return matrix


def count_hits(stack):
    text = stack.recommender.http.get("/metrics").text
    return float(re.search(r'graph_reads_total{result="hit"} (\S+)', text)[1])


def test_stored_graphs_follow_events_serve_queries_and_are_erased(stack, redis_url):
    rng, store = random.Random(0), StoredGraphs(connect_redis(redis_url), KEYS)
    ingest, recommender = stack.ingest.client, stack.recommender.client
    texts, saved, viewed = {}, {user: set() for user in USERS}, {user: set() for user in USERS}
    for time in range(1, 7):
        events = []
        for url in rng.sample(URLS, 3) if texts else URLS:
            texts[url] = [rng.choices(WORDS, k=rng.randint(1, 5)) for _ in range(4)]
            events.append(make_page_event(url, text=format_text(texts[url]), time=time))
        for user in USERS:
            viewed_url, toggled_url = rng.sample(URLS[:6], 2)
            viewed[user].add(viewed_url)
            saved[user] ^= {toggled_url}
            removal = {"type": "unbookmark", "user": user, "url": toggled_url, "time": time}
            bookmark = make_bookmark_event(user, toggled_url, time=time)
            events.append(bookmark if toggled_url in saved[user] else removal)
            events.append(make_view_event(user, viewed_url, time=time))
        ingest.send(events)
        for worker in stack.get_replicas("usermodel") if time == 4 else ():
            worker.restart()
        ingest.settle()
        summed_results = [recommender.recommend(user) for user in USERS]
        for user in USERS:
            expected = sum(
                build_page_graph(texts[url], list(texts.values()), WORDS, KEY_SENTENCE_COUNT)
                for url in saved[user] | viewed[user]
            )
            wait_until(lambda u=user, e=expected: (read_stored_matrix(store, u) == e).all(), user)
        assert recommender.call("GET", "/v1/stats")["stored_graphs"] == len(USERS)
        hit_count = count_hits(stack)
        assert [recommender.recommend(user) for user in USERS] == summed_results
        assert count_hits(stack) == hit_count + len(USERS)

    assert len(list(store.redis.scan_iter(f"{KEYS.prefix}:*:graphs:*"))) == 3
    ingest.send([{"type": "forget", "user": "a"}], wait=True)
    assert len(list(store.redis.scan_iter(f"{KEYS.prefix}:*:graphs:*"))) == 2
    wait_until(lambda: len(store.read_index()) == 2, "the index entry to be deleted")
