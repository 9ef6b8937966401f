"""Tests of the file formats. Each bookmark sample contains the same two bookmarks."""

import json
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parent / "samples"

# For each sample, whether its format has notes, and whether it has privacy flags.
BOOKMARK_SAMPLES = {
    "browser.html": (False, False),
    "service.html": (True, True),
    "pocket.html": (False, False),
    "chrome.json": (False, False),
    "firefox.json": (True, False),
    "pinboard.json": (True, True),
    "pinboard.xml": (True, True),
    "delicious.json": (True, True),
    "pocket.csv": (False, False),
    "raindrop.csv": (True, False),
    "instapaper.csv": (True, False),
    "table.csv": (True, True),
    "hatena.xml": (True, False),
    "rss.xml": (True, False),
}


@pytest.mark.parametrize("public", [False, True])
@pytest.mark.parametrize("name", BOOKMARK_SAMPLES)
def test_bookmark_sample_gives_expected_events(import_files, name, public):
    has_notes, has_privacy_flags = BOOKMARK_SAMPLES[name]
    events, summary = import_files(SAMPLES / name, public=public)
    common_fields = {"type": "bookmark", "user": "me"}
    bread = {
        "url": "https://example.com/bread?a=1&region=eu",
        "title": "Rye & ライ麦",
        "tags": ["cooking", "パン"],
        "time": 1_500_000_000,
        "private": not (has_privacy_flags or public),
    } | ({"text": "Soak it overnight."} if has_notes else {})
    tea = {
        "url": "https://example.org/tea",
        "title": "Tea",
        "tags": [],
        "time": 1_600_000_000,
        "private": has_privacy_flags or not public,
    }
    assert events == [common_fields | bread, common_fields | tea]
    assert summary.private == bread["private"] + tea["private"] == 2 - summary.public
    assert not summary.warnings


@pytest.mark.parametrize("name", sorted(path.name for path in SAMPLES.iterdir()))
@pytest.mark.parametrize(
    "encode_text",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: f"\n\n{text}\n\n".encode(),
        lambda text: text.rstrip().encode(),
    ],
    ids=["BOM", "UTF-16", "CRLF", "CR", "blank lines", "no last newline"],
)
def test_bom_and_line_endings_do_not_change_result(import_files, name, encode_text):
    assert import_files(encode_text((SAMPLES / name).read_text("utf-8"))) == import_files(
        SAMPLES / name
    )


@pytest.mark.parametrize("name", ["browser.html", "pinboard.xml", "hatena.xml", "feeds.opml"])
def test_declared_shift_jis_is_decoded(import_files, name):
    text = (SAMPLES / name).read_text("utf-8").replace("UTF-8", "Shift_JIS")
    assert import_files(text.encode("shift_jis")) == import_files(SAMPLES / name)


def test_encoding_option_is_applied(import_files):
    data = (SAMPLES / "table.csv").read_text("utf-8").encode("cp932")
    assert import_files(data, encoding="shift_jis") == import_files(SAMPLES / "table.csv")


def test_meta_tag_in_csv_field_is_not_an_encoding_declaration(import_files):
    [event], _ = import_files("url,title\nhttps://example.com/,<meta charset=latin1> パン\n")
    assert event["title"] == "<meta charset=latin1> パン"


@pytest.mark.parametrize("name", ["pinboard.xml", "delicious.json"])
def test_export_owner_is_default_user(import_files, name):
    assert {event["user"] for event in import_files(SAMPLES / name, user="")[0]} == {"baker"}


def test_opml_gives_feeds_and_no_events(import_files):
    events, summary = import_files(SAMPLES / "feeds.opml", user="")
    assert events == []
    assert summary.feeds == [
        {"url": "https://example.com/feed.xml", "title": "パンの話"},
        {"url": "https://example.org/atom", "title": "Tea"},
    ]
    assert summary.skipped == {"outline with no feed address": 1}


def test_notes_may_contain_markup_and_links(import_files):
    events, _ = import_files(
        """<!DOCTYPE NETSCAPE-Bookmark-file-1><DL>
        <DT><A HREF="https://example.com/1">a < b</A>
        <DD>See <a href="https://example.com/other">this</a>.<br>Use <script> <![x
        <DT><A HREF="https://example.com/2">Two</A>
        <DD>About[linkding-notes]Mine[/linkding-notes]</DL>"""
    )
    assert [(event["title"], event["text"]) for event in events] == [
        ("a < b", "See this.\nUse  <![x"),
        ("Two", "About\nMine"),
    ]


@pytest.mark.parametrize("name", ["service.html", "pinboard.xml", "pinboard.json", "table.csv"])
def test_file_of_many_chunks_is_read_completely(import_files, name):
    lines = (SAMPLES / name).read_text("utf-8").splitlines(keepends=True)
    index = next(i for i, line in enumerate(lines) if "bread" in line)
    record = lines[index].lstrip("[")
    lines[index] += "".join(record.replace("bread", f"bread{i}") for i in range(2000))
    events, _ = import_files("".join(lines))
    assert [event["url"] for event in events[1:-1]] == [
        f"https://example.com/bread{i}?a=1&region=eu" for i in range(2000)
    ]
    assert {event["title"] for event in events[:-1]} == {"Rye & ライ麦"}


def test_feed_of_many_chunks_is_read_completely(import_files):
    items = (f"<item><link>https://example.com/{i}</link></item>\n" for i in range(3000))
    events, _ = import_files(f"<rss><channel>{''.join(items)}</channel></rss>")
    assert [event["url"] for event in events] == [f"https://example.com/{i}" for i in range(3000)]


def test_json_list_accepts_aliases_and_skips_invalid_items(import_files):
    events, summary = import_files(
        json.dumps([{"Link": "https://example.com/", "Tags": "a b"}, 3, [], {}])
    )
    assert [event["tags"] for event in events] == [["a", "b"]]
    assert summary.skipped == {"not a JSON object": 2, "url: missing": 1}
