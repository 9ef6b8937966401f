"""Turns a request for recommendations into a response: exclusions, paging and metrics."""

import asyncio
import re
import struct
import time
from collections.abc import Callable
from functools import partial
from typing import Annotated, NamedTuple

import msgspec

from rensou import metrics
from rensou.errors import InvalidError
from rensou.kernels.arrays import as_ids
from rensou.ranking.methods import MethodName
from rensou.ranking.methods.base import Method
from rensou.ranking.methods.baselines import TrendingMethod
from rensou.ranking.query import Query
from rensou.responses import Items, Recommendation
from rensou.urls import MAX_URL_LENGTH, parse_url
from rensou.view.view import View
from rensou.web.fairness import run_in_parser_thread
from rensou.web.paging import MAX_LIMIT, decode_cursor, encode_cursor
from rensou_services.recommender.routes.parameters import parse_optional_tag, round_score
from rensou_services.recommender.service import RecommenderService

MAX_DEPTH = 5000
"""A cursor names every page returned so far, so that none is returned twice."""
MAX_EXCLUDED = 1000

_SHORT_HASH_MASK = 0xFFFFFFFF
"""The bits of a page's hash that a cursor holds."""
# Parsing this many characters of URLs takes up to a millisecond.
_INLINE_EXCLUDE_LENGTH = 2000
_MAX_INLINE_COUNT = 100
_MAX_TRENDING_HOURS = 24 * 366 * 100
_URL_SEPARATOR = re.compile(r",\s*(?=https?://)")

_Exclude = Annotated[list[str], msgspec.Meta(max_length=MAX_EXCLUDED, description="URLs to omit.")]
_Cursor = Annotated[str, msgspec.Meta(description="The `next` field of the previous page.")]


class ListRequest(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    user: str | int | None = None
    exclude: _Exclude | None = None
    limit: Annotated[int, msgspec.Meta(ge=1, le=MAX_LIMIT)] = 10
    cursor: _Cursor | None = None


class RecommendationsRequest(ListRequest, kw_only=True):
    tag: str | int | None = None
    method: MethodName = "blend"


class RelatedRequest(ListRequest, kw_only=True):
    url: str


class TrendingRequest(ListRequest, kw_only=True):
    hours: Annotated[float, msgspec.Meta(gt=0, le=_MAX_TRENDING_HOURS)] = 24


class _Result(NamedTuple):
    response: Items[Recommendation]
    page_hashes: list[int]
    query_kind: str


async def recommend_pages(
    service: RecommenderService, request: RecommendationsRequest, user: str | None
) -> Items[Recommendation]:
    tag, method = parse_optional_tag(request.tag), request.method
    is_fast = method == "blend" or (method == "clusters" and tag is not None)
    is_slow = not is_fast or service.is_large_cluster(user, tag)
    return await _build_response(
        service, request, user, method, lambda view: service.create_query(view, user, tag), is_slow
    )


async def find_related_pages(
    service: RecommenderService, request: RelatedRequest, user: str | None
) -> Items[Recommendation]:
    page_hash = parse_url(request.url).page
    return await _build_response(
        service, request, user, "blend", lambda view: Query.for_page(view, user, page_hash)
    )


async def find_trending_pages(
    service: RecommenderService, request: TrendingRequest, user: str | None
) -> Items[Recommendation]:
    create_query, method = partial(service.create_query, user=user), TrendingMethod(request.hours)
    return await _build_response(service, request, user, "trending", create_query, True, method)


async def _build_response(
    service: RecommenderService,
    request: ListRequest,
    user: str | None,
    method_name: MethodName,
    create_query: Callable[[View], Query],
    is_slow: bool = False,
    method: Method | None = None,
) -> Items[Recommendation]:
    start_time, method = time.perf_counter(), method or service.models.methods[method_name]
    returned = _decode_page_cursor(request.cursor) if request.cursor else []
    exclude, limit = request.exclude or [], request.limit
    if sum(map(len, exclude)) > _INLINE_EXCLUDE_LENGTH:
        excluded = await run_in_parser_thread(user or "", _parse_excluded_urls, exclude)
    else:
        excluded = _parse_excluded_urls(exclude)
    skipped = {*returned, *(page_hash & _SHORT_HASH_MASK for page_hash in excluded)}
    count = limit + len(skipped) + 1

    def rank_pages(view: View) -> _Result:
        query = create_query(view)
        ranking = method.rank_pages(query, count)
        hashes = view.pages.keys.take(ranking.pages).tolist()
        remaining = [i for i, value in enumerate(hashes) if value & _SHORT_HASH_MASK not in skipped]
        if not remaining:
            hint = "There are no more items." if hashes else method.explain_empty_result(query)
            return _Result(Items([], None, hint), [], query.kind)
        indexes, page_hashes = as_ids(remaining[:limit]), [hashes[i] for i in remaining[:limit]]
        displayed = view.get_urls_and_titles(ranking.pages.take(indexes))
        columns = displayed, ranking.scores.take(indexes).tolist(), ranking.explain(indexes)
        items = [
            Recommendation(url, title, round_score(score), reasons)
            for (url, title), score, reasons in zip(*columns, strict=True)
        ]
        has_more = len(remaining) > limit and len(returned) + len(items) < MAX_DEPTH
        cursor = _encode_page_cursor(returned + page_hashes) if has_more else None
        return _Result(Items(items, cursor), page_hashes, query.kind)

    result = await service.read_view(rank_pages, is_slow or count > _MAX_INLINE_COUNT, user)
    seconds = time.perf_counter() - start_time
    # Deferred, so that the response is written first.
    asyncio.get_running_loop().call_soon(
        _record_metrics, service, user, method_name, result, seconds
    )
    return result.response


def _record_metrics(
    service: RecommenderService, user: str | None, method: str, result: _Result, seconds: float
) -> None:
    if user:
        service.outcomes.track_pages(user, result.page_hashes)
    fill_up_count = sum(not item.score for item in result.response.items)
    metrics.RECOMMENDED.labels("scored").inc(len(result.page_hashes) - fill_up_count)
    metrics.RECOMMENDED.labels("fill_up").inc(fill_up_count)
    metrics.QUERY_SECONDS.labels(method, result.query_kind).observe(seconds)
    service.latencies.add_sample(seconds)
    service.query_counts.add_sample(1)


def _encode_page_cursor(page_hashes: list[int]) -> str:
    short_hashes = [page_hash & _SHORT_HASH_MASK for page_hash in page_hashes]
    return encode_cursor(struct.pack(f"<{len(short_hashes)}I", *short_hashes))


def _decode_page_cursor(cursor: str) -> list[int]:
    packed = decode_cursor(cursor, bytes)
    if len(packed) % 4 or len(packed) > 4 * MAX_DEPTH:
        raise InvalidError("cursor: not a cursor that this route returned")
    return [short_hash for (short_hash,) in struct.iter_unpack("<I", packed)]


def _parse_excluded_urls(values: list[str]) -> list[int]:
    """A value may be one URL, or several with commas. A URL can contain those, so both count."""
    urls: set[str] = set()
    url_count = 0
    for value in values:
        parts = _URL_SEPARATOR.split(value, MAX_DEPTH)
        if (url_count := url_count + len(parts)) > MAX_DEPTH:
            raise InvalidError(f"exclude: more than {MAX_DEPTH:,} comma-separated URLs")
        urls.update(parts, [value] if len(value) <= MAX_URL_LENGTH else [])
    return [parse_url(url, "exclude").page for url in urls if url]
