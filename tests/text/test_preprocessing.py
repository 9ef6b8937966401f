"""An event gives the same records whether ingest or the usermodel worker tokenises it."""

import asyncio
import copy
import json
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rensou.backends import Backends
from rensou.events.parsing import Arrival, parse_events
from rensou.events.validated import decode_log_record, encode_log_records
from rensou.log import Record, Topic
from rensou.process_pool import ProcessPool
from rensou.settings import Settings
from rensou.store.records import TextPart, TextRecord, Visit
from rensou.text import content, preprocessing
from rensou.text.content import normalize_words, tokenize_text
from rensou.text.preprocessing import preprocess_events
from rensou_services.collector.publisher import EventPublisher
from rensou_services.ingest import relay
from rensou_services.usermodel.fold import TextFold
from tests.servers.process import wait_until

ARTICLE = "<title>Rye\x1b[31m bread</title><p>The starter rose. 酵母の発酵が進んだ。</p>"
LONG_TEXT = " ".join(f"word{number}." for number in range(60_000))
CONTENTS = {
    "html": {"html": ARTICLE},
    "html and title": {"html": ARTICLE, "title": "Given"},
    "html with only a title": {"html": "<title>Alone</title>"},
    "html with no text": {"html": "<br>"},
    "html with only stop words": {"html": "<p>the and of</p>"},
    "html and text": {"html": ARTICLE, "text": "otters float"},
    "html, text and words": {"html": ARTICLE, "text": LONG_TEXT, "words": "otter"},
    "long text": {"text": LONG_TEXT},
    "white space": {"text": " " * 200_000},
    "long words": {"words": LONG_TEXT.replace(". ", "\n")},
    "one long word": {"words": "x" * 900_000},
}


def parse_event(event_type="view", **fields):
    wire_event = {"type": event_type, "user": "aoi", "url": "https://a.example/", **fields}
    (event,), _ = parse_events(
        [json.dumps(wire_event, ensure_ascii=False).encode()], Arrival.from_timestamp(1e9)
    )
    return event


def fold_events(*events):
    fold, records = TextFold(), {}
    for event in events:
        fold.apply_event(event, fold.get_fields(event), records)
    return records


def get_passages(event):
    return {
        record.part: record
        for record in fold_events(event).values()
        if isinstance(record, TextRecord)
    }


@pytest.mark.parametrize("name", CONTENTS)
def test_records_are_equal_with_and_without_preprocessing(name):
    earlier, raw = parse_event(title="Old", text="old body"), parse_event(**CONTENTS[name])
    processed = copy.copy(raw)
    asyncio.run(preprocess_events([processed]))
    assert processed.html is None
    assert len(processed.text or processed.words or "") <= preprocessing.MAX_RAW_EVENT_LENGTH
    assert fold_events(earlier, processed) == fold_events(earlier, raw)


@pytest.mark.parametrize("is_bulk", [False, True])
def test_only_bulk_load_logs_large_batches_untokenized(is_bulk):
    events = [parse_event(text=text) for text in ("otter " * 1000, "otter " * 1000, LONG_TEXT)]
    asyncio.run(preprocess_events(events, is_bulk))
    assert [event.words is None for event in events] == [is_bulk, is_bulk, False]


def test_whitespace_text_removes_stored_text():
    assert get_passages(parse_event(text=" "))[TextPart.BODY].words == ""


def test_limits_apply_to_html_title_and_words():
    title = get_passages(parse_event(html=f"<title>{'ab ' * 55_000}</title>"))[TextPart.TITLE]
    assert len(title.raw) == 1000
    body = get_passages(parse_event(words=f"a\x00b {'x' * 900_000} \x1b[31mred"))[TextPart.BODY]
    assert body.words == "ab red"


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.text() | st.sampled_from(["\x1b[", "\x1b]", "\n", " ", "a" * 40, "語の発酵"])))
def test_word_normalization_is_idempotent(fragments):
    text = "".join(fragments)
    for words in (normalize_words(text), tokenize_text(text)):
        assert normalize_words(words) == words


def test_largest_event_fits_in_default_kafka_record():
    letter = "\U00010428"
    event = parse_event(
        "bookmark",
        user=letter * 256,
        title=letter * 1000,
        tags=[f"{number:03}{letter * 253}" for number in range(200)],
        words=f"{letter * 40}\n" * 20_000,
        html="x" * 2_000_000,
    )
    asyncio.run(preprocess_events([event]))
    ((_, record),) = encode_log_records([event], 1, 0.0)
    assert 500_000 < len(record) < 600_000


def test_timeout_drops_content_of_slow_page_only(monkeypatch):
    monkeypatch.setattr(preprocessing, "POOL", ProcessPool(1, cpu_timeout=0.2, idle_timeout=1))
    monkeypatch.setattr(preprocessing, "_JOB_COST", 10**9)
    slow = parse_event(html="<svg>" + "<b></b>" * 700_000 + "</svg>lost", title="Kept")
    other = parse_event(text="otters " * 2000)
    asyncio.run(preprocess_events([slow, other]))
    assert (slow.html, slow.words, slow.title) == (None, None, "Kept")
    assert other.words.startswith("otters")


def test_collector_and_relay_log_words_instead_of_html(redis_url, prefix):
    page = {"type": "page", "url": "https://a.example/", "html": "<title>A</title><p>Otters</p>"}
    with closing(Backends(Settings(redis=redis_url, prefix=prefix, partitions=1))) as backends:
        backends.ensure_layout()
        asyncio.run(EventPublisher(backends, "feed").publish_events([page]))
        with closing(backends.log.create_reader(Topic.LOG, "usermodel")) as reader:
            (record,) = wait_until(lambda: reader.poll(0.1), "the record")[0]
        _, events = decode_log_record(record.value)
        relay._forward_records(
            backends, events.extend, {0: [Record(0, 1.0, json.dumps(page).encode())]}
        )
    assert [(event.html, event.words, event.html_title) for event in events] == [
        (None, "otters", "A")
    ] * 2


def test_extraction_error_keeps_view_event(monkeypatch):
    monkeypatch.setattr(content, "extract_main_text", lambda html: 1 / 0)
    assert [type(record) for record in fold_events(parse_event(html=ARTICLE)).values()] == [Visit]
