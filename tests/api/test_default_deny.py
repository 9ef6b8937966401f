"""A route rejects every token unless its endpoint declares an access policy."""

import asyncio
from types import SimpleNamespace
from typing import get_args

import httpx
import pytest
from fastapi import APIRouter, Response

from rensou.settings import Settings
from rensou.store.tokens import TOKEN_PREFIX, TokenKind, compute_token_id
from rensou.web.access import allow_tokens, create_router
from rensou.web.app import build_app

OPERATOR_KEY = "operator-key-for-the-default-deny-tests"
SECRETS_BY_KIND = {kind: TOKEN_PREFIX + kind for kind in get_args(TokenKind)}


def build_test_app(router):
    """Return an application that serves `router` and has one valid token of each kind."""
    tokens_by_id = {
        compute_token_id(secret): SimpleNamespace(id=compute_token_id(secret), kind=kind, user="me")
        for kind, secret in SECRETS_BY_KIND.items()
    }
    token_store = SimpleNamespace(find_by_id=tokens_by_id.get, filter_valid_ids=set)
    backends = SimpleNamespace(settings=Settings(api_key=OPERATOR_KEY), tokens=token_store)
    return build_app(backends, [], [router], lambda: [router])


def get_status_code(app, path, secret=None, **parameters):
    async def send_request():
        headers = {"Authorization": f"Bearer {secret}"} if secret else {}
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            return await client.get(f"http://app.example{path}", headers=headers, params=parameters)

    return asyncio.run(send_request()).status_code


@pytest.fixture
def app():
    router = create_router()

    @router.get("/no-policy")
    async def get_without_policy():
        return Response()

    @router.get("/all-tokens")
    @allow_tokens(*SECRETS_BY_KIND)
    async def get_with_policy():
        return Response()

    return build_test_app(router)


@pytest.mark.parametrize("kind", SECRETS_BY_KIND)
def test_route_without_policy_rejects_every_token_kind(app, kind):
    secret = SECRETS_BY_KIND[kind]
    assert get_status_code(app, "/all-tokens", secret) == 200
    assert get_status_code(app, "/no-policy", secret) == 403
    assert get_status_code(app, "/no-policy", token=secret) == 401


def test_route_without_policy_requires_operator_key(app):
    assert get_status_code(app, "/no-policy") == 401
    assert get_status_code(app, "/no-policy", OPERATOR_KEY) == 200


def test_build_app_rejects_router_not_from_create_router():
    with pytest.raises(TypeError, match="create_router"):
        build_test_app(APIRouter())


def test_build_app_rejects_plain_router_nested_in_authorized_router():
    router, nested_router = create_router(), APIRouter()
    nested_router.add_api_route("/unprotected", lambda: Response())
    router.include_router(nested_router)
    with pytest.raises(TypeError, match="create_router"):
        build_test_app(router)
