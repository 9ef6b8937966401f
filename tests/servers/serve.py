"""Runs `rensou serve` as a subprocess, in the same way as a user does."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from rensou.client import Client
from tests.servers.process import find_free_port

RENSOU = str(Path(sys.executable).with_name("rensou"))
KEY = "operator-key-for-tests"
NOW = "2025-06-01T00:00:00Z"
REPEATABLE = ("--no-auto-tune", "--now", NOW)


def build_environment(directory, url):
    """Return an environment in which `rensou` ignores the caller's settings and servers."""
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith("RENSOU_")},
        "XDG_STATE_HOME": str(directory),
        "RENSOU_URL": url,
        "RENSOU_API_KEY": KEY,
    }


def run_rensou(env, *arguments, **run_options):
    command = [RENSOU, *map(str, arguments)]
    return subprocess.run(
        command, env=env, capture_output=True, text=True, timeout=240, **run_options
    )


def create_http_client(url):
    headers = {"Authorization": f"Bearer {KEY}"}
    return httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False)


def get_role(process):
    """Return the first role of `process`, "watchdog" or "Redis", or `None` if it has exited."""
    with suppress(psutil.Error):
        arguments = process.cmdline()
        if "rensou_services.runtime.process" in arguments:
            return arguments[arguments.index("-m") + 2]
        if "-IS" in arguments:
            return "watchdog"
        # Checking the parent excludes the child that Redis forks to rewrite its AOF.
        if arguments and "-IS" in process.parent().cmdline():
            return "Redis"
    return None


class Serve:
    """A `rensou serve` process.

    `http` is an `httpx.Client` and `client` is a Rensou `Client`. Both use the operator's key.
    """

    def __init__(self, *options, env=None, executable=RENSOU):
        self.executable = executable
        self.temp_directory = Path(tempfile.mkdtemp(prefix="rensou-test-"))
        self.data, self.output = self.temp_directory / "data", self.temp_directory / "output"
        self.port, self.options = find_free_port(), options
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = build_environment(self.temp_directory, self.url) | (env or {})
        self.http = create_http_client(self.url)
        self.client = Client(self.url, KEY)
        self.process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        self.http.close()
        self.client.close()
        shutil.rmtree(self.temp_directory, ignore_errors=True)

    @property
    def redis_url(self):
        return f"unix://{self.data}/redis/redis.sock"

    def start(self):
        command = [
            self.executable,
            "serve",
            "--data",
            self.data,
            "--port",
            str(self.port),
            *self.options,
        ]
        with self.output.open("w") as output:
            self.process = subprocess.Popen(
                command, env=self.env, stdout=output, stderr=output, start_new_session=True
            )
        self.wait_for("Dashboard:")

    def wait_for(self, text, timeout=180):
        deadline = time.monotonic() + timeout
        while text not in self.output.read_text():
            assert self.process.poll() is None, self.output.read_text()
            assert time.monotonic() < deadline, self.output.read_text()
            time.sleep(0.02)

    def stop(self, signal_number=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal_number)
            self.process.wait(60)

    def list_processes(self, role=None):
        """Return the running descendants as `psutil.Process` objects, optionally filtered by
        `role`.
        """
        descendants = psutil.Process(self.process.pid).children(recursive=True)
        return [
            process
            for process in descendants
            if (process_role := get_role(process)) and role in (None, process_role)
        ]

    def run(self, *arguments, **run_options):
        """Run a client command against this server."""
        return run_rensou(self.env, *arguments, **run_options)

    def send_valid_events(self, *events):
        """Send `events`, assert that none is rejected, and wait until they are visible."""
        response = self.http.post("/v1/events?wait=true", json=events)
        assert (response.status_code, response.json().get("rejected")) == (200, []), response.text

    def get_json(self, path, **query):
        response = self.http.get(path, params=query)
        assert response.status_code == 200, response.text
        return response.json()

    def get_items(self, path, **query):
        return self.get_json(path, **{"limit": 1000, **query})["items"]

    def issue_token(self, kind, user=None):
        return self.client.call("POST", "/v1/tokens", {"kind": kind, "user": user})["token"]
