"""Tests of `serve`: startup errors, a full disk, a full Redis, `forget`, and SIGINT."""

import os
import resource
import signal
import subprocess
from contextlib import contextmanager, suppress

import pytest
import redis

from rensou.formats import FORMAT
from rensou.store.keys import Keys
from tests.faults.single_node import is_running
from tests.replay.community import Community
from tests.replay.observed import StoreInspector
from tests.servers.process import HOST, find_free_port, wait_until
from tests.servers.serve import REPEATABLE, Serve


@pytest.fixture(scope="module")
def serve():
    """A server whose data directory is a 32 MB tmpfs, if the current user may mount one."""
    serve = Serve(*REPEATABLE, "--backlog-mb", "4")
    serve.data.mkdir()
    mount_command = ["mount", "-t", "tmpfs", "-o", "size=32m,mode=700", "tmpfs", serve.data]
    is_mounted = subprocess.run(mount_command, capture_output=True).returncode == 0
    try:
        serve.start()
        serve.send_valid_events(*Community(1).generate_events(300))
        yield serve
    finally:
        serve.stop()
        if is_mounted:
            subprocess.run(["umount", "--lazy", serve.data], check=True)
        serve.__exit__()


@contextmanager
def simulate_full_disk(serve):
    if os.path.ismount(serve.data):
        filler = serve.data / "filler"
        with suppress(OSError), filler.open("wb", buffering=0) as file:
            for _ in range(40):
                file.write(b"x" * 2**20)
        try:
            yield
        finally:
            filler.unlink()
    else:
        # Each Redis that a watchdog starts inherits the limit from `serve`.
        def set_file_size_limit(size):
            for pid in (
                serve.process.pid,
                *(process.pid for process in serve.list_processes("Redis")),
            ):
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

        files = (serve.data / "redis" / "appendonlydir").glob("*.incr.aof")
        set_file_size_limit(max(file.stat().st_size for file in files) + 2**15)
        try:
            yield
        finally:
            set_file_size_limit(resource.RLIM_INFINITY)


def make_bookmark_event(user, number, **fields):
    return {"type": "bookmark", "user": user, "url": f"https://a.example/{number}", **fields}


def get_single_error_line(result):
    assert (result.returncode, result.stdout) == (1, ""), result
    (line,) = result.stderr.splitlines()
    return line


def test_serve_exits_with_error_when_data_directory_is_locked(serve):
    line = get_single_error_line(serve.run("serve", "--data", serve.data, "--port", 0))
    assert line == f"rensou: another rensou serve is using {serve.data}"
    serve.send_valid_events(make_bookmark_event("unaffected-user", 1))


def test_serve_exits_with_error_when_port_is_in_use(serve, tmp_path):
    line = get_single_error_line(serve.run("serve", "--data", tmp_path, "--port", serve.port))
    assert f"port {serve.port}: Address already in use" in line


@pytest.mark.parametrize(("option", "scheme"), [("Redis", "redis://:secret@"), ("Kafka", "")])
def test_serve_exits_with_error_when_backend_is_unavailable(serve, tmp_path, option, scheme):
    address = f"{HOST}:{find_free_port()}"
    arguments = "--data", tmp_path, "--port", 0, f"--{option.lower()}", scheme + address
    line = get_single_error_line(serve.run("serve", *arguments))
    assert line.startswith(f"rensou: {option} is unavailable") and address in line
    assert "secret" not in line


@pytest.mark.parametrize("command", [["serve"], ["run", "usermodel"], ["run", "recommender"]])
def test_newer_format_is_rejected_and_not_modified(serve, tmp_path, prefix, command):
    layout = Keys(prefix).get_layout_key()
    with redis.Redis.from_url(serve.redis_url) as store:
        store.hset(layout, "format", FORMAT + 1)
        arguments = ["--port", 0, "--redis", serve.redis_url, "--prefix", prefix]
        line = get_single_error_line(
            serve.run(*command, *arguments, *["--data", tmp_path] * ("serve" in command))
        )
        assert line.endswith(
            f"format {FORMAT + 1}, but this Rensou reads up to {FORMAT}: upgrade it"
        )
        assert list(store.scan_iter(f"{prefix}:*")) == [layout.encode()]
        assert store.hgetall(layout) == {b"format": str(FORMAT + 1).encode()}


def test_forget_erases_data_from_disk(serve):
    def find_words_on_disk():
        with suppress(FileNotFoundError):
            content = b"".join(
                file.read_bytes() for file in serve.data.rglob("*") if file.is_file()
            )
            return {word for word in (b"erased-user", b"zanzibar", b"kept-user") if word in content}

    with redis.Redis.from_url(serve.redis_url) as store:
        store.config_set("rdbcompression", "no")
    serve.send_valid_events(
        make_bookmark_event("erased-user", 1, title="zanzibar", private=True),
        make_bookmark_event("kept-user", 1),
    )
    assert find_words_on_disk() == {b"erased-user", b"zanzibar", b"kept-user"}
    serve.send_valid_events({"type": "forget", "user": "erased-user"})
    wait_until(
        lambda: find_words_on_disk() == {b"kept-user"}, "the append-only file rewrite", timeout=120
    )


def test_full_disk_rejects_events_serves_queries_and_recovers(serve):
    accepted_urls, (recommender,) = set(), serve.list_processes("recommender")
    with simulate_full_disk(serve):
        for number in range(100):
            response = serve.http.post(
                "/v1/events", json=make_bookmark_event("filler", number, title="x" * 900)
            )
            if response.status_code != 202:
                break
            accepted_urls.add(f"https://a.example/{number}")
        assert (response.status_code, response.headers.get("Retry-After")) == (503, "1")
        wait_until(lambda: serve.output.read_text().count("Redis exited") > 1, "two restarts")
        for path in ("recommendations", "tags", "bookmarks", "users", "clusters/neighbors"):
            assert serve.get_items(f"/v1/{path}", user="user-0", tag="cooking", unlike=True)
    serve.client.send([make_bookmark_event("filler", "after")], wait=True)
    assert accepted_urls | {"https://a.example/after"} <= {
        item["url"] for item in serve.get_items("/v1/bookmarks", user="filler")
    }
    assert is_running(recommender)


def fill_backlog(serve, user, before_resume=lambda: None):
    """Suspend the workers and send large batches until one is rejected.

    Return the number of accepted batches, and the status code and `Retry-After` header of the
    rejection. `before_resume` is called while the workers are still suspended.
    """
    workers = serve.list_processes("bookmarks") + serve.list_processes("texts")
    # The padding takes about 200,000 bytes in the log, but is stored as a single record.
    padding = [
        make_bookmark_event("padding", 0, tags=[f"{index:0>248}" for index in range(50)])
    ] * 16
    for worker in workers:
        worker.suspend()
    try:
        for number in range(100):
            response = serve.http.post(
                "/v1/events", json=[make_bookmark_event(user, number), *padding]
            )
            if response.status_code != 202:
                break
        before_resume()
    finally:
        for worker in workers:
            worker.resume()
    return number, (response.status_code, response.headers.get("Retry-After"))


def test_redis_filled_by_log_recovers_by_trimming(serve):
    with StoreInspector(serve.redis_url) as store:

        def set_memory_headroom(extra_bytes):
            store.redis.config_set("maxmemory", store.redis.info()["used_memory"] + extra_bytes)

        set_memory_headroom(2**21)
        # The excess is larger than Redis's transient buffers, so only trimming the log can bring
        # memory use under the limit.
        accepted_count, rejection = fill_backlog(
            serve, "out-of-memory-user", before_resume=lambda: set_memory_headroom(-(2**20))
        )
        assert rejection == (503, "1")
        serve.client.send([make_bookmark_event("out-of-memory-user", "after")], wait=True)
        store.redis.config_set("maxmemory", 0)
    assert len(serve.get_items("/v1/bookmarks", user="out-of-memory-user")) == accepted_count + 1


def test_backlog_is_bounded(serve):
    serve.client.settle()
    assert fill_backlog(serve, "backlog-user") == (4 * 2**20 // 200_000, (429, "1"))
    serve.client.send([make_bookmark_event("backlog-user", "after")], wait=True)


def test_sigint_stops_all_processes_silently_and_keeps_data(serve):
    serve.send_valid_events(make_bookmark_event("kept", 1))
    expected_stats = serve.get_json("/v1/stats")
    descendants = serve.list_processes()
    expected_output = serve.output.read_text()
    assert descendants
    os.killpg(serve.process.pid, signal.SIGINT)
    assert serve.process.wait(60) == 0
    assert serve.output.read_text() == expected_output
    assert not any(map(is_running, descendants))
    serve.start()
    assert serve.get_json("/v1/stats") == expected_stats
