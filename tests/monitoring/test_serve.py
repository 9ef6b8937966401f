"""Tests of the metrics and logs of `rensou serve` with several processes."""

import json
import os
import re
import signal
import subprocess
import sys
import time

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.servers.process import wait_until
from tests.servers.serve import KEY, Serve, create_http_client

PRIVATE_TEXT = "confidential"


@pytest.fixture(scope="module")
def server():
    with Serve("--workers", "2", "--log-level", "debug", "--no-auto-tune") as serve:
        yield serve


def send_on_new_connection(server, method, path, **request_options):
    """Send a request on a new connection, which either HTTP worker may accept."""
    with create_http_client(server.url) as http:
        return http.request(method, path, **request_options)


def sum_metric(server, name, **labels):
    response = send_on_new_connection(server, "GET", "/metrics").raise_for_status()
    families = text_string_to_metric_families(response.text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def get_pids(server, role):
    return {process.pid for process in server.list_processes(role)}


def send_dismissals(server, count):
    for number in range(count):
        event = {"type": "dismiss", "user": "counted", "url": f"https://example.com/{number}"}
        wait_until(
            lambda e=event: send_on_new_connection(server, "POST", "/v1/events", json=e).is_success,
            "ingest",
        )


def test_metric_totals_include_all_processes_and_survive_restarts(server):
    def count_requests():
        labels = {"route": "/v1/events", "method": "POST", "status": "2xx"}
        return sum_metric(server, "rensou_request_duration_seconds_count", **labels)

    send_dismissals(server, 12)
    # A request is counted just after its response is sent.
    wait_until(lambda: count_requests() == 12, "the first requests to be counted")
    original_pids = get_pids(server, "recommender")
    assert len(original_pids) == 2
    killed_at = time.time()
    for pid in original_pids:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: len(get_pids(server, "recommender") - original_pids) == 2, "new workers")
    send_dismissals(server, 8)

    for _ in range(4):
        assert sum_metric(server, "rensou_events_total", type="dismiss", outcome="accepted") == 20
    wait_until(lambda: count_requests() == 20, "all requests to be counted")
    worker_labels = {"service": "cluster-stats", "outcome": "applied"}
    wait_until(
        lambda: sum_metric(server, "rensou_worker_events_total", **worker_labels) == 20,
        "the worker",
    )
    # The gauge reports the oldest view, so it must exclude exited processes and processes without a
    # view.
    wait_until(
        lambda: sum_metric(server, "rensou_view_checked_timestamp_seconds") > killed_at, "a view"
    )


def test_request_data_appears_in_no_label_or_log(server):
    token = server.issue_token("user", PRIVATE_TEXT)
    page = {
        "user": PRIVATE_TEXT,
        "url": f"https://example.com/{PRIVATE_TEXT}",
        "title": PRIVATE_TEXT,
    }
    events = [
        {"type": "bookmark", "tags": [PRIVATE_TEXT], "text": PRIVATE_TEXT, **page},
        {"type": PRIVATE_TEXT},
    ]
    user_headers = {"Authorization": f"Bearer {token}"}
    assert send_on_new_connection(
        server, "POST", "/v1/events?wait=true", json=events, headers=user_headers
    ).is_success
    for path in (
        f"/v1/recommendations?user={PRIVATE_TEXT}&tag={PRIVATE_TEXT}",
        f"/v1/recommendations?user=a&method={PRIVATE_TEXT}",
        f"/v1/tokens/{PRIVATE_TEXT}",
        f"/assets/{PRIVATE_TEXT}",
        f"/{PRIVATE_TEXT}",
    ):
        send_on_new_connection(server, "GET", path)
    send_on_new_connection(
        server, "PROPFIND", "/v1/stats", headers={"Authorization": f"Bearer {PRIVATE_TEXT}"}
    )
    for pid in get_pids(server, "bookmarks"):
        os.kill(pid, signal.SIGKILL)
    server.wait_for("bookmarks exited")

    metrics, output = server.http.get("/metrics").text, server.output.read_text()
    assert "rensou_request_duration_seconds_count" in metrics
    assert not [
        secret for secret in (PRIVATE_TEXT, "PROPFIND", KEY, token) if secret in metrics + output
    ]
    # The output up to the dashboard link is plain text for the terminal, not JSON.
    log_entries = [json.loads(line) for line in output.partition("Dashboard:")[2].splitlines()[1:]]
    assert {frozenset(line) >= {"time", "level", "logger", "message"} for line in log_entries} == {
        True
    }


def test_metrics_require_operator_key_or_metrics_token(server):
    def get_status_code(secret):
        headers = {"Authorization": f"Bearer {secret}"}
        return httpx.get(f"{server.url}/metrics", headers=headers, trust_env=False).status_code

    secrets = ["wrong", server.issue_token("user", "someone"), server.issue_token("metrics")]
    assert [get_status_code(secret) for secret in secrets] == [401, 403, 200]


UNCAUGHT_EXCEPTIONS_SCRIPT = """
import asyncio, sys, threading, warnings
from rensou.logs import set_up_logging

def raise_error():
    raise ValueError(sys.argv[1])

async def fail_in_task():
    raise_error()

async def main():
    asyncio.create_task(fail_in_task())
    await asyncio.sleep(0)

set_up_logging("debug")
warnings.warn(sys.argv[1])
asyncio.run(main())
thread = threading.Thread(target=raise_error)
thread.start()
thread.join()
raise_error()
"""


def test_uncaught_exception_is_logged_with_traceback_but_without_message():
    result = subprocess.run(
        [sys.executable, "-c", UNCAUGHT_EXCEPTIONS_SCRIPT, PRIVATE_TEXT],
        capture_output=True,
        text=True,
    )
    lines = [json.loads(line) for line in result.stderr.splitlines()]
    assert [line["error"] for line in lines] == ["ValueError"] * 3
    assert all(re.search(r"line \d+, in raise_error\b", line["traceback"]) for line in lines)
    assert PRIVATE_TEXT not in result.stderr
    assert result.returncode == 1
