"""Starts child processes, restarts them when they exit, and ensures that none is orphaned."""

import dataclasses
import json
import logging
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from rensou.errors import RensouError
from rensou.logs import set_up_logging
from rensou.settings import Settings
from rensou.store.keys import compute_digest

logger = logging.getLogger(__name__)

FATAL_EXIT_STATUS = 3
"""The exit status of a child that has printed an unrecoverable error and must not be restarted."""

_STOP_TIMEOUT_SECONDS = 20
_BIND_TIMEOUT_SECONDS = 1.5
_MIN_RESTART_INTERVAL_SECONDS = 1


def create_listener(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    # The children of a killed `serve` keep the port bound until they exit.
    retrying = Retrying(
        retry=retry_if_exception_type(OSError),
        stop=stop_after_delay(_BIND_TIMEOUT_SECONDS),
        wait=wait_fixed(0.1),
        reraise=True,
    )
    try:
        return retrying(
            socket.create_server, (settings.host, settings.port), family=family, backlog=2048
        )
    except OSError as error:
        reason = os.strerror(code) if (code := error.errno or 0) > 0 else error.strerror
        raise RensouError(
            f"cannot listen on {settings.host} port {settings.port}: {reason}; "
            "choose another with --port or --host"
        ) from None


@dataclasses.dataclass
class _Child:
    name: str
    arguments: list[str]
    config_payload: bytes
    """The line written to a service's standard input. It is empty for an external program."""
    descriptors: Sequence[int]
    prepare_restart: Callable[[int], bool] = lambda status: True
    process: subprocess.Popen[bytes] | None = None
    start_time: float = 0.0
    is_config_pending: bool = False
    is_group_killed: bool = False


class Supervisor:
    """Runs child processes, and stops them when this process exits, even by `kill -9`.

    Each child reads a pipe from this process, and stops when the pipe closes.
    """

    def __init__(self, settings: Settings, name: str = "") -> None:
        """Install signal handlers, and delete metric files left by a supervisor of this `name`."""
        set_up_logging(settings.log_level)
        self._is_stopping = False
        self._children: list[_Child] = []
        # Metrics are memory-mapped files, and on a full disk a write to one kills the process.
        parent_directory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else tempfile.gettempdir()
        self._metrics_directory = Path(
            parent_directory, f"rensou-{compute_digest(name or secrets.token_hex())}"
        )
        shutil.rmtree(self._metrics_directory, ignore_errors=True)
        self._metrics_directory.mkdir(mode=0o700)
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(signal_number) != signal.SIG_IGN or signal_number != signal.SIGHUP:
                signal.signal(signal_number, self._request_stop)

    def _request_stop(self, *_: object) -> None:
        """Set a plain flag, because the interrupted thread might hold the lock of an `Event`."""
        self._is_stopping = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Stop all services together, and then the external programs that they depend on."""
        for is_service in (True, False):
            processes = [
                child.process
                for child in self._children
                if child.process and bool(child.config_payload) == is_service
            ]
            for process in processes:
                assert process.stdin is not None
                process.stdin.close()
            for process in processes:
                try:
                    process.wait(_STOP_TIMEOUT_SECONDS)
                except subprocess.TimeoutExpired:
                    process.kill()
                if not is_service:
                    _kill_process_group(process.pid)
        shutil.rmtree(self._metrics_directory, ignore_errors=True)

    def start_services(
        self, settings: Settings, roles: list[str], listener: socket.socket | None = None
    ) -> None:
        """Start a process for `roles`, which imports its code and waits for `send_configs`."""
        descriptors = [listener.fileno()] if listener else []
        # Settings contain secrets, so they are sent through the pipe, not the command line.
        config_payload = json.dumps([dataclasses.asdict(settings), descriptors]).encode() + b"\n"
        arguments = [sys.executable, "-P", "-m", "rensou_services.runtime.process", *roles]
        self._start_child(_Child(roles[0], arguments, config_payload, descriptors))

    def start_program(
        self,
        name: str,
        arguments: list[str],
        descriptors: Sequence[int],
        prepare_restart: Callable[[int], bool],
    ) -> None:
        """Start an external program under the watchdog. It inherits `descriptors`.

        `prepare_restart` takes the exit status, and returns whether to restart the program now.
        """
        command = [sys.executable, "-IS", str(Path(__file__).with_name("watchdog.py")), *arguments]
        self._start_child(_Child(name, command, b"", descriptors, prepare_restart))

    def restart_program(self, name: str) -> None:
        """Immediately restart the program `name`, which must have exited."""
        self._start_child(next(child for child in self._children if child.name == name))

    def _start_child(self, child: _Child) -> None:
        if child.process is None:
            self._children.append(child)
        elif child.process.stdin:
            child.process.stdin.close()
        child.start_time = time.monotonic()
        child.process = subprocess.Popen(
            child.arguments,
            stdin=subprocess.PIPE,
            bufsize=0,
            pass_fds=child.descriptors,
            # Ctrl-C must not reach a program, which must outlive the services that use it.
            process_group=None if child.config_payload else 0,
            env={**os.environ, "PROMETHEUS_MULTIPROC_DIR": str(self._metrics_directory)},
        )
        child.is_config_pending, child.is_group_killed = True, False

    def send_configs(self) -> None:
        """Send each newly started service its configuration, which lets it run."""
        for child in self._children:
            if child.is_config_pending:
                assert child.process and child.process.stdin
                with suppress(BrokenPipeError):
                    child.process.stdin.write(child.config_payload)
            child.is_config_pending = False

    def has_exited(self, name: str) -> bool:
        return any(
            child.process.poll() is not None
            for child in self._children
            if child.process and child.name == name
        )

    def sleep_and_check_running(self, seconds: float) -> bool:
        """Sleep for `seconds`, and return `False` if a stop was requested."""
        time.sleep(seconds)
        return not self._is_stopping

    def restart_exited_children(self, seconds: float, restart: bool = True) -> bool:
        """Sleep for `seconds`, then restart exited children. Return `False` on a stop request.

        If `restart` is false, an exited child raises `RensouError` instead.
        """
        if not self.sleep_and_check_running(seconds):
            return False
        for child in self._children:
            if child.process is None or (status := child.process.poll()) is None:
                continue
            if status == FATAL_EXIT_STATUS:
                raise SystemExit(1)
            if not restart:
                raise RensouError(f"{child.name} could not start: it exited with status {status}")
            if time.monotonic() - child.start_time > _MIN_RESTART_INTERVAL_SECONDS:
                for file in self._metrics_directory.glob(f"gauge_live*_{child.process.pid}.db"):
                    file.unlink()
                if not child.config_payload and not child.is_group_killed:
                    _kill_process_group(child.process.pid)
                    child.is_group_killed = True
                if not child.prepare_restart(status):
                    child.start_time = time.monotonic()
                    continue
                logger.warning("%s exited with status %d: restarting it", child.name, status)
                self._start_child(child)
                self.send_configs()
        return True


def _kill_process_group(leader_pid: int) -> None:
    """Kill a program that outlived its watchdog, so that it shares no files with its successor."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader_pid, signal.SIGKILL)


def supervise_service(settings: Settings, service: str, listener: socket.socket) -> None:
    with Supervisor(settings) as supervisor:
        for _ in range(settings.workers):
            supervisor.start_services(settings, [service], listener)
        supervisor.send_configs()
        while supervisor.restart_exited_children(0.1):
            pass
