"""Any accepted event survives a restart, and an export followed by a replay, with equal results.

    python -m tests.replay.test_round_trip --minutes 10

runs the same property with new seeds until `--minutes` have elapsed.
"""

import argparse
import copy
import json
import signal
import time
from contextlib import closing
from itertools import count
from uuid import uuid4

import numpy as np
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from rensou.backends import Backends
from rensou.events.parsing import parse_events
from rensou.events.validation import Arrival
from rensou.settings import Settings
from rensou.store import records
from rensou.store.fence import run_fenced
from rensou.store.layout import WORKERS
from rensou.store.partition import PartitionStore
from rensou.store.records import TextSource
from rensou.worker.batch import Batch, EventRange
from rensou.worker.fold import PartitionState
from rensou_services.ingest.export import generate_export_events
from rensou_services.trainer.evaluation.offline import FOLDS, build_view
from tests.reference.events import get_sentences
from tests.replay import generated
from tests.replay.observed import assert_same
from tests.servers.redis import RedisServer
from tests.servers.serve import NOW, REPEATABLE, Serve

PROPERTY_SETTINGS = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}


class InlineServer:
    """Runs the workers' batches in this process against a real Redis, which is faster."""

    def __init__(self, redis_url):
        self.settings = Settings(redis=redis_url, prefix=uuid4().hex, partitions=1, now=NOW)
        self.backends = Backends(self.settings)
        self.stores = [
            PartitionStore(self.backends.redis, self.backends.keys, service, 0)
            for service in WORKERS
        ]

    def close(self):
        self.backends.close()

    def apply_events(self, events, replayed=False):
        """Apply `events` and return the rejections."""
        lines = [json.dumps(event).encode() for event in events]
        arrival = Arrival.from_timestamp(generated.NOW_SECONDS, replayed, is_operator=True)
        accepted, rejections = parse_events(lines, arrival)
        for store in self.stores:
            progress = PartitionState.read_from_store(store)
            span = EventRange(copy.deepcopy(accepted), progress.offset + 1, 0)
            batch = Batch(store, progress, FOLDS[store.service], None, span)
            batch.apply_events(run_fenced(store.redis, batch.read_job))
            assert batch.failures == []
            run_fenced(store.redis, batch.build_write_job())
        return rejections

    def export_events(self):
        return list(generate_export_events(self.backends, None))

    def describe_view(self):
        """Load a view, as a restart does, and return its state for each user and page."""
        stored = {
            store.service: [
                records.decode(value) for values in store.scan_records() for value in values
            ]
            for store in self.stores
        }
        view = build_view(stored, self.settings)
        description = {"totals": view.count_totals(), "blocks": sorted(view.catalog.blocks)}
        visible = np.flatnonzero(view.catalog.is_public).astype(np.int32)
        for page, displayed in zip(
            visible.tolist(), view.get_urls_and_titles(visible), strict=True
        ):
            description[f"page {view.pages.keys[page]}"] = (
                displayed,
                view.catalog.first_listing_times[page],
                get_sentences(view, view.texts.public_rows[page]),
            )
        for user, name in enumerate(view.users.names):
            for kind, relation in (("saved", view.saves), ("viewed", view.reads)):
                pages, times = relation.all_pages[user], relation.all_pages.get_times(user).tolist()
                document_ids = view.texts.get_document_rows(user, pages).tolist()
                for page, event_time, document_id in zip(
                    pages.tolist(), times, document_ids, strict=True
                ):
                    bookmark = view.bookmarks.get_by_page(user, page)
                    description[f"{name} {kind} {view.pages.keys[page]}"] = (
                        event_time,
                        relation.first_times[relation.find_pair_id(user, page)],
                        bookmark and (bookmark.url, bookmark.tags, bookmark.private),
                        bookmark and (bookmark.title or get_text_title(view, user, page)),
                        get_sentences(view, document_id),
                    )
            if dismissed := view.dismissed_pages.get(user):
                description[f"{name} dismissed"] = sorted(view.pages.keys[list(dismissed)])
        return description


def get_text_title(view, user, page):
    text = view.texts.get_title_text(user, page, TextSource.BOOKMARK)
    return text and text.raw


def check_in_process(redis_url, seed_value, example_count):
    @seed(seed_value)
    @settings(max_examples=example_count, **PROPERTY_SETTINGS)
    @given(st.lists(generated.events, min_size=4, max_size=25))
    def check_round_trip(events):
        with (
            closing(InlineServer(redis_url)) as original,
            closing(InlineServer(redis_url)) as clone,
        ):
            original.apply_events(events)
            assert clone.apply_events(original.export_events(), replayed=True) == []
            assert_same(clone.describe_view(), original.describe_view())
            original.backends.redis.flushdb()

    check_round_trip()


def collect_events(seed_value, event_count):
    events = []

    @seed(seed_value)
    @settings(max_examples=event_count // 10, phases=[Phase.generate], **PROPERTY_SETTINGS)
    @given(st.lists(generated.events, min_size=10, max_size=10))
    def collect_batch(batch):
        events.extend(batch)

    collect_batch()
    return events


def collect_responses(server):
    server.client.settle()
    paths = "/v1/users", "/v1/blocks", "/v1/dead-letters", "/v1/recommendations"
    responses = {path: server.get_json(path, limit=1000) for path in paths}
    responses["/v1/stats"] = server.get_json("/v1/stats")
    del responses["/v1/stats"]["stored_counters"], responses["/v1/stats"]["stored_graphs"]
    for item in responses["/v1/users"]["items"][:40]:
        for path in ("/v1/bookmarks", "/v1/tags", "/v1/graph", "/v1/recommendations"):
            responses[f"{path} {item['user']!r}"] = server.get_json(
                path, user=item["user"], limit=50
            )
    return responses


def check_with_servers(seed_value, event_count):
    """Return the number of accepted events."""
    with Serve(*REPEATABLE) as original:
        receipt = original.client.send(collect_events(seed_value, event_count), wait=True)
        assert receipt.accepted > event_count / 3 and receipt.rejected
        expected = collect_responses(original)
        assert expected["/v1/dead-letters"]["items"] == []
        original.stop(signal.SIGKILL)
        original.start()
        assert_same(collect_responses(original), expected)
        export = original.run("export", check=True).stdout
    with Serve(*REPEATABLE, "--partitions", "3") as clone:
        result = clone.run("replay", "-", input=export)
        assert result.returncode == 0, result.stderr
        assert_same(collect_responses(clone), expected)
    return receipt.accepted


def test_generated_events_survive_view_load_and_replay():
    with RedisServer(durable=True) as redis:
        check_in_process(redis.url, seed_value=1, example_count=60)


def test_generated_events_survive_server_restart_and_replay():
    check_with_servers(seed_value=1, event_count=600)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=2)
    arguments = parser.parse_args()
    deadline = time.monotonic() + 60 * arguments.minutes
    with RedisServer(durable=True) as redis:
        for seed_value in count(arguments.seed):
            check_in_process(redis.url, seed_value, example_count=500)
            accepted_count = check_with_servers(seed_value, event_count=2000)
            print(f"seed {seed_value}: 500 logs in process, {accepted_count} events through serve")
            if time.monotonic() > deadline:
                return


if __name__ == "__main__":
    main()
