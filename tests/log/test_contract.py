"""Contract tests that every log backend must pass."""

import json
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rensou.errors import TooLargeError
from rensou.log import LOG_GROUPS, MAX_RECORD_BYTES, LogGapError, Topic
from rensou.log.kafka_producer import MAX_VALUE_BYTES
from tests.log.reading import get_record_values, poll_records, wait_for_rebalance
from tests.servers.process import wait_until

LOG = Topic.LOG


@pytest.fixture(params=["streams", "cluster", pytest.param("kafka", marks=pytest.mark.kafka)])
def backend_settings(request):
    if request.param == "kafka":
        return {"kafka": request.getfixturevalue("kafka_address"), "kafka_session": 2.0}
    name = "redis_url" if request.param == "streams" else "redis_cluster_url"
    return {"redis": request.getfixturevalue(name)}


@pytest.fixture
def log(open_test_log, backend_settings):
    return open_test_log(**backend_settings)


def test_records_keep_their_bytes_order_and_offsets(log, create_reader):
    start_time = time.time()
    assert log.append(LOG, []) == {}
    assert log.append(LOG, [(0, b"a"), (2, b"\xff\x00\r\n"), (0, b"")]) == {0: 2, 2: 1}
    assert log.append(LOG, [(0, b"c")]) == {0: 3}
    assert log.get_bounds(LOG) == {0: (0, 3), 1: (0, 0), 2: (0, 1), 3: (0, 0)}
    for group in LOG_GROUPS:
        reader = create_reader(log, group=group)
        records_by_partition = poll_records(reader, 4)
        assert get_record_values(records_by_partition) == {
            0: [b"a", b"", b"c"],
            2: [b"\xff\x00\r\n"],
        }
        assert [record.offset for record in records_by_partition[0]] == [0, 1, 2]
        assert records_by_partition[0][0].time == pytest.approx(start_time, abs=60)
        assert reader.poll(0) == {}


def test_partition_count_is_fixed_at_creation(open_test_log, backend_settings):
    assert open_test_log(**backend_settings, partitions=3).get_partition_count(LOG) == 3
    reopened_log = open_test_log(**backend_settings, partitions=8)
    assert reopened_log.get_partition_count(LOG) == 3
    with pytest.raises(ValueError, match="partition 3 is out of range"):
        reopened_log.append(LOG, [(3, b"a")])


def test_blocked_poll_returns_when_record_arrives(log, create_reader):
    reader = create_reader(log)
    wait_for_rebalance(reader)
    writer = threading.Timer(0.1, log.append, [LOG, [(3, b"late")]])
    writer.start()
    assert get_record_values(reader.poll(3600)) == {3: [b"late"]}
    writer.join()


def test_concurrent_appends_return_their_own_offsets(log, create_reader):
    def append_record(index):
        partition, value = index % 4, b"%d" % index
        return (partition, log.append(LOG, [(partition, value)])[partition] - 1), value

    with ThreadPoolExecutor(8) as executor:
        expected = dict(executor.map(append_record, range(200)))
    records_by_partition = poll_records(create_reader(log), 200)
    assert {
        (p, r.offset): r.value for p, records in records_by_partition.items() for r in records
    } == expected


def test_append_accepts_maximum_record_size_and_rejects_oversized_batch(
    log, create_reader, backend_settings
):
    largest_value = random.Random(1).randbytes(
        MAX_VALUE_BYTES if "kafka" in backend_settings else MAX_RECORD_BYTES
    )
    with pytest.raises(TooLargeError, match="exceeds the limit"):
        log.append(LOG, [(1, b"same batch"), (1, largest_value + b"!")])
    log.append(LOG, [(1, b"before"), (1, largest_value), (1, b"after")])
    assert get_record_values(poll_records(create_reader(log), 3)) == {
        1: [b"before", largest_value, b"after"]
    }


def test_poll_size_is_bounded_for_compressible_records(log, create_reader):
    log.append(LOG, [(0, b"x" * 500_000)] * 60)
    reader, poll_counts = create_reader(log), []
    while sum(poll_counts) < 60:
        poll_counts.append(len(poll_records(reader, 1)[0]))
    assert sum(poll_counts) == 60
    assert max(poll_counts) * 500_000 <= 4 * 2**20


def test_reader_resumes_and_rewinds_to_callback_offset(log, create_reader):
    log.append(LOG, [(0, b"a"), (0, b"b"), (0, b"c"), (1, b"d")])
    stored_offsets = {0: 2}
    reader = create_reader(log, lambda partition: stored_offsets.get(partition, 0))
    assert get_record_values(poll_records(reader, 2)) == {0: [b"c"], 1: [b"d"]}
    reader.commit({0: 3})
    stored_offsets[0] = 1
    reader.rewind(0)
    assert get_record_values(poll_records(reader, 2)) == {0: [b"b", b"c"]}


def test_resume_callback_error_propagates_without_skipping_records(log, create_reader):
    log.append(LOG, [(0, b"a")])
    failures = [KeyError("the store is unavailable")]

    def get_resume_offset(partition):
        if failures:
            raise failures.pop()
        return 0

    reader = create_reader(log, get_resume_offset)
    with pytest.raises(KeyError, match="the store is unavailable"):
        poll_records(reader, 1)
    assert get_record_values(poll_records(reader, 1)) == {0: [b"a"]}


def test_reader_without_callback_resumes_at_committed_offsets(log, create_reader):
    log.append(LOG, [(0, b"a"), (0, b"b"), (1, b"c")])
    first_reader = create_reader(log)
    poll_records(first_reader, 3)
    first_reader.commit({0: 1})
    first_reader.close()
    assert get_record_values(poll_records(create_reader(log), 2)) == {0: [b"b"], 1: [b"c"]}


def test_offset_past_log_end_raises_gap_error_until_corrected(log, create_reader):
    log.append(LOG, [(0, b"a")])
    stored_offsets = {0: 7}
    reader = create_reader(log, lambda partition: stored_offsets.get(partition, 0))
    for _ in range(2):
        with pytest.raises(LogGapError, match=r"shorter than the stored offset.* 1,.* 7"):
            poll_records(reader, 1)
    stored_offsets.clear()
    assert get_record_values(poll_records(reader, 1)) == {0: [b"a"]}


def test_partitions_are_shared_and_reassigned_when_member_leaves(log, create_reader):
    stored_offsets = dict.fromkeys(range(4), 0)
    first_reader = create_reader(log, stored_offsets.get)
    wait_for_rebalance(first_reader)
    second_reader = create_reader(log, stored_offsets.get)
    wait_for_rebalance(first_reader, second_reader)
    log.append(LOG, [(partition, b"a") for partition in range(4)])
    assert set(poll_records(first_reader, 2)) == first_reader.get_assigned_partitions()
    assert set(poll_records(second_reader, 2)) == second_reader.get_assigned_partitions()
    stored_offsets.update(dict.fromkeys(first_reader.get_assigned_partitions(), 1))
    reassigned_partitions = second_reader.get_assigned_partitions()
    second_reader.close()
    assert get_record_values(poll_records(first_reader, 2)) == {
        partition: [b"a"] for partition in reassigned_partitions
    }
    assert first_reader.get_assigned_partitions() == {0, 1, 2, 3}


MEMBER_SCRIPT = """
import json, sys
from rensou.log import Topic, open_log
from rensou.settings import Settings
from rensou.store.connection import connect_redis

settings = Settings(**json.loads(sys.argv[1]))
log = open_log(settings, settings.redis and connect_redis(settings.redis))
reader = log.create_reader(Topic.LOG, "usermodel")
while True:
    if reader.poll(1):
        print("read", flush=True)
"""


def test_partitions_of_killed_member_are_reassigned(log, create_reader, backend_settings, prefix):
    log.append(LOG, [(0, b"a")])
    command = [
        sys.executable,
        "-c",
        MEMBER_SCRIPT,
        json.dumps(backend_settings | {"prefix": prefix}),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as member:
        try:
            assert member.stdout.readline() == b"read\n"
        finally:
            member.kill()
    reader = create_reader(log)
    assert get_record_values(poll_records(reader, 1)) == {0: [b"a"]}
    wait_until(
        lambda: not reader.poll(0.05) and len(reader.get_assigned_partitions()) == 4,
        "every partition",
    )
