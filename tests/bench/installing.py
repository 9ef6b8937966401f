"""Checks `serve --demo` when installed outside the checkout: `python -m tests.bench.installing`.

It installs the last commit into a new environment, from a built wheel and then from a
`git+file://` URL. It needs uv and the package index, and each first start compiles the query code.
"""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from time import monotonic

import httpx

from tests.servers.process import find_free_port, wait_until

CHECKOUT = Path(__file__).resolve().parents[2]


def run_command(*command, **run_options):
    return subprocess.check_output([str(part) for part in command], text=True, **run_options)


def build_wheel(directory):
    run_command("git", "clone", "--quiet", CHECKOUT, directory / "source")
    run_command("uv", "build", "--quiet", "--out-dir", directory / "dist", directory / "source")
    return next((directory / "dist").glob("*.whl"))


def get_repository_url(_):
    return f"git+{CHECKOUT.as_uri()}"


def check_demo(directory, requirement):
    run_command("uv", "venv", "--quiet", "--python", sys.executable, "venv", cwd=directory)
    run_command("uv", "pip", "install", "--quiet", "--python", "venv", requirement, cwd=directory)
    env = {name: value for name, value in os.environ.items() if not name.startswith("RENSOU_")}
    env |= {"XDG_STATE_HOME": str(directory), "XDG_DATA_HOME": str(directory)}
    port, output_path = find_free_port(), directory / "output"
    with output_path.open("w") as file:
        command = ["venv/bin/rensou", "serve", "--demo", "--port", str(port)]
        server = subprocess.Popen(
            command, cwd=directory, env=env, stdout=file, stderr=file, start_new_session=True
        )
    try:
        wait_until(
            lambda: server.poll() is not None or "Ctrl-C" in output_path.read_text(),
            "the demo to start",
            600,
        )
        assert server.poll() is None, output_path.read_text()
        suggested_command = next(
            line for line in output_path.read_text().splitlines() if " recommend " in line
        )
        assert " 1. " in run_command(*shlex.split(suggested_command), env=env, cwd="/")
        for path in ("/", "/beacon.js"):
            httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False).raise_for_status()
        os.killpg(server.pid, signal.SIGINT)
        assert server.wait(60) == 0, output_path.read_text()
    finally:
        server.kill()


if __name__ == "__main__":
    for source, get_requirement in {"wheel": build_wheel, "repository": get_repository_url}.items():
        with tempfile.TemporaryDirectory(prefix="rensou-") as name:
            started_at = monotonic()
            check_demo(Path(name), get_requirement(Path(name)))
            print(f"from a {source}: passed in {monotonic() - started_at:.0f} s", flush=True)
