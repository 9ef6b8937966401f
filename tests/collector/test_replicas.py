"""Tests of two `rensou run collector` replicas on a Redis Cluster."""

import subprocess
from contextlib import ExitStack, closing, suppress

import httpx

from rensou.backends import Backends
from rensou.events.validated import decode_log_record
from rensou.log import Topic
from rensou.settings import Settings
from rensou.store.members import list_live_members
from tests.servers.process import find_free_port, wait_until
from tests.servers.serve import RENSOU, build_environment, create_http_client
from tests.servers.sites import build_rss


def test_only_lease_holder_polls_and_replica_takes_over(redis_cluster_url, prefix, site, tmp_path):
    def start_collector():
        port = find_free_port()
        url, options = f"http://127.0.0.1:{port}", ["--prefix", prefix, "--feed-interval", "0.2"]
        command = [RENSOU, "run", "collector", "--redis", redis_cluster_url, "--port", str(port)]
        process = subprocess.Popen([*command, *options], env=build_environment(tmp_path, url))
        stack.callback(lambda: (process.kill(), process.wait()))
        http = stack.enter_context(create_http_client(url))

        def is_ready():
            with suppress(httpx.TransportError):
                return http.get("/readyz").status_code == 200

        wait_until(is_ready, "a collector")
        return process, http

    with ExitStack() as stack:
        backends = Backends(Settings(redis=redis_cluster_url, prefix=prefix))
        stack.enter_context(closing(backends))
        lease = backends.keys.get_collector_lease_key()
        first_process, _ = start_collector()
        holder = wait_until(lambda: backends.redis.get(lease), "a holder")
        _, second_client = start_collector()
        entries = [("https://a.example/1", "One")]
        second_client.post("/v1/feeds", json={"url": site.add_page("/feed", build_rss(*entries))})
        wait_until(lambda: len(site.received_requests) > 2, "polls")
        assert backends.redis.get(lease) == holder
        assert [member.service for member in list_live_members(backends.redis, backends.keys)] == [
            "collector"
        ] * 2

        first_process.terminate()
        assert first_process.wait(30) == 0
        site.add_page("/feed", build_rss(*entries, ("https://a.example/2", "Two")))
        wait_until(
            lambda: second_client.get("/v1/feeds").json()["items"][0]["entries"] == 2, "a takeover"
        )
        reader = stack.enter_context(closing(backends.log.create_reader(Topic.LOG, "test")))
        records = [
            record for _ in range(5) for batch in reader.poll(0.1).values() for record in batch
        ]
        events = [event for record in records for event in decode_log_record(record.value)[1]]
    assert sorted(event.title for event in events if event.type == "page") == ["One", "Two"]
