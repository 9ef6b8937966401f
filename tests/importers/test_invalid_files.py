import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rensou.errors import InvalidError, RensouError, TooLargeError
from rensou.importers.json_stream import read_records
from rensou.importers.source import MAX_RECORD_LENGTH, Source

SAMPLES = {p.name: p.read_bytes() for p in sorted((Path(__file__).parent / "samples").iterdir())}
NETSCAPE = "<!DOCTYPE NETSCAPE-Bookmark-file-1><DL>"
DETERMINISTIC = settings(
    derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


@pytest.mark.parametrize(
    ("content", "message_pattern"),
    [
        ("", "empty"),
        ("Dear diary", "unknown format"),
        ("name,address book\na,b\n", "`url` column"),
        ('<html><dl><dt><a href="https://example.com/">A web page</a></dl></html>', "unknown"),
        (b"PK\x03\x04....", "ZIP"),
        (b"mozLz40\0....", "Firefox"),
        ("url,title\nhttps://example.com/,パン\n".encode("cp932"), "not utf-8.*--encoding"),
        ("url,title\nhttps://example.com/,Tea, green\n", "line 2 has 3 fields"),
        ('url,title\nhttps://example.com/1,"Tea\nhttps://example.com/2,"Rye"\n', "line 2.*quote"),
        ('url,title\nhttps://example.com/,"Tea', "truncated.*line 2"),
        ("url,title,time\nhttps://example.com/,Te", "truncated.*line 2"),
        ("url,URL\n", "two columns"),
        ('[{"url": "https://example.com/",}]', "JSON is malformed: invalid object key"),
        ('[{"url": "https://example.com/", "private": tr', "truncated.*inside the JSON"),
        ('[{"url": "https://example.com/"}]1', "data follows its end"),
        ('[{"url": "\\udc00"}]', "not valid Unicode"),
        ("url,title\nhttps://example.com/,パン".encode()[:-1], "truncated.*inside a character"),
        ('{"type": "view", "url": "https://example.com/"}\n' * 2, "rensou replay"),
        ("<opml>\n<body></opml>", "mismatched tag: line 2"),
        ('<!DOCTYPE rss [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><rss>&b;</rss>', "entities"),
        ('<!DOCTYPE opml [<!ENTITY a SYSTEM "other.xml">]><opml>&a;</opml>', "entities"),
    ],
)
def test_invalid_file_error_states_the_cause(import_files, content, message_pattern):
    with pytest.raises(InvalidError, match=message_pattern):
        import_files(content)


@pytest.mark.parametrize(
    ("file_prefix", "repeated", "message_pattern"),
    [
        ('[{"url": ', "[", "nested"),
        ('{"roots": ', '{"children": [', "nested"),
        ("<opml>", "<outline>", "nested"),
        ("<rss>", "<item>", "nested"),
        (NETSCAPE, "<DT><H3>a</H3><DL>", "folders are nested"),
        ('[{"url": "', "a", "longer than"),
        ('<posts><post href="', "a", "longer than"),
        (f'{NETSCAPE}<DT><A HREF="', "a", "longer than"),
        (f"{NETSCAPE}<DT><A>a</A><DD>", "a", "longer than"),
        ("url\n", "a", "longer than"),
        ('url\n"', "a" * 99 + "\n", "longer than"),
    ],
)
def test_file_over_a_limit_is_rejected(import_files, file_prefix, repeated, message_pattern):
    with pytest.raises(TooLargeError, match=message_pattern):
        import_files(file_prefix + repeated * (2 * MAX_RECORD_LENGTH // len(repeated)))


@pytest.mark.parametrize("name", [name for name in SAMPLES if not name.endswith(".csv")])
def test_truncated_file_is_rejected_or_loses_nothing(import_files, name):
    """CSV is excluded, since a table that is truncated between two rows is a valid table."""
    expected = import_files(SAMPLES[name])
    for size in range(1, len(SAMPLES[name])):
        try:
            assert import_files(SAMPLES[name][:size]) == expected
        except InvalidError as error:
            assert "truncated" in str(error)


FRAGMENTS = (
    rb'" < > & { } [ ] , : null 1e999 -1 \ud800 \u0000 <![ <!-- &#0; &#99999999999; <DL> </DL>'
)
EDITS = st.tuples(
    st.integers(0, 1200),
    st.integers(0, 20),
    st.sampled_from(FRAGMENTS.split()) | st.binary(max_size=4),
)


def assert_imported_or_rejected(import_files, content):
    try:
        events, _ = import_files(content)
    except RensouError as error:
        assert str(error).isprintable()
    else:
        json.dumps(events, allow_nan=False, ensure_ascii=False).encode()


@settings(DETERMINISTIC, max_examples=1500)
@given(name=st.sampled_from(list(SAMPLES)), edits=st.lists(EDITS, min_size=1, max_size=3))
def test_corrupted_file_is_imported_or_rejected(import_files, name, edits):
    data = SAMPLES[name]
    for offset, length, fragment in edits:
        offset %= len(data)
        data = data[:offset] + fragment + data[offset + length :]
    assert_imported_or_rejected(import_files, data)


KEYS = "roots children type url uri href description tags time date_added annos history time_usec"
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**62), 2**62)
    | st.text(max_size=5)
    | st.sampled_from(["folder", "text/x-moz-place", "https://example.com/", "9" * 400]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=5)
    ),
)


@settings(DETERMINISTIC, max_examples=300)
@given(value=VALUES)
def test_arbitrary_json_is_imported_or_rejected(import_files, value):
    assert_imported_or_rejected(import_files, json.dumps(value))


@settings(DETERMINISTIC, max_examples=150)
@given(items=st.lists(VALUES, max_size=4))
def test_streamed_json_equals_json_parsed_at_once(tmp_path, items):
    path = tmp_path / "file"
    objects = [item for item in items if isinstance(item, dict)]
    for document in (items, {"before": items, "history": items, "after": {"history": items}}):
        path.write_text(json.dumps(document))
        assert list(read_records(Source(path), "history")) == objects
    assert list(read_records(Source(path))) == [document]
