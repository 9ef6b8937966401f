"""Failures of the private Redis's files: a torn tail, mid-file corruption, a missing directory."""

import asyncio
import shutil
import signal
import stat
from contextlib import ExitStack, closing, contextmanager, suppress

import pytest

from rensou.backends import Backends
from rensou.errors import RensouError, UnavailableError
from rensou.settings import Settings
from rensou.store.connection import connect_redis, translate_redis_errors
from rensou_services.runtime.append_only_file import MAX_DAMAGED_COPIES, list_damaged_copies
from rensou_services.runtime.private_redis import start_private_redis
from rensou_services.runtime.supervisor import Supervisor
from tests.faults.append_only import TORN_TAILS, append_tail, find_active_file
from tests.servers.process import wait_until
from tests.servers.serve import REPEATABLE, Serve


@pytest.fixture
def run_redis(monkeypatch):
    """Return a context manager that runs only the private Redis and yields `(url, supervisor)`."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr("rensou_services.runtime.supervisor.set_up_logging", lambda level: None)

    @contextmanager
    def run_in_directory(directory):
        with ExitStack() as cleanup, Supervisor(Settings()) as supervisor:
            with start_private_redis(supervisor, directory, cleanup) as url:
                pass
            yield url, supervisor

    return run_in_directory


def write_keys(run_redis, directory):
    with run_redis(directory) as (url, _), closing(connect_redis(url)) as client:
        client.set("first", "x" * 100)
        client.pipeline().set("second", 2).set("third", 3).execute()
    return find_active_file(directory)


def create_bookmark(user, number):
    return {"type": "bookmark", "user": user, "url": f"https://a.example/{number}"}


@pytest.mark.parametrize("kind", TORN_TAILS)
def test_torn_tail_is_truncated_and_original_file_is_backed_up(run_redis, tmp_path, caplog, kind):
    intact = write_keys(run_redis, tmp_path).read_bytes()
    append_tail(tmp_path, TORN_TAILS[kind])
    with run_redis(tmp_path) as (url, _), closing(connect_redis(url)) as client:
        assert sorted(client.keys()) == [b"first", b"second", b"third"]
    (copy,), (message,) = list_damaged_copies(tmp_path), caplog.messages
    assert copy.read_bytes() == intact + TORN_TAILS[kind]
    assert stat.S_IMODE(copy.stat().st_mode) == 0o600
    assert str(copy) in message


def test_only_latest_corrupt_file_backups_are_kept(run_redis, tmp_path):
    intact_size = write_keys(run_redis, tmp_path).stat().st_size
    for size in range(1, MAX_DAMAGED_COPIES + 2):
        append_tail(tmp_path, bytes(size))
        with run_redis(tmp_path):
            pass
    sizes = [copy.stat().st_size - intact_size for copy in list_damaged_copies(tmp_path)]
    assert sizes == list(range(2, MAX_DAMAGED_COPIES + 2))


@pytest.mark.parametrize(
    ("original", "corrupted"), [(b"$5\r\nfirst", bytes(9)), (b"$100\r\n", b"$900\r\n")]
)
def test_mid_file_corruption_is_reported_and_file_is_unchanged(
    run_redis, tmp_path, original, corrupted
):
    path = write_keys(run_redis, tmp_path)
    path.write_bytes(content := path.read_bytes().replace(original, corrupted))
    with (
        pytest.raises(RensouError, match=r"is damaged at byte .* later writes"),
        run_redis(tmp_path),
    ):
        pass
    assert path.read_bytes() == content


def replace_with_copy(directory):
    moved = directory.rename(directory.with_name("moved"))
    shutil.copytree(moved, directory, ignore=shutil.ignore_patterns("*.sock"))


@pytest.mark.parametrize(
    "remove",
    [
        shutil.rmtree,
        replace_with_copy,
        lambda directory: directory.rename(directory.with_name("moved")),
        lambda directory: shutil.rmtree(directory / "appendonlydir"),
    ],
    ids=["deleted", "replaced", "moved", "files deleted"],
)
def test_writes_fail_after_data_directory_is_removed(run_redis, tmp_path, remove):
    directory = tmp_path / "redis"
    with run_redis(directory) as (url, _), closing(Backends(Settings(redis=url))) as backends:
        asyncio.run(backends.require_writable(["ingest"]))
        remove(directory)
        for _ in range(2):
            with pytest.raises(UnavailableError, match="data directory"), translate_redis_errors():
                backends.redis.set("a", 1)
        with pytest.raises(UnavailableError):
            asyncio.run(backends.require_writable(["ingest"]))


def test_redis_is_not_restarted_until_directory_is_restored(run_redis, tmp_path):
    def read_after_supervision():
        supervisor.restart_exited_children(0)
        with suppress(UnavailableError), translate_redis_errors():
            return client.get("a")

    directory = tmp_path / "redis"
    with run_redis(directory) as (url, supervisor), closing(connect_redis(url)) as client:
        client.set("a", 1)
        client.shutdown()
        wait_until(lambda: supervisor.has_exited("Redis"), "Redis to exit")
        moved = directory.rename(tmp_path / "moved")
        directory.mkdir()
        supervisor.restart_exited_children(1.1)
        assert supervisor.has_exited("Redis")
        moved.replace(directory)
        assert wait_until(read_after_supervision, "Redis to restart") == b"1"


def test_serve_repairs_torn_tail_erases_backup_and_detects_deleted_directory():
    with Serve(*REPEATABLE) as serve:
        directory = serve.data / "redis"
        serve.send_valid_events(create_bookmark("erased-user", 1), create_bookmark("kept-user", 1))
        (redis,) = serve.list_processes("Redis")
        redis.suspend()
        append_tail(directory, TORN_TAILS["unfinished transaction"])
        redis.kill()
        serve.client.send([create_bookmark("kept-user", 2)], wait=True)
        assert len(serve.get_items("/v1/bookmarks", user="kept-user")) == 2
        assert serve.output.read_text().count("torn tail") == 1

        (copy,) = list_damaged_copies(directory)
        assert b"erased-user" in copy.read_bytes()
        serve.client.send([{"type": "forget", "user": "erased-user"}], wait=True)
        wait_until(lambda: not copy.exists(), "the damaged copy to be deleted")

        shutil.rmtree(serve.data)
        assert serve.http.get("/readyz").status_code == 503
        for path, body in (
            ("events", create_bookmark("kept-user", 3)),
            ("tokens", {"kind": "metrics"}),
        ):
            response = serve.http.post(f"/v1/{path}", json=body)
            assert (response.status_code, "data directory" in response.text) == (503, True)
        assert len(serve.get_items("/v1/bookmarks", user="kept-user")) == 2
