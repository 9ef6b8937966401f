"""Measures home recommendations over 100,000 simulated pages of 5 KB."""

import random
from itertools import product

import numpy as np

from tests.bench.speed.loading import load_events
from tests.bench.speed.timing import (
    QUERIES_PER_SECOND,
    RECOMMENDATIONS_PATH,
    HttpConnection,
    measure_at_rate,
    measure_memory,
    send_background_events,
    time_call,
)
from tests.servers.serve import Serve

PAGE_COUNT = 100_000
TOPIC_COUNT = 200

_SYLLABLES = [consonant + vowel for consonant in "bdfgkmnprstz" for vowel in "aiou"]
_WORDS = np.array(["".join(parts) for parts in product(_SYLLABLES, repeat=3)], object)


def generate_pages(count):
    """Yield `count` page events whose text follows Zipf's law over 110,000 words.

    A third of each page's words are drawn from the distribution of its topic.
    """
    rng = np.random.default_rng(1)
    cumulative_weights = np.cumsum(1 / np.arange(10, len(_WORDS) + 10))
    for number in range(count):
        words = np.searchsorted(cumulative_weights, rng.random((40, 12)) * cumulative_weights[-1])
        words[:, :4] = (words[:, :4] + 541 * (1 + number % TOPIC_COUNT)) % len(_WORDS)
        sentences = [
            " of the ".join(map(" ".join, (row[:4], row[4:8], row[8:])))
            for row in _WORDS[words].tolist()
        ]
        text = ", and it was not to be as it is with them. ".join(sentences)
        yield {
            "type": "page",
            "url": _build_url(number),
            "title": sentences[0][:27],
            "text": text[:5000],
        }


def _build_url(number):
    return f"https://text{number % 97}.example/{number}"


def generate_activity():
    rng, activity = random.Random(0), []
    for user in range(1000):
        topics = rng.sample(range(TOPIC_COUNT), 3)
        for _ in range(int(rng.lognormvariate(4, 1))):
            topic = rng.choice(topics)
            url = _build_url(
                topic + TOPIC_COUNT * int(PAGE_COUNT // TOPIC_COUNT * rng.random() ** 3)
            )
            event_fields = rng.choice(
                [{"type": "view"}, {"type": "bookmark", "tags": [f"t{topic}"]}]
            )
            activity.append({**event_fields, "user": f"u{user}", "url": url})
    rng.shuffle(activity)
    return activity


def run(workload):
    activity = generate_activity()
    with Serve("--no-auto-tune") as server:
        yield (
            "100,000 pages: load",
            load_events(server, [*generate_pages(PAGE_COUNT), *activity[:-20_000]]),
        )
        connection = HttpConnection(server.port)
        queries = [{"user": event["user"]} for event in activity[:1000]]
        with send_background_events(server.port, activity[-20_000:]):
            latencies = measure_at_rate(
                lambda query: connection.send_request(RECOMMENDATIONS_PATH, **query),
                queries,
                QUERIES_PER_SECOND,
                workload.seconds,
            )
        yield "100,000 pages: blend home", latencies
        yield "100,000 pages: memory", measure_memory(server)
        seconds = time_call(
            connection.send_request, RECOMMENDATIONS_PATH, **queries[0], method="associations"
        )
        yield "100,000 pages: associations home", {"ms": round(seconds * 1000)}
