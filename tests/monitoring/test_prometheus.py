"""Tests of the alert rules and Grafana queries in a real Prometheus that scrapes the services."""

import json
import math
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import pytest
import yaml

from tests.servers.compose import ROOT
from tests.servers.process import wait_until
from tests.servers.prometheus import CONFIG_DIRECTORY, Prometheus, find_promtool
from tests.servers.stack import Stack

RULE_TESTS = Path(__file__).with_name("alerts.test.yml")
[GROUP] = yaml.safe_load((CONFIG_DIRECTORY / "alerts.yml").read_text())["groups"]
RULES = {rule["alert"]: rule["expr"] for rule in GROUP["rules"]}
GRAFANA = ROOT / "deploy" / "grafana"
PANELS = json.loads((GRAFANA / "dashboards" / "rensou.json").read_text())["panels"]


@pytest.fixture(scope="module")
def stack(redis_url):
    with Stack(redis=redis_url, prefix=f"test-{uuid4().hex[:12]}") as stack:
        for service in [stack.add_replica(name) for name in ("collector", "trainer")]:
            service.wait_until_ready()
        yield stack


@pytest.fixture(scope="module")
def prometheus(stack):
    token = stack.ingest.client.call("POST", "/v1/tokens", {"kind": "metrics"})["token"]
    with Prometheus({node.name: node.port for node in stack.nodes}, token) as server:
        scraped_query = "count(count_over_time(rensou_view_loads_total[1m]) > 1)"
        wait_until(
            lambda: server.query_values(scraped_query) == [len(stack.nodes)],
            "two scrapes of each service",
        )
        yield server


def find_expressions_without_data(prometheus, expressions):
    """Return the `expressions` that still have no finite value after a few more scrapes."""

    def find_missing():
        return [
            expression
            for expression in expressions
            if not any(map(math.isfinite, prometheus.query_values(expression)))
        ]

    with suppress(TimeoutError):
        wait_until(lambda: not find_missing(), "data", timeout=15)
    return find_missing()


def test_promtool_tests_pass_and_fire_every_rule():
    result = subprocess.run(
        [find_promtool(), "test", "rules", RULE_TESTS], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    tests = yaml.safe_load(RULE_TESTS.read_text())["tests"]
    checks = [check for test in tests for check in test["alert_rule_test"]]
    assert {check["alertname"] for check in checks if check.get("exp_alerts")} == set(RULES)


def test_every_rule_has_data_and_none_fires_before_first_event(prometheus):
    measurements = [re.fullmatch(r"(.*) [<>] [\d.]+", rule)[1] for rule in RULES.values()]
    assert find_expressions_without_data(prometheus, measurements) == []
    assert [name for name, rule in RULES.items() if prometheus.query_values(rule)] == []
    [loaded_group] = prometheus.get_api_data("rules")["groups"]
    assert [(rule["name"], rule["health"]) for rule in loaded_group["rules"]] == [
        (name, "ok") for name in RULES
    ]


def test_every_grafana_query_has_data(stack, prometheus):
    def generate_traffic(batch_index):
        pages = [f"https://example.com/{batch_index}/{number}" for number in range(3)]
        stack.ingest.client.send([{"type": "page", "url": url} for url in pages], wait=True)
        [first_item, *_] = stack.recommender.client.recommend("reader").items
        stack.ingest.client.send(
            [{"type": "view", "user": "reader", "url": first_item.url}], wait=True
        )

    # `rate()` needs one scrape before and one after some traffic.
    generate_traffic(1)
    wait_until(lambda: prometheus.query_values("rensou_query_duration_seconds_count"), "a scrape")
    generate_traffic(2)
    queries = [target["expr"] for panel in PANELS for target in panel["targets"]]
    assert queries
    assert (
        find_expressions_without_data(
            prometheus, [query.replace("$__rate_interval", "1m") for query in queries]
        )
        == []
    )
    followed_query = 'sum(rensou_recommendations_followed_total{action="view"})'
    wait_until(
        lambda: prometheus.query_values(followed_query) == [2], "both views to count as followed"
    )


def test_panels_use_provisioned_data_source():
    [source] = yaml.safe_load((GRAFANA / "datasources/prometheus.yml").read_text())["datasources"]
    assert {panel["datasource"]["uid"] for panel in PANELS} == {source["uid"]}


def test_every_metric_passes_lint_and_is_charted_and_documented(stack):
    text = stack.recommender.http.get("/metrics").text
    lint_result = subprocess.run(
        [find_promtool(), "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert lint_result.returncode == 0, lint_result.stdout + lint_result.stderr
    names = re.findall(r"^# TYPE (rensou_\w+)", text, re.M)
    assert names
    documentation = (ROOT / "docs" / "monitoring.md").read_text()
    assert [name for name in [*names, *RULES] if f"`{name}`" not in documentation] == []
    assert [name for name in names if name not in json.dumps(PANELS)] == []
