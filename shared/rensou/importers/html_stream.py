"""A streaming tokeniser that yields the tags of an HTML export as they were written.

A tree builder would repair unclosed tags, which moves bookmarks between folders and hides
truncation.
"""

import re
from collections.abc import Iterator
from html.parser import HTMLParser

from rensou.importers.source import Source, build_truncation_error

Token = tuple[str, dict[str, str], str]
"""A tag name (`a`, or `/a` for the end tag), its attributes, and the text up to the next tag."""

# Browsers do not escape `&` in URLs, and `HTMLParser` would decode `&region=` as `®ion=`.
_BARE_AMPERSAND = re.compile(r"&(?!#\d{1,7};|#[xX][0-9a-fA-F]{1,6};|[A-Za-z]\w{0,31};)")
# Notes are often unescaped, so `<` is escaped unless it starts a well-formed tag or a comment.
# `HTMLParser` would treat the rest of the file as text after `<plaintext>`.
_BARE_BRACKET = re.compile(
    r"<(?!/?(?!(?i:plaintext)[\s/>])[A-Za-z][A-Za-z0-9]*[\s/>]|!--|!(?i:doctype)|\?xml)"
)


def read_tokens(source: Source) -> Iterator[Token]:
    """Yield the tokens of `source`. The caller must call `source.end_record` after each record."""
    parser = _Tokenizer()
    remainder = ""
    for chunk in source.read_chunks():
        # The patterns above look ahead, but never past a `>`.
        complete_text, bracket, remainder = (remainder + chunk).rpartition(">")
        parser.feed(
            _BARE_BRACKET.sub("&lt;", _BARE_AMPERSAND.sub("&amp;", complete_text + bracket))
        )
        yield from parser.tokens[:-1]
        del parser.tokens[:-1]
    if parser.rawdata.startswith("<") or re.search(r"</?(?:[A-Za-z]|\Z)", remainder):
        raise build_truncation_error("inside a tag or a comment")
    parser.feed(_BARE_AMPERSAND.sub("&amp;", remainder).replace("<", "&lt;") + "<end>")
    yield from parser.tokens[:-1]


class _Tokenizer(HTMLParser):
    # A `<script>` in a note must not turn the following bookmarks into raw text.
    CDATA_CONTENT_ELEMENTS = RCDATA_CONTENT_ELEMENTS = ()  # type: ignore[misc]

    def __init__(self) -> None:
        super().__init__()
        self.tokens: list[Token] = [("", {}, "")]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tokens.append((tag, {name: value or "" for name, value in attrs}, ""))

    def handle_endtag(self, tag: str) -> None:
        self.tokens.append((f"/{tag}", {}, ""))

    def handle_data(self, data: str) -> None:
        tag, attributes, text = self.tokens[-1]
        self.tokens[-1] = (tag, attributes, text + data)
