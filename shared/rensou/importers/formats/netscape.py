"""Reads Netscape bookmark HTML.

Browsers, Delicious, Pinboard, Shaarli, linkding, Hatena and Raindrop write it. `<DT><H3>` names the
folder that the next `<DL>` contains, `<DT><A>` is a bookmark, and `<DD>` is a note on the preceding
folder or bookmark.
"""

import re
from collections.abc import Iterator

from rensou.importers.base import Format, Row
from rensou.importers.fields import build_row_from_record
from rensou.importers.html_stream import Token, read_tokens
from rensou.importers.source import Source, build_truncation_error, check_depth

_ROOT_FOLDER_ATTRIBUTES = frozenset({"personal_toolbar_folder", "unfiled_bookmarks_folder"})
_ATTRIBUTES = ("href", "add_date", "tags", "private", "description")
_BOUNDARY_TAGS = frozenset({"dt", "dl", "/dl", "h3", "/html"})
_NOTE_DELIMITERS = re.compile(r"\[/?linkding-notes\]")


def _matches_format(source: Source) -> bool:
    signature = r"<!doctype\s+netscape-bookmark|<dt>\s*<(?:a|h3)\s[^<>]*add_date"
    return source.head.startswith("<") and bool(re.search(signature, source.head, re.IGNORECASE))


def _read_rows(source: Source) -> Iterator[Row]:
    folders: list[str] = []
    heading, in_html, is_empty = "", False, True
    for entry in _group_tokens(source):
        tag, attributes, text = entry[0]
        in_html = tag != "/html" and (in_html or any(token[0] == "html" for token in entry))
        if tag == "h3":
            heading = "" if attributes.keys() & _ROOT_FOLDER_ATTRIBUTES else text
        elif tag == "dl":
            folders.append(heading)
            heading, is_empty = "", False
            check_depth(len(folders) - 1)
        elif tag == "/dl":
            del folders[-1:]
        elif tag == "a":
            heading, is_empty = "", False
            yield _build_bookmark_row(entry, tuple(filter(None, folders)), source)
    if tag == "a" and not any(token[0] == "/a" for token in entry):
        raise build_truncation_error("inside a bookmark")
    if folders or in_html or is_empty or tag in ("dt", "h3"):
        raise build_truncation_error("before the list of bookmarks is closed")


def _group_tokens(source: Source) -> Iterator[list[Token]]:
    """Yield groups of tokens, each of which starts with a boundary tag or a bookmark.

    A link inside a note does not start a group.
    """
    entry: list[Token] = []
    in_note = False
    for token in read_tokens(source):
        tag = token[0]
        starts_bookmark = tag == "a" and (not in_note or "add_date" in token[1])
        if entry and (tag in _BOUNDARY_TAGS or starts_bookmark):
            yield entry
            source.end_record()
            entry, in_note = [], False
        in_note = in_note or tag == "dd"
        entry.append(token)
    yield entry


def _build_bookmark_row(entry: list[Token], folders: tuple[str, ...], source: Source) -> Row:
    attributes = entry[0][1]
    row = build_row_from_record({name: attributes.get(name, "") for name in _ATTRIBUTES}, source)
    title_end = next((i for i, token in enumerate(entry) if token[0] in ("/a", "dd")), len(entry))
    row.title = "".join(text for _, _, text in entry[:title_end])
    note = "".join("\n" * (tag in ("br", "p", "li")) + text for tag, _, text in entry[title_end:])
    row.text = _NOTE_DELIMITERS.sub("\n", f"{row.text}\n{note.strip()}").strip()
    row.folders = folders
    return row


FORMAT = Format("bookmark HTML", _matches_format, _read_rows)
