"""Decayed counts and the top lists equal a plain reference, and reach the API."""

import random
from itertools import batched

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rensou.kernels.arrays import as_ids
from rensou.settings import Settings
from rensou.store.layout import CLUSTER_STATS
from rensou.store.records import Bookmark, PageRecord, Visit, get_first_time
from rensou.view.popularity import HALF_LIVES
from rensou.view.trends import LIST_LENGTH
from rensou.view.view import View
from rensou_services.trainer.evaluation.offline import fold_events
from tests.methods.community import build_url, generate_community, generate_stream
from tests.reference.events import (
    build_test_view,
    list_urls,
    make_bookmark_event,
    make_page_event,
    make_view_event,
    parse_valid_events,
)
from tests.servers.serve import Serve

START, HOUR, DAY = 1_600_000_000, 3600, 86_400


def generate_records(rng, page_count, count):
    for _ in range(count):
        user, page = f"u{rng.randrange(5)}", rng.randrange(page_count)
        url, time = f"https://a.example/{page}", START + rng.uniform(0, 3 * DAY)
        yield rng.choice([
            Bookmark(user, page, 0, time, url),
            Bookmark(user, page, 0, time, url, private=True),
            Bookmark(user, page, 0, time),
            Visit(user, page, time, url),
            Visit(user, page, time + HOUR, url, first_time=time),
            PageRecord(page, time, url),
        ])  # fmt: skip


def compute_reference(records, now):
    """Return each public page's decayed counts and publish time."""
    latest = {(type(r), getattr(r, "user", ""), r.page): r for r in records}
    save_times, view_times, listing_times = {}, {}, {}
    for record in latest.values():
        if isinstance(record, Bookmark) and record.public:
            save_times.setdefault(record.page, []).append(record.time)
        elif isinstance(record, Visit):
            view_times.setdefault(record.page, []).append(get_first_time(record))
        elif isinstance(record, PageRecord):
            listing_times[record.page] = record.time
    reference = {}
    for page in save_times.keys() | listing_times.keys():
        saves, views = save_times.get(page, []), view_times.get(page, [])
        times = saves + views * (len(views) >= 3)
        counts = [
            sum(0.5 ** ((now - time) / half_life) for time in times) for half_life in HALF_LIVES
        ]
        reference[page] = counts, listing_times.get(page) or min(saves)
    return reference


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from([10, 2500]))
def test_counts_and_top_lists_equal_the_reference_under_churn(seed, page_count):
    rng, view, now, applied = random.Random(seed), View(Settings()), START + 3 * DAY, []
    for batch in batched(
        generate_records(rng, page_count, 6 * page_count), page_count, strict=True
    ):
        # Removing the leaders' saves empties the pool behind the lists.
        leaders = view.pages.keys[view.trends.get_top_pages().by_hour].tolist()
        batch = [*batch, *(Bookmark(f"u{user}", page, 0) for page in leaders for user in range(5))]
        view.apply_records(CLUSTER_STATS, batch)
        applied += batch
        reference = compute_reference(applied, now)
        pages = view.pages.find_ids(np.array(list(reference), np.int64))
        expected = np.array([counts for counts, _ in reference.values()]).reshape(
            -1, len(HALF_LIVES)
        )
        assert pytest.approx(expected, abs=1e-3) == view.trends.compute_counts(as_ids(pages), now).T
        top_pages = view.trends.get_top_pages()
        for actual, keys in (
            (top_pages.by_hour, {page: counts[1] for page, (counts, _) in reference.items()}),
            (top_pages.by_day, {page: counts[3] for page, (counts, _) in reference.items()}),
            (top_pages.newest, {page: time for page, (_, time) in reference.items()}),
        ):
            ranked = sorted(filter(keys.get, keys), key=keys.get, reverse=True)
            assert view.pages.keys[actual].tolist() == ranked[:LIST_LENGTH]


@given(st.permutations([5, 1, 9, 1, 7]))
def test_first_times_do_not_depend_on_arrival_order(times):
    url = "https://a.example/"
    events = [
        e for t in times for e in (make_view_event("a", url, time=t), make_page_event(url, time=t))
    ]
    records = [r for group in fold_events(parse_valid_events(events)).values() for r in group]
    assert [(get_first_time(record), record.time) for record in records] == [(1, 9), (1, 9)]


def test_baselines_and_fill_up_follow_the_event_clock():
    old, hot, secret, new = (f"https://news.example/{n}" for n in ("old", "hot", "secret", "new"))
    now = START + 10 * DAY
    events = [make_page_event(url, time=START + i) for i, url in enumerate((old, hot, secret))]
    events += [make_view_event(f"o{i}", old, time=START + DAY) for i in range(9)]
    events += [make_view_event(f"h{i}", hot, time=now - 2 * HOUR) for i in range(3)]
    events += [make_view_event(f"s{i}", secret, time=now - HOUR) for i in range(2)]
    events += [make_bookmark_event("s0", secret, private=True, time=now - HOUR)]
    events += [make_bookmark_event("b", hot, time=now), make_page_event(new, time=now - 5 * HOUR)]
    with Serve("--no-auto-tune", "--now", "events") as server:
        server.send_valid_events(*events)

        def get_trending(**query):
            return [(item.url, item.score) for item in server.client.trending(**query).items]

        assert get_trending() == [(hot, 4)]
        assert get_trending(hours=1) == [(hot, 1)]
        assert get_trending(hours=24 * 30) == [(old, 9), (hot, 4)]
        assert get_trending(user="h0") == []
        assert server.http.get("/v1/trending?hours=0").status_code == 422
        expected = {"trending": [hot], "popular": [old, hot], "newest": [new, secret, hot, old]}
        expected["blend"] = [hot, new, old, secret]
        for method, urls in expected.items():
            assert (
                list_urls(server.get_items("/v1/recommendations", user="x", method=method)) == urls
            )


@pytest.mark.parametrize("is_tuned", [False, True])
def test_page_published_a_minute_ago_is_recommended(is_tuned):
    with Serve("--no-auto-tune", "--now", str(START)) as server:
        server.client.send(generate_community(), wait=True)
        assert not is_tuned or server.client.tune().fits["feed"].adopted
        server.send_valid_events(make_page_event(url := build_url(99, 0), time=START - 60))
        items = server.client.recommend("u7").items
        assert url in [item.url for item in items]
        assert [item.score for item in items] == sorted(
            (item.score for item in items), reverse=True
        )


def test_live_results_ignore_private_data_and_survive_restart_and_export(tmp_path):
    events, options = generate_stream(30), ("--no-auto-tune", "--now", str(START + 30 * HOUR))
    repeated_views = [{**e, "time": e["time"] + HOUR / 2} for e in events[::3] if "user" in e]

    def get_results(server):
        server.client.settle()
        return [server.client.recommend(f"u{number}").items for number in range(30)]

    with Serve(*options) as server, Serve(*options) as clone:
        server.client.send(repeated_views + events)
        expected = get_results(server)
        assert "trending now" in str(expected) and "read it lately" in str(expected)
        for url in ("https://news.example/29", "https://intranet.example/"):
            server.send_valid_events(
                *(make_bookmark_event(f"private{i}", url, private=True) for i in range(5)),
                make_view_event("private0", url),
            )
        assert get_results(server) == expected
        server.stop()
        server.start()
        assert get_results(server) == expected
        server.run("export", "--output", tmp_path / "log.jsonl").check_returncode()
        clone.run("replay", tmp_path / "log.jsonl").check_returncode()
        assert get_results(clone) == expected


def test_turnover_tells_news_from_pages_that_stay_in_use():
    news = generate_stream(50)
    evergreen = [{**e, "time": START - 9 * DAY} if e["type"] == "page" else e for e in news]
    turnovers = [build_test_view(e).trends.get_top_pages().turnover for e in (news, evergreen)]
    assert turnovers == [1, 0]
