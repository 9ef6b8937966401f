"""Training sees neither the future nor private data, and runs in any deployment."""

from itertools import chain

import pytest

from rensou.ranking.query import Query
from rensou.settings import Settings
from rensou.store.records import Visit
from rensou_services.trainer import history as history_module
from rensou_services.trainer.evaluation.offline import build_view, fold_events
from rensou_services.trainer.history import collect_history
from rensou_services.trainer.labeling import Example, label_example
from rensou_services.trainer.replay import Replay, sample_event_indexes
from rensou_services.trainer.training import is_live
from tests.methods.community import STREAM_START, generate_stream
from tests.reference.events import (
    make_bookmark_event,
    make_view_event,
    parse_valid_events,
)
from tests.servers.process import wait_until
from tests.servers.stack import Stack

EVENT_CLOCK = Settings(now="events")


def build_history(events):
    records = fold_events(parse_valid_events(events)).values()
    return collect_history(lambda: chain.from_iterable(records))


def describe_features(example):
    values = label_example(example).signal_values
    hashes = example.query.view.pages.keys[values.pages].tolist()
    return dict(zip(hashes, values.values.T.tolist(), strict=True)), values.context.tolist()


def test_replayed_query_has_the_features_of_a_view_of_the_earlier_events():
    events = generate_stream(30)
    history, checked_count = build_history(events), 0
    replay = Replay(history, Settings())
    for index in sample_event_indexes(history, 200, len(history.events), 12):
        event = history.events[index]
        [example] = replay.generate_examples([index])
        earlier_events = parse_valid_events([e for e in events if e["time"] < event.time])
        query = Query.for_user(build_view(fold_events(earlier_events), EVENT_CLOCK), event.user)
        actual, actual_context = describe_features(example)
        expected, expected_context = describe_features(Example(query, example.relevant_pages))
        assert actual.keys() == expected.keys() and actual_context == expected_context
        for page, values in expected.items():
            assert actual[page] == pytest.approx(values, 1e-5)
        checked_count += bool(expected)
    assert checked_count >= 10


def test_history_has_no_private_or_blocked_data():
    events, url = generate_stream(10), "https://news.example/9"
    public_bookmark = make_bookmark_event("a", url, "tag", time=STREAM_START)
    hidden_events = [
        {**public_bookmark, "tags": ["tag", ".private"]},
        make_bookmark_event("b", url, "tag", private=True, text="A secret.", time=STREAM_START),
        make_view_event("b", url, text="A secret.", time=STREAM_START),
        *(
            make_view_event(f"u{i}", "https://intranet.example/", time=STREAM_START)
            for i in range(5)
        ),
        make_bookmark_event("blocked", url, text="Spam.", time=STREAM_START),
        {"type": "block", "user": "blocked"},
    ]
    actual, expected = (
        build_history(events + hidden_events),
        build_history([*events, public_bookmark]),
    )
    assert len(actual.events) > 50
    for record in (*actual.events, *expected.events):
        if hasattr(record, "arrival"):
            record.arrival = 0
    assert (actual.events, actual.texts) == (expected.events, [])


def test_history_keeps_only_the_latest_interactions(monkeypatch):
    monkeypatch.setattr(history_module, "MAX_INTERACTIONS", 100)
    events = generate_stream(30)
    times = [event.time for event in build_history(events).events if isinstance(event, Visit)]
    assert 90 <= len(times) <= 100 and times[-1] == events[-1]["time"]


def test_only_recent_dated_traffic_is_live():
    events = generate_stream(30)
    assert is_live(build_history(events), EVENT_CLOCK)
    assert not is_live(build_history(events), Settings())
    assert not is_live(
        build_history([{**event, "time": STREAM_START} for event in events]), EVENT_CLOCK
    )


def test_trainer_service_publishes_a_model_and_recommender_takes_over_without_it(redis_url, prefix):
    with Stack(redis=redis_url, prefix=prefix, now="events", auto_tune=False) as stack:
        trainer, client = stack.add_replica("trainer"), stack.recommender.client
        stack.ingest.client.send(generate_stream(60), wait=True)

        def has_trainer():
            processes = client.call("GET", "/v1/status")["processes"]
            return "trainer" in [process["service"] for process in processes]

        wait_until(has_trainer, "the trainer")
        fit = client.tune().fits["feed"]
        assert (fit.protocol, fit.adopted) == ("replay", True) and fit.after > fit.before
        assert 'rensou_tunings_total{outcome="adopted"} 1.0' in trainer.http.get("/metrics").text

        stack.remove_replica(trainer)
        result = client.tune()
        assert result.version == 2 and not result.fits["feed"].adopted
        assert result.fits["feed"].before == fit.after
