"""A Prometheus server that runs the deployment's configuration."""

import shutil
from contextlib import suppress

import httpx
import yaml

from rensou_services.runtime.programs import find_program
from tests.servers.compose import ROOT
from tests.servers.process import HOST, Server

CONFIG_DIRECTORY = ROOT / "deploy" / "prometheus"


def find_promtool():
    """Return the `promtool` on PATH. It cannot be fetched, as conda-forge's build omits it."""
    executable = shutil.which("promtool")
    assert executable, (
        "promtool is not on PATH: `apt install prometheus` or `brew install prometheus`"
    )
    return executable


class Prometheus(Server):
    """`ports` replaces DNS discovery: it maps each configured DNS name to a loopback port."""

    def __init__(self, ports, token):
        super().__init__()
        self.url = f"http://{HOST}:{self.port}"
        configuration = yaml.safe_load((CONFIG_DIRECTORY / "prometheus.yml").read_text())
        configuration["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        [job] = configuration["scrape_configs"]
        [dns_config] = job.pop("dns_sd_configs")
        job["static_configs"] = [
            {"targets": [f"{HOST}:{ports[name]}"], "labels": {"__meta_dns_name": name}}
            for name in dns_config["names"]
        ]
        job["authorization"]["credentials_file"] = "token"
        (self.temp_directory / "token").write_text(token)
        (self.temp_directory / "prometheus.yml").write_text(yaml.safe_dump(configuration))
        shutil.copy(CONFIG_DIRECTORY / "alerts.yml", self.temp_directory)

    def build_command(self):
        return [
            find_program(["prometheus"], "prometheus"),
            "--config.file=prometheus.yml",
            f"--storage.tsdb.path={self.data}",
            f"--web.listen-address={HOST}:{self.port}",
        ]

    def is_ready(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/-/ready", trust_env=False).status_code == 200
        return False

    def get_api_data(self, path, **query):
        response = httpx.get(f"{self.url}/api/v1/{path}", params=query, trust_env=False)
        assert response.status_code == 200, response.text
        return response.json()["data"]

    def query_values(self, expression):
        return [
            float(series["value"][1])
            for series in self.get_api_data("query", query=expression)["result"]
        ]
