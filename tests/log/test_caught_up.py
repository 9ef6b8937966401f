"""Tests of `is_caught_up` after Redis has lost data."""

from contextlib import closing

import pytest

from rensou.backends import Backends
from rensou.settings import Settings
from rensou.store.caught_up import begin_catch_up, finish_catch_up, is_caught_up
from rensou.store.layout import CLUSTER_STATS
from tests.log.deployment import build_bookmark
from tests.replay.community import Community
from tests.replay.observed import assert_same
from tests.servers.process import HOST, wait_until
from tests.servers.redis import RedisServer


def test_redis_streams_is_always_caught_up(redis_url, prefix):
    with closing(Backends(Settings(redis=redis_url, prefix=prefix))) as backends:
        backends.ensure_layout()
        assert is_caught_up(backends.redis, backends.keys, [(CLUSTER_STATS, 0)])


@pytest.mark.kafka
def test_restarted_or_promoted_redis_is_not_caught_up_until_workers_reach_log_end(
    create_deployment, exit_stack
):
    primary = exit_stack.enter_context(RedisServer(repl_diskless_sync_delay=0))
    replica = exit_stack.enter_context(RedisServer())
    deployment = create_deployment(redis=primary.url)
    replica.client.replicaof(HOST, primary.port)
    assert not deployment.is_caught_up()
    with deployment.run_workers():
        deployment.apply_events([build_bookmark("aoi", "a")])
        deployment.wait_until_caught_up()
        primary.client.save()
        wait_until(lambda: primary.client.wait(1, 100), "the replica")
        replica.client.replicaof("NO", "ONE")
        deployment.apply_events([{"type": "forget", "user": "aoi"}])
    expected = deployment.read_state()
    primary.restart()
    for server in (primary, replica):
        stale_deployment = create_deployment(redis=server.url)
        assert stale_deployment.read_state() != expected
        assert not stale_deployment.is_caught_up()
        with stale_deployment.run_workers():
            stale_deployment.wait_until_caught_up()
            assert_same(stale_deployment.read_state(), expected)


@pytest.mark.kafka
def test_finish_catch_up_requires_end_offset_and_current_token(create_deployment):
    deployment = create_deployment()
    deployment.backends.ensure_layout()
    redis, key = deployment.redis, deployment.get_store().checkpoint_key

    def try_to_mark(token, end_offset):
        finish_catch_up(redis, key, token, end_offset)
        return is_caught_up(redis, deployment.keys, [(CLUSTER_STATS, 0)])

    (lost_token,) = begin_catch_up(redis, [key])
    redis.delete(key)
    (token,) = begin_catch_up(redis, [key])
    redis.hset(key, "offset", 5)
    assert not try_to_mark(lost_token, 5)
    assert not try_to_mark(token, 6)
    assert try_to_mark(token, 5)


@pytest.mark.kafka
def test_redis_cluster_is_rebuilt_from_snapshots(create_deployment, redis_cluster_url):
    deployment = create_deployment(redis=redis_cluster_url, erasure_period=3)
    with deployment.run_workers():
        deployment.wait_until_truncated(deployment.apply_events(Community(1).generate_events(300)))
    expected = deployment.read_state()
    deployment.redis.delete(*deployment.redis.scan_iter(f"{deployment.keys.prefix}:{{p1}}*"))
    assert not deployment.is_caught_up()
    with deployment.run_workers():
        deployment.wait_until_caught_up()
    assert_same(deployment.read_state(), expected)
