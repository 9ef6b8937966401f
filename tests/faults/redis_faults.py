"""The faults of each Redis topology: one server, a Sentinel group, and a cluster.

Each class has `servers` to start, a `url`, the `hosts` that they run on, and `faults` and
`rebuilds` as described in `DistributedDeployment`.
"""

import shutil
import time
from contextlib import suppress

import redis

from rensou.store.keys import Keys
from rensou.store.layout import WORKERS
from rensou.store.members import list_live_members
from tests.servers.process import LOOPBACK, wait_until
from tests.servers.redis import RedisCluster, RedisServer
from tests.servers.sentinel import PRIMARY_NAME, SentinelGroup

# Shorter than the defaults, so that a run spends less time waiting for a partitioned server.
TIMEOUT_OPTIONS = "socket_timeout=3&socket_connect_timeout=1"


def _close_connections(server):
    server.client.client_kill_filter(_type="normal")


class StandaloneRedis:
    def __init__(self, network):
        host = network.add_host() if network else LOOPBACK
        self.servers = RedisServer(durable=True, host=host, auto_aof_rewrite_percentage=0)
        self.url, self.hosts = self.servers.url, [host]
        self.faults = {
            "kill Redis": self._kill_server,
            "Redis out of memory": self._exhaust_memory,
            "close Redis connections": lambda rng: _close_connections(self.servers),
        }
        self.rebuilds = {"empty Redis": self._erase_data, "older Redis": self._roll_back}

    def _kill_server(self, rng):
        self.servers.kill()
        time.sleep(rng.uniform(0, 1.5))
        self.servers.start()

    def _exhaust_memory(self, rng):
        client = self.servers.client

        def has_rejected_worker():
            members = list_live_members(client, Keys("rensou"))
            return any("maxmemory" in (m.problem or "") for m in members if m.service in WORKERS)

        client.config_set("maxmemory", 1)
        try:
            # The timeout is long because the broker may be unavailable at the same time.
            wait_until(has_rejected_worker, "Redis to reject a worker's write", timeout=180)
            time.sleep(rng.uniform(0.3, 1.5))
        finally:
            client.config_set("maxmemory", 0)

    def _erase_data(self, rng):
        if rng.random() < 0.5:
            self.servers.client.flushall()
        else:
            self.servers.kill()
            shutil.rmtree(self.servers.data / "appendonlydir")
            self.servers.start()

    def _roll_back(self, rng):
        aof_directory = self.servers.data / "appendonlydir"
        snapshot = self.servers.temp_directory / "snapshot"
        shutil.copytree(aof_directory, snapshot)
        time.sleep(rng.uniform(1, 2))
        self.servers.kill()
        shutil.rmtree(aof_directory)
        snapshot.rename(aof_directory)
        self.servers.start()


class _ReplicatedRedis:
    """Failover faults. Each waits for the replica's promotion, then for a stable topology."""

    def __init__(self, network, servers, topology):
        self._network, self.servers = network, servers
        self.url, self.hosts = servers.url, [node.host for node in servers.nodes]
        failovers = {
            "killed primary": self._kill_primary,
            "lagging replica": self._promote_lagging_replica,
            "paused primary": self._pause_primary,
            "isolated primary": self._isolate_primary,
            "split brain": self._cause_split_brain,
            "manual": self._request_failover,
        }
        self.faults = {
            f"Redis {topology} failover: {cause}": self._wrap_failover(inject_fault)
            for cause, inject_fault in failovers.items()
        }
        self.faults["close Redis connections"] = lambda rng: _close_connections(
            self._choose_primary_and_replica(rng)[0]
        )
        self.rebuilds = {
            "empty Redis primary": lambda rng: self._choose_primary_and_replica(rng)[
                0
            ].client.flushall()
        }

    def _choose_primary_and_replica(self, rng):
        """Return a primary and its replica."""
        raise NotImplementedError

    def _request_failover(self, primary, replica, rng):
        raise NotImplementedError

    def _wrap_failover(self, inject_fault):
        def run_failover(rng):
            self.servers.wait_until_stable()
            inject_fault(*self._choose_primary_and_replica(rng), rng)
            self.servers.wait_until_stable()

        return run_failover

    @staticmethod
    def _is_primary(server):
        with suppress(redis.ConnectionError):
            return server.client.info("replication")["role"] == "master"

    def _wait_for_promotion(self, replica, rng):
        wait_until(lambda: self._is_primary(replica), "the replica's promotion")
        time.sleep(rng.uniform(0.3, 1))

    def _kill_primary(self, primary, replica, rng):
        primary.kill()
        self._wait_for_promotion(replica, rng)
        primary.start()

    def _promote_lagging_replica(self, primary, replica, rng):
        with self._network.partition_host(primary.host, [replica.host]):
            time.sleep(rng.uniform(0.5, 1.2))
            primary.kill()
            self._wait_for_promotion(replica, rng)
        primary.start()

    def _pause_primary(self, primary, replica, rng):
        primary.pause()
        try:
            self._wait_for_promotion(replica, rng)
        finally:
            primary.resume()

    def _isolate_primary(self, primary, replica, rng):
        with self._network.partition_host(primary.host, self._network.hosts):
            self._wait_for_promotion(replica, rng)

    def _cause_split_brain(self, primary, replica, rng):
        """Leave the old primary reachable by the services, so that their writes to it are lost."""
        with self._network.partition_host(primary.host, self.hosts):
            self._wait_for_promotion(replica, rng)


class SentinelRedis(_ReplicatedRedis):
    def __init__(self, network):
        super().__init__(network, SentinelGroup(create_host=network.add_host), "Sentinel")

    def _choose_primary_and_replica(self, rng):
        primary = self.servers.get_primary()
        return primary, next(server for server in self.servers.servers if server is not primary)

    def _request_failover(self, primary, replica, rng):
        def try_failover():
            # A Sentinel rejects the request while its information on the replica is stale.
            with suppress(redis.ResponseError):
                return rng.choice(self.servers.sentinels).client.sentinel_failover(PRIMARY_NAME)

        wait_until(try_failover, "a Sentinel to accept the failover")
        self._wait_for_promotion(replica, rng)


class ClusterRedis(_ReplicatedRedis):
    def __init__(self, network):
        super().__init__(network, RedisCluster(True, create_host=network.add_host), "Cluster")

    def _choose_primary_and_replica(self, rng):
        primary = rng.choice(self.servers.get_primaries())
        return primary, self.servers.get_replica(primary)

    def _request_failover(self, primary, replica, rng):
        replica.client.execute_command("CLUSTER FAILOVER", "TAKEOVER")
        self._wait_for_promotion(replica, rng)
