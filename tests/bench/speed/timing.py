"""Fixed-rate load generation, and latency and memory measurement."""

import itertools
import json
import multiprocessing
import socket
import time
from contextlib import contextmanager
from urllib.parse import urlencode

import httptools
import numpy as np
import psutil

from tests.servers.serve import KEY

RECOMMENDATIONS_PATH = "/v1/recommendations"
QUERIES_PER_SECOND = 50


class HttpConnection:
    """A minimal HTTP client, because it shares the CPU cores with the server."""

    def __init__(self, port):
        self._socket = socket.create_connection(("127.0.0.1", port), 120)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._body_chunks, self._is_complete = [], False
        self.on_body = self._body_chunks.append
        self._parser = httptools.HttpResponseParser(self)

    def on_message_complete(self):
        self._is_complete = True

    def send_request(self, path, body=None, **query):
        return self.send_bytes(encode_request(path, body, **query))

    def send_bytes(self, message):
        self._body_chunks.clear()
        self._is_complete = False
        self._socket.sendall(message)
        while not self._is_complete:
            received = self._socket.recv(2**16)
            assert received, "the server closed the connection"
            self._parser.feed_data(received)
        response_body = b"".join(self._body_chunks)
        assert self._parser.get_status_code() < 300, response_body
        return response_body


def encode_request(path, body=None, key=KEY, **query):
    method, data = ("GET", b"") if body is None else ("POST", json.dumps(body).encode())
    lines = [f"{method} {path}?{urlencode(query)} HTTP/1.1", "Host: localhost"]
    lines += [f"Authorization: Bearer {key}", f"Content-Length: {len(data)}", "", ""]
    return "\r\n".join(lines).encode() + data


def summarize_latencies(latencies):
    median, p99 = np.percentile(latencies, [50, 99]) * 1000
    return {
        "median ms": round(float(median), 3),
        "p99 ms": round(float(p99), 3),
        "calls": len(latencies),
    }


def time_call(function, *arguments, **keywords):
    started_at = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - started_at


def measure_each_call(function, arguments):
    return summarize_latencies([time_call(function, argument) for argument in arguments])


def measure_at_rate(function, arguments, rate, seconds):
    return summarize_latencies(time_paced_calls(function, arguments, rate, seconds))


def time_paced_calls(function, arguments, rate, seconds):
    """Call `function` `rate` times per second, and return each latency in seconds.

    A call that a slow predecessor delays is timed from its scheduled start.
    """
    started_at, latencies = time.perf_counter(), []
    for index, argument in zip(
        range(int(rate * seconds)), itertools.cycle(arguments), strict=False
    ):
        scheduled_at = started_at + index / rate
        if (delay := scheduled_at - time.perf_counter()) > 0:
            time.sleep(delay)
            scheduled_at = time.perf_counter()
        function(argument)
        latencies.append(time.perf_counter() - scheduled_at)
    return latencies


@contextmanager
def send_background_events(port, events, rate=1000, batch_size=19):
    """Send `rate` events per second from a subprocess, for at most ten minutes.

    Batches are sent slightly more often than queries, so that queries overlap with every phase of
    batch processing.
    """
    events = list(events)
    messages = [
        encode_request("/v1/events", events[index : index + batch_size])
        for index in range(0, len(events), batch_size)
    ]

    def send_batches():
        measure_at_rate(HttpConnection(port).send_bytes, messages, rate / batch_size, 600)

    sender = multiprocessing.get_context("fork").Process(target=send_batches)
    sender.start()
    try:
        yield
        assert sender.is_alive()
    finally:
        sender.kill()
        sender.join()


def measure_memory(server):
    """Return the memory of `serve` and its descendants, including Redis.

    PSS counts a shared page once.
    """
    parent = psutil.Process(server.process.pid)
    usages = [process.memory_full_info() for process in (parent, *parent.children(recursive=True))]
    return {
        "PSS MB": sum(usage.pss for usage in usages) >> 20,
        "RSS MB": sum(usage.rss for usage in usages) >> 20,
    }
