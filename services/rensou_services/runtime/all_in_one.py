"""Runs `rensou serve`: a private Redis, the workers, and the HTTP services behind one port."""

import dataclasses
import http.client
import os
import secrets
import threading
import time
from contextlib import ExitStack, closing, nullcontext, suppress
from pathlib import Path
from urllib.parse import quote

import platformdirs

from rensou.discovery import advertise_server, write_private_file
from rensou.settings import Settings
from rensou_services.runtime.private_redis import hold_file_lock, start_private_redis
from rensou_services.runtime.supervisor import Supervisor, create_listener
from rensou_services.terminal import print_to_stderr

_HTTP_ROLES = ["recommender", "ingest", "counters", "graphs", "collector"]
_LOCK_TIMEOUT_SECONDS = 1
_SLOW_START_SECONDS = 6


def serve_all(settings: Settings, data_directory: Path | None, demo: bool) -> None:
    # The demo has a separate directory, so that it never mixes with real data.
    default_directory = platformdirs.user_data_path("rensou") / ("demo" if demo else "data")
    data_directory = (data_directory or default_directory).resolve()
    data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as cleanup:
        lock_error = f"another rensou serve is using {data_directory}"
        cleanup.enter_context(
            hold_file_lock(data_directory / "lock", _LOCK_TIMEOUT_SECONDS, lock_error)
        )
        listener = cleanup.enter_context(create_listener(settings))
        configured_key = settings.api_key
        api_key = configured_key or _load_or_create_api_key(data_directory / "api-key")
        redis_cleanup = cleanup.enter_context(ExitStack())
        supervisor = cleanup.enter_context(Supervisor(settings, str(data_directory)))
        uses_private_redis, redis_directory = not settings.redis, data_directory / "redis"
        redis_startup = start_private_redis(supervisor, redis_directory, redis_cleanup)
        with redis_startup if uses_private_redis else nullcontext(settings.redis) as redis_url:
            settings = dataclasses.replace(settings, api_key=api_key, redis=redis_url)
            for _ in range(settings.workers):
                supervisor.start_services(settings, _HTTP_ROLES, listener)
        _check_store_layout(settings)
        supervisor.start_services(settings, ["bookmarks"])
        # Tokenising is the most expensive step, so it gets one process per core.
        for _ in range(min(os.cpu_count() or 1, settings.partitions)):
            supervisor.start_services(settings, ["texts"])
        supervisor.send_configs()
        if uses_private_redis:
            cleanup.callback(_start_scrubber(settings, redis_directory / "scrubbed").set)

        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
        address = f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        url = f"http://{address}"
        cleanup.enter_context(advertise_server(url, api_key))
        if not _wait_until_ready(supervisor, address):
            return
        print(f"Rensou is at {url}, with its data in {data_directory}")
        print(f"Dashboard: {url}/{'' if configured_key else f'#key={quote(api_key)}'}", flush=True)
        if demo:
            from rensou_services.runtime.demo import load_demo

            load_demo(url, api_key)
        while supervisor.restart_exited_children(0.1):
            pass


def _load_or_create_api_key(path: Path) -> str:
    if not path.exists() or not path.read_text().strip():
        write_private_file(path, secrets.token_urlsafe(32) + "\n")
    return path.read_text().strip()


def _check_store_layout(settings: Settings) -> None:
    """Validate the store here, so that a failure is reported once and not by every process."""
    from rensou.backends import Backends

    with closing(Backends(settings)) as backends:
        backends.ensure_layout()


def _start_scrubber(settings: Settings, checkpoint_path: Path) -> threading.Event:
    """Start the scrubber thread, and return the event that stops it."""
    from rensou_services.runtime.scrubber import run_scrubber

    stop_event = threading.Event()
    threading.Thread(
        target=run_scrubber, args=(settings, checkpoint_path, stop_event), daemon=True
    ).start()
    return stop_event


def _wait_until_ready(supervisor: Supervisor, address: str) -> bool:
    notice_time: float | None = time.monotonic() + _SLOW_START_SECONDS
    while supervisor.restart_exited_children(0.03, restart=False):
        with (
            suppress(OSError),
            closing(http.client.HTTPConnection(address, timeout=1)) as connection,
        ):
            connection.request("GET", "/readyz")
            if connection.getresponse().status == 200:
                return True
        if notice_time and time.monotonic() > notice_time:
            print_to_stderr(
                "Still starting. The first start compiles the query code, "
                "which takes about half a minute."
            )
            notice_time = None
    return False
