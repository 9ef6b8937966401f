"""Extracts the title and the main text of a page, without its menus, comments and footers."""

import logging
import re
import warnings
from collections.abc import Mapping
from html import escape
from typing import NamedTuple

MAX_HTML_CHARACTERS = 5 * 2**20
MAX_TEXT_CHARACTERS = 200_000
MAX_ELEMENTS = 8000
MAX_DEPTH = 100
"""Deeper elements keep their text and lose their tags."""

_CHUNK_SIZE = 2**14
# For each tag, libxml2 may search its whole stack of open elements. This limits the sum of those
# depths; a real page of 100,000 tags at depth 30 uses a tenth of it.
_MAX_STACK_STEPS = 30_000_000
# trafilatura takes quadratic time on a run of whitespace, also one that is split by tags or by
# the control characters that it removes.
_WHITESPACE_RUN = re.compile(r"[\s\x00-\x1f\ufffe\uffff]{2,}")
_MAX_CONSECUTIVE_BLANKS = 32
_INVISIBLE_TAGS = frozenset({"script", "style", "svg", "template"})
# The attributes that trafilatura uses to distinguish content from boilerplate.
_CONTENT_ATTRIBUTES = ("id", "class", "role", "itemprop", "style", "hidden", "aria-hidden", "href")

# trafilatura logs a warning for every page without an article, which is not an error here.
logging.getLogger("trafilatura").setLevel(logging.ERROR)
# Its downloader, which Rensou does not use, imports an optional part of urllib3.
warnings.filterwarnings("ignore", "SOCKS support in urllib3")


class ExtractedText(NamedTuple):
    title: str
    text: str
    """A line for each paragraph."""


def extract_main_text(html: str) -> ExtractedText:
    """Return the title and the main text of `html`, a possibly malformed document or fragment.

    Input beyond the `MAX_*` limits of this module is ignored.
    """
    import trafilatura
    from lxml.etree import strip_elements
    from lxml.html import document_fromstring

    tree = document_fromstring(_truncate_html(html))
    title = tree.findtext(".//title") or tree.xpath("string(.//h1)")
    strip_elements(tree, "title", with_tail=False)
    text = trafilatura.extract(tree, favor_precision=True, include_comments=False)
    return ExtractedText(" ".join(title.split()), text or trafilatura.html2txt(tree))


def _truncate_html(html: str) -> str:
    """Return a copy of `html` within the limits.

    No tree is built, since building one can take quadratic time.
    """
    from lxml.etree import HTMLParser

    serializer = _BoundedSerializer()
    parser = HTMLParser(target=serializer, encoding="utf-8", huge_tree=True)  # type: ignore[call-overload]
    stack_steps = 0
    for start in range(0, min(len(html), MAX_HTML_CHARACTERS) + 1, _CHUNK_SIZE):
        chunk = html[start : start + _CHUNK_SIZE]
        stack_steps += serializer.depth * chunk.count("<")
        if stack_steps > _MAX_STACK_STEPS or serializer.is_full():
            break
        parser.feed(chunk.encode(errors="replace") or b" ")
    parser.close()
    return "".join(serializer.parts)


class _BoundedSerializer:
    """An lxml parser target that serialises the parser's events until it reaches a limit."""

    def __init__(self) -> None:
        self.parts = ["<html>"]
        self._element_count = self._character_count = self.depth = self._invisible_depth = (
            self._blank_count
        ) = 0

    def is_full(self) -> bool:
        return self._element_count >= MAX_ELEMENTS or self._character_count >= MAX_TEXT_CHARACTERS

    def start(self, tag: str, attrib: Mapping[str, str]) -> None:
        self.depth += 1
        self._invisible_depth += tag in _INVISIBLE_TAGS
        self._element_count += not self._invisible_depth
        if self._should_keep_tag(tag):
            attributes = (
                f' {name}="{escape(attrib[name][:300])}"'
                for name in _CONTENT_ATTRIBUTES
                if name in attrib
            )
            self.parts.append(f"<{tag}{''.join(attributes)}>")

    def end(self, tag: str) -> None:
        if tag != "br" and self._should_keep_tag(tag):
            self.parts.append(f"</{tag}>")
        elif self.depth > MAX_DEPTH:
            self.data(" ")
        self.depth -= 1
        self._invisible_depth -= tag in _INVISIBLE_TAGS

    def data(self, data: str) -> None:
        if self._invisible_depth or self.is_full():
            return
        data = _WHITESPACE_RUN.sub(lambda run: "\n" if "\n" in run[0] else " ", data)
        self._blank_count = self._blank_count + 1 if data.isspace() else 0
        if self._blank_count <= _MAX_CONSECUTIVE_BLANKS:
            self.parts.append(escape(data[: MAX_TEXT_CHARACTERS - self._character_count]))
            self._character_count += len(data.strip())

    def close(self) -> None:
        pass

    def _should_keep_tag(self, tag: str) -> bool:
        is_omitted = self._invisible_depth or self.depth > MAX_DEPTH or self.is_full()
        return not is_omitted and tag.replace("-", "").isalnum() and tag.isascii()
