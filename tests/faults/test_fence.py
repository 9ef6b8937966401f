"""Fenced commands behave identically as a script or a transaction, on one server or a cluster."""

from contextlib import closing

import pytest
from redis.exceptions import ResponseError

from rensou.errors import UnavailableError
from rensou.store import fence
from rensou.store.connection import connect_redis
from rensou.store.fence import FencedError, FencedJob, run_fenced, run_fenced_jobs
from tests.servers.redis import RedisServer


@pytest.fixture(params=["redis_url", "redis_cluster_url"])
def redis(request):
    with closing(connect_redis(request.getfixturevalue(request.param))) as client:
        yield client


@pytest.fixture(params=[3, 1000], ids=["script", "transaction"])
def command_count(request):
    return request.param


def build_increment_job(hash_tag, command_count, expected="0"):
    return FencedJob(
        f"{{{hash_tag}}}:fence",
        "offset",
        expected,
        [("INCR", f"{{{hash_tag}}}:sum")] * command_count,
    )


def test_each_job_is_guarded_by_its_own_fence(redis, prefix, command_count):
    redis.hset(f"{{{prefix}b}}:fence", "offset", 7)
    redis.hset(f"{{{prefix}c}}:fence", "offset", 7)
    jobs = [
        build_increment_job(prefix + "a", command_count),
        build_increment_job(prefix + "b", command_count, "6"),
    ]
    jobs += [build_increment_job(prefix + "c", 2, "7"), build_increment_job(prefix + "d", 0)]
    assert run_fenced_jobs(redis, jobs) == [list(range(1, command_count + 1)), None, [1, 2], []]
    assert redis.get(f"{{{prefix}b}}:sum") is None


def test_fence_change_before_exec_aborts_transaction(redis, prefix, monkeypatch):
    job, send = build_increment_job(prefix, 1000), fence._send_commands

    def change_fence_and_send(connection, *commands):
        if commands[-1] == ("EXEC",):
            redis.hset(job.key, job.field, 1)
        return send(connection, *commands)

    monkeypatch.setattr(fence, "_send_commands", change_fence_and_send)
    with pytest.raises(FencedError):
        run_fenced(redis, job)
    assert redis.get(f"{{{prefix}}}:sum") is None


def test_failed_command_raises_and_leaves_connection_usable(redis, prefix, command_count):
    redis.set(f"{{{prefix}}}:sum", "not a number")
    with pytest.raises(ResponseError, match="not an integer"):
        run_fenced(redis, build_increment_job(prefix, command_count))
    assert run_fenced(redis, build_increment_job(prefix + "a", command_count))[-1] == command_count


@pytest.mark.parametrize("denied", ["multi", "watch"])
def test_commands_run_once_when_acl_denies_transactions(denied):
    with RedisServer() as server, closing(connect_redis(server.url)) as redis:
        redis.execute_command("ACL", "SETUSER", "default", f"-{denied}")
        assert run_fenced(redis, build_increment_job("a", 1000))[-1] == 1000
        assert "cmdstat_exec" not in redis.info("commandstats")


def test_job_is_atomic_when_redis_is_out_of_memory(command_count):
    with RedisServer() as server, closing(connect_redis(server.url)) as redis:
        redis.config_set("maxmemory", 1)
        with pytest.raises(UnavailableError, match="maxmemory"):
            run_fenced(redis, build_increment_job("a", command_count))
        assert (
            run_fenced(redis, build_increment_job("a", command_count), allow_oom=True)[-1]
            == command_count
        )
