"""Writes the fixtures of a stored format, from simulated events, with the release that had it.

In a checkout of that release, after `make install-dev`:

    PYTHONPATH=. .venv/bin/python NEW_CHECKOUT/tests/upgrade/write_fixtures.py OUTPUT_DIRECTORY
"""

import base64
import gzip
import hashlib
import itertools
import json
import signal
import sys
import tarfile
from contextlib import suppress
from pathlib import Path

import psutil
from kafka import KafkaConsumer, TopicPartition
from rensou.events.checked import to_records

from rensou.backends import Backends
from rensou.events.parsing import Arrival, parse_events
from rensou.log import Topic
from rensou.settings import Settings
from tests.replay.community import Community
from tests.servers.kafka import KafkaServer
from tests.servers.process import wait_until
from tests.servers.serve import REPEATABLE, Serve
from tests.servers.sites import Site, rss

# It has 18,000 characters once it is normalised, which 0.1.0 stored and then could not parse.
UNPARSABLE_URL = "https://u:p@" + "語." * 2000 + "example/"
EDGE_CASES = [
    {"type": "bookmark", "user": "wide", "url": "https://e.example/tag", "tags": ["㌀" * 90]},
    {"type": "bookmark", "user": "wide", "url": "https://n:p@e.example/" + "語" * 1000},
    {"type": "bookmark", "user": "wide", "url": "https://e.example/removed", "private": True},
    {"type": "unbookmark", "user": "wide", "url": "https://e.example/removed"},
    {"type": "bookmark", "user": "wide", "url": "https://a.junk.example/", "tags": ["junk"]},
    {"type": "block", "host": "*.junk.example"},
    {"type": "bookmark", "user": "erased", "url": "https://e.example/erased", "time": 1.7e9},
    {"type": "forget", "user": "erased"},
]
UNAPPLIED_EVENT = {"type": "bookmark", "user": "pending", "url": "https://e.example/pending"}


def record_responses(server):
    """Return the responses that do not depend on which URL variant of a page is displayed."""
    users = [item["user"] for item in server.items("/v1/users")]
    requests = [("/v1/users", {}), ("/v1/stats", {})]
    for user in users:
        requests += [
            (f"/v1/{path}", {"user": user, "limit": 1000}) for path in ("bookmarks", "tags")
        ]
        for item in server.items("/v1/tags", user=user)[:1]:
            query = {"user": user, "tag": item["tag"], "unlike": True, "limit": 1000}
            requests.append(("/v1/clusters/neighbors", query))
    return [[path, query, server.get(path, **query)] for path, query in requests]


def write_compressed(path, text):
    path.write_bytes(gzip.compress(text.encode(), mtime=0))


def write_data_directory(output_directory, events):
    with Site() as site, Serve(*REPEATABLE, "--feed-interval", "9e8") as server:
        server.send(*events)
        server.client.settle()
        expected = {"responses": record_responses(server)}
        write_compressed(output_directory / "export.jsonl.gz", server.run("export").stdout)

        expected["token"], expected["revoked"] = (server.token("read", "user-0") for _ in range(2))
        headers = {"Authorization": f"Bearer {expected['token']}"}
        for token in server.items("/v1/tokens"):
            if token["id"] == hashlib.sha256(expected["revoked"].encode()).hexdigest()[:32]:
                server.client.call("DELETE", f"/v1/tokens/{token['id']}")
        assert server.http.get("/v1/me", headers=headers).status_code == 200
        server.client.call("POST", "/v1/feeds", {"url": site.put("/feed", rss(), "text/xml")})
        wait_until(lambda: server.items("/v1/feeds")[0]["state"] == "ok", "the first poll")
        expected["tokens"], expected["feeds"] = (
            server.items("/v1/tokens"),
            server.items("/v1/feeds"),
        )
        write_compressed(output_directory / "expected.json.gz", json.dumps(expected))

        # The recommender must not exit before the record is stored and the last event is logged.
        (recommender,) = server.processes("recommender")
        workers = [*server.processes("bookmarks"), *server.processes("usermodel")]
        for worker in workers:
            worker.suspend()
        server.client.send([{"type": "view", "user": "wide", "url": UNPARSABLE_URL}])
        recommender.suspend()
        for worker in workers:
            worker.resume()
        wait_until(lambda: is_in_append_only_file(server, b"xn--", 3), "the record")
        for worker in workers:
            worker.suspend()
        append_without_ingest(server)
        for process in server.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        server.stop(signal.SIGKILL)
        with tarfile.open(output_directory / "data.tar.xz", "w:xz") as archive:
            archive.add(server.data / "redis/appendonlydir", "redis/appendonlydir")


def is_in_append_only_file(server, marker, count):
    """Return whether the long URL occurs `count` times: in the log, a record and the change log."""
    return (
        sum(file.read_bytes().count(marker) for file in server.data.rglob("*.aof")) >= 2000 * count
    )


def append_without_ingest(server):
    backends = Backends(Settings(redis=server.redis_url))
    events, _ = parse_events([json.dumps(UNAPPLIED_EVENT).encode()], Arrival.at(1.74e9))
    backends.log.append(Topic.LOG, to_records(events, backends.partitions, 1.74e9))
    backends.close()


def write_kafka_records(output_directory, events):
    with KafkaServer() as kafka, Serve(*REPEATABLE, "--kafka", kafka.address) as server:
        for batch in itertools.batched(events, 100, strict=False):
            server.send(*batch)
        partitions = [TopicPartition("rensou.log", index) for index in range(4)]
        with KafkaConsumer(bootstrap_servers=kafka.address) as consumer:
            consumer.assign(partitions)
            consumer.seek_to_beginning()
            record_count, records = sum(consumer.end_offsets(partitions).values()), []
            while len(records) < record_count:
                records += [record for batch in consumer.poll(1000).values() for record in batch]
    rows = [[record.partition, base64.b64encode(record.value).decode()] for record in records]
    write_compressed(output_directory / "kafka-records.json.gz", json.dumps(rows))


if __name__ == "__main__":
    simulated_events = [*Community(seed=2).take(400), *EDGE_CASES]
    write_data_directory(Path(sys.argv[1]), simulated_events)
    write_kafka_records(Path(sys.argv[1]), simulated_events)
