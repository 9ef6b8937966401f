"""The outermost ASGI middleware: request metrics and common response headers."""

import asyncio
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rensou import metrics

_LABELED_METHODS = ("GET", "POST", "DELETE")


class MetricsMiddleware:
    """Times each request, and forbids caching of API responses and sniffing of content types."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_time, status = time.perf_counter(), 500

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], list(message["headers"])
                headers.append((b"x-content-type-options", b"nosniff"))
                if scope["path"].startswith("/v1/"):
                    headers.append((b"cache-control", b"no-store"))
                message["headers"] = headers
            await send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        finally:
            # Deferred, so that the response is written first.
            seconds = time.perf_counter() - start_time
            asyncio.get_running_loop().call_soon(_record_request, scope, status, seconds)


def _record_request(scope: Scope, status: int, seconds: float) -> None:
    route, status_class = getattr(scope.get("route"), "path", "other"), f"{status // 100}xx"
    method = scope["method"] if scope["method"] in _LABELED_METHODS else "other"
    metrics.REQUEST_SECONDS.labels(route, method, status_class).observe(seconds)
    metrics.RESPONSES.labels(status_class).inc()
