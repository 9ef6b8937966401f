"""`/v1/tokens`: create, list and revoke tokens."""

from typing import Annotated

import msgspec
from fastapi import Request, Response
from starlette.exceptions import HTTPException

from rensou.errors import InvalidError
from rensou.names import parse_user
from rensou.responses import Items
from rensou.store.tokens import Token, TokenKind
from rensou.web.access import create_router
from rensou.web.bodies import build_json_response, build_openapi_options, read_json
from rensou.web.paging import Cursor, Limit, build_paginated_response
from rensou_services.ingest.events import get_ingest_service

router = create_router("Tokens")


class TokenRequest(msgspec.Struct):
    kind: TokenKind
    user: str | int | None = None
    name: Annotated[str, msgspec.Meta(max_length=200)] | None = None


class NewToken(Token, frozen=True):
    token: str


@router.post("/v1/tokens", **build_openapi_options(NewToken, TokenRequest, 201))
async def create_token(request: Request) -> Response:
    """Create a token. Its secret, `token`, is returned only in this response.

    Every kind except `metrics` requires a `user`.
    """
    ingest, body = get_ingest_service(request), await read_json(request, TokenRequest)
    if (body.user is None) != (body.kind == "metrics"):
        raise InvalidError("user: must be omitted for a metrics token, and is required otherwise")
    user = None if body.user is None else parse_user(body.user)
    backends = ingest.backends
    token, secret = await ingest.run_blocking(
        backends.tokens.create_token,
        backends.log,
        body.kind,
        user,
        body.name,
        backends.settings.get_current_time(),
    )
    return build_json_response(NewToken(**msgspec.structs.asdict(token), token=secret), 201)


@router.get("/v1/tokens", **build_openapi_options(Items[Token]))
async def list_tokens(request: Request, limit: Limit = 10, cursor: Cursor = None) -> Response:
    ingest = get_ingest_service(request)
    tokens = await ingest.run_blocking(ingest.backends.tokens.list_all)
    return build_paginated_response(
        tokens, lambda token: (0.0, token.created + token.id), limit, cursor, "No tokens exist."
    )


@router.delete("/v1/tokens/{id}", status_code=204)
async def revoke_token(request: Request, id: str) -> Response:
    ingest = get_ingest_service(request)
    backends = ingest.backends
    if not await ingest.run_blocking(
        backends.tokens.revoke_token, backends.log, id, backends.settings.get_current_time()
    ):
        raise HTTPException(404, "id: there is no such token")
    return Response(status_code=204)
