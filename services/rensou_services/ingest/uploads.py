"""`POST /v1/import`: the equivalent of `rensou import` for an uploaded file."""

import asyncio
import tempfile
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from fastapi import Request, Response
from starlette.exceptions import HTTPException

from rensou.importers.summary import Summary
from rensou.log import LogFullError
from rensou.web.access import OPERATOR, Caller, allow_tokens, create_router, get_caller
from rensou.web.bodies import build_json_response, build_openapi_options
from rensou.web.fairness import KeyedLocks
from rensou.web.streaming import stream_body
from rensou_services.ingest.acceptance import find_permission_error
from rensou_services.ingest.events import get_ingest_service
from rensou_services.ingest.forgotten import read_erasure_times
from rensou_services.ingest.service import IngestService

if TYPE_CHECKING:
    from rensou.importers.plan import ImportPlan

router = create_router("Events")

MAX_UPLOAD_BYTES = 256 * 2**20

# A large file can fill the log faster than the workers consume it.
_FULL_LOG_TIMEOUT_SECONDS = 120
_BATCH_SIZE = 2000
_BINARY_CONTENT = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_OPENAPI_OPTIONS: dict[str, Any] = build_openapi_options(Summary) | {
    "openapi_extra": {"requestBody": {"required": True, "content": _BINARY_CONTENT}}
}

# These bound the disk and the memory that uploads use. A user holds at most one slot of each.
_upload_semaphore = asyncio.Semaphore(4)
_import_semaphore = asyncio.Semaphore(2)
_user_locks = KeyedLocks()


@router.post("/v1/import", **_OPENAPI_OPTIONS)
@allow_tokens("user")
async def import_file(
    request: Request,
    user: str | None = None,
    public: bool = False,
    encoding: str = "",
    date_order: Literal["dmy", "mdy"] | None = None,
    unforget: bool = False,
) -> Response:
    """Import the body, a file of up to 256 MiB in any format that `rensou import` reads.

    The status is 200 once the data is visible to queries, or 202 after a further 30 seconds. The
    feeds of an OPML file are returned, not subscribed to. `unforget` (operator only) revokes the
    erasure of the file's users, so that their rows are imported.
    """
    caller, ingest = get_caller(request), get_ingest_service(request)
    user = caller.resolve_user(user)
    if unforget and caller is not OPERATOR:
        raise HTTPException(403, "unforget: only the operator may revoke an erasure")
    if _upload_semaphore.locked():
        raise LogFullError("too many files are being imported concurrently")

    def build_plan(path: Path) -> ImportPlan:
        from rensou.importers.plan import ImportPlan

        plan = ImportPlan(user=user or "", public=public, encoding=encoding, date_order=date_order)
        plan.add_file(path)
        return plan

    async with _user_locks[user or ""], _upload_semaphore:
        with tempfile.NamedTemporaryFile(prefix="rensou-import-") as file:
            path = Path(file.name)
            await _write_body_to_file(request, path)
            async with _import_semaphore:
                plan = await ingest.run_blocking(build_plan, path)
                await ingest.run_blocking(_authorize_rows, ingest, caller, plan, unforget)
                end_offsets, rejection_counts = await _store_plan_events(
                    ingest, plan, caller.user or ""
                )
                summary = await ingest.run_blocking(plan.build_summary)
    summary.skipped |= rejection_counts
    return build_json_response(
        summary, 200 if await ingest.visibility.wait_for_offsets(end_offsets) else 202
    )


async def _write_body_to_file(request: Request, path: Path) -> None:
    with path.open("wb") as file:
        async for chunk in stream_body(request, MAX_UPLOAD_BYTES, "; use `rensou import`"):
            await asyncio.to_thread(file.write, chunk)


def _authorize_rows(
    ingest: IngestService, caller: Caller, plan: ImportPlan, unforget: bool
) -> None:
    for event in () if caller is OPERATOR else plan.generate_events():
        if error := find_permission_error(caller, event["type"], event.get("user", "")):
            raise HTTPException(403, error)
    plan.apply_erasures(read_erasure_times(ingest.backends, plan.users), unforget=unforget)


async def _store_plan_events(
    ingest: IngestService, plan: ImportPlan, sender: str
) -> tuple[dict[int, int], Counter[str]]:
    """Store the events of `plan`. Return the end offsets, and the rejection count by error."""
    end_offsets: dict[int, int] = {}
    rejection_counts: Counter[str] = Counter()
    lines = map(msgspec.json.encode, plan.generate_events())
    while batch := await ingest.run_blocking(lambda: list(islice(lines, _BATCH_SIZE))):
        events, rejections = await ingest.validate_events(batch, sender=sender)
        rejection_counts.update(rejection.error for rejection in rejections)
        end_offsets |= await ingest.store_events(events, sender, _FULL_LOG_TIMEOUT_SECONDS)
    return end_offsets, rejection_counts
