"""Scheduling order of the per-user queues."""

import asyncio
import json
import threading

from rensou.events.parsing import Arrival
from rensou.events.validated import Event
from rensou.web.fairness import Throttle, run_in_parser_thread
from rensou_services.ingest.pacing import MAX_BACKLOG_COST, Pacer, estimate_cost
from rensou_services.ingest.validation import EventValidator
from tests.reference import abuse

VIEW = Event("view", 0.0, user="a", url="https://a.example/")


def test_parser_thread_serves_keys_round_robin():
    order, all_submitted = [], threading.Event()

    def record_key(key):
        all_submitted.wait()
        order.append(key)

    async def submit_jobs():
        jobs = asyncio.gather(*(run_in_parser_thread(key, record_key, key) for key in "aaaab"))
        await asyncio.sleep(0)
        all_submitted.set()
        await jobs

    asyncio.run(submit_jobs())
    assert "".join(order) == "abaaa"


def test_throttle_delays_only_the_key_of_a_long_job():
    throttle, order = Throttle(min_seconds=0.01), []

    async def run_job(key, seconds):
        async with throttle.acquire_slot(key) as timer:
            order.append(key)
            timer.start_timing()
            await asyncio.sleep(seconds)

    async def run_jobs():
        await run_job("a", 0.2)
        await asyncio.gather(run_job("a", 0), run_job("b", 0))

    asyncio.run(run_jobs())
    assert order == ["a", "b", "a"]


def test_validator_finishes_small_batch_before_earlier_large_batch():
    raw_events = [json.dumps(view).encode() for view in abuse.build_unknown_field_views("a")[:390]]
    validator, order = EventValidator(), []

    async def validate_batch(key, batch):
        await validator.validate_events(batch, Arrival.from_timestamp(0.0), key)
        order.append(key)

    async def validate_batches():
        await asyncio.gather(validate_batch("a", raw_events), validate_batch("b", raw_events[:5]))

    asyncio.run(validate_batches())
    assert order == ["b", "a"]


def record_pacing(batches, becomes_visible):
    """Return the event counts that were appended between one wait and the next."""
    counts = [0]

    async def wait_until_visible(end_offsets, timeout):
        assert end_offsets == {0: sum(counts)}
        counts.append(0)
        return becomes_visible

    async def append_events(events):
        counts[-1] += len(events)
        return {0: sum(counts)}

    async def send_batches():
        pacer = Pacer(wait_until_visible)
        await asyncio.gather(*(pacer.append_paced("a", batch, append_events) for batch in batches))

    asyncio.run(send_batches())
    return counts


def test_large_and_rapid_batches_wait_for_the_backlog():
    limit = MAX_BACKLOG_COST // estimate_cost(VIEW)
    expected = [limit, limit, limit, 1]
    assert record_pacing([[VIEW] * sum(expected)], becomes_visible=True) == expected
    assert record_pacing([[VIEW]] * sum(expected), becomes_visible=True) == expected


def test_contention_requires_small_batch_from_another_user():
    pacer, large_batch = Pacer(wait_until_visible=None), [VIEW] * 5000
    assert not any(pacer.detect_contention(user, large_batch) for user in "aba")
    assert not pacer.detect_contention("a", [VIEW])
    assert not pacer.detect_contention("a", large_batch)
    assert not any(pacer.detect_contention(user, [VIEW]) for user in "baa")
    assert pacer.detect_contention("a", large_batch)


def test_request_waits_only_once_for_stopped_workers():
    counts = record_pacing([[VIEW] * 10_000], becomes_visible=False)
    assert (len(counts), sum(counts)) == (2, 10_000)
