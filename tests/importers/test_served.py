"""Tests of `rensou import` and `POST /v1/import` against a running server."""

import http.client
import json
import os
import pty
from pathlib import Path

import pytest

from tests.servers.serve import KEY, run_rensou

SAMPLES = Path(__file__).parent / "samples"
BREAD_URL, TEA_URL = "https://example.com/bread?a=1&region=eu", "https://example.org/tea"


def get_bookmarks(server, user):
    return {item["url"]: item for item in server.get_items("/v1/bookmarks", user=user)}


def upload_file(server, content, key=KEY, **params):
    content = content.read_bytes() if isinstance(content, Path) else content
    headers = {"Authorization": f"Bearer {key}"}
    return server.http.post("/v1/import", params=params, content=content, headers=headers)


def test_import_is_idempotent(server):
    command = ("import", SAMPLES / "browser.html", SAMPLES / "takeout.json", "--user", "twice")
    first = server.run(*command)
    assert first.returncode == 0, first.stderr
    for line in ("2 private bookmarks", "1 viewed pages", "1 skipped: visit to localhost"):
        assert line in first.stdout
    bread = get_bookmarks(server, "twice")[BREAD_URL]
    assert (bread["title"], sorted(bread["tags"])) == ("Rye & ライ麦", ["cooking", "パン"])
    assert (bread["time"], bread["private"]) == ("2017-07-14T02:40:00Z", True)

    before = sorted(b"".join(server.client.export("twice")).splitlines())
    assert server.run(*command).stdout == first.stdout
    assert sorted(b"".join(server.client.export("twice")).splitlines()) == before


@pytest.mark.parametrize("date", ["", "1500000000", "2999-01-01"])
def test_reimport_keeps_edits_and_removals(server, date):
    user, table = f"editor{date}", f"url,tags,time\n{BREAD_URL},old,{date}\n{TEA_URL},old,{date}\n"
    assert (
        upload_file(server, table, user=user).json()["private"]
        == len(get_bookmarks(server, user))
        == 2
    )
    server.send_valid_events(
        {"type": "bookmark", "user": user, "url": BREAD_URL, "tags": ["new"]},
        {"type": "unbookmark", "user": user, "url": TEA_URL},
    )
    assert upload_file(server, table, user=user).status_code == 200
    assert {url: item["tags"] for url, item in get_bookmarks(server, user).items()} == {
        BREAD_URL: ["new"]
    }


def test_stdin_import_supports_many_users_and_public_option(server):
    table = f"user,url,private\na:b,{BREAD_URL},\n佐藤,{TEA_URL},yes\n"
    result = server.run("import", "/dev/stdin", "--public", "--json", input=table)
    summary = json.loads(result.stdout)
    assert (summary["users"], summary["public"], summary["private"]) == (2, 1, 1)
    assert get_bookmarks(server, "a:b")[BREAD_URL]["private"] is False
    assert get_bookmarks(server, "佐藤")[TEA_URL]["private"] is True


def test_one_truncated_file_aborts_whole_import(server, tmp_path):
    truncated_path = tmp_path / "cut\x1b[31m.html"
    truncated_path.write_bytes((SAMPLES / "service.html").read_bytes()[:-12])
    result = server.run("import", SAMPLES / "table.csv", truncated_path, "--user", "cut")
    assert (result.returncode, result.stdout) == (1, "")
    assert "31m.html: the file is truncated" in result.stderr and "\x1b" not in result.stderr
    assert get_bookmarks(server, "cut") == {}


@pytest.mark.parametrize("interface", ["option", "prompt", "upload"])
def test_forgotten_user_is_imported_only_after_unforget(server, interface):
    user, file = f"gone by {interface}", SAMPLES / "table.csv"
    command = ("import", file, "--user", user)
    server.send_valid_events({"type": "forget", "user": user})
    if interface == "upload":
        assert upload_file(server, file, user=user).json()["forgotten"] == [user]
    else:
        result = server.run(*command, input="")
        assert result.returncode == 1
        assert "was forgotten" in result.stderr and "--unforget" in result.stderr
    assert get_bookmarks(server, user) == {}

    if interface == "upload":
        assert upload_file(server, file, user=user, unforget=True).json()["forgotten"] == []
    elif interface == "option":
        assert server.run(*command, "--unforget").returncode == 0
    else:
        master_fd, slave_fd = pty.openpty()
        os.write(master_fd, b"y\n")
        assert server.run(*command, stdin=slave_fd).returncode == 0
        os.close(master_fd)
        os.close(slave_fd)
    assert get_bookmarks(server, user).keys() == {BREAD_URL, TEA_URL}


def test_user_token_imports_only_for_its_user(server):
    token, file = server.issue_token("user", "own"), SAMPLES / "pinboard.xml"
    responses = [
        upload_file(server, file, token, user="other"),
        upload_file(server, file, token, unforget=True),
        upload_file(server, f"user,url\nown,{BREAD_URL}\nother,{TEA_URL}\n", token),
        upload_file(server, f"type,url\npage,{TEA_URL}\n", token),
        upload_file(server, file, server.issue_token("read", "own")),
    ]
    assert [response.status_code for response in responses] == [403] * 5
    assert upload_file(server, file, "wrong").status_code == 401
    assert get_bookmarks(server, "own") == get_bookmarks(server, "other") == {}
    assert upload_file(server, file, token).status_code == 200
    assert get_bookmarks(server, "own").keys() == {BREAD_URL, TEA_URL}


def test_rejected_feeds_are_counted_and_other_rows_imported(server, tmp_path):
    (opml := tmp_path / "feeds.opml").write_text(
        f'<opml><outline xmlUrl="{server.url}/a"/><outline xmlUrl="{server.url}/b"/></opml>'
    )
    env = server.env | {"RENSOU_API_KEY": server.issue_token("user", "reader")}
    result = run_rensou(env, "import", SAMPLES / "table.csv", opml, "--user", "reader", "--json")
    summary = json.loads(result.stdout)
    assert summary["feeds"] == [] and summary["skipped"]["feed: only the operator may add one"] == 2
    assert result.returncode == 1 and "the rest were imported" in result.stderr
    assert get_bookmarks(server, "reader").keys() == {BREAD_URL, TEA_URL}


def test_upload_of_several_batches_is_stored_completely(server):
    table = "url\n" + "".join(f"https://example.com/{i}\n" for i in range(4500))
    before = server.get_json("/v1/stats")["bookmarks"]
    assert upload_file(server, table, user="many", public=True).json()["public"] == 4500
    assert server.get_json("/v1/stats")["bookmarks"] == before + 4500


def test_opml_upload_returns_its_feeds(server):
    assert len(upload_file(server, SAMPLES / "feeds.opml").json()["feeds"]) == 2


def test_invalid_uploads_are_rejected(server):
    for content, message in ((b"", "empty"), (b"\x00\xff", "unknown format")):
        response = upload_file(server, content, user="bad")
        assert response.status_code == 422 and message in response.json()["detail"]
    assert upload_file(server, SAMPLES / "table.csv").json()["field"] == "user"
    assert upload_file(server, b"url", encoding="é\0").json()["field"] == "encoding"

    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)
    headers = {"Authorization": f"Bearer {KEY}", "Content-Length": str(2**28 + 1)}
    connection.request("POST", "/v1/import", headers=headers)
    assert connection.getresponse().status == 413
    connection.close()
