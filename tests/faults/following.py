"""Runs a follower in a thread, on records that a test writes directly to Redis."""

import asyncio
import threading
import time
from contextlib import suppress

from rensou.backends import Backends
from rensou.kernels.arrays import as_ids
from rensou.settings import Settings
from rensou.store import change_log, records
from rensou.store.fields import get_user_owner
from rensou.store.layout import CLUSTER_STATS, WORKERS
from rensou.store.members import HeartbeatPublisher
from rensou.store.partition import PartitionStore
from rensou.store.records import Bookmark
from rensou.urls import parse_url
from rensou.view.follower import Follower
from tests.servers.process import wait_until


def create_bookmark(user, name, **fields):
    url = f"https://a.example/{name}"
    return Bookmark(user, parse_url(url).page, 0, **{"time": 1.0, "url": url, **fields})


class FollowedStore:
    """A context manager for a store and its follower. Writes may precede `start_follower`."""

    def __init__(self, redis_url, prefix, services=WORKERS):
        self.backends = Backends(Settings(redis=redis_url, prefix=prefix, partitions=1))
        self.backends.ensure_layout()
        self._presence = HeartbeatPublisher(self.backends.redis, self.backends.keys, "recommender")
        self.follower = Follower(self.backends, self._presence, services)
        self._offsets = {
            service: self._get_store(service).read_checkpoint().offset for service in services
        }
        self._thread = self._cancel = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._thread and self._thread.is_alive():
            self._cancel()
            self._thread.join()
        self._presence.close()
        self.backends.close()

    def start_follower(self):
        async def run_follower():
            loop, task = asyncio.get_running_loop(), asyncio.current_task()
            self._cancel = lambda: loop.call_soon_threadsafe(task.cancel)
            with suppress(asyncio.CancelledError):
                await self.follower.run()

        self._thread = threading.Thread(target=asyncio.run, args=[run_follower()])
        self._thread.start()
        self.wait_until_applied()

    def wait_until_applied(self):
        expected = {(service, 0): offset for service, offset in self._offsets.items()}
        wait_until(
            lambda: self.follower.positions == expected or not self._thread.is_alive(),
            "the follower to apply every change",
        )
        assert self._thread.is_alive()

    def write_records(self, *items, service=CLUSTER_STATS):
        """Write one batch as a worker does.

        Each item is a record, or `(record, data)` to store the invalid bytes `data` in its field.
        """
        store, commands, published = self._get_store(service), [], []
        for item in items:
            record, encoded = item if isinstance(item, tuple) else (item, records.encode(item))
            owner = get_user_owner(getattr(record, "user", ""))
            field = f"{type(record).__name__}:{record.page}:{getattr(record, 'part', '')}"
            commands.append(("HSET", store.get_records_key(owner), field, encoded))
            commands.append(("SADD", store.owners_key, owner))
            published.append(encoded)
        self._commit_batch(service, commands, published)

    def erase_user(self, user):
        for service in self._offsets:
            command = "DEL", self._get_store(service).get_records_key(get_user_owner(user))
            self._commit_batch(service, [command], [records.encode(records.Erasure(user))])

    def get_visible_names(self):
        """Return the last path segment of each page that is visible to other users."""
        view = self.follower.view
        pages = as_ids(view.catalog.is_public.nonzero()[0])
        return {url.rpartition("/")[2] for url, _ in view.get_urls_and_titles(pages)}

    def _get_store(self, service):
        return PartitionStore(self.backends.redis, self.backends.keys, service, 0)

    def _commit_batch(self, service, commands, published):
        store, start = self._get_store(service), self._offsets[service]
        entry = change_log.ChangeLogEntry(start, start + 1, time.time(), published)
        checkpoint = "HSET", store.checkpoint_key, "offset", entry.end
        store.run_commands(
            start,
            [checkpoint, *commands, change_log.build_append_command(store.change_log_key, entry)],
        )
        self._offsets[service] = entry.end
