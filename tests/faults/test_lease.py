"""Tests of `Lease` on a standalone Redis and a cluster, with only the required ACL commands."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from rensou.store.connection import connect_redis
from rensou.store.lease import Lease
from rensou.store.requirements import REQUIRED_COMMANDS
from tests.servers.redis import RedisCluster, RedisServer

KEY = "rensou:{site}:lease"


@pytest.mark.parametrize("server_class", [RedisServer, RedisCluster])
def test_lease_is_exclusive_and_usable_from_any_thread(server_class):
    names = [command.split()[0] for command in REQUIRED_COMMANDS] + ["CLUSTER", "COMMAND"]
    rules = "on", ">secret", "~rensou:*", *(f"+{name}" for name in names)
    with server_class() as server:
        for node in getattr(server, "nodes", [server]):
            node.client.execute_command("ACL", "SETUSER", "limited", *rules)
        with (
            closing(connect_redis(server.url.replace("//", "//limited:secret@"))) as redis,
            closing(connect_redis(server.url)) as admin,
            ThreadPoolExecutor(1) as executor,
        ):
            first, second = Lease(redis, KEY, 60), Lease(redis, KEY, 60)
            first.release()
            assert executor.submit(first.acquire_or_renew).result()
            second.release()
            assert not second.acquire_or_renew()

            admin.expire(KEY, 10)
            assert first.acquire_or_renew() and admin.ttl(KEY) > 10
            first.release()
            assert second.acquire_or_renew() and not first.acquire_or_renew()

            admin.delete(KEY)
            assert first.acquire_or_renew() and not second.acquire_or_renew()
            executor.submit(first.release).result()
            assert not admin.exists(KEY)
