"""`GET /v1/export`: the stored records, as an event log that gives the same results."""

from collections.abc import Iterator
from itertools import batched, chain

import msgspec
from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from rensou.backends import Backends
from rensou.events.log_files import mark_export
from rensou.events.writing import convert_to_wire_fields
from rensou.formats import FORMAT
from rensou.store.decoding import decode_valid_records
from rensou.web.access import allow_tokens, create_router, get_caller
from rensou_services.ingest.events import get_ingest_service
from rensou_services.ingest.export_events import convert_to_events
from rensou_services.ingest.stored_state import read_all_tombstones, scan_record_groups

router = create_router("Events")

_LINES_PER_CHUNK = 2000

_encode_lines = msgspec.json.Encoder().encode_lines


@router.get("/v1/export")
@allow_tokens("user")
async def export_data(request: Request, user: str | None = None) -> Response:
    """Export all data, or the data of `user`, as JSON Lines that `/v1/events` accepts.

    The first line has `export_start` and the last has `export_end`, so truncation can be detected.
    """
    resolved_user, ingest = get_caller(request).resolve_user(user), get_ingest_service(request)
    events = mark_export(generate_export_events(ingest.backends, resolved_user))
    chunks = map(_encode_lines, batched(events, _LINES_PER_CHUNK, strict=False))
    # Reading the first chunk here makes an outage return an error instead of an empty export.
    first_chunk = await ingest.run_blocking(next, chunks, b"")
    return StreamingResponse(chain([first_chunk], chunks), media_type="application/x-ndjson")


def generate_export_events(backends: Backends, user: str | None) -> Iterator[dict[str, object]]:
    # Read first, or the export could contain both a user's data and the tombstone of that data.
    tombstones = read_all_tombstones(backends) if user is None else {}
    for group in scan_record_groups(backends, user):
        records = decode_valid_records(chain.from_iterable(group.values_by_service.values()))
        for event in convert_to_events(list(records)):
            # A block is the operator's decision, and is not part of the user's data.
            if user is None or event.type not in ("block", "unblock"):
                yield convert_to_wire_fields(event)
    # Written last, since a user's later events may have any time.
    for user_hash, tombstone in sorted(tombstones.items()):
        fields = msgspec.to_builtins(tombstone)
        yield {"type": "erasure", "user_hash": user_hash, **fields, "format": FORMAT}
