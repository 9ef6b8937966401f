"""Statistics and status of the installation, and `POST /v1/tune`."""

import asyncio

import msgspec
from fastapi import Request, Response

from rensou.errors import UnavailableError
from rensou.responses import Items, Tuning
from rensou.store.members import list_live_members
from rensou.web.access import (
    allow_tokens,
    create_router,
    get_caller,
)
from rensou.web.bodies import build_json_response, build_openapi_options
from rensou.web.paging import Cursor, Limit, build_paginated_response
from rensou_services.recommender.models import BlendState
from rensou_services.recommender.service import get_recommender

router = create_router("Operations")


class Process(msgspec.Struct):
    service: str
    problem: str | None
    figures: dict[str, float]


class Status(msgspec.Struct):
    processes: list[Process]
    problem: str | None


class Identity(msgspec.Struct):
    kind: str
    user: str | None


class User(msgspec.Struct):
    user: str
    bookmarks: int
    views: int


@router.get("/v1/stats", **build_openapi_options(dict[str, int]))
@allow_tokens("metrics")
async def get_stats(request: Request) -> Response:
    """Totals, including private data, and how many counters and word graphs Redis holds."""
    service = get_recommender(request)
    # The counts of the last synchronization serve while Redis is unavailable.
    await asyncio.wait([asyncio.create_task(service.aggregates.synchronize())], timeout=0.1)
    return build_json_response(service.view.count_totals() | service.aggregates.stored_counts)


@router.get("/v1/status", **build_openapi_options(Status))
@allow_tokens("metrics")
async def get_status(request: Request) -> Response:
    """The live processes, with their recent rates, lags and latencies."""
    backends = get_recommender(request).backends
    try:
        members = await asyncio.to_thread(list_live_members, backends.redis, backends.keys)
    except UnavailableError as error:
        return build_json_response(Status([], str(error)))
    members.sort(key=lambda member: (member.service, member.id))
    return build_json_response(
        Status([Process(m.service, m.problem, m.figures) for m in members], None)
    )


@router.get("/v1/me", **build_openapi_options(Identity))
@allow_tokens("beacon", "read", "user", "metrics")
async def get_identity(request: Request) -> Response:
    """The kind of the key or token that was sent, and its user."""
    caller = get_caller(request)
    return build_json_response(Identity(caller.kind, caller.user))


@router.get("/v1/users", **build_openapi_options(Items[User]))
async def list_users(
    request: Request, contains: str = "", limit: Limit = 10, cursor: Cursor = None
) -> Response:
    """Users, the most active first."""
    view, substring = get_recommender(request).view, contains.casefold()
    counts = (view.saves.all_pages.lengths.tolist(), view.reads.all_pages.lengths.tolist())
    items = [
        User(name, saved, read)
        for name, saved, read in zip(view.users.names, *counts, strict=False)
        if (saved or read) and substring in name.casefold()
    ]
    hint = "There are no such users."
    return build_paginated_response(
        items, lambda u: (-u.bookmarks - u.views, u.user), limit, cursor, hint
    )


@router.get("/v1/blend", **build_openapi_options(BlendState))
@allow_tokens("metrics")
async def get_blend(request: Request) -> Response:
    """The weight of each signal, and the held-out quality at the last tuning."""
    return build_json_response(get_recommender(request).models.get_state())


@router.post("/v1/tune", **build_openapi_options(Tuning))
async def tune_models(request: Request) -> Response:
    """Refit the blend. Responds once every live recommender uses the result."""
    return build_json_response(await get_recommender(request).models.train_now())
