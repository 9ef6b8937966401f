"""The `/v1/feeds` routes, which add, list and remove feeds."""

import asyncio
from typing import Annotated, Literal

import msgspec
from fastapi import Request, Response
from starlette.exceptions import HTTPException

from rensou.responses import Items
from rensou.times import format_time
from rensou.titles import MAX_TITLE_LENGTH
from rensou.urls import parse_url
from rensou.web.access import (
    create_router,
)
from rensou.web.bodies import build_json_response, build_openapi_options, read_json
from rensou.web.paging import Cursor, Limit, build_paginated_response
from rensou_services.collector.feeds import FeedPoller
from rensou_services.collector.subscriptions import PollState, Subscription

router = create_router("Feeds")

ROUTERS = [router]


class FeedRequest(msgspec.Struct):
    url: str
    title: Annotated[str, msgspec.Meta(max_length=MAX_TITLE_LENGTH)] | None = None


class Feed(Subscription):
    state: Literal["waiting", "ok", "failing"]
    entries: int
    error: str | None
    failures: int
    checked: str | None
    due: str | None


def _get_poller(request: Request) -> FeedPoller:
    poller: FeedPoller = request.app.state.collector.feeds
    return poller


@router.post("/v1/feeds", **build_openapi_options(Feed, FeedRequest, 201))
async def add_feed(request: Request) -> Response:
    """Subscribe to an RSS or Atom feed, whose entries can then be recommended to every user.

    The status is 200 if the subscription already exists.
    """
    poller, request_body = _get_poller(request), await read_json(request, FeedRequest)
    url = parse_url(request_body.url).url
    feed_state, is_new = await asyncio.to_thread(
        poller.subscriptions.add_feed, url, request_body.title
    )
    poller.wakeup_event.set()
    return build_json_response(_build_feed(*feed_state), 201 if is_new else 200)


@router.get("/v1/feeds", **build_openapi_options(Items[Feed]))
async def list_feeds(request: Request, limit: Limit = 10, cursor: Cursor = None) -> Response:
    """List the feeds, each with the outcome of its last poll."""
    subscriptions = _get_poller(request).subscriptions
    feeds = await asyncio.to_thread(
        lambda: [_build_feed(*feed_state) for feed_state in subscriptions.list_feeds()]
    )
    return build_paginated_response(
        feeds, lambda feed: (0.0, feed.url), limit, cursor, "No feed was added."
    )


@router.delete("/v1/feeds/{id}", status_code=204)
async def remove_feed(request: Request, id: str) -> Response:
    """Stop polling a feed. Its pages remain stored, and their recency decays."""
    if not await asyncio.to_thread(_get_poller(request).subscriptions.remove_feed, id):
        raise HTTPException(404, "id: there is no such feed")
    return Response(status_code=204)


def _build_feed(feed: Subscription, poll_state: PollState) -> Feed:
    checked, due = (
        format_time(round(t)) if t else None for t in (poll_state.checked, poll_state.due)
    )
    return Feed(
        id=feed.id,
        url=feed.url,
        title=feed.title or poll_state.title,
        state="failing" if poll_state.error else "ok" if checked else "waiting",
        entries=poll_state.entries,
        error=poll_state.error,
        failures=poll_state.failures,
        checked=checked,
        due=due,
    )
