"""Triggers a rewrite of the private Redis's append-only file after a `forget`.

That file is a history of writes, so it contains the erased data until it is rewritten. Saved
copies of a damaged file cannot be rewritten, and are deleted.
"""

import logging
import threading
import time
from contextlib import suppress
from pathlib import Path

from redis.exceptions import ResponseError

from rensou.backends import Backends
from rensou.errors import UnavailableError
from rensou.settings import Settings
from rensou.store.connection import translate_redis_errors
from rensou.store.layout import WORKERS, read_stored_partition_count, read_stored_positions
from rensou_services.ingest.visibility import are_streams_trimmed
from rensou_services.runtime.append_only_file import list_damaged_copies

logger = logging.getLogger(__name__)

_MIN_REWRITE_INTERVAL_SECONDS = 60.0
"""The minimum time between two rewrites, each of which copies all the data."""
_POLL_INTERVAL_SECONDS = 0.5


def run_scrubber(settings: Settings, checkpoint_path: Path, stop_event: threading.Event) -> None:
    """Rewrite the append-only file after each erasure, until `stop_event` is set.

    `checkpoint_path` records the erasures that the last rewrite covered, across restarts.
    """
    backends = None
    while not stop_event.wait(_POLL_INTERVAL_SECONDS):
        # Retry later if the disk is full, or Redis is restarting or is already rewriting.
        with suppress(UnavailableError, OSError, ResponseError):
            backends = backends or Backends(settings)
            erasure_offsets = _read_erasure_offsets(backends)
            if erasure_offsets and (
                not checkpoint_path.exists() or checkpoint_path.read_text() != str(erasure_offsets)
            ):
                if not are_streams_trimmed(backends, erasure_offsets):
                    continue
                start_time = time.monotonic()
                if _rewrite_append_only_file(backends, stop_event):
                    _delete_damaged_copies(checkpoint_path.parent)
                    checkpoint_path.write_text(str(erasure_offsets))
                stop_event.wait(start_time + _MIN_REWRITE_INTERVAL_SECONDS - time.monotonic())


def _delete_damaged_copies(redis_directory: Path) -> None:
    for path in list_damaged_copies(redis_directory):
        path.unlink()
        logger.info("deleted %s, which may contain a forgotten user's data", path)


def _read_erasure_offsets(backends: Backends) -> dict[int, int]:
    """Return the offset after the last `forget` in each partition that has one.

    The result is empty until both workers have applied every `forget`.
    """
    redis, keys = backends.redis, backends.keys
    partitions = range(read_stored_partition_count(redis, keys))
    change_logs = [(service, partition) for service in WORKERS for partition in partitions]
    erased_offsets = read_stored_positions(redis, keys, change_logs, "erased")
    applied_offsets = read_stored_positions(redis, keys, change_logs, "offset")
    end_offsets = {
        partition: max(erased_offsets[service, partition] for service in WORKERS)
        for partition in partitions
    }
    if any(
        applied_offsets[service, partition] < end_offsets[partition]
        for service, partition in change_logs
    ):
        return {}
    return {partition: offset for partition, offset in end_offsets.items() if offset}


def _rewrite_append_only_file(backends: Backends, stop_event: threading.Event) -> bool:
    """Start a rewrite, and return whether it succeeded without Redis restarting meanwhile."""
    with translate_redis_errors():
        run_id = backends.redis.info("server")["run_id"]
        backends.redis.bgrewriteaof()
        while not stop_event.wait(0.05):
            info = backends.redis.info()
            if not (info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"]):
                if (info["run_id"], info["aof_last_bgrewrite_status"]) == (run_id, "ok"):
                    return True
                logger.warning(
                    "the append-only file rewrite failed: a forgotten user's data remains"
                )
                break
    return False
