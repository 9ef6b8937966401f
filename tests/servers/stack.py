"""Runs each service as a separate `rensou run` process, on backends that the caller has started."""

from contextlib import suppress

import httpx

from rensou.client import Client
from rensou_services.cli.options import get_environment_variable_name
from tests.servers.process import LOOPBACK, Cluster, Server
from tests.servers.serve import KEY, RENSOU, build_environment, create_http_client, run_rensou

SERVICES = ("ingest", "cluster-stats", "usermodel", "recommender")


class Service(Server):
    """One `rensou run` process.

    `http` is an `httpx.Client` and `client` is a Rensou `Client`. Both use the operator's key.
    """

    def __init__(self, name, settings, host=LOOPBACK):
        super().__init__(host)
        self.name, self.url = name, f"http://{host.address}:{self.port}"
        self.env = build_environment(self.temp_directory, self.url)
        self.env |= {
            get_environment_variable_name(setting): str(value)
            for setting, value in settings.items()
        }
        self.http, self.client = create_http_client(self.url), Client(self.url, KEY)

    def build_command(self):
        return [RENSOU, "run", self.name, "--host", self.host.address, "--port", self.port]

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.http.get("/readyz", timeout=5).status_code == 200
        return False

    def run(self, *arguments, **run_options):
        """Run a client command against this service."""
        return run_rensou(self.env, *arguments, **run_options)

    def close(self):
        self.http.close()
        self.client.close()
        super().close()


class Stack(Cluster):
    """A deployment of all `SERVICES`, configured with `settings`.

    `replicas` is the replica count of every service, or a dict of counts by service name. The
    replicas of a service are assigned to `hosts` round-robin.

        with Stack(redis=url, kafka=address, prefix=prefix, replicas={"usermodel": 2}) as stack:
            stack.ingest.client.send(events, wait=True)
            stack.recommender.client.recommend("aoi")
    """

    def __init__(self, replicas=1, hosts=(LOOPBACK,), **settings):
        self.settings = settings
        counts = replicas if isinstance(replicas, dict) else dict.fromkeys(SERVICES, replicas)
        super().__init__(
            [
                Service(name, settings, hosts[index % len(hosts)])
                for name in SERVICES
                for index in range(counts.get(name, 1))
            ]
        )

    def get_replicas(self, name):
        return [node for node in self.nodes if node.name == name]

    @property
    def ingest(self):
        return self.get_replicas("ingest")[0]

    @property
    def recommender(self):
        return self.get_replicas("recommender")[0]

    def add_replica(self, name, host=LOOPBACK):
        """Spawn another replica of the service `name`, without waiting until it is ready."""
        self.nodes.append(service := Service(name, self.settings, host))
        service.spawn_process()
        return service

    def remove_replica(self, service):
        """Stop `service` gracefully and assert that its exit status is 0."""
        self.nodes.remove(service)
        try:
            service.stop()
            status = service.process.returncode
            assert status == 0, (
                f"{service.name} exited with {status}:\n{service.read_output()[-3000:]}"
            )
        finally:
            service.close()
