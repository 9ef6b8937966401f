"""Validates, authorizes and stores the events of an HTTP request, and builds the receipt."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

from fastapi import Response

from rensou import metrics
from rensou.errors import InvalidError, UnavailableError
from rensou.events.parsing import Json
from rensou.events.validated import Event, TimestampSource
from rensou.responses import Receipt, Rejected, Superseded
from rensou.store.receipts import read_superseded
from rensou.web.access import OPERATOR, Caller
from rensou.web.bodies import build_json_response
from rensou.web.problems import build_problem_response
from rensou_services.ingest.service import IngestService

_PERMITTED_TYPES = {
    "beacon": ("view",),
    "user": ("view", "bookmark", "unbookmark", "text", "dismiss", "forget"),
}


class AcceptanceResult(NamedTuple):
    receipt: Receipt
    status_code: int


def find_permission_error(caller: Caller, event_type: str, user: str) -> str | None:
    """Return why `caller` may not send an event of `event_type` for `user`, or `None`."""
    if caller is OPERATOR:
        return None
    if event_type not in _PERMITTED_TYPES[caller.kind]:
        return f"type: this token may not send {event_type} events"
    return None if user == caller.user else "user: this token is for another user"


async def accept_events(
    ingest: IngestService,
    caller: Caller,
    raw_events: Sequence[Json],
    wait: bool,
    replay: bool = False,
    sent_time: float = 0,
) -> AcceptanceResult:
    """Store the valid and permitted `raw_events`. With `wait`, wait until they are visible.

    `replay` and `sent_time` are passed to `IngestService.validate_events`.
    """
    if not raw_events:
        raise InvalidError("body: contains no events")
    valid_events, rejections = await ingest.validate_events(
        raw_events, replay, caller.user or "", sent_time
    )
    errors, request_id = dict(rejections), secrets.token_hex(8) if wait else ""
    events = valid_events
    if wait or caller is not OPERATOR:
        indexes = [index for index in range(len(raw_events)) if index not in errors]
        events = []
        for index, event in zip(indexes, valid_events, strict=True):
            if error := find_permission_error(caller, event.type, event.user):
                errors[index] = error
                continue
            event.keeps_block = event.type == "forget" and caller is not OPERATOR
            # A live event with no time always takes effect.
            if wait and event.timestamp_source is not TimestampSource.ARRIVAL:
                event.receipt = request_id, index
            events.append(event)
    receipt = Receipt(len(events), [Rejected(*item) for item in sorted(errors.items())])
    if errors:
        metrics.EVENTS.labels("unknown", "rejected").inc(len(errors))
    if not events:
        return AcceptanceResult(receipt, 422 if rejections else 403)
    end_offsets = await ingest.store_events(events, caller.user or "")
    has_forget = wait and any(event.type == "forget" for event in events)
    if not (wait and await ingest.visibility.wait_for_offsets(end_offsets, has_forget)):
        return AcceptanceResult(receipt, 202)
    try:
        receipt.superseded = await _read_superseded(ingest, events, request_id, list(end_offsets))
    except UnavailableError:
        return AcceptanceResult(receipt, 202)
    return AcceptanceResult(receipt, 200)


async def _read_superseded(
    ingest: IngestService, events: list[Event], request_id: str, partitions: list[int]
) -> list[Superseded]:
    if not any(event.receipt for event in events):
        return []
    redis, keys = ingest.backends.redis, ingest.backends.keys
    reasons = await ingest.run_blocking(read_superseded, redis, keys, request_id, partitions)
    return [Superseded(*item) for item in sorted(reasons.items())]


def build_receipt_response(result: AcceptanceResult) -> Response:
    """Return the receipt, or a problem document with its fields if no event was accepted."""
    receipt, status_code = result
    if status_code < 400:
        return build_json_response(receipt, status_code)
    return build_problem_response(
        status_code, receipt.rejected[0].error, accepted=0, rejected=receipt.rejected
    )
