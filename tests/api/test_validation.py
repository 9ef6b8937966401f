"""Limits apply after normalisation, and all variants of a date or a host are equivalent."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rensou.errors import InvalidError
from rensou.events.parsing import parse_events
from rensou.events.validation import Arrival
from rensou.importers.dates import parse_date
from rensou.json_depth import MAX_JSON_DEPTH, check_json_depth
from rensou.times import format_time, parse_time
from tests.reference.events import (
    NOW,
    list_urls,
    make_bookmark_event,
    make_page_event,
    make_view_event,
    parse_valid_events,
)

URL = "https://validation.example/a"


def get_error(event, is_operator=True):
    line = event if isinstance(event, bytes) else json.dumps(event).encode()
    events, rejections = parse_events([line], Arrival.from_timestamp(NOW, is_operator=is_operator))
    assert events == []
    return rejections[0].error


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (make_view_event("a", "https://u:p@" + "語." * 2000 + "example/"), "url: "),
        (make_view_event("a", "https://" + "語." * 1500 + "example/"), "url: longer than 8192"),
        (make_bookmark_event("a", "https://n:p@e.example/" + "語" * 1000), "url: longer than 8192"),
        (make_bookmark_event("a", URL, "㌀" * 90), "tags: a tag is longer than 256"),
        (
            make_bookmark_event("a", URL, time="01/02/2024"),
            "time: '01/02/2024' may start with the day",
        ),
        (
            make_page_event(URL, private=True),
            "private: a page is offered to every user, and an audience",
        ),
        (make_page_event(URL, Private=True), "Private: unknown field; did you mean private?"),
        ({"type": "unbookmark", "user": "a"}, "url: is required"),
        (
            {"type": "block", "host": "blogs.example/spammer"},
            "host: expected a host name with no path",
        ),
        ({"type": "block", "host": "https://blogs.example/?user=1"}, "host: expected a host name"),
        ({"type": "block", "host": "blogs.example:8443"}, "host: expected a host name"),
        ({"type": "block", "host": "spam*.example"}, "host: expected a complete name"),
        (b'{"type":"view","x":' + b"[" * 300 + b"]" * 300 + b"}", "event: the JSON is nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_event_is_rejected(event, expected):
    assert get_error(event).startswith(expected)


def test_old_limits_and_arrival_stamps_are_operator_only():
    line = json.dumps(make_bookmark_event("a", URL, format=1, arrival_stamp=7)).encode()
    stamps = [
        parse_events([line], Arrival.from_timestamp(NOW, is_operator=is_operator))[0][0].arrival
        for is_operator in (True, False)
    ]
    assert stamps[0] == 7 and stamps[1] > NOW * 10**6
    assert get_error(
        make_bookmark_event("a", URL, "㌀" * 90, format=1), is_operator=False
    ).startswith("tags: ")


@pytest.mark.parametrize(
    "date_text",
    ["20220825", "20220825000000", "2022/8/25", "25.08.2022", "8/25/22", "44798", "25 Aug 2022"],
)
def test_events_and_importers_parse_dates_identically(date_text):
    (event,) = parse_valid_events([make_bookmark_event("a", URL, time=date_text)])
    assert format_time(event.time) == "2022-08-25T00:00:00Z"
    assert parse_date(date_text, "mdy" if date_text.startswith("8") else "dmy") == event.time


def test_json_number_is_parsed_as_unix_time():
    assert parse_time(20220825) == 20220825


def test_control_codes_are_removed_from_a_title():
    title = "a\x00b \x1b[31mred\x1b[0m \x1b]0;window\x07\x9b2J\u202eend\tof\nline"
    assert parse_valid_events([make_page_event(URL, title=title)])[0].title == "ab red end of line"


def measure_depth(value):
    children = value.values() if isinstance(value, dict) else value
    is_container = isinstance(value, dict | list)
    return 1 + max(map(measure_depth, children), default=0) if is_container else 0


json_strings = st.text('[]{}"\\a', max_size=5)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.recursive(
        json_strings, lambda inner: st.lists(inner) | st.dictionaries(json_strings, inner)
    ),
    st.integers(MAX_JSON_DEPTH - 5, MAX_JSON_DEPTH),
)
def test_json_depth_matches_a_recursive_reference(value, wrapper_count):
    data = b"[" * wrapper_count + json.dumps(value).encode() + b"]" * wrapper_count
    if wrapper_count + measure_depth(value) > MAX_JSON_DEPTH:
        with pytest.raises(InvalidError, match="nested too deeply"):
            check_json_depth(data, "body")
    else:
        check_json_depth(data, "body")


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("*.junk.example", "https://a.junk.example/"),
        (".dot.example", "https://dot.example/a"),
        ("spam.example", "https://spam.example.:8443/b"),
        ("HTTPS://WWW.Upper.example./", "https://www.www.upper.example/c"),
    ],
)
def test_host_block_covers_every_host_variant(server, host, url):
    server.send_valid_events(make_bookmark_event("blocked host", url, f"on {host}"))
    assert len(list_urls(server.get_items("/v1/recommendations", tag=f"on {host}"))) == 1
    server.send_valid_events({"type": "block", "host": host})
    assert server.get_items("/v1/recommendations", tag=f"on {host}") == []


def test_import_reads_tags_after_plaintext_element_in_note(server, tmp_path):
    (file := tmp_path / "bookmarks.html").write_text(
        "<!DOCTYPE NETSCAPE-Bookmark-file-1><DL>"
        f'<DT><A HREF="{URL}/1" TAGS="first">One</A><DD>Never use <PlainText> in HTML'
        f'<DT><A HREF="{URL}/2" TAGS="second">Two</A></DL>'
    )
    server.run("import", file, "--user", "plaintext", check=True)
    assert [item["tag"] for item in server.get_items("/v1/tags", user="plaintext")] == [
        "first",
        "second",
    ]
