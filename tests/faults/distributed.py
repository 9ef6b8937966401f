"""A deployment with two replicas of each service on Kafka and Redis, and its faults."""

import time
from contextlib import ExitStack, contextmanager
from functools import partial

from rensou.store.layout import WORKERS
from tests.faults.redis_faults import TIMEOUT_OPTIONS, StandaloneRedis
from tests.faults.topics import recreate_log_topic
from tests.servers.kafka import KafkaServer
from tests.servers.process import LOOPBACK, wait_until
from tests.servers.serve import NOW
from tests.servers.stack import SERVICES, Stack

SESSION_SECONDS = 2
LEASE_EXPIRY_WAIT_SECONDS = 7


def _wait_until_ready(service):
    """Wait for `service`, respawning it if it exits because a backend is unavailable.

    A service exits if it cannot reach a backend during its first minute.
    """

    def is_ready():
        if service.process.poll() is not None:
            assert "is unavailable" in service.read_output().splitlines()[-1], (
                service.read_output()[-3000:]
            )
            service.spawn_process()
        return service.is_ready()

    wait_until(is_ready, service.name, timeout=300, interval=0.2)


class DistributedDeployment:
    """A distributed deployment into which faults can be injected.

    `faults` maps a name to a function that takes a `random.Random`, injects the fault, and returns
    after removing its cause.

    `instance_by_url` maps each recommender's URL to an object that is replaced after each fault in
    that recommender, or to `None` during the fault.
    """

    prefix = "rensou"

    def __init__(self, redis_topology=StandaloneRedis, network=None):
        """Without a `Network`, everything runs on loopback and there are no partitions."""
        self._network, self._redis = network, redis_topology(network)
        self._service_hosts = [network.hub, network.add_host()] if network else [LOOPBACK]
        self._broker_host = network.add_hub_address() if network else LOOPBACK
        self.redis_url = f"{self._redis.url}?{TIMEOUT_OPTIONS}"
        self.faults = {
            **{f"kill {name}": partial(self._kill_service, name) for name in SERVICES},
            **{f"pause {name}": partial(self._pause_service, name) for name in SERVICES},
            **{
                f"{name} joins or leaves": partial(self._add_or_remove_worker, name)
                for name in WORKERS
            },
            **self._redis.faults,
            "kill broker": self._kill_broker,
            "pause broker": self._pause_broker,
            "recreate log topic": self._recreate_log_topic,
        }
        if network:
            self.faults |= {
                f"partition services from {name}": partial(self._partition_services, peers)
                for name, peers in (
                    ("Redis", self._redis.hosts),
                    ("Kafka", [self._broker_host]),
                    ("Redis and Kafka", [*self._redis.hosts, self._broker_host]),
                )
            }
        self.rebuilds = self._redis.rebuilds
        """Faults that rebuild the state, and would therefore mask corruption by an earlier fault.
        """

    def _create_broker(self):
        broker = KafkaServer()
        address = f"{self._broker_host.address}:{broker.port}"
        for name in ("listeners", "advertised.listeners"):
            broker.properties[name] = broker.properties[name].replace(broker.address, address)
        broker.address = address
        return broker

    def __enter__(self):
        with ExitStack() as cleanup:
            cleanup.enter_context(self._redis.servers)
            self.kafka = cleanup.enter_context(self._create_broker())
            settings = {"auto_tune": False, "now": NOW, "counters_from": 0, "redis": self.redis_url}
            settings |= {"kafka": self.kafka.address, "kafka_session": SESSION_SECONDS}
            self.stack = cleanup.enter_context(Stack(2, self._service_hosts, **settings))
            self._cleanup = cleanup.pop_all()
        self.ingest_urls = [service.url for service in self.stack.get_replicas("ingest")]
        self.instance_by_url = {
            service.url: object() for service in self.stack.get_replicas("recommender")
        }
        self.ingest = self.stack.ingest.client
        self.recommenders = [service.client for service in self.stack.get_replicas("recommender")]
        return self

    def __exit__(self, exception_type, *_):
        for service in self.stack.nodes if exception_type else ():
            print(
                f"{service.name}, status {service.process.poll()}:\n{service.read_output()[-3000:]}"
            )
        self._cleanup.close()

    def get_fault_target(self, fault):
        """Return the component that `fault` affects, or `None` if it must run exclusively.

        Faults with different targets may run concurrently.
        """
        components = ("partition", *SERVICES, "Redis", "broker")
        return next((word for word in fault.split() if word in components), None)

    def assert_healthy(self):
        """Assert that no service has exited or logged a traceback. Crashes are not restarted."""
        for service in self.stack.nodes:
            output = service.read_output()
            assert service.process.poll() is None and "raceback" not in output, output[-3000:]

    @contextmanager
    def _select_faulty_replica(self, name, rng):
        service = rng.choice(self.stack.get_replicas(name))
        if service.url in self.instance_by_url:
            self.instance_by_url[service.url] = None
        yield service
        if service.url in self.instance_by_url:
            self.instance_by_url[service.url] = object()

    def _kill_service(self, name, rng):
        with self._select_faulty_replica(name, rng) as service:
            service.kill()
            service.spawn_process()
            _wait_until_ready(service)

    def _pause_service(self, name, rng):
        with self._select_faulty_replica(name, rng) as service:
            service.pause()
            time.sleep(
                LEASE_EXPIRY_WAIT_SECONDS if name == "recommender" else SESSION_SECONDS + 1.5
            )
            service.resume()

    def _add_or_remove_worker(self, name, rng):
        workers = self.stack.get_replicas(name)
        if len(workers) == 1 or (len(workers) == 2 and rng.random() < 0.5):
            _wait_until_ready(self.stack.add_replica(name, rng.choice(self._service_hosts)))
        else:
            self.stack.remove_replica(rng.choice(workers))

    def _kill_broker(self, rng):
        self.kafka.restart()

    def _pause_broker(self, rng):
        self.kafka.pause()
        time.sleep(rng.uniform(0.5, 2))
        self.kafka.resume()

    def _recreate_log_topic(self, rng):
        recreate_log_topic(
            self.kafka.address, self.redis_url, self.prefix, self.stack.get_replicas("ingest")
        )

    def _partition_services(self, peers, rng):
        """Disconnect one replica of each service from `peers`. Queries must still succeed."""
        with self._network.partition_host(self._service_hosts[1], peers):
            time.sleep(rng.uniform(SESSION_SECONDS, LEASE_EXPIRY_WAIT_SECONDS))
