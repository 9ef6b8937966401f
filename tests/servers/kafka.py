"""Apache Kafka in KRaft mode: one broker, one with TLS and SASL, or three with replication."""

import subprocess

from tests.servers.kafka_jars import fetch_kafka_jars, find_java
from tests.servers.process import HOST, Cluster, Server, find_free_port

CLUSTER_ID = "cmVuc291LXRlc3QtMDAwMA"


class KafkaServer(Server):
    """A broker and controller in one process. `properties` overrides `server.properties`."""

    def __init__(self, properties=None):
        super().__init__()
        self.address = f"{HOST}:{self.port}"
        self.controller = f"{HOST}:{find_free_port()}"
        client_listeners = f"CLIENTS://{self.address},BROKERS://{HOST}:{find_free_port()}"
        self.properties = {
            "node.id": 1,
            "process.roles": "broker,controller",
            "log.dirs": self.data,
            "listeners": f"{client_listeners},CONTROLLER://{self.controller}",
            "advertised.listeners": client_listeners,
            "listener.security.protocol.map": _build_protocol_map("PLAINTEXT"),
            "inter.broker.listener.name": "BROKERS",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{self.controller}",
            **_build_replication_properties(1),
            # The remaining properties reduce memory use, startup time and failure detection time.
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "broker.heartbeat.interval.ms": 300,
            "broker.session.timeout.ms": 3000,
            "log.cleaner.dedupe.buffer.size": 2**21,
            "log.index.size.max.bytes": 2**18,
            "num.network.threads": 1,
            "num.io.threads": 2,
            **(properties or {}),
        }
        self.format_options = []

    def _build_java_command(self, main_class, *arguments):
        return [
            find_java(),
            "-Xmx384m",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-XX:-UsePerfData",
            # Compression libraries are extracted here, and are not deleted after SIGKILL.
            f"-Djava.io.tmpdir={self.temp_directory}",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
            "-cp",
            fetch_kafka_jars() / "*",
            main_class,
            *arguments,
        ]

    def build_command(self):
        return self._build_java_command("kafka.Kafka", self.temp_directory / "server.properties")

    def spawn_process(self):
        path = self.temp_directory / "server.properties"
        path.write_text("".join(f"{name}={value}\n" for name, value in self.properties.items()))
        if not (self.data / "meta.properties").exists():
            arguments = ["format", "-t", CLUSTER_ID, "-c", path, *self.format_options]
            command = self._build_java_command("kafka.tools.StorageTool", *arguments)
            result = subprocess.run(command, capture_output=True, text=True)
            assert result.returncode == 0, result.stdout + result.stderr
        (self.temp_directory / "output").write_text("")
        super().spawn_process()

    def is_ready(self):
        return "Kafka Server started" in self.read_output()


class SecureKafkaServer(KafkaServer):
    """A broker that requires TLS client certificates and SASL, and enforces ACLs.

    `admin` is a superuser that authenticates with PLAIN or SCRAM-SHA-512. `limited` initially has
    no permissions.
    """

    PASSWORD = "test-password"

    def __init__(self, certificates):
        super().__init__()
        keystore_path = self.temp_directory / "store.pem"
        keystore_path.write_text(
            certificates.key.read_text() + certificates.certificate.read_text()
        )
        module = "org.apache.kafka.common.security"
        users = f'user_admin="{self.PASSWORD}" user_limited="{self.PASSWORD}"'
        self.format_options = ["-S", f"SCRAM-SHA-512=[name=admin,password={self.PASSWORD}]"]
        self.properties |= {
            "listener.security.protocol.map": _build_protocol_map("SASL_SSL"),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore_path,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": certificates.authority,
            "listener.name.clients.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.clients.plain.sasl.jaas.config": (
                f"{module}.plain.PlainLoginModule required {users};"
            ),
            "listener.name.clients.scram-sha-512.sasl.jaas.config": (
                f"{module}.scram.ScramLoginModule required;"
            ),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:admin;User:ANONYMOUS",
        }


class KafkaCluster(Cluster):
    """A cluster of three brokers that tolerates the failure of any one."""

    def __init__(self):
        super().__init__(
            [
                KafkaServer({"node.id": node_id, **_build_replication_properties(3)})
                for node_id in (1, 2, 3)
            ]
        )
        voters = ",".join(
            f"{node_id}@{node.controller}" for node_id, node in enumerate(self.nodes, 1)
        )
        for node in self.nodes:
            node.properties["controller.quorum.voters"] = voters
        self.address = ",".join(node.address for node in self.nodes)


def _build_protocol_map(client_protocol):
    return f"CLIENTS:{client_protocol},BROKERS:PLAINTEXT,CONTROLLER:PLAINTEXT"


def _build_replication_properties(replica_count):
    return {
        "offsets.topic.replication.factor": replica_count,
        "transaction.state.log.replication.factor": replica_count,
        "transaction.state.log.min.isr": min(replica_count, 2),
    }
