"""The Redis-protocol server that `serve` runs in its data directory."""

import contextlib
import logging
import os
import socket
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from urllib.parse import quote, urlencode

import filelock
from tenacity import Retrying, retry_if_not_result, stop_after_delay, wait_fixed

from rensou.errors import RensouError
from rensou.store.data_marker import URL_PARAMETER, DataMarker
from rensou_services.runtime import append_only_file
from rensou_services.runtime.programs import find_redis_server
from rensou_services.runtime.supervisor import Supervisor

logger = logging.getLogger(__name__)

_SOCKET_NAME = "redis.sock"
_MAX_SOCKET_PATH_BYTES = 100
_LOCK_TIMEOUT_SECONDS = 30

_OPTIONS = {
    "port": "0",
    "unixsocket": _SOCKET_NAME,
    "unixsocketperm": "600",
    # An event is acknowledged only after it is synced to disk.
    "appendonly": "yes",
    "appendfsync": "always",
    # Redis would treat a corrupt length as a torn tail, and drop everything after it.
    "aof-load-truncated": "no",
    "auto-aof-rewrite-min-size": "16mb",
    "save": "",
    # Compressing short records takes a third of a rewrite's time.
    "rdbcompression": "no",
    # A trimmed entry stays in memory and in files until its whole stream node is trimmed.
    "stream-node-max-entries": "1",
    "maxmemory-policy": "noeviction",
    "logfile": "redis.log",
    "loglevel": "warning",
    "slowlog-log-slower-than": "-1",
}


@contextlib.contextmanager
def hold_file_lock(path: Path, timeout: float, error_message: str) -> Iterator[int]:
    """Lock `path` exclusively, and yield the descriptor, which child processes may inherit.

    The lock is held until every process has closed the descriptor. Raises `RensouError` with
    `error_message` if the lock is not acquired within `timeout` seconds.
    """
    retrying = Retrying(
        retry=retry_if_not_result(bool),
        stop=stop_after_delay(timeout),
        wait=wait_fixed(0.05),
        retry_error_callback=lambda _: False,
    )
    # `FileLock` unlocks explicitly on release, which would also drop a surviving child's lock.
    with path.open("a") as file:
        if not retrying(filelock.lock_descriptor, file.fileno(), blocking=False):
            raise RensouError(error_message)
        yield file.fileno()


@contextlib.contextmanager
def start_private_redis(
    supervisor: Supervisor, redis_directory: Path, cleanup: contextlib.ExitStack
) -> Iterator[str]:
    """Start Redis and yield its URL immediately. On exit, wait until it has loaded its data."""
    redis_directory.mkdir(mode=0o700, exist_ok=True)
    socket_path = redis_directory / _SOCKET_NAME
    if len(os.fsencode(socket_path)) > _MAX_SOCKET_PATH_BYTES:
        link = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="rensou-"))) / "data"
        link.symlink_to(redis_directory)
        socket_path = link / _SOCKET_NAME
    # This process holds the data directory's lock, so any Redis that responds is an orphan.
    _send_command(socket_path, b"SHUTDOWN")
    lock_descriptor = cleanup.enter_context(
        hold_file_lock(
            redis_directory / "lock",
            _LOCK_TIMEOUT_SECONDS,
            f"another Redis is still using {redis_directory}",
        )
    )
    marker = cleanup.enter_context(_open_marker(redis_directory))
    if append_only_file.has_unterminated_tail(redis_directory):
        append_only_file.repair_torn_tail(redis_directory)
    options = {"dir": str(redis_directory), **_OPTIONS}
    arguments = [argument for name, value in options.items() for argument in (f"--{name}", value)]
    prepare_restart = partial(_prepare_restart, redis_directory, marker)
    supervisor.start_program(
        "Redis", [str(find_redis_server()), *arguments], [lock_descriptor], prepare_restart
    )
    yield f"unix://{quote(str(socket_path))}?{urlencode({URL_PARAMETER: marker.encode()})}"
    while _send_command(
        socket_path, b"PING"
    ) != b"+PONG\r\n" and supervisor.sleep_and_check_running(0.01):
        if supervisor.has_exited("Redis"):
            if not append_only_file.repair_torn_tail(redis_directory):
                raise RensouError(f"Redis could not start: see {redis_directory / 'redis.log'}")
            supervisor.restart_program("Redis")


@contextlib.contextmanager
def _open_marker(redis_directory: Path) -> Iterator[DataMarker]:
    path = redis_directory / append_only_file.DIRECTORY_NAME / "marker"
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with path.open("a") as file:
        yield DataMarker.from_descriptor(file.fileno(), path)


def _prepare_restart(redis_directory: Path, marker: DataMarker, exit_status: int) -> bool:
    """Return whether Redis may restart. `exit_status` 1 includes a failure to load its files."""
    if marker.find_problem():
        # Redis would start empty, or on the files of another `serve`.
        return False
    try:
        if exit_status == 1 or append_only_file.has_unterminated_tail(redis_directory):
            append_only_file.repair_torn_tail(redis_directory)
    except OSError as error:
        logger.warning("cannot repair Redis's append-only file yet: %s", error)
        return False
    return True


def _send_command(socket_path: Path, command: bytes) -> bytes:
    """Return the start of the reply to `command`, or no bytes if Redis is unreachable."""
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(10)
        connection.connect(str(socket_path))
        connection.sendall(command + b"\r\n")
        return connection.recv(100)
    return b""
