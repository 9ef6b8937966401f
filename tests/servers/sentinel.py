"""A Redis primary with replicas, monitored by Sentinels."""

from contextlib import suppress

import redis

from rensou_services.runtime.programs import find_redis_server
from tests.servers.process import Cluster, Host, wait_until
from tests.servers.redis import REPLICATION_OPTIONS, RedisServer, is_replicating

PRIMARY_NAME = "main"


class SentinelServer(RedisServer):
    """A Sentinel with short timer periods, so that a failover takes about two seconds."""

    def __init__(self, primary, quorum, **options):
        super().__init__(**options)
        lines = [
            f"sentinel monitor {PRIMARY_NAME} {primary.host.address} {primary.port} {quorum}",
            f"sentinel down-after-milliseconds {PRIMARY_NAME} 1000",
            f"sentinel failover-timeout {PRIMARY_NAME} 2000",
        ]
        if password := primary.options.get("requirepass"):
            lines.append(f"sentinel auth-pass {PRIMARY_NAME} {password}")
        (self.data / "sentinel.conf").write_text("\n".join(lines) + "\n")
        del self.options["save"]

    def build_command(self):
        return [
            find_redis_server(),
            self.data / "sentinel.conf",
            "--sentinel",
            *super().build_command()[1:],
        ]

    def wait_until_ready(self):
        super().wait_until_ready()
        periods = (
            "INFO-PERIOD 300 PING-PERIOD 200 PUBLISH-PERIOD 300 ASK-PERIOD 200 TILT-PERIOD 500"
        )
        self.client.execute_command("SENTINEL", "DEBUG", *periods.split())


class SentinelGroup(Cluster):
    """Redis `servers` and the `sentinels` that monitor them. `options` go to `RedisServer`."""

    def __init__(self, sentinel_count=3, sentinel_password="", create_host=Host, **options):
        options |= REPLICATION_OPTIONS | {"masterauth": options.get("password", "")}
        self.servers = [RedisServer(host=create_host(), **options) for _ in range(2)]
        primary, replica = self.servers
        self._configure_replica(replica, primary)
        self.sentinels = [
            SentinelServer(
                primary,
                sentinel_count // 2 + 1,
                host=create_host(),
                password=sentinel_password,
                certificates=options.get("certificates"),
            )
            for _ in range(sentinel_count)
        ]
        super().__init__([*self.servers, *self.sentinels])
        self.addresses = ",".join(f"{node.host.address}:{node.port}" for node in self.sentinels)
        self.url = f"redis+sentinel://{self.addresses}/{PRIMARY_NAME}"

    @staticmethod
    def _configure_replica(replica, primary):
        replica.options["replicaof"] = f"{primary.host.address} {primary.port}"

    def start(self):
        for node in self.servers:
            node.start()
        wait_until(lambda: is_replicating(self.servers[1]), "the replica to synchronise")
        for node in self.sentinels:
            node.start()
        del self.servers[1].options["replicaof"]
        self.wait_until_stable()

    def get_primary(self):
        """Return the server that the first Sentinel reports as the primary."""
        _, port = self.sentinels[0].client.sentinel_get_master_addr_by_name(PRIMARY_NAME)
        return next(server for server in self.servers if server.port == port)

    def wait_until_stable(self):
        """Wait until all Sentinels report the same primary, and another failover is possible."""

        def is_stable():
            with suppress(redis.ConnectionError):
                primary = self.get_primary()
                replicas = [server for server in self.servers if server is not primary]
                return all(map(is_replicating, replicas)) and all(
                    self._is_monitoring(sentinel, primary) for sentinel in self.sentinels
                )

        wait_until(is_stable, "the Sentinels to report the same primary")

    def _is_monitoring(self, sentinel, primary):
        state = sentinel.client.sentinel_master(PRIMARY_NAME)
        replicas = sentinel.client.sentinel_slaves(PRIMARY_NAME)
        return (
            (state["port"], state["flags"]) == (primary.port, "master")
            and state["num-other-sentinels"] == len(self.sentinels) - 1
            and [(replica["flags"], replica["master-link-status"]) for replica in replicas]
            == [("slave", "ok")]
        )
