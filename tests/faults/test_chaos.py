"""Short runs of `chaos.py` that inject most kinds of fault once."""

import random
import subprocess
import sys

import pytest

from tests.faults.distributed import DistributedDeployment
from tests.faults.rounds import run_rounds
from tests.faults.single_node import SingleNodeDeployment


@pytest.mark.kafka
@pytest.mark.timeout(600)
def test_distributed_deployment_matches_baseline_after_faults():
    rounds = [
        ["older Redis", "kill cluster-stats", "kill recommender", "pause usermodel", "kill broker"],
        [
            "empty Redis",
            "kill ingest",
            "usermodel joins or leaves",
            "Redis out of memory",
            "kill Redis",
        ],
    ]
    with DistributedDeployment() as deployment:
        totals, _, mismatches = run_rounds(deployment, rounds, random.Random(1), print)
    assert mismatches == []
    assert totals["events"] and totals["queries"]


def test_single_node_deployment_matches_baseline_after_faults():
    names = [
        "serve",
        "serve's process group",
        "serve's Redis",
        "serve's watchdog",
        "serve's texts",
    ]
    rounds = [[*(f"kill {name}" for name in names), "serve's Redis out of memory"]]
    with SingleNodeDeployment() as deployment:
        totals, _, mismatches = run_rounds(deployment, rounds, random.Random(1), print)
    assert mismatches == []
    assert totals["events"] and totals["queries"] and totals["rejections"]


@pytest.mark.kafka
@pytest.mark.timeout(600)
def test_sentinel_deployment_matches_baseline_after_split_brain():
    command = [sys.executable, "-m", "tests.faults.chaos", "--sentinel", "2", "--only", "split"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "2 faults" in result.stdout and " 0 differences" in result.stdout
