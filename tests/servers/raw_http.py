"""Writes requests directly to a socket, for input that an HTTP client would not send."""

import http.client
import json
import socket

from tests.servers.process import HOST


def open_connection(server, data=b""):
    connection = socket.create_connection((HOST, server.port), timeout=90)
    connection.sendall(data)
    return connection


def start_chunked_request(server, path, key, extra_headers=""):
    """Send the head of a chunked POST, and no body."""
    head = f"POST {path} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {key}\r\n{extra_headers}"
    return open_connection(server, f"{head}Transfer-Encoding: chunked\r\n\r\n".encode())


def encode_chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def read_response(connection):
    """Return the response and its JSON body."""
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response, json.loads(response.read())


def read_problem_status(connection):
    response, document = read_response(connection)
    assert response.headers["Content-Type"] == "application/problem+json"
    assert document["status"] == response.status
    return response.status
