"""Reads and writes JSON bodies with msgspec, and describes them in the OpenAPI document."""

from io import BytesIO
from typing import Any

import msgspec
from fastapi import Request, Response

from rensou.responses import Items
from rensou.web.decoding import decode_json
from rensou.web.quotas import get_usage
from rensou.web.streaming import stream_body

OPENAPI_SCHEMAS: dict[str, Any] = {}
"""The schema of every type that was passed to `build_openapi_options`, by name."""

_encode_json = msgspec.json.Encoder().encode


def build_list_response[T](items: list[T], hint: str, cursor: str | None = None) -> Response:
    """Return a page of `items`. If it is empty, the response includes `hint` as the reason."""
    return build_json_response(Items(items, cursor, None if items else hint))


def build_json_response(value: object, status: int = 200) -> Response:
    return Response(_encode_json(value), status, media_type="application/json")


async def read_body(request: Request, max_bytes: int) -> bytes:
    """Return the decompressed body, of at most `max_bytes`, and charge it to the caller's quota."""
    usage, body = get_usage(request), BytesIO()
    async for chunk in stream_body(request, max_bytes):
        usage.count_body(body.tell() + len(chunk))
        body.write(chunk)
    return body.getvalue()


async def read_json[T](request: Request, body_type: type[T], max_bytes: int = 2**16) -> T:
    return decode_json(await read_body(request, max_bytes), body_type)


def _build_content_schema(body_type: Any, suffix: str = "") -> dict[str, Any]:
    (schema,), components = msgspec.json.schema_components(
        [body_type], ref_template="#/components/schemas/{name}" + suffix
    )
    OPENAPI_SCHEMAS.update({name + suffix: component for name, component in components.items()})
    return {"content": {"application/json": {"schema": schema}}}


def build_openapi_options(
    response_type: Any, request_type: Any = None, status: int = 200
) -> dict[str, Any]:
    """Return the route decorator's keyword arguments for msgspec response and request types."""
    # An event type and a response type may share a name, as `Bookmark` does.
    body = (
        {"requestBody": {"required": True, **_build_content_schema(request_type, "Input")}}
        if request_type
        else {}
    )
    return {
        "status_code": status,
        "responses": {status: _build_content_schema(response_type)},
        "openapi_extra": body,
    }
