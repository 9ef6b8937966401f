"""Converts exceptions to RFC 9457 problem documents."""

from http import HTTPStatus

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from rensou.errors import RensouError, TooLargeError, UnavailableError
from rensou.log import LogFullError

_EXPECTED_ERRORS = (HTTPException, RequestValidationError, RensouError, ClientDisconnect)
"""Any other exception is an internal error."""

_RETRY_HEADERS = {"Retry-After": "1"}


def build_problem_response(
    status: int, detail: str, headers: dict[str, str] | None = None, **extra_fields: object
) -> Response:
    """Return a problem document. A `detail` of the form `name: ...` also sets `field` to `name`."""
    document = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status}
    field, colon, _ = detail.partition(": ")
    field_entry = {"field": field} if colon and " " not in field else {}
    body = msgspec.json.encode({**document, "detail": detail, **field_entry, **extra_fields})
    return Response(body, status, headers, "application/problem+json")


async def handle_exception(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return build_problem_response(
                error.status_code, error.detail, dict(error.headers or {})
            )
        case RequestValidationError():
            first_error = error.errors()[0]
            return build_problem_response(
                422, f"{'.'.join(map(str, first_error['loc'][1:]))}: {first_error['msg']}"
            )
        case TooLargeError():
            return build_problem_response(413, str(error))
        case LogFullError():
            return build_problem_response(429, str(error), _RETRY_HEADERS)
        case UnavailableError():
            return build_problem_response(503, str(error), _RETRY_HEADERS)
        case ClientDisconnect():
            return build_problem_response(400, "body: truncated, because the client disconnected")
        case RensouError():
            return build_problem_response(422, str(error))
    return build_problem_response(500, "Internal error. See the server's log for the cause.")


def register_exception_handlers(app: FastAPI) -> None:
    for error_type in (*_EXPECTED_ERRORS, Exception):
        app.add_exception_handler(error_type, handle_exception)
