"""Runs the Kafka broker of `docker-compose.yml` when a Docker engine is available."""

import os
import shlex
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from pytest_docker.plugin import get_docker_services

from rensou_services.runtime.programs import find_program
from tests.servers.process import HOST, find_free_port

ROOT = Path(__file__).parents[2]
KAFKA_FILES = [ROOT / "docker-compose.yml", Path(__file__).with_name("compose.kafka.yml")]


def _try_docker_command(*arguments):
    if not shutil.which("docker"):
        return False
    return subprocess.run(["docker", *arguments], capture_output=True).returncode == 0


def is_docker_engine_available():
    """Return whether a local engine responds. A remote one publishes no ports on our loopback."""
    return os.environ.get("DOCKER_HOST", "unix://").startswith("unix://") and _try_docker_command(
        "info"
    )


def find_compose_command():
    if _try_docker_command("compose", "version"):
        return ["docker", "compose"]
    return [str(find_program(["docker-compose"], "docker-compose"))]


def build_kafka_compose_command(directory, port):
    """Return the Compose command with an environment file that publishes the broker on `port`.

    Compose needs every required variable, even those of services that it does not start.
    """
    env_file = directory / "variables.env"
    env_file.write_text(f"RENSOU_API_KEY=unused\nREDIS_PASSWORD=unused\nTEST_KAFKA_PORT={port}\n")
    return [*find_compose_command(), "--env-file", str(env_file)]


@contextmanager
def run_compose_kafka(directory):
    """Start the broker and yield its address."""
    port = find_free_port()
    with get_docker_services(
        shlex.join(build_kafka_compose_command(directory, port)),
        KAFKA_FILES,
        f"rensou-test-{uuid4().hex[:8]}",
        ["up --wait kafka"],
        ["down --volumes"],
    ):
        yield f"{HOST}:{port}"
