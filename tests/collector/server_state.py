"""Reads a server's state from its export and its metrics."""

import json

from prometheus_client.parser import text_string_to_metric_families


def export_events(server, event_type=None, user=None, url_prefix=""):
    events = map(json.loads, b"".join(server.client.export(user)).splitlines())
    return [
        event
        for event in events
        if event_type in (None, event["type"]) and event.get("url", "").startswith(url_prefix)
    ]


def get_counter_value(server, name, **labels):
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(
        sample.value
        for sample in samples
        if (sample.name, sample.labels) == (f"rensou_{name}_total", labels)
    )
