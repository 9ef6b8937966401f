"""Limits on the request head, timeouts, quotas, gzip bodies and long `exclude` lists."""

import asyncio
import gzip
import json
import re
import select
import socket
from contextlib import ExitStack, suppress
from itertools import repeat

import pytest
import uvicorn
from starlette.responses import StreamingResponse
from uvicorn.server import ServerState

from rensou.web import protocol
from rensou.web.quotas import MAX_TOKEN_REQUESTS
from tests.servers.process import wait_until
from tests.servers.raw_http import (
    encode_chunk,
    open_connection,
    read_problem_status,
    read_response,
    start_chunked_request,
)
from tests.servers.serve import KEY, REPEATABLE, Serve

ORIGIN = "https://site.example"
REQUEST_HEAD = b"GET /healthz HTTP/1.1\r\nHost: a\r\n"
CHUNKED_HEAD = b"POST /v1/events HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer %s\r\n" % KEY.encode()
CHUNKED_HEAD += b"Transfer-Encoding: chunked\r\n\r\n"
GZIP_HEADERS = {"Content-Encoding": "gzip"}
BODY_PATHS = [
    "/v1/events",
    "/v1/import?user=a",
    "/v1/rank",
    "/v1/recommendations",
    "/v1/related",
    "/v1/clusters/compare",
    "/v1/tokens",
    "/v1/feeds",
    "/v1/webhooks/miniflux",
]
SIGNATURE_HEADERS = {"X-Miniflux-Signature": "0" * 64}


@pytest.fixture(scope="module")
def server():
    with Serve(*REPEATABLE, "--cors-origins", ORIGIN, "--miniflux-secrets", "a=b") as serve:
        yield serve


def encode_view(user, padding=0):
    view = {"type": "view", "user": user, "url": "https://limits.example/"}
    return json.dumps(view).encode() + b" " * padding


def post_view(server, token, user, padding=0):
    headers = {"Authorization": f"Bearer {token}"}
    return server.http.post("/v1/events", content=encode_view(user, padding), headers=headers)


MALFORMED_REQUESTS = {
    "300,000 header lines": (REQUEST_HEAD + b"X-A: b\r\n" * 300_000, 431),
    "one unterminated header": (REQUEST_HEAD + b"X-A: " + b"b" * 2**20, 431),
    "large headers": (REQUEST_HEAD + (b"X-A: " + b"b" * 4000 + b"\r\n") * 20, 431),
    "trailers": (CHUNKED_HEAD + b"0\r\n" + b"X-A: b\r\n" * 1000, 431),
    "one unterminated trailer": (CHUNKED_HEAD + b"0\r\nX-A: " + b"b" * 2**20, 431),
    "target": (b"GET /healthz?" + b"a" * 2**18, 414),
    "path": (b"GET /" + b"a" * 70_000 + b" HTTP/1.1\r\nHost: a\r\n\r\n", 414),
    "parameters": (b"GET /?" + b"a&" * 5000 + b" HTTP/1.1\r\nHost: a\r\n\r\n", 414),
    "not HTTP": (b"\x16\x03\x01 hello\r\n\r\n", 400),
    "no Host": (b"GET / HTTP/1.1\r\n\r\n", 400),
    "length": (REQUEST_HEAD + b"Content-Length: many\r\n\r\n", 400),
    "chunk size": (CHUNKED_HEAD + b"zz\r\n", 400),
}


@pytest.mark.parametrize("name", MALFORMED_REQUESTS)
def test_malformed_request_is_rejected_before_it_ends(server, name):
    data, expected = MALFORMED_REQUESTS[name]
    with open_connection(server, data) as connection:
        assert read_problem_status(connection) == expected
    assert "Traceback" not in server.output.read_text()


def test_pipelined_requests_are_served_in_order_up_to_limit(server):
    with open_connection(server, (REQUEST_HEAD + b"\r\n") * 1000) as connection:
        statuses = re.findall(rb"HTTP/1.1 (\d+)", connection.makefile("rb").read())
    assert statuses == [b"200"] * 33 + [b"429"]


def test_stalled_and_slow_requests_time_out_on_every_route(server):
    signature = f"X-Miniflux-Signature: {'0' * 64}\r\n"
    with ExitStack() as stack:
        stalled = [start_chunked_request(server, path, KEY, signature) for path in BODY_PATHS]
        stalled.append(open_connection(server, REQUEST_HEAD))
        idle_connection = open_connection(server)
        unauthorized_connection = start_chunked_request(server, "/v1/events", "not-a-key")
        slow_connections = {
            open_connection(server, REQUEST_HEAD + b"X-A: "): b"b",
            start_chunked_request(server, "/v1/events", KEY): encode_chunk(b" "),
        }
        for connection in (*stalled, *slow_connections, idle_connection, unauthorized_connection):
            stack.enter_context(connection)
        assert read_problem_status(unauthorized_connection) == 401
        pending = slow_connections | {unauthorized_connection: encode_chunk(b" ")}
        for _ in range(120):
            for connection in select.select(list(pending), [], [], 0.5)[0] if pending else ():
                del pending[connection]
            for connection, data in pending.items():
                with suppress(ConnectionError):
                    connection.sendall(data)
        assert not pending
        assert {
            read_problem_status(connection) for connection in (*stalled, *slow_connections)
        } == {408}
        assert idle_connection.recv(1) == b""


def test_unread_response_times_out(monkeypatch):
    monkeypatch.setattr(protocol, "WRITE_TIMEOUT_SECONDS", 0.1)

    async def serve_connection(server_socket):
        finished = asyncio.Event()

        async def stream_forever(scope, receive, send):
            await StreamingResponse(repeat(b"x" * 2**16))(scope, receive, send)
            finished.set()

        config = uvicorn.Config(stream_forever, ws="none", log_config=None)
        connection = protocol.LimitedProtocol(config, ServerState(), {})
        await asyncio.get_running_loop().connect_accepted_socket(lambda: connection, server_socket)
        await asyncio.wait_for(finished.wait(), 60)
        return connection.transport.is_closing()

    client_socket, server_socket = socket.socketpair()
    with client_socket, server_socket:
        client_socket.sendall(REQUEST_HEAD + b"\r\n")
        assert asyncio.run(serve_connection(server_socket))


def test_stalled_requests_count_against_their_own_token_only(server):
    token, other_token = (
        server.issue_token("beacon", "staller"),
        server.issue_token("beacon", "other"),
    )
    with ExitStack() as stack:

        def stall_requests(key, count):
            for _ in range(count):
                stack.enter_context(start_chunked_request(server, "/v1/events", key))

        stall_requests(token, 20)
        assert post_view(server, token, "staller").status_code == 202
        stall_requests(token, MAX_TOKEN_REQUESTS)
        stall_requests(KEY, 2 * MAX_TOKEN_REQUESTS)
        wait_until(lambda: post_view(server, token, "staller").status_code == 429, "the quota")
        assert post_view(server, token, "staller").headers["Retry-After"] == "1"
        assert post_view(server, other_token, "other", 2**20).status_code == 202
        assert post_view(server, KEY, "other").status_code == 202
    wait_until(lambda: post_view(server, token, "staller").status_code == 202, "the release")


def test_received_bytes_count_against_their_own_token_only(server):
    token, other_token = server.issue_token("user", "holder"), server.issue_token("user", "other")
    with start_chunked_request(server, "/v1/events", token) as connection:
        connection.sendall(encode_chunk(encode_view("holder", 30 * 2**20)))
        size = 20 * 2**20
        # Only the socket buffers hold what the server has not counted yet.
        assert post_view(server, other_token, "other", size).status_code == 202
        assert post_view(server, token, "holder", size).status_code == 429
        assert post_view(server, token, "holder").status_code == 202
        connection.sendall(encode_chunk(b""))
        assert read_response(connection)[0].status == 202
    assert post_view(server, token, "holder", size).status_code == 202


def test_settle_requests_have_separate_per_token_limit(server):
    head = "POST /v1/settle HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {}\r\n\r\n"
    token = server.issue_token("user", "settler")
    with ExitStack() as stack:
        for process in server.list_processes("texts"):
            process.suspend()
            stack.callback(process.resume)
        post_view(server, token, "settler")
        request = head.format(token).encode()
        connections = [stack.enter_context(open_connection(server, request)) for _ in range(5)]
        (rejected,), _, _ = select.select(connections, [], [], 60)
        assert read_problem_status(rejected) == 429
        assert post_view(server, token, "settler").status_code == 202


def test_stalled_imports_do_not_block_other_users(server):
    token = server.issue_token("user", "importer")
    with ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(start_chunked_request(server, "/v1/import", token))
        response = server.http.post("/v1/import?user=b", content="url\nhttps://import.example/\n")
        assert response.status_code == 200


def test_gzip_bodies_are_decompressed(server):
    def post_gzip(path, *members):
        body = b"".join(map(gzip.compress, members))
        return server.http.post(path, content=body, headers=GZIP_HEADERS).json()

    views = [encode_view("zip", 2**17) + b"\n", encode_view("zip")]
    assert post_gzip("/v1/events", *views)["accepted"] == 2
    post_gzip("/v1/import?user=zip", b"url\nhttps://zip.example/a\n")
    assert len(server.get_items("/v1/bookmarks", user="zip")) == 1
    ranked = post_gzip("/v1/rank", b'{"user": "zip", "pages": [{"url": "https://zip.example/b"}]}')
    assert [item["url"] for item in ranked["items"]] == ["https://zip.example/b"]


@pytest.mark.parametrize("path", BODY_PATHS)
def test_invalid_content_encoding_is_rejected_on_every_route(server, path):
    def get_status(body, encoding="gzip"):
        headers = {"Content-Encoding": encoding, **SIGNATURE_HEADERS}
        return server.http.post(path, content=body, headers=headers).status_code

    assert get_status(b"{}", "br") == get_status(b"{}", "gzip, gzip") == 415
    assert get_status(gzip.compress(encode_view("a"))[:-4]) == get_status(b"{}") == 422
    assert get_status(gzip.compress(b" " * 2**20) * 300) == 413


def test_cors_allows_content_encoding(server):
    def send_preflight(header):
        headers = {"Origin": ORIGIN, "Access-Control-Request-Method": "POST"}
        headers["Access-Control-Request-Headers"] = header
        return server.http.options("/v1/events", headers=headers)

    assert send_preflight("content-encoding").status_code == 200
    assert send_preflight("x-unknown").json()["status"] == 400


def test_exclude_accepts_up_to_1000_urls(server):
    urls = [f"https://exclude.example/{number:054}" for number in range(1003)]
    bookmarks = [{"type": "bookmark", "user": "saver", "url": url, "tags": ["ex"]} for url in urls]
    server.send_valid_events(*bookmarks)
    excluded, expected = urls[:1000], set(urls[1000:])
    query = {"tag": "ex", "exclude": excluded}
    get_response = server.client.call("GET", "/v1/recommendations", **query)
    assert {item["url"] for item in get_response["items"]} == expected
    assert server.client.call("POST", "/v1/recommendations", query) == get_response
    query = {"url": urls[0], "exclude": excluded}
    related = server.client.call("GET", "/v1/related", **query)
    assert server.client.call("POST", "/v1/related", query) == related
    assert expected & {item["url"] for item in related["items"]}

    long_urls = [f"{url}?utm_source={'x' * 500}" for url in excluded]
    result = server.client.recommend(tag="ex", exclude=long_urls)
    assert {item.url for item in result.items} == expected
    assert len(server.client.related(urls[0], exclude=long_urls).items) == len(related["items"])
    response = server.http.post("/v1/recommendations", json={"tag": "ex", "exclude": urls})
    assert (response.status_code, response.json()["field"]) == (422, "exclude")


@pytest.mark.parametrize("path", ["/v1/recommendations", "/v1/related"])
def test_posted_query_for_another_user_is_forbidden(server, path):
    headers = {"Authorization": f"Bearer {server.issue_token('read', 'a')}"}
    body = {"user": "b"} | ({"url": "https://a.example/"} if "related" in path else {})
    assert server.http.post(path, json=body, headers=headers).status_code == 403
