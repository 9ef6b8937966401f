"""Authentication, and routes that deny every token unless their endpoint allows its kind."""

import hmac
from collections.abc import Callable, Coroutine
from typing import Any, Literal, NamedTuple

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from rensou.backends import Backends
from rensou.names import parse_user
from rensou.store.tokens import TOKEN_PREFIX, TokenKind, compute_token_id
from rensou.web.fairness import run_in_parser_thread
from rensou.web.quotas import OPERATOR_ACCOUNT, get_usage
from rensou.web.token_cache import TokenCache

READ_TOKEN_KINDS: tuple[TokenKind, ...] = ("read", "user")

# Percent-decoding a query string of this length takes up to a millisecond.
_INLINE_QUERY_BYTES = 8 * 2**10


class Caller(NamedTuple):
    kind: TokenKind | Literal["operator"]
    user: str | None = None
    account: str = OPERATOR_ACCOUNT
    """The quota account that the caller's requests are charged to. For a token, it is the id."""

    def resolve_user(self, user: str | int | None) -> str | None:
        """Return the user that a request applies to.

        For a token, `user` defaults to the token's user, and any other value raises HTTP 403.
        """
        user = None if user is None else parse_user(user)
        if self.kind == "operator":
            return user
        if user not in (None, self.user):
            raise HTTPException(403, "user: this token is for another user")
        return self.user


OPERATOR = Caller("operator")


class AccessPolicy(NamedTuple):
    """The callers that a route accepts besides the operator. By default there are none."""

    token_kinds: tuple[TokenKind, ...] = ()
    url_token_kinds: tuple[TokenKind, ...] = ()
    """The kinds accepted in the query parameter `token`, for clients that cannot set a header."""
    is_public: bool = False


def allow_tokens[F](
    *token_kinds: TokenKind, in_url: tuple[TokenKind, ...] = ()
) -> Callable[[F], F]:
    """Decorate an endpoint, below its route decorator, to accept `token_kinds`.

    The kinds in `in_url` are accepted in the query parameter `token`.
    """

    def set_policy(endpoint: F) -> F:
        vars(endpoint)["access_policy"] = AccessPolicy(token_kinds, in_url)
        return endpoint

    return set_policy


def allow_anonymous[F](endpoint: F) -> F:
    """Decorate an endpoint, below its route decorator, that needs no key or token."""
    vars(endpoint)["access_policy"] = AccessPolicy(is_public=True)
    return endpoint


class Authenticator:
    def __init__(self, backends: Backends) -> None:
        self._key, self._tokens = backends.settings.api_key.encode(), TokenCache(backends.tokens)

    async def identify_caller(self, secret: str) -> Caller | None:
        """Return the caller whose key or token is `secret`, or `None` if it is not valid."""
        if secret and hmac.compare_digest(secret.encode(), self._key):
            return OPERATOR
        token = (
            await self._tokens.find_token(compute_token_id(secret))
            if secret.startswith(TOKEN_PREFIX)
            else None
        )
        return Caller(token.kind, token.user, token.id) if token else None


class AuthorizedRoute(APIRoute):
    """Applies the endpoint's `AccessPolicy` before any parameter is validated."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        call_endpoint = super().get_route_handler()
        policy = getattr(self.endpoint, "access_policy", AccessPolicy())

        async def handle_request(request: Request) -> Response:
            if len(request.scope["query_string"]) > _INLINE_QUERY_BYTES:
                # The request caches the parsed parameters.
                queue_key = request.headers.get("authorization", "")
                await run_in_parser_thread(queue_key, lambda: request.query_params)
            if not policy.is_public:
                request.scope["caller"] = await _authorize_request(request, policy)
            return await call_endpoint(request)

        return handle_request


def create_router(tag: str | None = None) -> APIRouter:
    """Return a router of `AuthorizedRoute`s. Without `tag`, the API reference omits them."""
    return APIRouter(
        tags=[tag] if tag else None, include_in_schema=bool(tag), route_class=AuthorizedRoute
    )


def get_caller(request: Request) -> Caller:
    """Return the authenticated caller of a route that is not public."""
    caller: Caller = request.scope["caller"]
    return caller


async def _authorize_request(request: Request, policy: AccessPolicy) -> Caller:
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    bearer = bearer.strip() if scheme.lower() == "bearer" else ""
    url_token = request.query_params.get("token", "") if policy.url_token_kinds else ""
    authenticator: Authenticator = request.app.state.authenticator
    caller = await authenticator.identify_caller(bearer or url_token)
    # URLs are logged and shared, so the operator's key is never accepted in one.
    if caller is None or (caller is OPERATOR and not bearer):
        detail = "Authorization: send a valid key or token, as `Bearer KEY`"
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
    allowed_kinds = policy.url_token_kinds if url_token else policy.token_kinds
    if caller is not OPERATOR and caller.kind not in allowed_kinds:
        raise HTTPException(403, f"Authorization: a {caller.kind} token may not use this route")
    get_usage(request).count_request(caller.account, request.scope["path"])
    return caller
