"""Tests of `rensou backup` under load, followed by `rensou restore` into each backend."""

import gzip
import json
import re
import stat
import threading
from contextlib import closing
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import pytest

from rensou.backends import Backends
from rensou.backups import encode_frame, read_backup
from rensou.client import Client
from rensou.settings import Settings
from rensou.store.connection import connect_redis
from rensou.store.dead_letters import Letter
from rensou.store.key_policies import DeclaredKeys, OnBackup, OnForget, declare_key
from rensou.store.keys import Keys
from tests.methods.community import generate_community
from tests.reference.events import list_urls, make_bookmark_event
from tests.replay.community import build_event_log
from tests.replay.observed import assert_same, fetch_query_responses, sort_export_lines
from tests.servers.process import wait_until
from tests.servers.serve import KEY, REPEATABLE, Serve
from tests.servers.sites import Linkding, Site, build_rss

URL = "https://restore.example/page"
OPTIONS = *REPEATABLE, "--feed-interval", "9e8"


class Backup(NamedTuple):
    file: Path
    responses: dict
    token: str
    revoked_token: str
    acknowledged_urls: list
    keys: list


def collect_responses(server):
    """Return the responses of every route that depends on stored state."""
    responses = fetch_query_responses(server.client)
    for path in ("tokens", "feeds", "dead-letters", "users", "blocks"):
        responses[path] = server.get_items(f"/v1/{path}")
    responses["blend"] = server.get_json("/v1/blend")
    responses["forgotten"] = server.get_json("/v1/forgotten", user="passing-1")
    responses["tuned"] = [
        server.get_json("/v1/recommendations", user=f"u{index}") for index in range(5)
    ]
    responses["atom"] = server.http.get("/v1/recommendations.atom?user=u0").text.split("<entry")[1:]
    responses["export"] = sort_export_lines(server.run("export", check=True).stdout)
    return responses


def back_up_under_load(server, file):
    """Return the URLs that were acknowledged before the backup began."""
    acknowledged_urls, stop = [], threading.Event()

    def send_bookmarks():
        with Client(server.url, KEY) as client:
            for index in range(50_000):
                if stop.wait(0.002):
                    return
                client.send(
                    [make_bookmark_event(f"writer{index % 7}", f"{URL}/{index}", private=True)]
                )
                acknowledged_urls.append(f"{URL}/{index}")

    (thread := threading.Thread(target=send_bookmarks)).start()
    try:
        wait_until(lambda: len(acknowledged_urls) >= 50, "the first writes")
        urls_before = list(acknowledged_urls)
        server.run("backup", file, check=True)
        assert len(acknowledged_urls) > len(urls_before)
    finally:
        stop.set()
        thread.join()
    return urls_before


def erase_writers(server):
    """Forget the load-generating users, whose event count in a backup is nondeterministic."""
    server.send_valid_events(*({"type": "forget", "user": f"writer{index}"} for index in range(7)))


@pytest.fixture(scope="module")
def backup(tmp_path_factory):
    file = tmp_path_factory.mktemp("backup") / "rensou.backup"
    with Site() as site, Serve(*OPTIONS, "--counters-from", "0") as server:
        server.send_valid_events(*build_event_log(), *generate_community(120))
        server.send_valid_events(
            make_bookmark_event("early", URL, time="2099-01-01T00:00:00Z"),
            make_bookmark_event("early", URL, time=1),
        )
        token, revoked_token = (
            server.issue_token("user", "user-0"),
            server.issue_token("read", "user-1"),
        )
        (revoked,) = [item for item in server.get_items("/v1/tokens") if item["user"] == "user-1"]
        server.client.call("DELETE", f"/v1/tokens/{revoked['id']}")
        server.client.call(
            "POST", "/v1/feeds", {"url": site.add_page("/", build_rss((URL, "A")), "text/xml")}
        )
        wait_until(lambda: server.get_items("/v1/feeds")[0]["state"] == "ok", "the first poll")
        with closing(Backends(Settings(redis=server.redis_url))) as backends:
            backends.dead_letters.add_letters(
                [Letter("ingest-0-1", "ingest", 1.0, "type: unknown", "{}")]
            )
        server.client.settle()
        assert any(fit.adopted for fit in server.client.tune().fits.values())

        acknowledged_urls = back_up_under_load(server, file)
        erase_writers(server)
        server.client.settle()
        responses = collect_responses(server)
        with closing(connect_redis(server.redis_url)) as redis:
            keys = [key.decode() for key in redis.scan_iter(count=1000)]
        yield Backup(file, responses, token, revoked_token, acknowledged_urls, keys)


def get_status_code(server, token):
    return server.http.get("/v1/me", headers={"Authorization": f"Bearer {token}"}).status_code


def assert_restored(server, backup):
    restored_urls = {
        url
        for index in range(7)
        for url in list_urls(server.client.every("/v1/bookmarks", user=f"writer{index}"))
    }
    assert restored_urls >= set(backup.acknowledged_urls)
    erase_writers(server)
    server.client.settle()
    responses, expected = collect_responses(server), dict(backup.responses)
    for response_set in (responses, expected):
        # The writers' tombstones are hashed with each installation's own secret.
        response_set["export"] = [
            line for line in response_set["export"] if '"erasure"' not in line
        ]
    assert_same(responses, expected)
    assert [get_status_code(server, token) for token in (backup.token, backup.revoked_token)] == [
        200,
        401,
    ]


@pytest.mark.parametrize(
    "backend", ["private", "cluster", pytest.param("kafka", marks=pytest.mark.kafka)]
)
def test_restored_server_returns_same_responses(backend, request, prefix, backup):
    options = {
        "private": lambda: ["--partitions", "3"],
        "cluster": lambda: [
            "--partitions",
            "5",
            "--redis",
            request.getfixturevalue("redis_cluster_url"),
        ],
        "kafka": lambda: ["--partitions", "2", "--kafka", request.getfixturevalue("kafka_address")],
    }[backend]()
    with Serve(*OPTIONS, "--prefix", prefix, *options) as server:
        result = server.run("restore", backup.file)
        assert result.returncode == 0, result.stderr
        assert_restored(server, backup)


def test_rejected_restore_changes_nothing_and_interrupted_restore_resumes(backup, tmp_path):
    assert stat.S_IMODE(backup.file.stat().st_mode) == 0o600
    data = backup.file.read_bytes()
    frames = list(read_backup(BytesIO(gzip.decompress(data)).read))
    first_half = b"".join(map(encode_frame, frames[: len(frames) // 2]))
    invalid_files = {
        "truncated": data[: len(data) // 2],
        "last frame is missing": gzip.compress(first_half),
        "corrupt": data[:-6] + bytes([data[-6] ^ 1]) + data[-5:],
        "`rensou replay` reads exports": json.dumps(make_bookmark_event("a", URL)).encode(),
    }
    with Serve(*OPTIONS) as server:
        for cause, content in invalid_files.items():
            (file := tmp_path / "bad").write_bytes(content)
            result = server.run("restore", file)
            assert result.returncode == 1 and cause in result.stderr, result.stderr
        assert (
            server.run("export", check=True).stdout == "" and server.get_items("/v1/tokens") == []
        )

        server.client.upload_bytes("/v1/restore", first_half, id=frames[0].id)
        server.run("restore", backup.file, check=True)
        assert_restored(server, backup)

        result = server.run("restore", backup.file)
        assert result.returncode == 1 and "not empty" in result.stderr
        assert server.get_items("/v1/bookmarks", user="writer0") == []


def test_linkding_removals_are_detected_after_restore(tmp_path):
    with Linkding("token") as linkding:
        options = "--linkding-url", linkding.url, "--linkding-tokens", "ann=token"
        linkding.add_bookmark("token", URL)
        with (
            Serve("--no-auto-tune", *options) as server,
            closing(connect_redis(server.redis_url)) as redis,
        ):
            wait_until(lambda: list(redis.scan_iter("*:synced:*")), "the first sync")
            server.run("backup", tmp_path / "backup", check=True)
        linkding.accounts["token"].clear()
        with Serve("--no-auto-tune", "--partitions", "3") as server:
            server.run("restore", tmp_path / "backup", check=True)
            assert list_urls(server.get_items("/v1/bookmarks", user="ann")) == [URL]
            server.stop()
            server.options = *server.options, *options
            server.start()
            wait_until(lambda: not server.get_items("/v1/bookmarks", user="ann"), "the removal")


def test_every_key_in_use_is_declared(backup):
    keys = Keys("rensou")
    patterns = [
        re.escape(getattr(keys, name)(*["\0"] * len(policy.parameters))).replace("\0", "[^:]+")
        for name, policy in Keys.policies.items()
    ]
    assert len(backup.keys) > 100
    assert [key for key in backup.keys if not re.fullmatch("|".join(patterns), key)] == []


def test_key_names_stored_in_backups_are_stable():
    keys = Keys("rensou")
    assert {"blend", "feed_polls", "feed_entries"} <= set(keys.list_names_to_copy(per_user=False))
    assert "synced" in keys.list_names_to_copy(per_user=True)


def test_key_declaration_rejects_missing_or_inapplicable_policies():
    with pytest.raises(TypeError, match="profiles: mark each key"):
        type("MoreKeys", (DeclaredKeys,), {"profiles": lambda self: "profiles"})
    for policies in ((OnBackup.COPY, OnForget.UPDATE), (OnBackup.SKIP, OnForget.DELETE)):
        with pytest.raises(TypeError, match="needs"):
            declare_key(*policies)(lambda self, name: name)
    with pytest.raises(TypeError, match="cannot be"):
        declare_key(OnBackup.SKIP, OnForget.KEEP)(lambda self, partition, owner: owner)
