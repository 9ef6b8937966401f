"""Runs one process: its services' background tasks, and an HTTP server if it has a listener."""

import asyncio
import contextlib
import gc
import json
import logging
import os
import resource
import signal
import socket
import sys
import threading
import time
from collections.abc import Sequence

import uvloop
from tenacity import RetryCallState, retry, retry_if_exception_type, stop_after_delay, wait_fixed

from rensou.backends import Backends
from rensou.errors import RensouError, UnavailableError
from rensou.logs import set_up_logging
from rensou.settings import Settings
from rensou.store.layout import read_stored_partition_count
from rensou_services.runtime.roles import ROLES, Assembly, list_all_routers, preload_modules
from rensou_services.runtime.supervisor import FATAL_EXIT_STATUS
from rensou_services.terminal import print_to_stderr

logger = logging.getLogger("rensou_services.process")

_CONNECT_TIMEOUT_SECONDS = 60
_MAX_OPEN_FILES = 65_536
# At the default threshold, garbage collection runs many times per batch and frees almost nothing.
_GC_THRESHOLD = 50_000


def run_process(settings: Settings, roles: Sequence[str], listener: socket.socket | None) -> None:
    """Run the services of `roles` until SIGTERM or SIGINT."""
    set_up_logging(settings.log_level)
    if listener:
        # A query releases the GIL in each kernel, and by default waits 5 ms to reacquire it.
        sys.setswitchinterval(0.0002)
        _raise_file_limit()
    assembly = Assembly(
        _connect_backends(settings, uses_log=not set(roles) <= {"recommender", "trainer"})
    )
    for role in roles:
        ROLES[role](assembly)
    gc.freeze()
    gc.set_threshold(_GC_THRESHOLD)
    uvloop.run(_run_services(assembly, listener))


def _raise_file_limit() -> None:
    """Raise the soft limit on descriptors, since one client could exhaust the usual 1,024."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft_limit < _MAX_OPEN_FILES:
        with contextlib.suppress(ValueError, OSError):
            limit = _MAX_OPEN_FILES if hard_limit < 0 else min(hard_limit, _MAX_OPEN_FILES)
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard_limit))


def _log_first_failure(state: RetryCallState) -> None:
    if state.attempt_number == 1 and state.outcome:
        logger.warning("waiting to start: %s", state.outcome.exception())


@retry(
    retry=retry_if_exception_type(UnavailableError),
    stop=stop_after_delay(_CONNECT_TIMEOUT_SECONDS),
    wait=wait_fixed(0.2),
    before_sleep=_log_first_failure,
    reraise=True,
)
def _connect_backends(settings: Settings, uses_log: bool) -> Backends:
    """Connect with retries, because Redis and Kafka may still be starting."""
    backends = Backends(settings)
    if uses_log:
        backends.ensure_layout()
    else:
        read_stored_partition_count(backends.redis, backends.keys)
    return backends


async def _run_services(assembly: Assembly, listener: socket.socket | None) -> None:
    stop_event = asyncio.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signal_number, stop_event.set)
    service_tasks = [asyncio.create_task(service.run()) for service in assembly.services]
    http_task = asyncio.create_task(_serve_http(assembly, listener, stop_event))
    done_tasks, _ = await asyncio.wait(
        [http_task, *service_tasks], return_when=asyncio.FIRST_COMPLETED
    )
    stop_event.set()
    await asyncio.wait([http_task])
    for task in service_tasks:
        task.cancel()
    await asyncio.wait(service_tasks)
    for task in done_tasks:
        task.result()


async def _serve_http(
    assembly: Assembly, listener: socket.socket | None, stop_event: asyncio.Event
) -> None:
    if listener is None:
        await stop_event.wait()
        return
    import uvicorn

    from rensou.web.app import build_app
    from rensou.web.protocol import LimitedProtocol

    class Server(uvicorn.Server):
        def capture_signals(self) -> contextlib.nullcontext[None]:  # type: ignore[override]
            return contextlib.nullcontext()

        async def on_tick(self, counter: int) -> bool:
            return await super().on_tick(counter) or stop_event.is_set()

    config = uvicorn.Config(
        build_app(assembly.backends, assembly.services, assembly.routers, list_all_routers),
        http=LimitedProtocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=3,
    )
    await Server(config).serve([listener])


def _exit_with_supervisor() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    # A thread that is compiling or blocked on a server can be abandoned without losing data.
    time.sleep(5)
    os._exit(0)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(_GC_THRESHOLD)
    preload_modules(sys.argv[1:])
    if not (config_payload := sys.stdin.buffer.readline()):
        return
    settings_fields, descriptors = json.loads(config_payload)
    threading.Thread(target=_exit_with_supervisor, daemon=True).start()
    listener = socket.socket(fileno=descriptors[0]) if descriptors else None
    try:
        run_process(Settings(**settings_fields), sys.argv[1:], listener)
    except RensouError as error:
        print_to_stderr(f"rensou: {error}")
        os._exit(1 if isinstance(error, UnavailableError) else FATAL_EXIT_STATUS)


if __name__ == "__main__":
    main()
