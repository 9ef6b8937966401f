import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rensou.text.extract import MAX_TEXT_CHARACTERS, extract_main_text

ENGLISH = [
    f"In week {n} the starter rose faster, so we fed it less flour & water." for n in range(8)
]
JAPANESE = [
    f"{n}週目は酵母の発酵が早く進んだので、小麦粉と水の量を減らして様子を見た。" for n in range(8)
]


@pytest.mark.parametrize("paragraphs", [ENGLISH, JAPANESE])
def test_extraction_keeps_only_the_article(paragraphs):
    page = f"""<?xml version="1.0" encoding="Shift_JIS"?><html><meta charset="Shift_JIS">
    <title> Bread\n&amp; パン </title><script>track()</script>
    <nav><a href="/">Home</a> <a href="/shop">Shop</a></nav>
    <article>{"".join(f"<p>{text}</p>" for text in paragraphs)}</article>
    <div id="comments"><p>First!</p></div><footer>All rights reserved</footer>"""
    assert extract_main_text(page) == ("Bread & パン", "\n".join(paragraphs))


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("", ("", "")),
        ("plain words", ("", "plain words")),
        ("<p>a &lt;b&gt; tag</p>", ("", "a <b> tag")),
        ("<title>Only a title</title>", ("Only a title", "")),
    ],
)
def test_html_fragment_gives_title_and_text(html, expected):
    assert extract_main_text(html) == expected


def test_heading_is_fallback_title():
    assert extract_main_text("<h1>Rye <em>bread</em></h1><p>Dense.</p>").title == "Rye bread"


@pytest.mark.parametrize(
    "make_suffix",
    [
        lambda: "<div>" * 1_000_000,
        lambda: "<p>more words</p>" * 300_000,
        lambda: "<p " + " ".join(f"a{i}=1" for i in range(500_000)) + ">",
        lambda: "word " * 1_000_000,
        lambda: "<svg>" + "<b>" * 700_000 + "</i>" * 700_000,
        lambda: "<b>" * 7000 + "<body>" * 800_000,
    ],
    ids=["deep", "wide", "attributes", "text", "end tags", "start tags"],
)
def test_huge_page_is_truncated(make_suffix):
    text = extract_main_text(f"<article><p>{' '.join(ENGLISH)}</p>{make_suffix()}").text
    assert text.startswith(ENGLISH[0])
    assert len(text) < 1.1 * MAX_TEXT_CHARACTERS


@pytest.mark.parametrize("gap", [" ", "\u3000", "\x01 ", "<svg></svg> "])
def test_long_whitespace_run_is_collapsed(gap):
    assert extract_main_text(f"<p>first{gap * 400_000}last").text.split() == ["first", "last"]


def test_extraction_stops_at_many_unmatched_tags_in_deep_tree():
    html = "<p>before</p><svg>" + "<b>" * 60_000 + "</i>" * 60_000 + "</svg><p>after</p>"
    assert extract_main_text(html).text == "before"


def test_deeply_nested_text_is_kept():
    assert "needle" in extract_main_text("<font>" * 1000 + "needle").text


FRAGMENTS = ["<p>", "</p>", "<table>", "<td>", "<a href='", ">", "<!--", "<svg>", "<o:p>", "&#1;"]
FRAGMENTS += [
    "<title>",
    "</html>",
    "<frameset>",
    "<li>",
    "\x00",
    "\x0b",
    "\ud800",
    "\uffff",
    "text ",
]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(FRAGMENTS)))
def test_malformed_markup_gives_encodable_text(fragments):
    title, text = extract_main_text("".join(fragments))
    assert b"\x00" not in (title + text).encode()
