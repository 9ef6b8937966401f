"""`POST /v1/events` and `POST /v1/settle`."""

import msgspec
from fastapi import Request, Response

from rensou.errors import UnavailableError
from rensou.events import wire
from rensou.events.parsing import MAX_BODY_BYTES
from rensou.responses import Receipt
from rensou.web.access import OPERATOR, allow_tokens, create_router, get_caller
from rensou.web.bodies import build_json_response, build_openapi_options, read_body
from rensou.web.fairness import Throttle
from rensou_services.ingest.acceptance import accept_events, build_receipt_response
from rensou_services.ingest.service import IngestService
from rensou_services.ingest.validation import split_events

router = create_router("Events")

_settle_throttle = Throttle(min_seconds=0.5)


class Settling(msgspec.Struct):
    settled: bool
    lag: int


def get_ingest_service(request: Request) -> IngestService:
    ingest: IngestService = request.app.state.ingest
    if ingest.get_unready_reason():
        raise UnavailableError("ingest is starting")
    return ingest


@router.post(
    "/v1/events", **build_openapi_options(Receipt, wire.AnyWireEvent | list[wire.AnyWireEvent], 202)
)
@allow_tokens("beacon", "user")
async def send_events(request: Request, wait: bool = False, replay: bool = False) -> Response:
    """Accept one JSON object, an array, or JSON Lines. An invalid event does not affect the others.

    202 means that the events are stored durably. With `wait`, the status is 200 once they are
    visible to queries, or 202 after 30 seconds; a 200 response lists as `superseded` the events
    that had no effect because of previously stored data. With `replay`, undated events are treated
    as old events, which do not restore a forgotten user.
    """
    caller, ingest = get_caller(request), get_ingest_service(request)
    raw_events = await split_events(await read_body(request, MAX_BODY_BYTES), caller.user or "")
    return build_receipt_response(await accept_events(ingest, caller, raw_events, wait, replay))


@router.post("/v1/settle", **build_openapi_options(Settling))
@allow_tokens("user")
async def settle_log(request: Request) -> Response:
    """Wait until the whole log is visible to queries and key sentences have been reselected.

    On a timeout, `settled` is false: repeat the request.
    """
    caller, visibility = get_caller(request), get_ingest_service(request).visibility
    if caller is OPERATOR:
        return build_json_response(Settling(*await visibility.settle_log()))
    async with _settle_throttle.acquire_slot(caller.user or "") as timer:
        return build_json_response(Settling(*await visibility.settle_log(timer.start_timing)))
