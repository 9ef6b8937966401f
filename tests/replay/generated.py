"""Hypothesis strategies for events with unusual URLs, hosts, tags, users, titles and times."""

from hypothesis import strategies as st

from rensou.times import parse_time
from tests.servers.serve import NOW

NOW_SECONDS = parse_time(NOW)

# Characters that normalisation changes, expands or removes, and separators of every kind.
_CHARACTERS = (
    "aB0 .,-_*/\\:;@?#&=%+\"'<>[]{}\t\n\x00\x1b\x7f\xa0\xadßİǰΐᾈﬃ㌀ﷺ語あ。．Ａｶﾞ\u0301\u200d\u202e🍜"
)


def join_parts(parts, max_size):
    return st.lists(parts, max_size=max_size).map("".join)


def repeat_text(texts, *counts):
    """Return a strategy that usually keeps a text, and sometimes repeats it to approach a limit."""
    return st.builds(str.__mul__, texts, st.sampled_from([1] * 12 + list(counts)))


texts = st.text(_CHARACTERS, max_size=5) | st.text(max_size=3)
_host_labels = st.sampled_from(
    [
        "www.",
        "a.",
        "B.",
        "語.",
        "xn--",
        "xn--r8jz45g.",
        "*.",
        ".",
        "。",
        "ß.",
        "%41.",
        "0x7f.",
        "1.",
    ]
)
hosts = st.builds(
    "{}{}{}".format,
    repeat_text(join_parts(_host_labels, 3), 300, 900, 2000),
    st.sampled_from(["example", "e.example", "1", "[::1]", "ｅxample"]),
    st.sampled_from(["", "", ".", "..", ":443", ".:8443", "/"]),
)
_url_parts = st.sampled_from(
    [
        "/",
        "a",
        "/..",
        "/.",
        "%2e",
        "%61",
        "%e8",
        "?",
        "&",
        "utm_source=x",
        "token=1",
        "#",
        "#/",
        "!",
    ]
)
unusual_urls = st.builds(
    "{}{}{}{}".format,
    st.sampled_from(["https://", "http://", " HTTPS://", "https:", "https:\\\\", "https:///"]),
    st.sampled_from(["", "", "u:p@", "@", "語:@"]),
    hosts,
    repeat_text(join_parts(_url_parts | texts, 5), 300, 900, 2700).map("/{}".format),
)
# The set is small, so that several events update the same record.
common_urls = st.sampled_from(
    ["https://e.example/a", "http://www.e.example/a/?utm_source=x", "https://a.e.example/b#c"]
)
urls = common_urls | unusual_urls
users = st.sampled_from(["a", "b", "c", 42]) | st.sampled_from("ab") | repeat_text(texts, 50, 256)
tags = st.sampled_from(["t", "T", ".private", 7]) | repeat_text(texts, 14, 64, 90, 256)
times = st.one_of(
    st.integers(0, 4),
    st.sampled_from([NOW, NOW_SECONDS + 1, NOW_SECONDS + 9 * 3600, "0001-01-01T00:00:00Z"]),
    st.sampled_from(["20220825", "25.8.2022", "9999-12-31T23:59:59Z", 1e-7, 2**63]),
    st.floats(0, 2e15),
    st.datetimes().map(lambda value: value.isoformat()),
)
_words = st.sampled_from(["alpha ", "beta. ", "京都の温泉。", " ", "\n", "x" * 41])
prose = repeat_text(join_parts(_words | texts, 5), 400)
content = {
    "title": prose,
    "text": prose,
    "words": prose,
    "html": st.builds("<title>{}</title><p>{}".format, prose, prose),
}


def build_events(event_type, required, optional=None):
    fields = {"type": st.sampled_from(event_type.split()), **required}
    return st.fixed_dictionaries(fields, optional={"time": times, **(optional or {})})


_subject = {"user": users, "url": urls}
_bookmarks = build_events(
    "bookmark", _subject, {**content, "private": st.booleans(), "tags": st.lists(tags, max_size=3)}
)
events = st.one_of(
    _bookmarks,
    build_events("bookmark", {"user": st.sampled_from("abc"), "url": common_urls}, content),
    build_events("text", _subject, {**content, "private": st.booleans()}),
    build_events("view", _subject, content),
    build_events("page", {"url": urls}, content),
    build_events("unbookmark unbookmark dismiss", _subject),
    st.one_of(
        build_events("block unblock", {"url": urls}),
        build_events("block unblock", {"host": hosts}),
        build_events("block unblock forget unforget", {"user": users}),
    ),
)
