"""Cursor-based pagination. Cursors are self-contained, so any replica can serve the next page."""

import base64
import binascii
import heapq
from collections.abc import Callable, Iterable
from typing import Annotated

import msgspec
from fastapi import Query, Response

from rensou.errors import InvalidError
from rensou.web.bodies import build_list_response

MAX_LIMIT = 1000

Limit = Annotated[int, Query(ge=1, le=MAX_LIMIT)]
Cursor = Annotated[str | None, Query(description="The `next` field of the previous page.")]
SortKey = tuple[float, str]


def encode_cursor(value: object) -> str:
    return base64.urlsafe_b64encode(msgspec.msgpack.encode(value)).decode().rstrip("=")


def decode_cursor[T](cursor: str, value_type: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(base64.urlsafe_b64decode(cursor + "=="), type=value_type)
    except binascii.Error, ValueError, msgspec.DecodeError, RecursionError:
        raise InvalidError("cursor: not a cursor that this route returned") from None


def build_paginated_response[T](
    items: Iterable[T], key: Callable[[T], SortKey], limit: int, cursor: str | None, hint: str
) -> Response:
    """Return the first `limit` items after `cursor`, sorted by `key`.

    `hint` is the reason that the response gives if the first page is empty.
    """
    if cursor:
        last_key = decode_cursor(cursor, tuple[float, str])
        items = (item for item in items if key(item) > last_key)
    page = heapq.nsmallest(limit + 1, items, key)
    next_cursor = encode_cursor(key(page[limit - 1])) if len(page) > limit else None
    return build_list_response(
        page[:limit], "There are no more items." if cursor else hint, next_cursor
    )
