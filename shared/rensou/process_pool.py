"""Low-priority subprocesses for CPU-bound work on untrusted input, shared fairly among users.

`concurrent.futures.ProcessPoolExecutor` has one queue for all callers, keeps idle processes, and
fails every pending job when one process is killed.
"""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from rensou.errors import UnavailableError
from rensou.logs import set_up_logging

_NICENESS = 10
# On a busy machine, a low-priority process gets a small fraction of a core.
_WALL_TIME_FACTOR = 30


class JobFailedError(Exception):
    """The job timed out, or its process died."""


class _Job(NamedTuple):
    key: str
    function: Callable[..., Any]
    arguments: tuple[object, ...]
    future: Future[Any]


class ProcessPool:
    """A pool that starts processes on demand. The event loop of any thread may use it.

    The jobs of one key run in at most `processes_per_key` processes, and the pool has one more. A
    job is killed after `cpu_timeout` seconds of CPU time, and a process exits after `idle_timeout`
    seconds without a job.
    """

    def __init__(self, processes_per_key: int, cpu_timeout: float, idle_timeout: float) -> None:
        self._processes_per_key = processes_per_key
        self._cpu_timeout, self._idle_timeout = cpu_timeout, idle_timeout
        self._lock = threading.Lock()
        self._queues: dict[str, deque[_Job]] = {}
        self._running_counts = Counter[str]()
        self._idle_inboxes: list[Future[_Job]] = []
        """For each idle thread, the future in which it expects its next job."""
        self._thread_count = 0

    async def run[T](self, key: str, function: Callable[..., T], *arguments: object) -> T:
        """Return `function(*arguments)`, or raise its exception. All of these must be picklable.

        Also raises `JobFailedError`, and `UnavailableError` if no process can be started.
        """
        future = Future[T]()
        with self._lock:
            self._queues.setdefault(key, deque()).append(_Job(key, function, arguments, future))
            self._dispatch_jobs()
        return await asyncio.wrap_future(future)

    def _dispatch_jobs(self) -> None:
        while self._idle_inboxes or self._thread_count <= self._processes_per_key:
            if (job := self._take_job()) is None:
                return
            if self._idle_inboxes:
                # The most recently used process has its modules loaded, and the others can expire.
                self._idle_inboxes.pop().set_result(job)
            else:
                self._thread_count += 1
                inbox = Future[_Job]()
                inbox.set_result(job)
                threading.Thread(target=self._run_jobs, args=[inbox], daemon=True).start()

    def _take_job(self) -> _Job | None:
        """Return a job of the key with the fewest running, round-robin among equals."""
        while self._queues:
            key = min(self._queues, key=self._running_counts.__getitem__)
            if self._running_counts[key] >= self._processes_per_key:
                break
            queue = self._queues.pop(key)
            job = queue.popleft()
            if queue:
                self._queues[key] = queue
            if job.future.set_running_or_notify_cancel():
                self._running_counts[key] += 1
                return job
        return None

    def _run_jobs(self, inbox: Future[_Job]) -> None:
        """Run jobs in one subprocess until the idle timeout expires. This is a thread's target."""
        process = _Process(self._cpu_timeout)
        while job := self._wait_for_job(inbox):
            result, error = process.run_job(job)
            inbox = Future()
            with self._lock:
                self._running_counts -= Counter([job.key])
                self._idle_inboxes.append(inbox)
                self._dispatch_jobs()
            if error is None:
                job.future.set_result(result)
            else:
                job.future.set_exception(error)
            del job, result, error
        process.stop()

    def _wait_for_job(self, inbox: Future[_Job]) -> _Job | None:
        with suppress(TimeoutError):
            return inbox.result(self._idle_timeout)
        with self._lock:
            if inbox.done():
                return inbox.result()
            self._idle_inboxes.remove(inbox)
            self._thread_count -= 1
            return None


class _Process:
    """One subprocess, which is started for the first job and again after a failure."""

    def __init__(self, cpu_timeout: float) -> None:
        self._cpu_timeout = cpu_timeout
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None

    def run_job(self, job: _Job) -> tuple[object, Exception | None]:
        """Return the result of `job`, and its exception if it failed."""
        is_reused = self._child is not None
        try:
            child, connection = self._child = self._child or self._start_child()
        except OSError as error:
            return None, UnavailableError(f"cannot start a subprocess: {error}")
        try:
            connection.send((job.function, job.arguments))
            if not connection.poll(self._cpu_timeout * _WALL_TIME_FACTOR):
                raise TimeoutError
            outcome: tuple[object, Exception | None] = connection.recv()
        except Exception as error:
            self.stop()
            has_timed_out = isinstance(error, TimeoutError) or child.returncode == -signal.SIGPROF
            if is_reused and not has_timed_out:
                # The process may have been killed while it was idle, so the job gets a new one.
                return self.run_job(job)
            return None, JobFailedError(type(error).__name__)
        return outcome

    def _start_child(self) -> tuple[subprocess.Popen[bytes], Connection]:
        parent_end, child_end = socket.socketpair()
        with parent_end, child_end:
            arguments = str(child_end.fileno()), str(self._cpu_timeout)
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[child_end.fileno()],
                # A signal to the parent's process group must not fail the requests in progress.
                process_group=0,
            )
            return child, Connection(parent_end.detach())

    def stop(self) -> None:
        if self._child:
            (child, connection), self._child = self._child, None
            with child, connection:
                child.kill()


POOL = ProcessPool(min(os.process_cpu_count() or 1, 8), cpu_timeout=10, idle_timeout=120)
"""The pool of this process. Its keys are user names, and the empty string for mixed batches."""
OPERATOR_PARSING_KEY = " "
"""For short jobs that parse a body whose user is not known yet. No user has this name."""


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def _serve_jobs(connection: Connection, cpu_timeout: float) -> None:
    os.nice(_NICENESS)
    set_up_logging("warning")
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            function, arguments = connection.recv()
            # The default action of SIGPROF ends the process, even inside a C library.
            signal.setitimer(signal.ITIMER_PROF, cpu_timeout)
            outcome: tuple[object, Exception | None]
            try:
                outcome = function(*arguments), None
            except Exception as error:
                outcome = None, error
            signal.setitimer(signal.ITIMER_PROF, 0)
            connection.send(outcome)
            del arguments, outcome


if __name__ == "__main__":
    _serve_jobs(Connection(int(sys.argv[1])), float(sys.argv[2]))
