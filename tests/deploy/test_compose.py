"""Tests of docker-compose.yml as rendered by Compose. They need no Docker engine."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.servers.compose import (
    KAFKA_FILES,
    ROOT,
    build_kafka_compose_command,
    find_compose_command,
)

SERVICES = ["ingest", "cluster-stats", "usermodel", "recommender", "trainer", "collector"]
SECRETS = {"RENSOU_API_KEY": "the-key", "REDIS_PASSWORD": "the-password"}


def run_compose_config(command, files, variables):
    inherited = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    return subprocess.run(
        [*command, *(f"--file={file}" for file in files), "config", "--format=json"],
        env=inherited | variables,
        capture_output=True,
        text=True,
    )


def render_deployment(variables):
    command = [*find_compose_command(), "--env-file", os.devnull]
    return run_compose_config(command, [ROOT / "docker-compose.yml"], variables)


def parse_services(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["services"]


@pytest.fixture(scope="module")
def services():
    return parse_services(render_deployment(SECRETS))


@pytest.mark.parametrize("name", SECRETS)
def test_secret_has_no_default(name):
    result = render_deployment(SECRETS | {name: ""})
    assert result.returncode != 0
    assert name in result.stderr


def test_each_service_uses_shared_kafka_and_redis(services):
    for name in SERVICES:
        assert services[name]["command"] == ["run", name]
        settings = services[name]["environment"]
        assert settings["RENSOU_API_KEY"] == "the-key"
        assert settings["RENSOU_REDIS"] == "redis://:the-password@redis:6379"
        advertised = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
        assert advertised == f"PLAINTEXT://{settings['RENSOU_KAFKA']}"
    assert services["redis"]["command"][-2:] == ["--requirepass", "the-password"]


def test_api_has_one_port_and_all_ports_bind_to_loopback(services):
    ports = [(name, port) for name in services for port in services[name].get("ports", [])]
    assert {port["host_ip"] for _, port in ports} == {"127.0.0.1"}
    core_services = {*SERVICES, "gateway", "kafka", "redis"}
    assert [(name, port["published"]) for name, port in ports if name in core_services] == [
        ("gateway", "8750")
    ]


def test_kafka_and_redis_write_to_named_volumes(services):
    [kafka], [redis] = services["kafka"]["volumes"], services["redis"]["volumes"]
    assert (kafka["source"], redis["source"]) == ("kafka", "redis")
    assert kafka["target"] == services["kafka"]["environment"]["KAFKA_LOG_DIRS"]


def test_broker_override_needs_no_other_service_or_secret(tmp_path):
    kafka = parse_services(
        run_compose_config(build_kafka_compose_command(tmp_path, 19092), KAFKA_FILES, {})
    )["kafka"]
    assert "depends_on" not in kafka
    assert [(port["host_ip"], port["published"]) for port in kafka["ports"]] == [
        ("127.0.0.1", "19092")
    ]
    assert "://127.0.0.1:19092" in kafka["environment"]["KAFKA_ADVERTISED_LISTENERS"]


def test_monitoring_profile_has_one_loopback_port_and_no_default_password(services):
    services_with_monitoring = parse_services(
        render_deployment(SECRETS | {"COMPOSE_PROFILES": "monitoring"})
    )
    assert services_with_monitoring.keys() - services.keys() == {"prometheus", "grafana"}
    prometheus = services_with_monitoring["prometheus"]
    grafana = services_with_monitoring["grafana"]
    assert "ports" not in prometheus
    assert [port["host_ip"] for port in grafana["ports"]] == ["127.0.0.1"]
    mounts = [volume for service in (prometheus, grafana) for volume in service["volumes"]]
    bind_sources = [Path(mount["source"]) for mount in mounts if mount["type"] == "bind"]
    assert bind_sources and all(source.is_dir() for source in bind_sources)
    [secret] = prometheus["secrets"]
    assert (
        f"/run/secrets/{secret['source']}"
        in (ROOT / "deploy/prometheus/prometheus.yml").read_text()
    )

    entrypoint = [
        part.replace("$$", "$").replace("/run.sh", "true") for part in grafana["entrypoint"]
    ]
    env_without_password = {"PATH": os.defpath, **grafana["environment"]}
    assert (
        "set GRAFANA_PASSWORD"
        in subprocess.run(
            entrypoint, env=env_without_password, capture_output=True, text=True
        ).stderr
    )
    assert (
        subprocess.run(
            entrypoint, env=env_without_password | {"GF_SECURITY_ADMIN_PASSWORD": "x"}
        ).returncode
        == 0
    )
