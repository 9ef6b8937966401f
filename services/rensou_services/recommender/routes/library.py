"""A user's own tags and bookmarks, and the operator's blocks."""

import msgspec
import numpy as np
from fastapi import Request, Response

from rensou.ranking.query import Query
from rensou.ranking.tag_suggestions import count_own_tags, suggest_tags
from rensou.responses import Bookmark, Items, SuggestedTag, TagCount
from rensou.store.records import TextSource
from rensou.times import format_time
from rensou.urls import parse_url
from rensou.view.view import View
from rensou.web.access import (
    READ_TOKEN_KINDS,
    allow_tokens,
    create_router,
)
from rensou.web.bodies import build_list_response, build_openapi_options
from rensou.web.paging import Cursor, Limit, build_paginated_response, decode_cursor, encode_cursor
from rensou_services.recommender.routes.parameters import parse_optional_tag, resolve_required_user
from rensou_services.recommender.service import get_recommender

router = create_router("Library")

_MAX_INLINE_LIMIT = 100
_NO_TAGS = "This user has no tagged bookmarks."


class Blocked(msgspec.Struct, omit_defaults=True):
    time: str
    url: str = ""
    host: str = ""
    user: str = ""


@router.get("/v1/tags", **build_openapi_options(Items[TagCount]))
@allow_tokens(*READ_TOKEN_KINDS)
async def list_tags(
    request: Request, user: str | None = None, limit: Limit = 10, cursor: Cursor = None
) -> Response:
    """The user's tags, most used first."""
    name = resolve_required_user(request, user)
    service = get_recommender(request)

    def build_response(view: View) -> Response:
        clusters, sizes = count_own_tags(Query.for_user(view, name))
        pairs = zip(view.clusters.tag_ids[clusters].tolist(), sizes.tolist(), strict=True)
        items = [TagCount(view.clusters.tags.names[tag], int(size)) for tag, size in pairs]
        return build_paginated_response(
            items, lambda item: (-item.count, item.tag), limit, cursor, _NO_TAGS
        )

    return await service.read_view(build_response, is_slow=service.has_many_tags(name), user=name)


@router.get("/v1/tags/suggest", **build_openapi_options(Items[SuggestedTag]))
@allow_tokens(*READ_TOKEN_KINDS)
async def list_suggested_tags(
    request: Request, url: str, user: str | None = None, limit: Limit = 10, cursor: Cursor = None
) -> Response:
    """Which of the user's own tags suit this page."""
    name = resolve_required_user(request, user)
    service, page = get_recommender(request), parse_url(url).page

    def build_response(view: View) -> Response:
        clusters, scores = suggest_tags(Query.for_page(view, name, page))
        pairs = zip(view.clusters.tag_ids[clusters].tolist(), scores.round(6).tolist(), strict=True)
        items = [SuggestedTag(view.clusters.tags.names[tag], score) for tag, score in pairs]
        return build_paginated_response(
            items, lambda item: (-item.score, item.tag), limit, cursor, _NO_TAGS
        )

    return await service.read_view(build_response, is_slow=service.has_many_tags(name), user=name)


@router.get("/v1/bookmarks", **build_openapi_options(Items[Bookmark]))
@allow_tokens(*READ_TOKEN_KINDS)
async def list_bookmarks(
    request: Request,
    user: str | None = None,
    tag: str | None = None,
    limit: Limit = 10,
    cursor: Cursor = None,
) -> Response:
    """The user's bookmarks with the URLs that they sent, newest first."""
    name = resolve_required_user(request, user)
    service, tag = get_recommender(request), parse_optional_tag(tag)

    def build_response(view: View) -> Response:
        return _build_bookmark_page(Query.for_user(view, name, tag), limit, cursor)

    return await service.read_view(build_response, is_slow=limit > _MAX_INLINE_LIMIT, user=name)


def _build_bookmark_page(query: Query, limit: int, cursor: str | None) -> Response:
    view = query.view
    pages, times = query.saved if query.tag is None else query.seeds
    hashes = view.pages.keys[pages]
    if cursor:
        time, page = decode_cursor(cursor, tuple[float, int])
        end = int(np.count_nonzero((times < time) | ((times == time) & (hashes < page))))
    else:
        end = len(pages)
    start = max(end - limit, 0)
    items = [
        _format_bookmark(view, query.user, page) for page in reversed(pages[start:end].tolist())
    ]
    next_cursor = encode_cursor((float(times[start]), int(hashes[start]))) if start else None
    return build_list_response(
        items, "There are no more items." if cursor else "There are no such bookmarks.", next_cursor
    )


def _format_bookmark(view: View, user: int, page: int) -> Bookmark:
    record = view.bookmarks.get_by_page(user, page)
    assert record is not None
    text = view.texts.get_title_text(user, page, TextSource.BOOKMARK)
    title = record.title or (text.raw if text else None)
    return Bookmark(record.url, title, list(record.tags), record.private, format_time(record.time))


@router.get("/v1/blocks", **build_openapi_options(Items[Blocked]))
async def list_blocks(request: Request, limit: Limit = 10, cursor: Cursor = None) -> Response:
    """The blocked URLs, hosts and users."""
    active = get_recommender(request).view.catalog.blocks.values()
    items = [Blocked(format_time(b.time), b.url, b.host, b.user) for b in active]
    return build_paginated_response(
        items, lambda b: (0.0, f"{b.user} {b.host} {b.url}"), limit, cursor, "Nothing is blocked."
    )
