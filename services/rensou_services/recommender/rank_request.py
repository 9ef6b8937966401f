"""The body of `/v1/rank`, parsed and tokenised. Subprocesses import this, so it avoids numba."""

from typing import Annotated, NamedTuple

import msgspec

from rensou.events.wire import Text
from rensou.text.sentences import MAX_WORDS
from rensou.text.transient import TransientTexts, tokenize_transient
from rensou.titles import normalize_title
from rensou.urls import ParsedUrl, extract_host, parse_url
from rensou.web.decoding import decode_json

MAX_CANDIDATES = 1000
MAX_REQUEST_WORDS = 150_000
"""Divided equally among the candidates. It bounds how long scoring holds the view's lock."""


class Candidate(msgspec.Struct):
    url: str
    title: Text | None = None
    text: Text | None = None


class RankBody(msgspec.Struct):
    pages: Annotated[list[Candidate], msgspec.Meta(max_length=MAX_CANDIDATES)]
    user: str | int | None = None
    tag: str | int | None = None
    method: str = "blend"


class _UserField(msgspec.Struct):
    user: str | int | None = None


class ParsedCandidate(NamedTuple):
    address: ParsedUrl
    host: str
    title: str | None


class ParsedRank(NamedTuple):
    tag: str | int | None
    method: str
    candidates: list[ParsedCandidate]
    """Each page once."""
    texts: TransientTexts


def parse_rank_user(body: bytes) -> str | int | None:
    return decode_json(body, _UserField).user


def parse_rank_body(body: bytes) -> ParsedRank:
    request = decode_json(body, RankBody)
    unique: dict[int, tuple[ParsedCandidate, str]] = {}
    for index, page in enumerate(request.pages):
        address = parse_url(page.url, f"pages[{index}].url")
        title = normalize_title(page.title or "") or None
        candidate = ParsedCandidate(address, extract_host(address.url), title)
        unique.setdefault(address.page, (candidate, page.text or ""))
    max_words = min(MAX_WORDS, MAX_REQUEST_WORDS // max(len(unique), 1))
    texts = [(candidate.title or "", text) for candidate, text in unique.values()]
    candidates = [candidate for candidate, _ in unique.values()]
    return ParsedRank(request.tag, request.method, candidates, tokenize_transient(texts, max_words))
