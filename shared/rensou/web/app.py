"""Builds the HTTP application for any set of services."""

from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any, Protocol

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.openapi.utils import get_openapi
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.types import ASGIApp

from rensou import metrics
from rensou.backends import Backends
from rensou.errors import UnavailableError
from rensou.web.access import (
    Authenticator,
    AuthorizedRoute,
    allow_anonymous,
    allow_tokens,
    create_router,
)
from rensou.web.bodies import OPENAPI_SCHEMAS, build_json_response
from rensou.web.cors import CorsMiddleware
from rensou.web.middleware import MetricsMiddleware
from rensou.web.problems import register_exception_handlers
from rensou.web.quotas import Quotas


class Service(Protocol):
    """A service in this process. Routes access it as `request.app.state.<name>`."""

    name: str

    async def run(self) -> None:
        """Run background work until cancelled. An exception stops the process."""

    def get_unready_reason(self) -> str | None:
        """Return the reason why the service is not ready, or `None` if it is ready."""


router = create_router("Operations")


@router.get("/healthz")
@allow_anonymous
async def check_health(request: Request) -> Response:
    """Report that the process is alive. No key is required."""
    return build_json_response({"status": "ok"})


@router.get("/readyz")
@allow_anonymous
async def check_readiness(request: Request) -> Response:
    """Report whether the process is ready to serve requests. No key is required."""
    for service in request.app.state.services:
        if service.get_unready_reason():
            raise UnavailableError(f"{service.name} is not ready")
    backends: Backends = request.app.state.backends
    await backends.require_writable(service.name for service in request.app.state.services)
    return build_json_response({"status": "ready"})


@router.get("/metrics")
@allow_tokens("metrics")
async def get_metrics(request: Request) -> Response:
    """Return metrics in the Prometheus text format."""
    return Response(metrics.render_metrics(), media_type=CONTENT_TYPE_LATEST)


@router.get("/openapi.json", include_in_schema=False)
@allow_tokens("read", "user", "metrics")
async def get_openapi_document(request: Request) -> Response:
    return build_json_response(_build_openapi_document(request.app.state.get_all_routers()))


def _build_openapi_document(routers: Sequence[APIRouter]) -> dict[str, Any]:
    app = FastAPI()
    for api_router in (*routers, router):
        app.include_router(api_router)
    document = get_openapi(title="Rensou", version=version("rensou"), routes=app.routes)
    string_schema = {"type": "string"}
    fields = {
        "type": string_schema,
        "title": string_schema,
        "status": {"type": "integer"},
        "detail": string_schema,
    }
    schemas = {
        **OPENAPI_SCHEMAS,
        "Problem": {"type": "object", "properties": {**fields, "field": string_schema}},
    }
    document["components"] = {
        "schemas": schemas,
        "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
    }
    document["security"] = [{"key": []}]
    content = {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for operations in document["paths"].values():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"]["default"] = {
                "description": "An RFC 9457 problem document",
                "content": content,
            }
    return document


def build_app(
    backends: Backends,
    services: Sequence[Service],
    routers: Sequence[APIRouter],
    get_all_routers: Callable[[], Sequence[APIRouter]],
) -> ASGIApp:
    """Return the ASGI application that serves `routers` for `services`.

    `get_all_routers()` returns the routers of every service, so that any process can describe the
    whole API. Raises `TypeError` if a router is not from `create_router`, or nests another.
    """
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.authenticator = Authenticator(backends)
    app.state.services, app.state.get_all_routers = services, get_all_routers
    app.state.backends = backends
    for service in services:
        setattr(app.state, service.name, service)
    for api_router in (*routers, router):
        # A nested router would keep its own route class and bypass authorization.
        has_unprotected_route = any(
            not isinstance(route, AuthorizedRoute) for route in api_router.routes
        )
        if api_router.route_class is not AuthorizedRoute or has_unprotected_route:
            raise TypeError("routers: each must come from create_router and nest no other router")
        app.include_router(api_router)
    register_exception_handlers(app)
    wrapped_app: ASGIApp = Quotas(app, backends.settings.backlog_mb << 20)
    if origins := backends.settings.cors_origins.replace(",", " ").split():
        wrapped_app = CorsMiddleware(
            wrapped_app,
            allow_origins=[origin.rstrip("/") for origin in origins],
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "Content-Type", "Content-Encoding"],
            expose_headers=["Retry-After"],
            max_age=7200,
        )
    return MetricsMiddleware(wrapped_app)
