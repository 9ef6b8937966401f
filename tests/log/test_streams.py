"""Redis Streams-specific tests: trimming, the backlog limit and data loss in Redis."""

import random

import pytest

from rensou.errors import RensouError, UnavailableError
from rensou.log import LOG_GROUPS, LogFullError, LogGapError, Topic
from rensou.store.keys import Keys
from tests.log.reading import (
    get_record_values,
    poll_records,
    retry_until_available,
    wait_for_rebalance,
)
from tests.servers.redis import RedisServer

LOG = Topic.LOG


@pytest.fixture
def server(exit_stack):
    return exit_stack.enter_context(RedisServer(rdbcompression="no"))


def consume_with_all_groups(log, create_reader, count):
    for group in LOG_GROUPS:
        reader = create_reader(log, group=group)
        reader.commit(
            {p: records[-1].offset + 1 for p, records in poll_records(reader, count).items()}
        )
        reader.close()


def test_log_trims_exactly_the_records_that_all_groups_committed(
    open_test_log, create_reader, redis_url, prefix
):
    log, keys, rng = open_test_log(redis=redis_url), Keys(prefix), random.Random(2)
    readers = {group: create_reader(log, group=group) for group in LOG_GROUPS}
    committed = {(group, p): 0 for group in LOG_GROUPS for p in range(4)}
    end_offsets = dict.fromkeys(range(4), 0)
    for _ in range(100):
        records = [(rng.randrange(4), b"x" * rng.randrange(900)) for _ in range(3)]
        end_offsets |= log.append(LOG, records)
        for reader in readers.values():
            poll_records(reader, 3)
        group, partition = rng.choice(list(committed))
        offset = rng.randint(0, end_offsets[partition])
        readers[group].commit({partition: offset})
        committed[group, partition] = max(committed[group, partition], offset)
        first_offsets = {p: min(committed[group, p] for group in LOG_GROUPS) for p in end_offsets}
        assert log.get_bounds(LOG) == {p: (first_offsets[p], end_offsets[p]) for p in end_offsets}
        assert (
            log.redis.xlen(keys.get_log_stream_key(partition))
            == end_offsets[partition] - first_offsets[partition]
        )
    for reader in readers.values():
        reader.commit(end_offsets)
    assert log.read_state_fields("bytes:all") == [0]


def test_trimmed_record_is_absent_from_later_rdb_snapshot(open_test_log, create_reader, server):
    log = open_test_log(redis=server.url)
    log.append(LOG, [(0, b"a private page")])
    server.client.save()
    assert b"a private page" in (server.data / "dump.rdb").read_bytes()
    consume_with_all_groups(log, create_reader, 1)
    server.client.save()
    assert b"a private page" not in (server.data / "dump.rdb").read_bytes()


def test_resuming_at_trimmed_offset_raises_gap_error(open_test_log, create_reader, redis_url):
    log = open_test_log(redis=redis_url)
    log.append(LOG, [(0, b"a")])
    consume_with_all_groups(log, create_reader, 1)
    with pytest.raises(LogGapError, match="retention has dropped"):
        poll_records(create_reader(log, lambda partition: 0), 1)


def test_full_log_rejects_appends_until_consumed(open_test_log, create_reader, redis_url):
    log = open_test_log(redis=redis_url, backlog_mb=1)
    log.append(LOG, [(0, b"x" * 400_000), (1, b"x" * 400_000)])
    with pytest.raises(LogFullError, match="1 MB"):
        log.append(LOG, [(2, b"small"), (2, b"x" * 400_000)])
    assert log.get_bounds(LOG)[2] == (0, 0)
    consume_with_all_groups(log, create_reader, 2)
    # An empty log accepts any size, since a large request could otherwise never succeed.
    assert log.append(LOG, [(2, b"x" * 2_000_000)]) == {2: 1}


def test_out_of_memory_rejects_appends_and_allows_readers_to_free_memory(
    open_test_log, create_reader, server
):
    log = open_test_log(redis=server.url)
    log.append(LOG, [(0, b"x" * 1_000_000)] * 8)
    server.client.config_set("maxmemory", "8mb")
    with pytest.raises(UnavailableError, match="maxmemory"):
        log.append(LOG, [(0, b"rejected")])
    consume_with_all_groups(log, create_reader, 8)
    assert retry_until_available(lambda: log.append(LOG, [(0, b"accepted")])) == {0: 9}


def test_polling_does_not_write(open_test_log, create_reader, server):
    reader = create_reader(open_test_log(redis=server.url))
    wait_for_rebalance(reader)
    server.client.config_resetstat()
    for _ in range(200):
        reader.poll(0)
    # The lease is renewed by a timer, not by polls.
    assert server.client.info("commandstats").get("cmdstat_zadd", {"calls": 0})["calls"] < 20


def test_outage_raises_unavailable_and_keeps_acknowledged_records(
    open_test_log, create_reader, exit_stack
):
    server = exit_stack.enter_context(RedisServer(durable=True))
    log = open_test_log(redis=server.url)
    reader = create_reader(log)
    wait_for_rebalance(reader)
    log.append(LOG, [(0, b"a")])
    server.kill()
    for operation in (lambda: log.append(LOG, [(0, b"b")]), lambda: reader.poll(0)):
        with pytest.raises(UnavailableError):
            operation()
    reader.commit({0: 0})
    server.start()
    assert log.append(LOG, [(0, b"c")]) == {0: 2}
    assert get_record_values(poll_records(reader, 2)) == {0: [b"a", b"c"]}


@pytest.mark.parametrize("data_loss", ["older", "empty", "flushed"])
def test_stale_commits_trim_nothing_after_redis_data_loss(
    open_test_log, create_reader, server, data_loss
):
    log = open_test_log(redis=server.url)
    readers = [create_reader(log, group=group) for group in LOG_GROUPS]
    retained_values = [b"kept"] if data_loss == "older" else []
    if retained_values:
        log.append(LOG, [(0, b"kept")])
        server.client.save()
    stale_offsets = log.append(LOG, [(0, b"lost")] * 2)
    for reader in readers:
        poll_records(reader, stale_offsets[0])
    if data_loss == "flushed":
        server.client.flushall()
    else:
        server.restart()
    retry_until_available(lambda: log.append(LOG, [(0, b"new")] * 5))
    for reader in readers:
        reader.commit(stale_offsets)
    assert log.get_bounds(LOG)[0] == (0, len(retained_values) + 5)
    for reader in readers:
        assert get_record_values(poll_records(reader, len(retained_values) + 5)) == {
            0: retained_values + [b"new"] * 5
        }


def test_log_verifies_tls_certificate_and_password(
    open_test_log, create_reader, exit_stack, certificates
):
    server = exit_stack.enter_context(RedisServer(password="right", certificates=certificates))
    log = open_test_log(redis=server.url)
    log.append(LOG, [(0, b"a")])
    assert get_record_values(poll_records(create_reader(log), 1)) == {0: [b"a"]}
    with pytest.raises(RensouError, match="rejected the password"):
        open_test_log(redis=server.url.replace(":right@", ":wrong@"))
    with pytest.raises(UnavailableError, match="certificate verify failed"):
        open_test_log(redis=server.url.partition("?")[0])
