"""Tests of the data that `rensou export` and `rensou replay` preserve, and of their errors."""

import gzip
import json
import stat
import subprocess
from importlib.metadata import version

import pytest

from tests.reference.events import list_urls, make_bookmark_event
from tests.servers.serve import RENSOU, REPEATABLE, Serve, run_rensou

URL = "https://export.example/page"


def make_bookmarks(user, count):
    return [make_bookmark_event(user, f"{URL}/{index}", time=index + 1) for index in range(count)]


def count_bookmarks(server, user):
    return len(server.get_items("/v1/bookmarks", user=user))


def test_export_preserves_removals_revoked_blocks_and_erasures(server):
    older_events = [
        make_bookmark_event("remover", URL, private=True, title="Removed", time=1),
        make_bookmark_event("resaver", URL, title="Removed title", text="Removed text", time=1),
        make_bookmark_event("leaver", URL, time=1),
        {"type": "block", "host": "export.example", "time": 1},
    ]
    server.send_valid_events(
        *older_events,
        *(
            {"type": "unbookmark", "user": user, "url": URL, "time": 2}
            for user in ("remover", "resaver")
        ),
        make_bookmark_event("resaver", URL, time=3),
        {"type": "forget", "user": "leaver"},
        {"type": "unblock", "host": "export.example", "time": 2},
    )
    export = server.run("export", check=True).stdout
    assert "leaver" not in export and "Removed" not in export
    with Serve(*REPEATABLE, "--partitions", "3") as clone:
        clone.run("replay", "-", input=export, check=True)
        clone.send_valid_events(*older_events)
        assert [item["user"] for item in clone.get_items("/v1/users") if "ver" in item["user"]] == [
            "resaver"
        ]
        assert clone.get_items("/v1/bookmarks", user="resaver")[0]["title"] is None
        assert clone.client.graph("resaver").nodes == [] and clone.get_items("/v1/blocks") == []
        clone.send_valid_events(make_bookmark_event("remover", URL))
        assert clone.get_items("/v1/bookmarks", user="remover")[0]["private"] is True

        assert clone.get_json("/v1/forgotten", user="leaver") == server.get_json(
            "/v1/forgotten", user="leaver"
        )
        clone.send_valid_events(
            {"type": "unforget", "user": "leaver"}, make_bookmark_event("leaver", URL, time=1)
        )
        second_export = clone.run("export", check=True).stdout
    with Serve(*REPEATABLE, "--partitions", "2") as clone:
        clone.run("replay", "-", input=second_export, check=True)
        assert clone.get_json("/v1/forgotten", user="leaver")["forgotten"] is False
        assert count_bookmarks(clone, "leaver") == 1


@pytest.mark.parametrize("command", ["replay", "import"])
def test_erased_user_is_reported_and_restored_with_unforget(server, tmp_path, command):
    user, file = f"erased-{command}", tmp_path / "export.jsonl"
    server.send_valid_events(*make_bookmarks(user, 10))
    server.run("export", "--user", user, "--output", file, check=True)
    server.run("forget", user, check=True)
    result = server.run(command, file)
    assert result.returncode == 1 and count_bookmarks(server, user) == 0
    assert f"{user!r} was forgotten" in result.stderr and "--unforget" in result.stderr
    server.run(command, file, "--unforget", check=True)
    assert count_bookmarks(server, user) == 10


def test_user_token_imports_own_export_but_not_operator_events(server):
    server.send_valid_events(*make_bookmarks("uploader", 3), {"type": "block", "user": "uploader"})
    headers = {"Authorization": f"Bearer {server.issue_token('user', 'uploader')}"}
    export = server.http.get("/v1/export", headers=headers).content
    summary = server.http.post("/v1/import", content=export, headers=headers).json()
    assert (summary["formats"], summary["public"]) == (["Rensou export"], 3)
    unblock = {"type": "unblock", "user": "uploader", "time": 2e9, "format": 2}
    response = server.http.post("/v1/import", content=json.dumps(unblock), headers=headers)
    assert response.status_code == 403
    assert "uploader" in [block.get("user") for block in server.get_items("/v1/blocks")]
    server.send_valid_events({"type": "forget", "user": "uploader"})


@pytest.mark.parametrize("line_count", [1, 50, 99])
def test_truncated_export_is_rejected(server, tmp_path, line_count):
    server.send_valid_events(*make_bookmarks("whole", 100))
    lines = server.run("export", "--user", "whole", check=True).stdout.splitlines(keepends=True)
    truncated = "".join(lines[:line_count]).replace('"whole"', f'"cut{line_count}"')
    (file := tmp_path / "export.jsonl").write_text(truncated)
    for command in ("replay", "import"):
        result = server.run(command, file)
        assert result.returncode == 1 and "truncated" in result.stderr
    assert count_bookmarks(server, f"cut{line_count}") == 0
    result = server.run("replay", "-", input=truncated)
    assert result.returncode == 1 and "truncated" in result.stderr


def test_output_file_is_private_and_survives_failed_export(server, tmp_path):
    file = tmp_path / "export.jsonl"
    server.send_valid_events(*make_bookmarks("saver", 2))
    result = run_rensou(server.env | {"RENSOU_USER": "saver"}, "export", "--output", file)
    assert "2 events of the user 'saver' only" in result.stderr
    content = file.read_bytes()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    assert server.run("export", "--user", "Saver", "--output", file).returncode == 1
    assert "0 events of the user 'Saver'" in server.run("export", "--user", "Saver").stderr
    with Serve(*REPEATABLE) as stopped:
        stopped.stop()
        assert stopped.run("export", "--output", file).returncode == 1
        assert stopped.run("backup", file).returncode == 1
    assert (file.read_bytes(), list(tmp_path.iterdir())) == (content, [file])


def test_redirected_export_is_private(server, tmp_path):
    with (file := tmp_path / "export.jsonl").open("wb") as stdout:
        file.chmod(0o644)
        subprocess.run([RENSOU, "export"], env=server.env, stdout=stdout, check=True, timeout=60)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


@pytest.mark.parametrize("file_format", ["array", "gzip", "gzip array"])
@pytest.mark.parametrize("source", ["file", "stdin"])
def test_replay_reads_arrays_and_gzip(server, tmp_path, file_format, source):
    events = make_bookmarks(user := f"{file_format} from {source}", 3)
    text = (
        json.dumps(events, indent=2)
        if "array" in file_format
        else "\n".join(map(json.dumps, events))
    )
    data = f"\ufeff\r\n{text}".encode()
    (file := tmp_path / "log").write_bytes(gzip.compress(data) if "gzip" in file_format else data)
    with file.open("rb") as stdin:
        server.run("replay", file if source == "file" else "-", stdin=stdin, check=True)
    assert sorted(list_urls(server.get_items("/v1/bookmarks", user=user))) == list_urls(events)


@pytest.mark.parametrize(
    ("build_data", "cause"),
    [
        (lambda: gzip.compress(b'{"title": "' + b"x" * 2**26, 1), "longer than 7 MiB"),
        (lambda: gzip.compress(b"[" + b"1," * 2**25, 1), "20,000,000 values"),
        (lambda: b"[" * 10**6, "nested too deeply"),
        (lambda: gzip.compress(b"{}\n" * 1000)[:-9], "truncated"),
        (lambda: b'[\n  {"type": "view"', "array is malformed"),
        (lambda: b"url,user\n", "neither JSON Lines nor a JSON array"),
    ],
)
def test_replay_reports_cause_of_invalid_file(server, tmp_path, build_data, cause):
    (file := tmp_path / "log").write_bytes(build_data())
    result = server.run("replay", file)
    assert result.returncode == 1 and cause in result.stderr and "Traceback" not in result.stderr


def test_version_is_printed(server):
    assert server.run("--version", check=True).stdout == f"rensou {version('rensou')}\n"
