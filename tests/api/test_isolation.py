"""Expensive requests get correct responses and do not delay other users' requests."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import psutil
import pytest

from rensou_services.recommender.rank_request import MAX_REQUEST_WORDS
from tests.reference import abuse
from tests.servers.process import wait_until
from tests.servers.serve import KEY


@pytest.fixture
def executor():
    with ThreadPoolExecutor(8) as thread_pool:
        yield thread_pool


def post_body(server, key, path, body):
    content = body if isinstance(body, bytes) else json.dumps(body)
    return server.http.post(path, content=content, headers={"Authorization": f"Bearer {key}"})


def export_events(server, user):
    return [json.loads(line) for line in b"".join(server.client.export(user)).splitlines()]


def find_pool_processes(server):
    processes = []
    for process in psutil.Process(server.process.pid).children(recursive=True):
        try:
            processes += [process] if "rensou.process_pool" in process.cmdline() else []
        except psutil.Error:
            continue
    return processes


@contextmanager
def suspend_processes(processes):
    with ExitStack() as stack:
        for process in processes:
            process.send_signal(signal.SIGSTOP)
            stack.callback(process.send_signal, signal.SIGCONT)
        yield


@contextmanager
def stall_extraction(server, executor, key, user):
    """Yield the future of a request with table pages, whose subprocesses are suspended."""
    for process in find_pool_processes(server):
        process.kill()
    wait_until(lambda: not find_pool_processes(server), "an empty pool")
    # Three pages stay below the size at which the body itself is parsed in a subprocess.
    views = abuse.build_html_views(user, abuse.TABLE_PAGE, 3)
    request = executor.submit(post_body, server, key, "/v1/events?wait=true", views)
    expected = min(os.process_cpu_count(), len(views))
    wait_until(lambda: len(find_pool_processes(server)) == expected, "the subprocesses")
    with suspend_processes(find_pool_processes(server)):
        yield request


@pytest.mark.parametrize("kind", ["beacon", "operator"])
def test_one_users_html_does_not_delay_other_users_events(server, executor, kind):
    user = f"tables-{kind}"
    key = KEY if kind == "operator" else server.issue_token(kind, user)
    with stall_extraction(server, executor, key, user) as request:
        server.send_valid_events(
            *(abuse.build_view(f"bystander{number}", 0) for number in range(20))
        )
        server.send_valid_events(abuse.build_view("reader", kind, html="<p>Otters float.</p>"))
        assert not request.done()
    assert request.result().json() == {"accepted": 3, "rejected": []}
    events = export_events(server, user)
    assert events and all(event["words"].startswith("word") for event in events)


def test_forget_erases_event_that_is_being_tokenised(server, executor):
    with stall_extraction(server, executor, KEY, "leaver") as request:
        server.send_valid_events({"type": "forget", "user": "leaver"})
    assert request.result().status_code == 200
    server.client.settle()
    assert export_events(server, "leaver") == []


def test_view_is_stored_when_page_has_no_text(server):
    server.send_valid_events(abuse.build_view("svg", 0, html=abuse.SVG_PAGE))
    assert [event["type"] for event in export_events(server, "svg")] == ["view"]


def test_token_batch_is_appended_in_slices(server, executor):
    def count_accepted_views():
        lines = server.http.get("/metrics").text.splitlines()
        matching_lines = (line for line in lines if '"accepted"' in line and '"view"' in line)
        return sum(float(line.split()[-1]) for line in matching_lines)

    token, initial_count = server.issue_token("beacon", "fields"), count_accepted_views()
    views = abuse.build_unknown_field_views("fields")
    with suspend_processes(server.list_processes("texts")):
        request = executor.submit(post_body, server, token, "/v1/events?wait=true", views)
        wait_until(lambda: count_accepted_views() > initial_count, "the first slice")
        assert count_accepted_views() - initial_count <= 200
    assert request.result().json() == {"accepted": 4000, "rejected": []}
    assert len(export_events(server, "fields")) == 4000


def test_rejections_keep_their_indexes_across_chunks_and_subprocesses(server):
    views = [abuse.build_view("mixed", index) for index in range(200)]
    views[50]["html"] = views[120]["html"] = "<p>otter</p>" + " " * 2**20
    views[49]["url"] = views[120]["url"] = views[199]["url"] = "invalid"
    receipt = server.http.post("/v1/events?wait=true", json=views).json()
    assert [rejection["index"] for rejection in receipt["rejected"]] == [49, 120, 199]
    assert receipt["accepted"] == len(export_events(server, "mixed")) == 197


def test_concurrent_large_rank_requests_all_succeed(server, executor):
    body = abuse.encode_rank_request("ranker")
    responses = executor.map(lambda _: post_body(server, KEY, "/v1/rank", body), range(8))
    assert [len(response.json()["items"]) for response in responses] == [1000] * 8


@pytest.mark.parametrize("source", ["request", "stored"])
def test_rank_divides_its_word_budget_among_the_pages(server, source):
    topic = f"Otters{source} float{source}. " * 3
    filler = abuse.build_new_words(source, MAX_REQUEST_WORDS // 1000 + 10)
    pages = [
        {"url": f"https://budget.example/{source}/early", "text": topic + filler},
        {"url": f"https://budget.example/{source}/late", "text": f"{filler}. {topic}"},
    ]
    server.send_valid_events(abuse.build_view(source, 0, text=topic))
    if source == "stored":
        server.send_valid_events(*({"type": "page", **page} for page in pages))
        pages = [{"url": page["url"]} for page in pages]

    def find_scored_pages(candidates):
        items = server.client.rank(source, candidates, method="words").items
        assert f"{source}" in items[0].reasons[0]
        return {item.url.rpartition("/")[2] for item in items if item.score}

    padding = [{"url": f"https://budget.example/{index}"} for index in range(998)]
    assert find_scored_pages(pages) == {"early", "late"}
    assert find_scored_pages(pages + padding) == {"early"}
