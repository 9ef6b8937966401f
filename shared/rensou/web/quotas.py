"""Per-process limits on each caller's concurrent requests and buffered body bytes."""

from collections import Counter
from dataclasses import dataclass

from fastapi import Request
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

MAX_TOKEN_REQUESTS = 128
MAX_TOKEN_BYTES = 32 * 2**20
SMALL_BODY_BYTES = 64 * 2**10
"""A body up to this size is not counted, so large bodies never cause its rejection."""

OPERATOR_ACCOUNT = "operator"
_ANONYMOUS_ACCOUNT = "anonymous"

# Each of these requests occupies a thread or polls Redis for as long as it lasts.
_MAX_TOKEN_REQUESTS_BY_PATH = {"/v1/export": 2, "/v1/settle": 4}


class Quotas:
    """ASGI middleware that gives each request a `Usage`, and releases it after the response."""

    def __init__(self, app: ASGIApp, max_total_bytes: int) -> None:
        self._app = app
        self.max_total_bytes = max(max_total_bytes, 2 * MAX_TOKEN_BYTES)
        """The limit for all callers together. It always exceeds the limit for one token."""
        self.total_bytes = 0
        self.body_bytes = Counter[str]()
        self.request_counts = Counter[tuple[str, str]]()
        """Active requests by account and path. The path is empty unless it has a separate limit."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        usage = scope["usage"] = Usage(self)
        try:
            await self._app(scope, receive, send)
        finally:
            usage.release_quota()


@dataclass(slots=True)
class Usage:
    """The part of a caller's quota that one request uses."""

    quotas: Quotas
    account: str = _ANONYMOUS_ACCOUNT
    request_key: tuple[str, str] | None = None
    body_bytes: int = 0

    def count_request(self, account: str, path: str) -> None:
        """Charge the request to `account`, which is a token's id or `OPERATOR_ACCOUNT`.

        Raises HTTP 429 if the account has reached its request limit for `path`.
        """
        self.account = account
        if account == OPERATOR_ACCOUNT or self.request_key:
            return
        key = account, path if path in _MAX_TOKEN_REQUESTS_BY_PATH else ""
        limit = _MAX_TOKEN_REQUESTS_BY_PATH.get(path, MAX_TOKEN_REQUESTS)
        if self.quotas.request_counts[key] >= limit:
            raise _build_quota_error(f"Authorization: this token has {limit} requests in progress")
        self.quotas.request_counts[key] += 1
        self.request_key = key

    def count_body(self, size: int) -> None:
        """Record that `size` bytes of the body are buffered. Raises HTTP 429 above a limit."""
        if size <= SMALL_BODY_BYTES:
            return
        quotas, added_bytes = self.quotas, size - self.body_bytes
        account_bytes = quotas.body_bytes[self.account] + added_bytes
        if self.account != OPERATOR_ACCOUNT and account_bytes > MAX_TOKEN_BYTES:
            raise _build_quota_error(
                f"body: this caller's active requests exceed {MAX_TOKEN_BYTES >> 20} MiB"
            )
        if quotas.total_bytes + added_bytes > quotas.max_total_bytes:
            raise _build_quota_error("body: too many large requests are in progress")
        quotas.body_bytes[self.account], self.body_bytes = account_bytes, size
        quotas.total_bytes += added_bytes

    def release_quota(self) -> None:
        if self.request_key:
            _subtract_count(self.quotas.request_counts, self.request_key, 1)
        if self.body_bytes:
            _subtract_count(self.quotas.body_bytes, self.account, self.body_bytes)
            self.quotas.total_bytes -= self.body_bytes


def get_usage(request: Request) -> Usage:
    usage: Usage = request.scope["usage"]
    return usage


def _subtract_count[K](counts: Counter[K], key: K, amount: int) -> None:
    counts[key] -= amount
    if not counts[key]:
        del counts[key]


def _build_quota_error(detail: str) -> HTTPException:
    return HTTPException(429, detail, {"Retry-After": "1"})
