"""The collector service. Every replica serves `/v1/feeds`; only the lease holder collects.

Every published event has its own timestamp, so a brief second holder only publishes duplicates.
"""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from rensou import metrics
from rensou.backends import Backends
from rensou.errors import UnavailableError
from rensou.store.lease import Lease
from rensou.store.members import HeartbeatPublisher
from rensou_services.collector.addresses import AddressRules
from rensou_services.collector.feeds import FeedPoller
from rensou_services.collector.fetch import Fetcher
from rensou_services.collector.linkding import LinkdingSync

logger = logging.getLogger(__name__)

LEASE_SECONDS = 6

# This must exceed the jobs' concurrent blocking calls, or the lease could expire while its renewal
# waits for a thread.
_THREAD_COUNT = 64
_OUTAGE_RESTART_DELAY_SECONDS = 2
_ERROR_RESTART_DELAY_SECONDS = 60


class Collector:
    name = "collector"

    def __init__(self, backends: Backends) -> None:
        self._backends, settings = backends, backends.settings
        self._rules = AddressRules.parse(settings.allow_addresses)
        self._lease = Lease(backends.redis, backends.keys.get_collector_lease_key(), LEASE_SECONDS)
        self._linkding = LinkdingSync(backends) if settings.linkding_url else None
        self.feeds = FeedPoller(backends, self._rules)

    def get_unready_reason(self) -> str | None:
        return None

    async def run(self) -> None:
        """Run the jobs until cancelled.

        They have their own event loop and threads, so that a TLS handshake or a slow DNS server
        never delays a query.
        """
        stop_event = threading.Event()
        with ThreadPoolExecutor(1, self.name) as executor:
            jobs_future = asyncio.wrap_future(
                executor.submit(asyncio.run, self._run_jobs(stop_event))
            )
            try:
                await asyncio.shield(jobs_future)
            finally:
                stop_event.set()
                await jobs_future

    async def _run_jobs(self, stop_event: threading.Event) -> None:
        asyncio.get_running_loop().set_default_executor(
            ThreadPoolExecutor(_THREAD_COUNT, self.name)
        )
        presence = HeartbeatPublisher(self._backends.redis, self._backends.keys, self.name)
        jobs = [self.feeds.run, *([self._linkding.run] if self._linkding else [])]
        if self._backends.settings.fetch:
            jobs.append(Fetcher(self._backends, self._rules, presence).run)
        tasks: list[asyncio.Task[None]] = []
        try:
            while not stop_event.is_set():
                if not await self._renew_lease(presence):
                    await _cancel_tasks(tasks)
                elif not tasks:
                    tasks += [asyncio.create_task(self._supervise_job(job)) for job in jobs]
                await asyncio.to_thread(stop_event.wait, 1)
        finally:
            await _cancel_tasks(tasks)
            presence.close()
            with suppress(UnavailableError):
                self._lease.release()

    async def _renew_lease(self, presence: HeartbeatPublisher) -> bool:
        try:
            is_leader = await asyncio.to_thread(self._lease.acquire_or_renew)
            presence.member.problem = (
                self._linkding.problem if is_leader and self._linkding else None
            )
        except UnavailableError as error:
            is_leader, presence.member.problem = False, str(error)
        return is_leader

    async def _supervise_job(self, job: Callable[[], Awaitable[None]]) -> None:
        """Run `job`, and restart it after any error. Its progress is stored in Redis.

        No response from an untrusted server may stop the process, which in `serve` also handles
        queries.
        """
        while True:
            restart_delay = _OUTAGE_RESTART_DELAY_SECONDS
            try:
                await job()
            except* UnavailableError:
                metrics.OUTAGES.labels(self.name).inc()
            except* Exception as errors:
                logger.error("internal error in the collector", exc_info=errors.exceptions[0])
                restart_delay = _ERROR_RESTART_DELAY_SECONDS
            await asyncio.sleep(restart_delay)


async def _cancel_tasks(tasks: list[asyncio.Task[None]]) -> None:
    """Cancel `tasks` until they end, since a failing task group can suppress a cancellation."""
    while tasks:
        for task in tasks:
            task.cancel()
        _, pending = await asyncio.wait(tasks, timeout=0.1)
        tasks[:] = pending
