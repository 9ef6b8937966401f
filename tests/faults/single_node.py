"""A deployment of `rensou serve` on its private Redis, and its faults."""

import os
import signal
import time
from contextlib import suppress
from functools import partial

import httpx
import psutil
import redis

from tests.faults.append_only import TORN_TAILS, append_tail
from tests.servers.process import wait_until
from tests.servers.serve import REPEATABLE, Serve


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class SingleNodeDeployment:
    """A single-node deployment with the same interface as `DistributedDeployment`."""

    prefix = "rensou"
    kafka = None

    def __init__(self):
        self.faults = {
            "kill serve": partial(self._kill_serve, os.kill),
            "kill serve's process group": partial(self._kill_serve, os.killpg),
            "kill serve and its descendants": partial(self._kill_serve, None),
            **{
                f"kill serve's {role}": partial(self._kill_child, role)
                for role in ("recommender", "bookmarks", "texts", "watchdog", "Redis")
            },
            **{
                f"pause serve's {role}": partial(self._pause_worker, role)
                for role in ("bookmarks", "texts")
            },
            "torn append-only file at a start": partial(self._kill_serve, None, tear_file=True),
            "torn append-only file of serve's Redis": self._tear_file_and_kill_redis,
            "serve's Redis out of memory": self._exhaust_redis_memory,
        }
        self.rebuilds = {}

    def __enter__(self):
        self.serve = Serve(*REPEATABLE, "--counters-from", "0").__enter__()
        self.redis_url, self.ingest_urls = self.serve.redis_url, [self.serve.url]
        self.instance_by_url = {self.serve.url: object()}
        self.ingest, self.recommenders = self.serve.client, [self.serve.client]
        return self

    def __exit__(self, exception_type, *_):
        if exception_type:
            print(self.serve.output.read_text()[-6000:])
        self.serve.__exit__()

    def get_fault_target(self, fault):
        if "serve's " not in fault or "process group" in fault:
            return None
        role = fault.partition("serve's ")[2].split()[0]
        return "Redis" if role == "watchdog" else role

    def assert_healthy(self):
        output = self.serve.output.read_text()
        assert self.serve.process.poll() is None and "raceback" not in output, output[-3000:]
        assert len(self.serve.list_processes("Redis")) == 1

    def _kill_serve(self, send_signal, rng, tear_file=False):
        serve = self.serve
        self.instance_by_url[serve.url], descendants = None, serve.list_processes()
        (send_signal or os.kill)(serve.process.pid, signal.SIGKILL)
        for process in () if send_signal else descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        serve.process.wait()
        if tear_file or rng.random() < 0.5:
            wait_until(
                lambda: not any(map(is_running, descendants)), "the orphaned processes to exit"
            )
        if tear_file:
            self._tear_file(rng)
        serve.start()
        assert not tear_file or "torn tail" in serve.output.read_text()
        wait_until(
            lambda: not any(map(is_running, descendants)), "the killed serve's processes to exit"
        )
        self.instance_by_url[serve.url] = object()

    def _kill_child(self, role, rng):
        serve = self.serve
        if role == "recommender":
            self.instance_by_url[serve.url] = None
        original_processes = serve.list_processes(role)
        killed_processes = [
            rng.choice(original_processes),
            *(serve.list_processes("Redis") if role == "watchdog" else ()),
        ]
        killed_processes[0].kill()
        wait_until(lambda: not any(map(is_running, killed_processes)), f"{role} to exit")
        wait_until(
            lambda: len(serve.list_processes(role)) == len(original_processes), f"a new {role}"
        )
        if role == "recommender":
            wait_until(self._is_ready, "serve to be ready")
            self.instance_by_url[serve.url] = object()
        wait_until(self._is_redis_available, "Redis")

    def _is_ready(self):
        with suppress(httpx.TransportError):
            return self.serve.http.get("/readyz").status_code == 200

    def _tear_file(self, rng):
        append_tail(self.serve.data / "redis", rng.choice(list(TORN_TAILS.values())))

    def _tear_file_and_kill_redis(self, rng):
        repair_count = self.serve.output.read_text().count("torn tail")
        (server,) = self.serve.list_processes("Redis")
        server.suspend()
        wait_until(lambda: server.status() == psutil.STATUS_STOPPED, "Redis to be suspended")
        self._tear_file(rng)
        server.kill()
        wait_until(lambda: not is_running(server) and self._is_redis_available(), "a new Redis")
        assert self.serve.output.read_text().count("torn tail") == repair_count + 1

    def _is_redis_available(self):
        try:
            with redis.Redis.from_url(self.redis_url) as store:
                return store.ping()
        except redis.ConnectionError:
            return False

    def _pause_worker(self, role, rng):
        worker = rng.choice(self.serve.list_processes(role))
        worker.suspend()
        time.sleep(4)
        worker.resume()

    def _exhaust_redis_memory(self, rng):
        with redis.Redis.from_url(self.redis_url) as store:
            store.config_set("maxmemory", 1)
            time.sleep(rng.uniform(0.5, 1.5))
            store.config_set("maxmemory", 0)
