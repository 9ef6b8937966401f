"""Graphs and models A, B and C equal dense matrices, whatever the order of events."""

from itertools import count

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.linalg import expm

from rensou.methods.wordgraph import build_model_c
from rensou.settings import Settings
from tests.reference.events import make_bookmark_event, make_page_event, make_view_event
from tests.reference.graphs import build_page_graph, compute_similarity, format_text
from tests.servers.serve import REPEATABLE, Serve

WORDS = ["kafka", "redis", "graph", "tea", "river", "piano", "moss", "orbit"]
KEY_SENTENCES = 2
ROUNDS = count()

sentences = st.lists(st.sampled_from(WORDS), min_size=1, max_size=5)
texts = st.lists(sentences, min_size=1, max_size=5)


@pytest.fixture(scope="module")
def server():
    with Serve(*REPEATABLE, "--key-sentences", str(KEY_SENTENCES)) as serve:
        yield serve


def diffuse_graph(graph, beta=Settings.beta):
    """Return model C, on the words that `graph` has."""
    indexes = np.ix_(*[np.diag(graph) > 0] * 2)
    adjacency = graph[indexes] - np.diag(np.diag(graph[indexes]))
    degrees = adjacency.sum(axis=1)
    heat, user_graph = (
        expm(-beta / (degrees.mean() or 1) * (np.diag(degrees) - adjacency)),
        0 * graph,
    )
    user_graph[indexes] = heat / np.trace(heat)
    return user_graph


@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(public=st.lists(texts, min_size=6, max_size=6), private=texts, order=st.randoms())
def test_models_through_http(server, public, private, order):
    """The same six pages are rewritten in each round, for a new user."""
    round_number = next(ROUNDS)
    user, urls, time = (
        f"reader{round_number}",
        [f"https://graphs.example/{n}" for n in range(7)],
        10 * round_number + 1,
    )
    events = [
        make_page_event(url, text=format_text(t), time=time)
        for url, t in zip(urls, public, strict=False)
    ]
    events += [
        make_view_event(user, urls[0]),
        make_view_event(user, urls[0]),
        make_view_event(user, urls[6], text=format_text(private)),
    ]
    events += [
        make_bookmark_event(user, urls[1], "x", time=1),
        make_bookmark_event(user, urls[1], "y", time=2),
    ]
    events += [
        make_bookmark_event(user, urls[2], time=1),
        {"type": "unbookmark", "user": user, "url": urls[2], "time": 2},
    ]
    order.shuffle(events)
    for part in (events[:5], events[5:]):
        server.send_valid_events(*part)

    graphs = [build_page_graph(text, public, WORDS, KEY_SENTENCES) for text in [*public, private]]
    user_graph = graphs[0] + graphs[1] + graphs[6]
    actual, response = np.zeros_like(user_graph), server.client.graph(user)
    for node in response.nodes:
        actual[(WORDS.index(node.word),) * 2] = node.weight
    for edge in response.edges:
        i, j = WORDS.index(edge.source), WORDS.index(edge.target)
        if edge.predicted:
            assert user_graph[i, j] == 0
            assert edge.weight == pytest.approx(diffuse_graph(user_graph)[i, j], 1e-5)
        else:
            actual[i, j] = actual[j, i] = edge.weight
    assert (actual == user_graph).all()

    models = {
        "words": np.diag(np.diag(user_graph)),
        "associations": user_graph,
        "diffusion": diffuse_graph(user_graph),
    }
    for method, matrix in models.items():
        scores = {urls[n]: compute_similarity(matrix, graphs[n]) for n in range(2, 6)}
        items = server.client.recommend(user, method=method).items
        assert {x.url: x.score for x in items} == pytest.approx(
            {u: s for u, s in scores.items() if s > 0}, 1e-5
        )
        candidates = [{"url": "https://offered.example/", "text": format_text(public[3])}]
        assert server.client.rank(user, candidates, method=method).items[0].score == pytest.approx(
            scores[urls[3]], 1e-5
        )


@pytest.mark.parametrize("beta", [0.1, 1.0, 5.0])
def test_diffusion_kernel_is_the_matrix_exponential(beta):
    upper = np.triu(np.random.default_rng(1).poisson(0.2, (60, 60))) + np.eye(60)
    graph = upper + upper.T
    assert build_model_c(graph.astype(np.float32), beta) == pytest.approx(
        diffuse_graph(graph, beta), abs=1e-8
    )


def test_a_chain_of_words_predicts_its_ends(server):
    server.send_valid_events(
        make_view_event("chain", "https://chain.example/", text="Comet quartz. Quartz violin.")
    )
    edges = server.client.graph("chain").edges
    assert [{e.source, e.target} for e in edges if e.predicted] == [{"comet", "violin"}]
