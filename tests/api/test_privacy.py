"""The five privacy rules. The fourth, on files, is tested with the importers."""

import json
from itertools import count

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rensou.store.connection import connect_redis
from rensou.store.keys import compute_digest
from rensou.urls import parse_url
from tests.api.test_recommendations import METHODS, RECOMMENDATIONS_PATH
from tests.methods.community import build_url, generate_community
from tests.reference.events import list_urls, make_bookmark_event, make_page_event, make_view_event

EVENTS = [event for event in generate_community(30) if event["type"] != "view"]
SESSION_URLS = [build_url(0, number) for number in range(6)]
SECRET_URL = "https://intranet.example/plan"
EXAMPLE_COUNTER = count()


@pytest.fixture(scope="module", autouse=True)
def load_events(server):
    session_views = [
        make_view_event(f"reader{n}", url, time=t)
        for n in range(4)
        for t, url in enumerate(SESSION_URLS, 1)
    ]
    server.send_valid_events(
        *EVENTS,
        *session_views,
        make_view_event("u0", SESSION_URLS[0]),
        make_view_event("u0", SECRET_URL),
        make_view_event("u0", build_url(1, 1)),
    )


def get_results(server):
    server.client.settle()
    tag, user_query = server.get_items("/v1/tags", user="u0")[0]["tag"], {"user": "u0"}
    candidates = [{"url": url} for url in (SECRET_URL, build_url(1, 2), build_url(2, 2))]
    return [
        *(
            server.get_items(RECOMMENDATIONS_PATH, method=method, **user_query, **parameters)
            for method in METHODS
            for parameters in ({}, {"tag": tag})
        ),
        *(
            server.get_items(RECOMMENDATIONS_PATH, **parameters)
            for parameters in ({}, {"tag": tag}, {"tag": "secret"})
        ),
        *(
            server.get_items(path, url=url, **user_query)
            for path in ("/v1/related", "/v1/tags/suggest")
            for url in (SECRET_URL, build_url(1, 2))
        ),
        server.get_items("/v1/clusters/neighbors", tag=tag, unlike=True, **user_query),
        server.get_json("/v1/graph", **user_query),
        server.get_items("/v1/trending", hours=500_000),
        server.client.rank("u0", candidates),
    ]


target_urls = st.sampled_from(
    [
        SECRET_URL,
        f"{build_url(1, 2)}#token",
        *(build_url(t, n) for t in range(1, 8) for n in (2, 3, 14)),
    ]
)
texts = st.lists(
    st.sampled_from(["secret", *(f"topic{t}word{t}" for t in range(8))]), min_size=1
).map(" ".join)


@settings(max_examples=8, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(actions=st.lists(st.tuples(st.booleans(), st.booleans(), target_urls, texts), min_size=8))
def test_private_data_does_not_change_other_users_results(server, actions):
    """One user who has public data and one new user act. Two viewers are below the threshold."""
    before, users = get_results(server), ("reader0", f"stranger{next(EXAMPLE_COUNTER)}")
    tags = ["secret", *(f"tag{topic}-0" for topic in range(8))]
    server.send_valid_events(
        *(
            make_bookmark_event(users[user_index], url, *tags, private=True, title=text, text=text)
            if is_bookmark
            else make_view_event(users[user_index], url, title=text, text=text, time=3)
            for user_index, is_bookmark, url, text in actions
        )
    )
    assert get_results(server) == before
    server.send_valid_events({"type": "forget", "user": users[1]})


def test_co_views_require_three_users_and_stay_anonymous(server):
    first_url, second_url = "https://co.example/first", "https://co.example/second"
    server.send_valid_events(make_page_event(first_url), make_page_event(second_url))
    for n in range(3):
        assert server.get_items("/v1/related", url=first_url) == []
        server.send_valid_events(
            make_view_event(f"named{n}", first_url, time=1),
            make_view_event(f"named{n}", second_url, time=2),
        )
    items = server.get_items("/v1/related", url=first_url)
    assert list_urls(items) == [second_url] and "named" not in json.dumps(items)


def test_single_user_transition_between_popular_pages_is_not_exposed(server):
    first_url, second_url = "https://path.example/first", "https://path.example/second"
    other_views = [
        make_view_event(f"{url}{n}", url) for url in (first_url, second_url) for n in range(5)
    ]
    server.send_valid_events(
        make_page_event(first_url),
        make_page_event(second_url),
        *other_views,
        make_view_event("one", first_url, time=1),
        make_view_event("one", second_url, time=2),
    )
    assert server.get_items("/v1/related", url=first_url) == []


def test_non_public_page_is_not_recommended_regardless_of_view_count(server):
    private_url = "https://intranet.example/many"
    server.send_valid_events(
        *(
            make_view_event(f"staff{n}", url)
            for n in range(5)
            for url in (SESSION_URLS[0], private_url)
        )
    )
    server.send_valid_events(make_bookmark_event("staff0", private_url, "secret", private=True))
    recommended_urls = list_urls(server.get_items(RECOMMENDATIONS_PATH, user="u0"))
    assert recommended_urls and private_url not in recommended_urls


def test_private_bookmarks_affect_only_owner_results(server):
    server.send_valid_events(
        *(
            make_bookmark_event("quiet", build_url(3, n), "mine", private=True)
            for n in range(0, 60, 2)
        )
    )
    assert server.get_items(RECOMMENDATIONS_PATH, user="quiet", tag="mine", method="clusters")
    neighbor = server.get_items("/v1/clusters/neighbors", user="quiet", tag="mine")[0]
    private_cluster = {"user": "quiet", "tag": "mine"}
    public_cluster = {"user": neighbor["user"], "tag": neighbor["tag"]}
    assert server.client.compare(private_cluster, public_cluster).k > 0
    assert (
        server.client.compare(public_cluster, private_cluster).n,
        server.client.compare(public_cluster, private_cluster).k,
    ) == (0, 0)


def test_private_tag_is_excluded_from_neighbors_and_tag_queries(server):
    server.send_valid_events(
        *(
            make_bookmark_event(user, f"https://dot.example/{n}", ".hidden")
            for user in "xy"
            for n in range(3)
        )
    )
    assert server.get_items("/v1/clusters/neighbors", user="x", tag=".hidden") == []
    assert server.get_items(RECOMMENDATIONS_PATH, tag=".hidden") == []


def test_private_url_variant_and_title_are_not_exposed(server):
    url = "https://docs.example/file"
    server.send_valid_events(
        make_bookmark_event(
            "owner", f"{url}#key=secret", private=True, title="Secret", text="Secret", time=1
        )
    )
    server.send_valid_events(
        make_bookmark_event("other", url, "docs", time=2),
        make_bookmark_event("owner", f"{url}#key=secret", title="Secret", time=3),
    )
    server.send_valid_events(
        make_bookmark_event("owner", url, private=False, time=4),
        {"type": "unbookmark", "user": "other", "url": url},
        make_bookmark_event("last", url, "docs"),
    )
    assert [
        (item["url"], item["title"]) for item in server.get_items(RECOMMENDATIONS_PATH, tag="docs")
    ] == [(url, None)]
    assert server.get_items("/v1/bookmarks", user="owner")[0]["title"] == "Secret"
    assert server.client.graph("last").nodes == []


def dump_redis(redis):
    readers = {
        b"string": redis.get,
        b"hash": lambda key: b"".join(b"".join(pair) for pair in redis.hgetall(key).items()),
        b"set": lambda key: b"".join(redis.smembers(key)),
        b"zset": lambda key: b"".join(redis.zrange(key, 0, -1)),
        b"stream": lambda key: b"".join(
            value for _, fields in redis.xrange(key) for value in fields.values()
        ),
    }
    return b"".join(
        key + (readers.get(redis.type(key), bytes)(key) or b"") for key in redis.scan_iter()
    )


def test_forget_erases_all_user_data_and_ignores_old_events(server, tmp_path):
    user, url = "zebulon-user", "https://zebulon.example/page"
    events = [
        make_bookmark_event(
            user, url, "zebulontag", title="Zebulontitle", text="Zebulonword here.", time=5
        ),
        make_view_event(user, f"{url}/read", text="Zebulonview."),
        {"type": "dismiss", "user": user, "url": f"{url}/dismissed"},
    ]
    before, redis = get_results(server), connect_redis(server.redis_url)
    server.send_valid_events(
        *events,
        make_bookmark_event(user, build_url(1, 2), "tag1-0"),
        {"type": "block", "user": user},
    )
    token = server.issue_token("read", user)
    identifiers = [
        b"zebulon",
        compute_digest(user).encode(),
        parse_url(url).page.to_bytes(8, signed=True),
    ]
    assert all(identifier in dump_redis(redis) for identifier in identifiers)

    server.send_valid_events({"type": "forget", "user": user})
    redis_dump = dump_redis(redis)
    assert not any(
        identifier in redis_dump or identifier in redis_dump.lower() for identifier in identifiers
    )
    assert get_results(server) == before
    assert (
        server.http.get("/v1/tags", headers={"Authorization": f"Bearer {token}"}).status_code == 401
    )

    (log_path := tmp_path / "old.jsonl").write_text("\n".join(map(json.dumps, events)))
    result = server.run("replay", log_path)
    assert result.returncode == 1 and f"{user!r} was forgotten" in result.stderr
    assert (server.get_items("/v1/bookmarks", user=user), server.client.graph(user).nodes) == (
        [],
        [],
    )
    server.send_valid_events(make_bookmark_event(user, f"{url}/anew"))
    assert list_urls(server.get_items("/v1/bookmarks", user=user)) == [f"{url}/anew"]
