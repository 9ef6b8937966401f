"""Handling of unexpected responses, and server discovery, in the client and the CLI."""

import pytest

from rensou.client import ApiError, Client
from rensou.errors import RensouError
from tests.servers.serve import Serve, build_environment, run_rensou
from tests.servers.sites import Site

JSON_HEADERS = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("response", "expected_error"),
    [
        (
            (200, {"Content-Type": "text/html"}, "<html>Sign in"),
            "did not return a valid Rensou response",
        ),
        ((200, JSON_HEADERS, '{"status": "fine"}'), "did not return a valid Rensou response"),
        ((200, JSON_HEADERS | {"Content-Length": "99"}, '{"items"'), "was truncated"),
        ((500, JSON_HEADERS | {"Content-Length": "99"}, '{"detail"'), "was truncated"),
    ],
)
def test_unexpected_response_prints_one_error_line(tmp_path, response, expected_error):
    with Site() as site:
        site.pages["/v1/recommendations"] = response
        result = run_rensou(build_environment(tmp_path, site.url), "recommend", "aoi")
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and expected_error in line and site.url in line


@pytest.mark.parametrize("body", ["", "Bad gateway", '["no"]'])
def test_error_without_problem_document_reports_status(body):
    with Site() as site, Client(site.url, "key") as client:
        site.pages["/v1/stats"] = 502, JSON_HEADERS, body
        with pytest.raises(ApiError, match="status 502"):
            client.stats()


def test_client_is_usable_after_truncated_response():
    with Site() as site, Client(site.url, "key") as client:
        site.pages["/v1/stats"] = 200, JSON_HEADERS | {"Content-Length": "99"}, "{"
        with pytest.raises(RensouError, match="truncated"):
            client.stats()
        site.pages["/v1/stats"] = 200, JSON_HEADERS, '{"users": 2}'
        assert client.stats() == {"users": 2}


def test_client_discovers_the_running_server(server, monkeypatch):
    for name in ("RENSOU_URL", "RENSOU_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    state_env = {"XDG_STATE_HOME": server.env["XDG_STATE_HOME"]}
    monkeypatch.setenv("XDG_STATE_HOME", state_env["XDG_STATE_HOME"])
    with Serve(env=state_env) as second_server:
        assert Client().url == second_server.url
    assert Client().url == server.url
