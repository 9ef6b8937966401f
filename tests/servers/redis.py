"""Valkey or Redis, as a standalone server or a cluster."""

from contextlib import suppress
from urllib.parse import quote

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from rensou_services.runtime.programs import find_redis_server
from tests.servers.process import LOOPBACK, Cluster, Host, Server, find_free_port, wait_until

REPLICATION_OPTIONS = {"repl_diskless_sync_delay": 0, "repl_ping_replica_period": 1}


def is_replicating(server):
    return server.client.info("replication").get("master_link_status") == "up"


class RedisServer(Server):
    """A standalone server. `options` are Redis directives, such as `maxmemory="8mb"`.

    With `durable`, every write is fsynced. Without it, a restart restores the last `client.save()`,
    or an empty database.
    """

    def __init__(self, *, durable=False, password="", certificates=None, host=LOOPBACK, **options):
        super().__init__(host)
        self.options = {"bind": host.address, "port": self.port, "dir": self.data, "save": ""}
        if durable:
            self.options |= {"appendonly": "yes", "appendfsync": "always"}
        credentials = f":{quote(password)}@" if password else ""
        self.url = f"redis://{credentials}{host.address}:{self.port}"
        if password:
            self.options["requirepass"] = password
        if certificates:
            self.url = f"rediss://{credentials}{host.address}:{self.port}?ssl_ca_certs={certificates.authority}"
            self.options |= {
                "port": 0,
                "tls_port": self.port,
                "tls_cert_file": certificates.certificate,
                "tls_key_file": certificates.key,
                "tls_auth_clients": "no",
                "tls_ca_cert_file": certificates.authority,
                "tls_replication": "yes",
            }
        client_url = self.url
        if host != LOOPBACK:
            # `client` must work across a network partition.
            self.options |= {"unixsocket": self.temp_directory / "socket", "protected_mode": "no"}
            client_url = f"unix://{credentials}{self.temp_directory / 'socket'}"
        self.options |= options
        self.client = redis.Redis.from_url(client_url, protocol=2, retry=Retry(NoBackoff(), 0))

    def build_command(self):
        pairs = ((f"--{name.replace('_', '-')}", value) for name, value in self.options.items())
        return [find_redis_server(), *(part for pair in pairs for part in pair)]

    def is_ready(self):
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False

    def close(self):
        self.client.close()
        super().close()


class RedisCluster(Cluster):
    """Three primaries, each with a replica if `with_replicas`. `options` go to `RedisServer`."""

    def __init__(self, with_replicas=False, create_host=Host, **options):
        if with_replicas:
            options |= REPLICATION_OPTIONS
            options |= {"cluster_node_timeout": 1500, "cluster_replica_validity_factor": 0}
        super().__init__(
            [
                RedisServer(
                    host=create_host(),
                    cluster_enabled="yes",
                    cluster_port=find_free_port(),
                    **options,
                )
                for _ in range(6 if with_replicas else 3)
            ]
        )
        self.url = self.nodes[0].url

    def start(self):
        super().start()
        first_node = self.nodes[0]
        if not int(first_node.client.cluster("INFO")["cluster_slots_assigned"]):
            for index, node in enumerate(self.nodes[:3]):
                slots = (index * 16384 // 3, (index + 1) * 16384 // 3 - 1)
                node.client.cluster("ADDSLOTSRANGE", *slots)
                node.client.cluster("SET-CONFIG-EPOCH", index + 1)
            for node in self.nodes[1:]:
                address = (
                    first_node.host.address,
                    first_node.port,
                    first_node.options["cluster_port"],
                )
                node.client.cluster("MEET", *address)
            wait_until(self.is_ready, "the Redis nodes to join the cluster")
            for primary, replica in zip(self.nodes, self.nodes[3:], strict=False):
                replica.client.cluster("REPLICATE", primary.client.cluster("MYID"))
        self.wait_until_stable()

    def is_ready(self):
        return all(node.client.cluster("INFO")["cluster_state"] == "ok" for node in self.nodes)

    def get_primaries(self):
        return [node for node in self.nodes if node.client.info("replication")["role"] == "master"]

    def get_replica(self, primary):
        return next(
            node
            for node in self.nodes
            if node.client.info("replication").get("master_port") == primary.port
        )

    def wait_until_stable(self):
        """Wait until every node knows every other's role, and a further failover is possible."""

        def is_stable():
            with suppress(redis.ConnectionError):
                replica_count = len(self.nodes) - 3
                return (
                    self.is_ready()
                    and sum(map(is_replicating, self.nodes)) == replica_count
                    and all(self._count_healthy_replicas(n) == replica_count for n in self.nodes)
                )

        wait_until(is_stable, "the Redis cluster topology to converge")

    @staticmethod
    def _count_healthy_replicas(node):
        peer_flags = [peer["flags"] for peer in node.client.cluster("NODES").values()]
        return sum("slave" in flags and "fail" not in flags for flags in peer_flags)
