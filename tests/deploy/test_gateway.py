"""Tests of the gateway configuration in a real nginx, with upstreams that echo each request."""

import http.client
import json
import socketserver
import threading
from contextlib import ExitStack, closing

import pytest

from tests.servers.gateway import Gateway
from tests.servers.process import HOST, find_free_port, wait_until

ROUTES = {
    "ingest": [
        "/v1/events?wait=true",
        "/v1/settle",
        "/v1/tokens/1",
        "/v1/dead-letters",
        "/v1/forgotten",
        "/v1/export",
        "/v1/import",
        "/v1/webhooks/a",
        "/beacon.js",
    ],
    "collector": ["/v1/feeds", "/v1/feeds/1"],
    "recommender": ["/", "/v1/recommendations?user=a", "/v1/feedsx", "/readyz", "/metrics"],
}


class EchoHandler(socketserver.StreamRequestHandler):
    def handle(self):
        target = self.rfile.readline().split()[1].decode()
        headers = http.client.parse_headers(self.rfile)
        body_size = len(self.rfile.read(int(headers.get("Content-Length", 0))))
        request_summary = [self.server.name, target, headers.get("Authorization"), body_size]
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(request_summary).encode())


@pytest.fixture(scope="module")
def gateway():
    with ExitStack() as stack:
        upstreams = {}
        for name in ROUTES:
            server = stack.enter_context(socketserver.TCPServer((HOST, 0), EchoHandler))
            server.name = name
            threading.Thread(target=server.serve_forever, args=[0.02]).start()
            stack.callback(server.shutdown)
            upstreams[name] = f"{HOST}:{server.server_address[1]}"
        yield stack.enter_context(Gateway(**upstreams))


def send_request(gateway, target, body=None, headers=None):
    with closing(http.client.HTTPConnection(HOST, gateway.port, timeout=30)) as connection:
        connection.request("POST", target, body, {"Authorization": "Bearer k", **(headers or {})})
        response = connection.getresponse()
        return response, json.loads(response.read())


@pytest.mark.parametrize("name", ROUTES)
def test_each_path_reaches_its_service_unchanged(gateway, name):
    for target in ROUTES[name]:
        assert send_request(gateway, target)[1] == [name, target, "Bearer k", 0]


def test_long_request_line_and_large_body_are_forwarded(gateway):
    target = "/v1/import?user=" + "x" * 262_000
    assert send_request(gateway, target, b"x" * 2**25)[1] == ["ingest", target, "Bearer k", 2**25]


def test_oversized_body_is_rejected_before_upload(gateway):
    response, problem = send_request(
        gateway, "/v1/import", headers={"Content-Length": str(2**28 + 1)}
    )
    assert response.status == problem["status"] == 413
    assert response.headers["Content-Type"] == "application/problem+json"


@pytest.mark.parametrize(
    ("target", "headers", "status"),
    [
        ("/v1/related?url=" + "x" * 270_000, {}, 414),
        ("/v1/related", {"X-Padding": "x" * 270_000}, 431),
        ("/v1/related", {"Content-Length": "many"}, 400),
        ("/v1/related", {"Transfer-Encoding": "unknown"}, 400),
    ],
    ids=["target", "header", "length", "encoding"],
)
def test_malformed_request_returns_problem_document(gateway, target, headers, status):
    response, problem = send_request(gateway, target, headers=headers)
    assert response.status == problem["status"] == status
    assert response.headers["Content-Type"] == "application/problem+json"


def test_unavailable_service_returns_503_and_logs_no_private_data():
    with Gateway(**dict.fromkeys(ROUTES, f"{HOST}:{find_free_port()}")) as gateway:
        private_headers = {"Authorization": "Bearer secret", "Referer": "https://secret.example/"}
        response, problem = send_request(
            gateway, "/v1/forgotten/secret?key=secret", headers=private_headers
        )
        assert response.status == problem["status"] == 503
        assert response.headers["Retry-After"]
        access_log = wait_until(gateway.access_log.read_text, "the access log")
        assert " POST /v1/forgotten 503 " in access_log
        assert "secret" not in access_log + (gateway.temp_directory / "output").read_text()
