"""Validates the manifests that kubectl renders against the Kubernetes schema, without a cluster."""

import copy
import re
import subprocess

import kubernetes_validate
import pytest
import yaml

from rensou_services.runtime.programs import find_program
from tests.servers.compose import ROOT


@pytest.fixture(scope="module")
def manifests():
    command = [find_program(["kubectl"], "kubernetes-client"), "kustomize", ROOT / "deploy"]
    documents = list(yaml.safe_load_all(subprocess.check_output(command)))
    assert documents
    return documents


@pytest.fixture(scope="module")
def pods(manifests):
    return {
        manifest["metadata"]["name"]: manifest["spec"]["template"]
        for manifest in manifests
        if manifest["kind"] in ("Deployment", "StatefulSet")
    }


@pytest.mark.parametrize("version", ["1.30", "1.37"])
def test_every_manifest_matches_schema(manifests, version):
    for manifest in manifests:
        assert kubernetes_validate.validate(manifest, version, strict=True) == version


def test_schema_rejects_misspelt_field(manifests):
    invalid_manifest = copy.deepcopy(
        next(manifest for manifest in manifests if manifest["kind"] == "Deployment")
    )
    invalid_manifest["spec"]["template"]["spec"]["containers"][0]["readynessProbe"] = {}
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(invalid_manifest, "1.37", strict=True)


def test_every_pod_has_readiness_probe_and_runs_as_non_root(pods):
    services = {"ingest", "cluster-stats", "usermodel", "recommender", "trainer", "collector"}
    assert set(pods) == services | {"gateway", "kafka", "redis"}
    for pod in pods.values():
        [container] = pod["spec"]["containers"]
        assert pod["spec"]["securityContext"]["runAsNonRoot"]
        assert container["image"]
        assert container["readinessProbe"]


def test_each_service_selects_its_pod_and_port(manifests, pods):
    services = [manifest for manifest in manifests if manifest["kind"] == "Service"]
    assert services
    for service in services:
        selector = service["spec"]["selector"].items()
        [name] = [
            name for name, pod in pods.items() if selector <= pod["metadata"]["labels"].items()
        ]
        assert name == service["metadata"]["name"]
        [port] = pods[name]["spec"]["containers"][0]["ports"]
        assert port["containerPort"] == service["spec"]["ports"][0]["port"]


def test_variables_are_defined_before_use(pods):
    reference_count = 0
    for pod in pods.values():
        defined_names = set()
        for variable in pod["spec"]["containers"][0]["env"]:
            references = set(re.findall(r"\$\((\w+)\)", variable.get("value", "")))
            assert references <= defined_names
            reference_count += len(references)
            defined_names.add(variable["name"])
    assert reference_count > 0
