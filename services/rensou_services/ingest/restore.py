"""`POST /v1/restore`: loads a backup into an empty server, through the log."""

import asyncio
from io import BytesIO

import msgspec
from fastapi import Request, Response
from starlette.exceptions import HTTPException

from rensou.backends import Backends
from rensou.backups import (
    MAX_FRAME_BYTES,
    DeadLettersFrame,
    Frame,
    HashFrame,
    Header,
    RecordsFrame,
    TombstonesFrame,
    Trailer,
    read_frames,
)
from rensou.errors import InvalidError, UnavailableError
from rensou.events.validated import Event, compute_user_partition
from rensou.store import records
from rensou.store.connection import translate_redis_errors
from rensou.store.dead_letters import Letter
from rensou.store.decoding import decode_valid_records
from rensou.store.fields import get_user_owner
from rensou.store.layout import WORKERS
from rensou.store.members import list_live_members
from rensou.web.access import create_router
from rensou.web.bodies import read_body
from rensou.web.decoding import decode_json
from rensou_services.ingest.events import get_ingest_service
from rensou_services.ingest.service import IngestService
from rensou_services.ingest.stored_state import list_stores

router = create_router("Backups")

_MODEL_TIMEOUT_SECONDS = 20
_BINARY_CONTENT = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


@router.post(
    "/v1/restore",
    status_code=204,
    openapi_extra={"requestBody": {"required": True, "content": _BINARY_CONTENT}},
)
async def restore_frames(request: Request, id: str) -> Response:
    """Accept the next complete frames of the backup with this `id`, from `rensou restore`.

    The header is rejected with 409 unless the server is empty or contains only an interrupted
    restore of the same backup. The response to the trailer is sent once all data is visible to
    queries.
    """
    ingest, body = get_ingest_service(request), await read_body(request, MAX_FRAME_BYTES + 2**20)
    frames = await ingest.run_blocking(lambda: list(read_frames(BytesIO(body).read)))
    if not frames:
        raise InvalidError("body: contains no frames")
    if isinstance(frames[0], Header):
        await ingest.visibility.require_log_visible()
        await ingest.run_blocking(_start_restore, ingest.backends, id)
    elif await ingest.run_blocking(_read_restore_id, ingest.backends) != id:
        raise HTTPException(409, "id: no restore of this backup is in progress")
    for frame in frames:
        await ingest.run_blocking(_restore_frame, ingest, frame)
    if isinstance(frames[-1], Trailer):
        await ingest.visibility.require_log_visible()
        await _wait_for_model(ingest)
        await ingest.run_blocking(_finish_restore, ingest.backends)
    return Response(status_code=204)


def _read_restore_id(backends: Backends) -> str:
    with translate_redis_errors():
        return str((backends.redis.get(backends.keys.get_restore_state_key()) or b"").decode())


def _start_restore(backends: Backends, id: str) -> None:
    if _read_restore_id(backends) == id:
        return
    stores = [
        store
        for partition in range(backends.partition_count)
        for store in list_stores(backends, partition)
    ]
    with translate_redis_errors():
        is_empty = not any(
            backends.redis.exists(store.owners_key, store.tombstones_key) for store in stores
        )
        if not (
            is_empty and backends.redis.set(backends.keys.get_restore_state_key(), id, nx=True)
        ):
            raise HTTPException(
                409,
                "the server is not empty: restore into a new --data directory or a new --prefix",
            )


def _finish_restore(backends: Backends) -> None:
    with translate_redis_errors():
        backends.redis.delete(backends.keys.get_restore_state_key())


def _restore_frame(ingest: IngestService, frame: Frame) -> None:
    """Apply `frame`. This is idempotent, because the client may retry."""
    match frame:
        case RecordsFrame() if frame.service in WORKERS:
            stored_records = decode_valid_records(frame.values)
            ingest.append_events(
                [_create_record_event(frame.service, record) for record in stored_records]
            )
        case RecordsFrame():
            raise InvalidError("backup: contains records of an unknown service")
        case TombstonesFrame():
            pairs = ([name, msgspec.Raw(value)] for name, value in frame.by_hash.items())
            ingest.append_events(
                [Event("erasure", 0, record=msgspec.json.encode(pair)) for pair in pairs]
            )
        case HashFrame() if frame.fields:
            _restore_hash(ingest.backends, frame)
        case DeadLettersFrame() if frame.letters:
            ingest.backends.dead_letters.add_letters(
                [decode_json(letter, Letter) for letter in frame.letters]
            )


def _create_record_event(service: str, record: records.Record) -> Event:
    """Wrap `record` in an event whose user, host and page route it to the record's partition."""
    event = Event("record", getattr(record, "time", 0), service=service)
    event.user, event.host = getattr(record, "user", ""), getattr(record, "host", "")
    event.page, event.record = getattr(record, "page", 0), records.encode(record)
    if isinstance(record, records.CappedTimes):
        event.future_time = max(stated_time for stated_time, _ in record.pairs)
    return event


def _restore_hash(backends: Backends, frame: HashFrame) -> None:
    if frame.name not in backends.keys.list_names_to_copy(per_user=bool(frame.user)):
        raise InvalidError("backup: contains a key that this version does not support")
    owner = compute_user_partition(frame.user, backends.partition_count), get_user_owner(frame.user)
    key = getattr(backends.keys, frame.name)(*(owner if frame.user else ()))
    with translate_redis_errors():
        backends.redis.hset(key, mapping=frame.fields)


async def _wait_for_model(ingest: IngestService) -> None:
    def is_model_loaded() -> bool:
        redis, keys = ingest.backends.redis, ingest.backends.keys
        with translate_redis_errors():
            version = int(redis.hget(keys.blend(), "version") or 0)
        return all(
            member.blend >= version for member in list_live_members(redis, keys) if member.serving
        )

    try:
        async with asyncio.timeout(_MODEL_TIMEOUT_SECONDS):
            while not await ingest.run_blocking(is_model_loaded):
                await asyncio.sleep(0.05)
    except TimeoutError:
        raise UnavailableError("a recommender has not loaded the restored ranking model") from None
