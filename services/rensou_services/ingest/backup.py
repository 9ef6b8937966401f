"""`GET /v1/backup`: all stored state, in a form that does not depend on the log's partitions."""

import secrets
import time
from collections.abc import Iterable, Iterator
from itertools import chain

import msgspec
from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from rensou.backends import Backends
from rensou.backups import (
    DeadLettersFrame,
    Frame,
    HashFrame,
    Header,
    RecordsFrame,
    TombstonesFrame,
    Trailer,
    encode_frame,
)
from rensou.formats import FORMAT
from rensou.store import dead_letters
from rensou.store.connection import translate_redis_errors
from rensou.store.decoding import decode_valid_records
from rensou.store.fields import get_user_owner
from rensou.store.records import Resource
from rensou.store.tombstones import encode_tombstone
from rensou.times import format_time
from rensou.web.access import create_router
from rensou_services.ingest.events import get_ingest_service
from rensou_services.ingest.stored_state import (
    RecordGroup,
    read_all_tombstones,
    scan_record_groups,
)

router = create_router("Backups")

_FRAME_BYTES = 2**19


@router.get("/v1/backup", response_class=Response)
async def download_backup(request: Request) -> Response:
    """Return all stored state, as the frames that `rensou backup` compresses into a file.

    The backup includes every event that was acknowledged before the request, and some later ones.
    """
    ingest = get_ingest_service(request)
    await ingest.visibility.require_log_visible()
    chunks = _encode_backup(_generate_frames(ingest.backends))
    return StreamingResponse(chunks, media_type="application/octet-stream")


def _encode_backup(frames: Iterable[Frame]) -> Iterator[bytes]:
    header, frame_count = Header(FORMAT, secrets.token_hex(16), format_time(time.time())), 0
    for frame in chain([header], frames):
        frame_count += 1
        yield encode_frame(frame)
    yield encode_frame(Trailer(frame_count))


def _generate_frames(backends: Backends) -> Iterator[Frame]:
    # The ranking model comes first, so that the restored server does not start training another.
    for name in backends.keys.list_names_to_copy(per_user=False):
        yield from _read_hash(backends, name, "", getattr(backends.keys, name)())
    # Read before the records, or the backup could contain both a user's data and its tombstone.
    tombstones = {
        name: encode_tombstone(tombstone)
        for name, tombstone in read_all_tombstones(backends).items()
    }
    for items in _split_by_size((item, len(item[1])) for item in tombstones.items()):
        yield TombstonesFrame(dict(items))
    for group in scan_record_groups(backends):
        for service, stored_values in group.values_by_service.items():
            for values in _split_by_size((value, len(value)) for value in stored_values):
                yield RecordsFrame(service, values, group.progress)
        yield from _read_user_hashes(backends, group)
    for service in dead_letters.SERVICES:
        encoded_letters = map(msgspec.json.encode, backends.dead_letters.read_letters(service))
        for letters in _split_by_size((letter, len(letter)) for letter in encoded_letters):
            yield DeadLettersFrame(letters)


def _read_user_hashes(backends: Backends, group: RecordGroup) -> Iterator[HashFrame]:
    records = decode_valid_records(chain.from_iterable(group.values_by_service.values()))
    users = {getattr(record, "user", "") for record in records if not isinstance(record, Resource)}
    for name in backends.keys.list_names_to_copy(per_user=True):
        for user in filter(None, users):
            key = getattr(backends.keys, name)(group.partition, get_user_owner(user))
            yield from _read_hash(backends, name, user, key)


def _read_hash(backends: Backends, name: str, user: str, key: str) -> Iterator[HashFrame]:
    with translate_redis_errors():
        pairs = backends.redis.hscan_iter(key, count=1000)
        for items in _split_by_size((pair, len(pair[0]) + len(pair[1])) for pair in pairs):
            yield HashFrame(name, user, dict(items))


def _split_by_size[T](sized_items: Iterable[tuple[T, int]]) -> Iterator[list[T]]:
    """Group `(item, size)` pairs into lists of items that total about `_FRAME_BYTES`."""
    items: list[T] = []
    byte_count = 0
    for item, size in sized_items:
        items.append(item)
        if (byte_count := byte_count + size) >= _FRAME_BYTES:
            yield items
            items, byte_count = [], 0
    if items:
        yield items
