"""Ordering, pagination and filtering of list responses, and the results of each query route."""

import pytest

from rensou.ranking.methods.blend import BlendMethod
from rensou.ranking.model import get_default_models
from rensou.ranking.query import Query
from tests.methods.community import build_url, generate_community, get_topic
from tests.reference.events import (
    build_test_view,
    list_urls,
    make_bookmark_event,
    make_page_event,
    make_view_event,
)

RECOMMENDATIONS_PATH = "/v1/recommendations"
METHODS = ["blend", "clusters", "composed", "words", "associations", "diffusion"]
EVENTS = generate_community(60)
PAGE_URLS = [event["url"] for event in EVENTS if event["type"] == "page"]


@pytest.fixture(scope="module", autouse=True)
def load_events(server):
    assert "no public pages" in server.get_json(RECOMMENDATIONS_PATH, user="u0")["hint"]
    server.send_valid_events(*EVENTS)


def get_first_tag(server, user):
    return server.get_items("/v1/tags", user=user)[0]["tag"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("by_tag", [False, True])
def test_recommendations_are_sorted_explained_and_unseen(server, method, by_tag):
    tag = {"tag": get_first_tag(server, "u1")} if by_tag else {}
    items = server.get_items(RECOMMENDATIONS_PATH, user="u1", method=method, **tag)
    scores = [item["score"] for item in items]
    assert (
        items and scores == sorted(scores, reverse=True) and all(item["reasons"] for item in items)
    )
    seen_urls = {event["url"] for event in EVENTS if event.get("user") == "u1"}
    assert seen_urls and not set(list_urls(items)) & seen_urls
    if by_tag:
        assert {get_topic(url) for url in list_urls(items)} == {int(tag["tag"][3])}


@pytest.mark.parametrize("method", METHODS)
def test_unknown_tag_returns_empty_list_with_hint(server, method):
    for query in ({"user": "nobody", "tag": "x"}, {"user": "u1", "tag": "x"}, {"tag": "x"}):
        response = server.get_json(RECOMMENDATIONS_PATH, method=method, **query)
        assert (response["items"], response["next"], bool(response["hint"])) == ([], None, True)


def test_tag_query_without_user_cluster_returns_pages_tagged_by_others(server):
    tagged_urls = {event["url"] for event in EVENTS if event.get("tags") == ["tag2-1"]}
    assert tagged_urls
    assert set(list_urls(server.get_items(RECOMMENDATIONS_PATH, tag="TAG2-1"))) == tagged_urls
    assert (
        set(list_urls(server.get_items(RECOMMENDATIONS_PATH, tag="tag2-1", user="nobody")))
        == tagged_urls
    )


def test_pagination_returns_no_duplicates_while_events_arrive(server):
    returned_urls, cursor = [], {}
    for page_index in range(20):
        response = server.get_json(RECOMMENDATIONS_PATH, user="u2", limit=7, **cursor)
        returned_urls += list_urls(response["items"])
        cursor = {"cursor": response["next"]}
        server.send_valid_events(
            make_view_event("u2", build_url(page_index % 8, page_index)),
            make_bookmark_event("u2", build_url(page_index % 8, 59 - page_index)),
        )
    assert len(set(returned_urls)) == len(returned_urls) == 140


@pytest.mark.parametrize("path", ["/v1/bookmarks", "/v1/tags", "/v1/users"])
def test_list_pagination_returns_every_item(server, path):
    paged_items, response = [], {"next": ""}
    while response["next"] is not None:
        response = server.get_json(path, user="u3", limit=1, cursor=response["next"])
        paged_items += response["items"]
    assert paged_items and paged_items == server.get_items(path, user="u3")


def test_exclude_does_not_reduce_result_count(server):
    top_urls = list_urls(server.get_json(RECOMMENDATIONS_PATH, user="u4", limit=15)["items"])
    assert len(top_urls) == 15
    for exclude in (
        top_urls[:5],
        ",".join(top_urls[:5]),
        [url.replace("https", "http") + "/" for url in top_urls[:5]],
    ):
        assert (
            list_urls(server.get_json(RECOMMENDATIONS_PATH, user="u4", exclude=exclude)["items"])
            == top_urls[5:]
        )


def test_fallback_items_are_labeled_and_omit_seen_dismissed_and_blocked_pages(server):
    seen, dismissed, blocked = PAGE_URLS[:3]
    events = [make_view_event("new", seen), {"type": "dismiss", "user": "new", "url": dismissed}]
    blocks = [{"type": "block", "url": blocked}, {"type": "block", "host": "WWW.site4.example"}]
    server.send_valid_events(*events, *blocks, make_page_event("https://sub.site4.example/"))
    items = server.get_items(RECOMMENDATIONS_PATH, user="new")
    assert set(list_urls(items)) & set(PAGE_URLS) == {
        url for url in PAGE_URLS[3:] if "site4" not in url
    }
    assert not any("site4" in url for url in list_urls(items))
    assert items[-1]["reasons"][0].startswith("fill-up")
    assert len(server.get_items("/v1/blocks")) == 2
    server.send_valid_events(*({**block, "type": "unblock"} for block in blocks))
    assert set(list_urls(server.get_items(RECOMMENDATIONS_PATH, user="new"))) >= set(PAGE_URLS[2:])


def test_blocked_user_does_not_affect_other_users_results(server):
    def get_results():
        tag = get_first_tag(server, "u6")
        lists = [
            server.get_items(RECOMMENDATIONS_PATH, user="u6", tag=tag, method=method)
            for method in METHODS
        ]
        return [*lists, server.get_items("/v1/clusters/neighbors", user="u6", tag=tag)]

    before = get_results()
    user_bookmarks = [event for event in EVENTS if event.get("user") == "u6" and "tags" in event]
    spam = [
        make_bookmark_event(
            "spammer",
            "https://spam.example/",
            *{event["tags"][0] for event in user_bookmarks},
            title="Buy",
        )
    ]
    server.send_valid_events(*({**event, "user": "spammer"} for event in user_bookmarks), *spam)
    assert "spammer" in str(get_results())
    server.send_valid_events({"type": "block", "user": "spammer"})
    assert get_results() == before
    assert len(server.get_items("/v1/bookmarks", user="spammer")) == len(user_bookmarks) + 1


def test_crawler_gets_no_results_and_does_not_affect_other_users_topics(server):
    all_urls = list_urls(server.get_items(RECOMMENDATIONS_PATH, user="crawler"))
    assert all_urls
    server.send_valid_events(*(make_view_event("crawler", url) for url in all_urls))
    assert server.get_json(RECOMMENDATIONS_PATH, user="crawler")["items"] == []
    user_topics = {get_topic(event["url"]) for event in EVENTS if event.get("user") == "u8"}
    recommended = list_urls(server.get_json(RECOMMENDATIONS_PATH, user="u8")["items"])
    # Position ten is reserved for a just published page, which other tests add to this server.
    assert len(recommended) == 10 and {get_topic(url) for url in recommended[:9]} <= user_topics


def test_single_view_retrieves_unbookmarked_page_by_text(server):
    server.send_valid_events(
        make_page_event("https://words.example/new", text="京都の紅葉は十一月が見頃です。"),
        make_view_event("visitor", "https://words.example/read", title="京都の紅葉を歩く"),
    )
    top_item = server.get_json(RECOMMENDATIONS_PATH, user="visitor")["items"][0]
    assert top_item["url"] == "https://words.example/new"
    assert any("紅葉" in reason for reason in top_item["reasons"])


def test_related_pages_share_the_query_topic(server):
    related_urls = list_urls(server.get_items("/v1/related", url=build_url(5, 7)))
    assert {get_topic(url) for url in related_urls} == {5} and build_url(5, 7) not in related_urls
    assert server.get_json("/v1/related", url="https://unknown.example/")["items"] == []


def test_word_in_every_title_does_not_relate_pages():
    subjects = [f"{name}/{number}" for name in ("python", "cooking") for number in range(6)]
    events = [
        make_page_event(f"https://wiki.example/{subject}", title=f"Wiki page: {subject}")
        for subject in subjects
    ]
    view = build_test_view(
        [*events, make_bookmark_event("me", "https://wiki.example/python/0", "py")]
    )
    ranked_pages = (
        BlendMethod(get_default_models()).rank_pages(Query.for_user(view, "me", "py"), 10).pages
    )
    assert sorted(url[21:] for url, _ in view.get_urls_and_titles(ranked_pages)) == subjects[1:6]


def test_suggested_tags_come_from_user_tags(server):
    user_tags = [item["tag"] for item in server.get_items("/v1/tags", user="u9")]
    assert user_tags
    for tag in user_tags:
        suggestions = server.client.suggest_tags("u9", build_url(int(tag[3]), 0)).items
        assert suggestions[0].tag == tag and {item.tag for item in suggestions} == set(user_tags)


def test_rank_orders_known_and_unknown_pages(server):
    topic = int((tag := get_first_tag(server, "u10"))[3])
    candidates = [
        {"url": "https://offered.example/off", "text": "Nothing in common."},
        {
            "url": "https://offered.example/on",
            "text": " ".join(f"topic{topic}word{n}" for n in range(9)),
        },
        {"url": server.get_json(RECOMMENDATIONS_PATH, user="u10", tag=tag)["items"][0]["url"]},
        {"url": server.get_items("/v1/bookmarks", user="u10")[0]["url"]},
    ]
    page_count = server.get_json("/v1/stats")["pages"]
    items = server.client.rank("u10", candidates, tag).items
    assert [item.url for item in items] == [candidates[index]["url"] for index in (2, 1, 0, 3)]
    assert server.get_json("/v1/stats")["pages"] == page_count


@pytest.mark.parametrize(
    ("query", "field"),
    [
        ({"limit": 1001}, "limit"),
        ({"method": "magic"}, "method"),
        ({"cursor": "!?"}, "cursor"),
        ({"exclude": "x"}, "exclude"),
    ],
)
def test_invalid_parameter_error_names_the_field(server, query, field):
    response = server.http.get(RECOMMENDATIONS_PATH, params={"user": "u1", **query})
    assert (response.status_code, response.json()["field"]) == (422, field)
