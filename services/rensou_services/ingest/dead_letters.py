"""`/v1/dead-letters`: list, retry and delete dead letters."""

from contextlib import suppress

import msgspec
from fastapi import Request, Response
from starlette.exceptions import HTTPException

from rensou.errors import InvalidError
from rensou.events.parsing import MAX_BODY_BYTES
from rensou.responses import Items, Receipt
from rensou.store.dead_letters import Letter
from rensou.times import parse_time
from rensou.web.access import OPERATOR, create_router
from rensou.web.bodies import build_openapi_options, read_body
from rensou.web.paging import Cursor, Limit, build_paginated_response
from rensou_services.ingest.acceptance import accept_events, build_receipt_response
from rensou_services.ingest.events import get_ingest_service
from rensou_services.ingest.service import IngestService
from rensou_services.ingest.validation import split_events

router = create_router("Dead letters")


@router.get("/v1/dead-letters", **build_openapi_options(Items[Letter]))
async def list_dead_letters(request: Request, limit: Limit = 10, cursor: Cursor = None) -> Response:
    """List the events that could not be processed, newest first."""
    ingest = get_ingest_service(request)
    letters = await ingest.run_blocking(ingest.backends.dead_letters.read_letters)
    return build_paginated_response(
        letters, lambda letter: (-letter.time, letter.id), limit, cursor, "No event has failed."
    )


@router.post("/v1/dead-letters/{id}/retry", **build_openapi_options(Receipt, status=202))
async def retry_dead_letter(request: Request, id: str, wait: bool = False) -> Response:
    """Resend the event, or send the corrected events in the body instead.

    An undated event keeps the time at which it was first sent. Events that are still invalid remain
    in this dead letter.
    """
    ingest = get_ingest_service(request)
    letter = await _find_dead_letter(ingest, id)
    raw_events = await split_events(
        await read_body(request, MAX_BODY_BYTES) or letter.event.encode(), ""
    )
    result = await accept_events(ingest, OPERATOR, raw_events, wait, True, _get_sent_time(letter))
    letter_store, rejections = ingest.backends.dead_letters, result.receipt.rejected
    if not rejections:
        await ingest.run_blocking(letter_store.remove_letters, [letter])
    elif result.receipt.accepted:
        # JSON has line breaks only between its tokens.
        lines = [
            b" ".join(bytes(raw_events[rejection.index]).splitlines()) for rejection in rejections
        ]
        letter.event, letter.error = b"\n".join(lines).decode(errors="replace"), rejections[0].error
        await ingest.run_blocking(letter_store.add_letters, [letter])
    return build_receipt_response(result)


def _get_sent_time(letter: Letter) -> float:
    """Return the event's time if it is valid and earlier than `letter.time`, else `letter.time`.

    One microsecond is subtracted, so that the event loses a tie with events that were logged later.
    """
    sent_time = letter.time
    with suppress(msgspec.DecodeError, RecursionError, InvalidError, LookupError, TypeError):
        sent_time = min(
            parse_time(msgspec.json.decode(letter.event)["time"]) or sent_time, sent_time
        )
    return round(sent_time - 1e-6, 6)


@router.delete("/v1/dead-letters/{id}", status_code=204)
async def delete_dead_letter(request: Request, id: str) -> Response:
    ingest = get_ingest_service(request)
    await ingest.run_blocking(
        ingest.backends.dead_letters.remove_letters, [await _find_dead_letter(ingest, id)]
    )
    return Response(status_code=204)


async def _find_dead_letter(ingest: IngestService, id: str) -> Letter:
    for letter in await ingest.run_blocking(ingest.backends.dead_letters.read_letters):
        if letter.id == id:
            return letter
    raise HTTPException(404, "id: there is no such dead letter")
