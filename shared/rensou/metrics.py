"""Every metric, declared and described. No label holds a user, a tag or a URL.

When `PROMETHEUS_MULTIPROC_DIR` is set, as `serve` and `--workers` do, the processes share files in
it and any of them reports the total.
"""

import os
import time
from collections import deque
from collections.abc import Sequence
from itertools import product
from typing import get_args

from prometheus_client import (
    REGISTRY,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    disable_created_metrics,
    generate_latest,
    multiprocess,
)

from rensou.events.wire import AnyWireEvent
from rensou.store.layout import WORKERS

# Shared files cannot hold them, and one process should report what several do.
disable_created_metrics()  # type: ignore[no-untyped-call]

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_SIZES = (1, 3, 10, 30, 100, 300, 1000, 3000, 10_000)

EVENTS = Counter(
    "rensou_events_total",
    "Events that reached ingest, by type and outcome (accepted, rejected, refused).",
    ["type", "outcome"],
)
APPLIED = Counter(
    "rensou_worker_events_total",
    "Events that a worker took from the log, by outcome (applied, ignored, dead).",
    ["service", "outcome"],
)
BATCH_SIZE = Histogram(
    "rensou_batch_events", "Events in one atomic write to Redis.", ["service"], buckets=_SIZES
)
LAG = Gauge(
    "rensou_lag_records",
    "Log records that a worker service has yet to store.",
    ["service"],
    multiprocess_mode="livemostrecent",
)
DEAD_LETTERS = Gauge(
    "rensou_dead_letters", "Dead letters held in Redis.", multiprocess_mode="livemostrecent"
)
OUTAGES = Counter(
    "rensou_outages_total", "Attempts that met an outage and will be repeated.", ["service"]
)
FRESHNESS = Histogram(
    "rensou_freshness_seconds",
    "From ingest to a recommender's view, for the oldest event of each batch.",
    buckets=_SECONDS,
)
VIEW_CHECKED = Gauge(
    "rensou_view_checked_timestamp_seconds",
    "When the view was last known to follow Redis.",
    # Without a label, every process that has no view would report 0.
    ["service"],
    multiprocess_mode="livemin",
)
VIEW_LOADS = Counter("rensou_view_loads_total", "Times that a view was loaded from Redis.")
VIEW_SIZE = Gauge(
    "rensou_view_objects",
    "Users, pages, bookmarks, clusters and views in the view.",
    ["kind"],
    multiprocess_mode="livemostrecent",
)
COUNTER_READS = Counter(
    "rensou_nk_reads_total",
    "Queries for n and k, by where they were found (hit: Redis; miss or small: counted).",
    ["result"],
)
COUNTER_UPDATES = Counter(
    "rensou_nk_updates_total", "Counters written, by cause (seed, event).", ["cause"]
)
BITMAP_READS = Counter(
    "rensou_bitmap_reads_total",
    "Reads of a cluster's bitmaps to seed its counters, by result (used; ahead of the view).",
    ["result"],
)
GRAPH_READS = Counter(
    "rensou_graph_reads_total",
    "Queries for a user's word graph, by where it was found (hit: Redis; miss: summed).",
    ["result"],
)
GRAPH_UPDATES = Counter("rensou_graph_updates_total", "Word graphs written to Redis.")
STORED_AGGREGATES = Gauge(
    "rensou_stored_aggregates",
    "Clusters with counters and users with a word graph in Redis, by kind (counters, graphs).",
    ["kind"],
    multiprocess_mode="livemostrecent",
)
REQUEST_SECONDS = Histogram(
    "rensou_request_duration_seconds",
    "Duration of HTTP requests, by route, HTTP method and class of status.",
    ["route", "method", "status"],
    buckets=_SECONDS,
)
RESPONSES = Counter("rensou_responses_total", "HTTP responses, by class of status.", ["status"])
QUERY_SECONDS = Histogram(
    "rensou_query_duration_seconds",
    "Time to rank recommendations, by method and kind (feed, tag).",
    ["method", "kind"],
    buckets=_SECONDS,
)
RECOMMENDED = Counter(
    "rensou_recommended_pages_total",
    "Pages recommended, by source (scored, fill_up).",
    ["source"],
)
FOLLOWED = Counter(
    "rensou_recommendations_followed_total",
    "Recently recommended pages that the user then acted on, by action (view, bookmark, dismiss).",
    ["action"],
)
TUNINGS = Counter(
    "rensou_tunings_total", "Fits of the blend, by outcome (adopted, kept, failed).", ["outcome"]
)
COLLECTIONS = Counter(
    "rensou_collections_total",
    "Collector requests, by source (feed, fetch, linkding) and outcome (ok, refused, failed).",
    ["source", "outcome"],
)
COLLECTED = Counter(
    "rensou_collected_events_total",
    "Events that the collector made, by source and outcome (accepted, rejected).",
    ["source", "outcome"],
)


def _initialize_labels(metric: Counter | Histogram, *labels: Sequence[str]) -> None:
    """Prometheus sees no increase in the first value of a series, so alerts would miss it."""
    for values in product(*labels):
        metric.labels(*values)


_TYPES = [kind.__struct_config__.tag for kind in get_args(AnyWireEvent)]
_initialize_labels(EVENTS, _TYPES, ["accepted", "refused"])
_initialize_labels(EVENTS, ["unknown"], ["rejected"])
_initialize_labels(APPLIED, WORKERS, ["applied", "ignored", "dead"])
_initialize_labels(BATCH_SIZE, WORKERS)
_initialize_labels(OUTAGES, ["ingest", "recommender", "collector", *WORKERS])
_initialize_labels(COUNTER_READS, ["hit", "miss", "small"])
_initialize_labels(COUNTER_UPDATES, ["seed", "event"])
_initialize_labels(BITMAP_READS, ["used", "ahead"])
_initialize_labels(GRAPH_READS, ["hit", "miss"])
_initialize_labels(RESPONSES, ["2xx", "3xx", "4xx", "5xx"])
_initialize_labels(RECOMMENDED, ["scored", "fill_up"])
_initialize_labels(FOLLOWED, ["view", "bookmark", "dismiss"])
_initialize_labels(TUNINGS, ["adopted", "kept", "failed"])
_initialize_labels(COLLECTIONS, ["feed", "fetch", "linkding"], ["ok", "refused", "failed"])
_initialize_labels(COLLECTED, ["feed", "fetch", "linkding"], ["accepted", "rejected"])


def render_metrics() -> bytes:
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)


class SlidingWindow:
    """The last few seconds of a measurement, for a dashboard with no Prometheus behind it."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._samples: deque[tuple[float, float]] = deque(maxlen=4096)

    def add_sample(self, value: float) -> None:
        self._samples.append((time.monotonic(), value))

    def _list_samples(self) -> list[tuple[float, float]]:
        since = time.monotonic() - self._seconds
        return [sample for sample in self._samples.copy() if sample[0] >= since]

    def compute_rate(self) -> float:
        """Return the sum of the values per second."""
        window = self._list_samples()
        is_full = len(window) == self._samples.maxlen
        seconds = time.monotonic() - window[0][0] if is_full else self._seconds
        return sum(value for _, value in window) / seconds

    def compute_quantiles(self, name: str) -> dict[str, float]:
        values = sorted(value for _, value in self._list_samples())
        shares = {"p50": 0.5, "p99": 0.99} if values else {}
        return {f"{name}_{p}": values[int(share * len(values))] for p, share in shares.items()}
