"""`POST /v1/webhooks/miniflux`: new entries are pages, and saved entries are bookmarks."""

import asyncio
import hmac
import re

import msgspec
from fastapi import Request, Response
from starlette.exceptions import HTTPException

from rensou.backends import Backends
from rensou.errors import InvalidError, TooLargeError
from rensou.events.parsing import MAX_EVENTS
from rensou.events.validated import compute_user_partition
from rensou.responses import Receipt
from rensou.store.connection import translate_redis_errors
from rensou.store.keys import compute_digest
from rensou.store.layout import CLUSTER_STATS
from rensou.store.records import build_record_field, decode_bookmark
from rensou.urls import parse_url
from rensou.web.access import OPERATOR, allow_anonymous, create_router
from rensou.web.bodies import build_json_response, build_openapi_options, read_body
from rensou.web.decoding import decode_json
from rensou_services.ingest.acceptance import accept_events, build_receipt_response
from rensou_services.ingest.events import get_ingest_service

router = create_router("Events")

MAX_BODY_BYTES = 16 * 2**20

_MAX_CONTENT_LENGTH = 200_000
_DEFAULT_CATEGORY = "All"
# The body is read before its sender is known, so unsigned requests share one quota and timeout.
_BODY_TIMEOUT_SECONDS = 10


class _Category(msgspec.Struct):
    title: str = ""


class _Feed(msgspec.Struct):
    feed_url: str = ""
    category: _Category | None = None


class _Entry(msgspec.Struct):
    url: str
    title: str = ""
    content: str = ""
    published_at: str | None = None
    feed: _Feed | None = None


class _Delivery(msgspec.Struct):
    event_type: str
    feed: _Feed | None = None
    entries: list[_Entry] | None = None
    entry: _Entry | None = None


@router.post("/v1/webhooks/miniflux", **build_openapi_options(Receipt, status=202))
@allow_anonymous
async def receive_miniflux_webhook(
    request: Request, public: bool = False, pages: bool = False, wait: bool = False
) -> Response:
    """Receive a Miniflux webhook. No key is required: the signing secret identifies the user.

    `public` makes the bookmarks public. `pages` makes new entries recommendable to every user, so
    do not set it for an account that has private feeds.
    """
    ingest = get_ingest_service(request)
    user, delivery = await _read_signed_delivery(
        request, ingest.backends.settings.parse_user_secrets("miniflux_secrets")
    )
    events: list[dict[str, object]] = []
    if delivery.event_type == "new_entries" and pages and not _is_rensou_feed(delivery.feed):
        entries = delivery.entries or []
        if len(entries) > MAX_EVENTS:
            raise TooLargeError(f"entries: more than {MAX_EVENTS:,}")
        events = [
            {"type": "page", "time": entry.published_at, **_get_content_fields(entry)}
            for entry in entries
        ]
    elif delivery.event_type == "save_entry":
        if (entry := delivery.entry) is None:
            raise InvalidError("entry: is required")
        # Saving again must not replace the tags and the privacy that another client set.
        if not await ingest.run_blocking(_is_bookmarked, ingest.backends, user, entry.url):
            bookmark_fields = {"type": "bookmark", "user": user, "private": not public}
            events = [{**bookmark_fields, "tags": _get_tags(entry), **_get_content_fields(entry)}]
    if not events:
        return build_json_response(Receipt(0, []))
    raw_events = list(map(msgspec.json.encode, events))
    return build_receipt_response(await accept_events(ingest, OPERATOR, raw_events, wait))


async def _read_signed_delivery(request: Request, secrets: dict[str, str]) -> tuple[str, _Delivery]:
    """Verify the signature, and return the user whose secret matches and the decoded body.

    The signature is the HMAC-SHA256 of the body, in hexadecimal.
    """
    signature_error = HTTPException(401, "X-Miniflux-Signature: matches none of --miniflux-secrets")
    signature = request.headers.get("x-miniflux-signature", "")
    if not secrets or not re.fullmatch(r"[0-9a-fA-F]{64}", signature):
        raise signature_error

    def verify_and_decode(body: bytes) -> tuple[str, _Delivery]:
        for user, secret in secrets.items():
            expected = hmac.digest(secret.encode(), body, "sha256")
            if hmac.compare_digest(expected, bytes.fromhex(signature)):
                return user, decode_json(body, _Delivery)
        raise signature_error

    try:
        body = await asyncio.wait_for(read_body(request, MAX_BODY_BYTES), _BODY_TIMEOUT_SECONDS)
    except TimeoutError:
        detail = f"body: incomplete after {_BODY_TIMEOUT_SECONDS} seconds"
        raise HTTPException(408, detail, {"Connection": "close"}) from None
    return await asyncio.to_thread(verify_and_decode, body)


def _is_rensou_feed(feed: _Feed | None) -> bool:
    """Return whether `feed` is Rensou's Atom feed, whose reasons may reveal private bookmarks."""
    return feed is not None and "/v1/recommendations.atom" in feed.feed_url


def _get_content_fields(entry: _Entry) -> dict[str, str]:
    html = "" if _is_rensou_feed(entry.feed) else entry.content[:_MAX_CONTENT_LENGTH]
    return {"url": entry.url, "title": entry.title, "html": html}


def _get_tags(entry: _Entry) -> list[str]:
    """Return the feed's category, which the user chose. Entry tags come from the publisher."""
    category = entry.feed.category if entry.feed else None
    return [category.title] if category and category.title != _DEFAULT_CATEGORY else []


def _is_bookmarked(backends: Backends, user: str, url: str) -> bool:
    partition = compute_user_partition(user, backends.partition_count)
    key = backends.keys.get_records_key(CLUSTER_STATS, partition, compute_digest(user))
    with translate_redis_errors():
        stored_value = backends.redis.hget(
            key, build_record_field("b", parse_url(url, "entry.url").page)
        )
    return bool(stored_value and decode_bookmark(stored_value).url)
