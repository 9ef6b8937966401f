"""Tests of locating a server executable, and of fetching it when it is not on PATH."""

import os
import subprocess
import sys

import pytest

from rensou.errors import RensouError
from rensou_services.runtime import programs

FIND_REDIS_SCRIPT = (
    "from rensou_services.runtime.programs import find_redis_server; print(find_redis_server())"
)


def test_executable_on_path_takes_precedence(tmp_path, monkeypatch):
    (tmp_path / "redis-server").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert programs.find_redis_server() == tmp_path / "redis-server"


def test_failed_fetch_names_program_to_install(tmp_path, monkeypatch):
    (tmp_path / "a file").touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(programs, "user_cache_path", lambda name: tmp_path / "a file")
    with pytest.raises(RensouError, match=r"valkey-server could not be fetched.*install it"):
        programs.find_redis_server()


def test_concurrent_processes_fetch_once_after_killed_fetch(tmp_path):
    isolated_env = {"PATH": str(tmp_path), "HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}

    def start_fetch():
        return subprocess.Popen(
            [sys.executable, "-c", FIND_REDIS_SCRIPT],
            env=os.environ | isolated_env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    with start_fetch() as killed_process:
        assert killed_process.stderr.readline().startswith("Fetching valkey-server")
        killed_process.kill()
    [(first_stdout, first_stderr), (second_stdout, second_stderr)] = [
        process.communicate() for process in [start_fetch(), start_fetch()]
    ]
    assert first_stdout == second_stdout
    assert (first_stderr + second_stderr).count("\n") == 1, first_stderr + second_stderr
    assert b"Valkey" in subprocess.check_output([first_stdout.strip(), "--version"])
