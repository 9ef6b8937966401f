"""Normalisation and identity of URLs, tags, users and times."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rensou.errors import InvalidError
from rensou.events.parsing import parse_events, split_body
from rensou.events.validation import Arrival
from rensou.times import parse_time
from rensou.urls import canonicalize_url, compute_hash64, extract_host, parse_url
from tests.reference.events import list_urls, make_bookmark_event

BASE_URL = "https://example.com"


@pytest.mark.parametrize(
    "variants",
    [
        [
            BASE_URL,
            f"{BASE_URL}/",
            "http://example.com/",
            "HTTPS://Example.COM:443/",
            "https://www.example.com/",
        ],
        [
            f"{BASE_URL}/a",
            f"{BASE_URL}/a/",
            f"{BASE_URL}/a#part",
            f"{BASE_URL}/a?utm_source=feed&fbclid=1",
            f" {BASE_URL}/b/../%61 ",
        ],
        [f"{BASE_URL}/p?a=1&b=2", f"{BASE_URL}/p?b=2&a=1"],
        ["https://例え.example/日本", "https://xn--r8jz45g.example/%E6%97%A5%e6%9c%ac"],
        ["https://name:secret@example.com/a", f"{BASE_URL}/a"],
    ],
)
def test_url_variants_identify_one_page(variants):
    assert len({parse_url(url).page for url in variants}) == 1


@pytest.mark.parametrize(
    "paths",
    [
        ["/index.php?/posts/12-x", "/index.php?/posts/13-y", "/index.php"],
        ["/watch?v=a", "/watch?v=A"],
        ["/#/inbox", "/#/settings", "/#!/about"],
        ["/a", "/A", ":8080/a", "/a%2Fb", "/a/b"],
    ],
)
def test_distinct_urls_identify_distinct_pages(paths):
    assert len({parse_url(BASE_URL + path).page for path in paths}) == len(paths)


@pytest.mark.parametrize(
    "url", ["javascript:alert(1)", "place:sort=8", "file:///etc/hosts", "chrome://flags", "/a", ""]
)
def test_non_http_url_is_rejected(url):
    with pytest.raises(InvalidError, match=r"^url: "):
        parse_url(url)


url_parts = st.sampled_from(
    ["www", "a", "xn--", "com", "0", "0x1", ".", "..", "/", "-", "_", "~", "B", "?", "@"]
)


@settings(max_examples=1500, derandomize=True, deadline=None)
@given(st.lists(url_parts, max_size=4), st.lists(url_parts, max_size=5))
def test_url_fast_path_matches_full_parser(host, path):
    url = f"https://{''.join(host)}.com{''.join(path)}"
    try:
        display_url, name = canonicalize_url(url)
    except InvalidError:
        with pytest.raises(InvalidError):
            parse_url(url)
    else:
        assert parse_url(url) == (display_url, compute_hash64(name))
        assert extract_host(url) == re.sub(
            r"^(www\.(?=.*\.))+", "", re.split("[/?]", name)[0].rstrip(".")
        )


json_values = st.recursive(
    st.one_of(st.none(), st.booleans(), st.integers(), st.floats(), st.text(), st.just(BASE_URL)),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=3,
)


@settings(max_examples=500, derandomize=True, deadline=None)
@given(
    st.sampled_from(["bookmark", "view", "page", "block", "forget", "text"]),
    st.dictionaries(
        st.sampled_from(["user", "url", "host", "tags", "time", "title", "x"]), json_values
    ),
    st.binary(max_size=3),
)
def test_arbitrary_input_yields_event_or_field_error(event_type, fields, noise):
    body = json.dumps({"type": event_type, "user": "a", "url": BASE_URL, **fields}).encode()
    raw_events = split_body(body + b"\n" + body[:20] + noise + body[20:])
    events, rejections = parse_events(raw_events, Arrival.from_timestamp(1e9))
    assert len(events) + len(rejections) == len(raw_events)
    assert all(": " in error for _, error in rejections)


@pytest.mark.parametrize(
    "time", [1500000000, 1500000000000, 1500000000000000, "1500000000", "2017-07-14T11:40:00+09:00"]
)
def test_time_formats_parse_to_same_timestamp(time):
    assert parse_time(time) == 1_500_000_000


def test_tag_normalisation_folds_only_case_and_width(server):
    distinct_tags = ["home office", "c++", "ci/cd", "分散システム", "🍜", "cote", "côte"]
    server.send_valid_events(
        *(
            make_bookmark_event("tagger", f"{BASE_URL}/usa{index}", tag)
            for index, tag in enumerate(["USA", "usa", " ｕｓａ "])
        ),
        *(
            make_bookmark_event("tagger", f"{BASE_URL}/tag{index}", tag)
            for index, tag in enumerate(distinct_tags)
        ),
    )
    counts = {item["tag"]: item["count"] for item in server.get_items("/v1/tags", user="tagger")}
    assert counts == {"usa": 3, **dict.fromkeys(distinct_tags, 1)}
    for index, tag in enumerate(distinct_tags):
        assert list_urls(server.get_items("/v1/bookmarks", user="tagger", tag=tag.upper())) == [
            f"{BASE_URL}/tag{index}"
        ]


def test_user_and_tag_names_do_not_collide(server):
    pairs = [
        ("a:b", "c"),
        ("a", "b:c"),
        ("a/b", "c"),
        ("{x}", "c"),
        ("佐藤", "c"),
        (42, "c"),
        ("c", "a"),
    ]
    server.send_valid_events(
        *(
            make_bookmark_event(user, f"{BASE_URL}/named{index}", tag)
            for index, (user, tag) in enumerate(pairs)
        )
    )
    for index, (user, tag) in enumerate(pairs):
        assert list_urls(server.get_items("/v1/bookmarks", user=str(user), tag=tag)) == [
            f"{BASE_URL}/named{index}"
        ]


def test_url_password_is_never_stored(server):
    server.send_valid_events(
        make_bookmark_event("careless", "https://name:secret@example.com/behind")
    )
    assert list_urls(server.get_items("/v1/bookmarks", user="careless")) == [f"{BASE_URL}/behind"]
    aof_bytes = b"".join(file.read_bytes() for file in server.data.rglob("*.aof"))
    assert b"example.com/behind" in aof_bytes and b"name:secret" not in aof_bytes


def test_future_timestamp_does_not_block_later_edits(server):
    server.send_valid_events(
        make_bookmark_event("early", f"{BASE_URL}/pinned", "old", time="2099-01-01T00:00:00Z")
    )
    server.send_valid_events(make_bookmark_event("early", f"{BASE_URL}/pinned", "new"))
    assert server.get_items("/v1/bookmarks", user="early")[0]["tags"] == ["new"]
    server.send_valid_events({"type": "unbookmark", "user": "early", "url": f"{BASE_URL}/pinned"})
    assert server.get_items("/v1/bookmarks", user="early") == []
