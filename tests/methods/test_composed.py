"""The paper's two cases, embedded in simulated noise."""

import random
import re

import numpy as np
import pytest
from hypothesis import given, settings

from rensou.ranking.methods import build_methods
from rensou.ranking.model import get_default_models
from rensou.ranking.query import Query
from tests.reference.bookmarks import ReferenceBookmarks, generate_bookmark_events
from tests.reference.events import build_test_view, make_bookmark_event

METHODS = build_methods(get_default_models())


def list_topic_urls(name, first=0, last=40):
    return [f"https://planted.example/{name}/{number}" for number in range(first, last)]


def generate_noise(seed):
    rng = random.Random(seed)
    pool = [
        url for name in ("a", "b", "c", "d", "e") for url in list_topic_urls(name, 0, 10)
    ] + list_topic_urls("z", 0, 300)
    return [
        make_bookmark_event(f"noise{user}", url, f"t{rng.randrange(8)}")
        for user in range(20)
        for url in rng.sample(pool, 25)
    ]


def recommend_urls(events, method, count):
    view = build_test_view(events)
    pages = METHODS[method].rank_pages(Query.for_user(view, "me", "mine"), count).pages
    return {url for url, _ in view.get_urls_and_titles(pages)}


@pytest.mark.parametrize("seed", range(3))
def test_unions_raise_recall_for_a_broad_query(seed):
    events = [
        make_bookmark_event("me", url, "mine")
        for name in "abcd"
        for url in list_topic_urls(name, 0, 10)
    ]
    events += [
        make_bookmark_event("narrow", url, name)
        for name in "abcd"
        for url in list_topic_urls(name, 0, 20)
    ]
    expected_urls = {url for name in "abcd" for url in list_topic_urls(name, 10, 20)}
    assert not recommend_urls(events + generate_noise(seed), "clusters", 40) & expected_urls
    assert recommend_urls(events + generate_noise(seed), "composed", 40) == expected_urls


@pytest.mark.parametrize("seed", range(3))
def test_differences_raise_precision_for_a_narrow_query(seed):
    events = [make_bookmark_event("me", url, "mine") for url in list_topic_urls("a", 0, 10)]
    events += [make_bookmark_event("me", url, "other") for url in list_topic_urls("b", 0, 10)]
    events += [
        make_bookmark_event("broad", url, "all")
        for url in list_topic_urls("a") + list_topic_urls("b")
    ]
    events += [make_bookmark_event("expert", url, "b") for url in list_topic_urls("b")]
    expected_urls = set(list_topic_urls("a", 10))
    assert len(recommend_urls(events + generate_noise(seed), "clusters", 30) & expected_urls) <= 20
    assert recommend_urls(events + generate_noise(seed), "composed", 30) == expected_urls


def test_a_union_may_join_two_users():
    events = [
        make_bookmark_event("me", url, "mine")
        for name in "abcd"
        for url in list_topic_urls(name, 0, 10)
    ]
    for user, tag in (("left", "a"), ("right", "b")):
        events += [
            make_bookmark_event(user, url)
            for name in "abcd"
            for url in list_topic_urls(name, 0, 10)
        ]
        events += [make_bookmark_event(user, url, tag) for url in list_topic_urls(tag, 0, 12)]
    assert not recommend_urls(events, "clusters", 10)
    assert recommend_urls(events, "composed", 10) == {
        *list_topic_urls("a", 10, 12),
        *list_topic_urls("b", 10, 12),
    }


@settings(max_examples=60, derandomize=True, deadline=None)
@given(generate_bookmark_events(users="abc", pages=14))
def test_each_reason_is_true_of_the_sets(events):
    view, reference = build_test_view(events), ReferenceBookmarks(events)
    for user, tag in reference.clusters:
        ranking = METHODS["composed"].rank_pages(Query.for_user(view, user, tag), 100)
        reasons = ranking.explain(np.arange(len(ranking.pages), dtype=np.int32))
        for page, (reason,) in zip(ranking.pages.tolist(), reasons, strict=True):
            (bs, ts), bo, to = reference.get_sets(user, tag), set(), set()
            for sign, other, name in re.findall(r"(in|\+|−) (\w)\[(\w)\]", reason):
                b, t = reference.get_sets(other, name, public=True)
                bo, to = (bo, to - t) if sign == "−" else (bo | b, to | t)
            assert view.get_urls_and_titles(np.array([page], np.int32))[0][0] in to - bs
            assert reason.endswith(f"(n={len(bs & bo & (ts | to))}, k={len(ts & to)})")
