"""Measures recommendation quality for a single user, when pages have only titles.

    python -m tests.bench.lone_user DIRECTORY

DIRECTORY contains the livedoor data set: `events.jsonl.gz`, whose `page` events give the titles,
and `feed-queries.jsonl.gz`, whose relevant sets identify the sections. Sections are used to select
the bookmarks and to score the results, and are never sent to the server.

Each pair of sections runs on a new `rensou serve` with default settings. A simulated user privately
saves 20 pages of each section, with one tag per section, and every other page is a `page` event.
"""

import argparse
import gzip
import json
import random
from itertools import combinations
from pathlib import Path
from statistics import mean

from tests.servers.serve import Serve

BOOKMARKS_PER_SECTION = 20
TOP_K = 10


def read_json_lines(path):
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return list(map(json.loads, lines))


def infer_sections(queries):
    """Merge overlapping relevant sets into sections. Each set is nearly all of one section."""
    sections = []
    for query in queries:
        pages = set(query["relevant"])
        merged = pages.union(*(section for section in sections if section & pages))
        sections = [*(section for section in sections if not section & pages), merged]
    return sorted(sections, key=min)


def count_hits(titles, pair, rng):
    """Return the hit counts per section of the tag queries and of the home recommendations."""
    saved = [
        (url, f"t{index}")
        for index in (0, 1)
        for url in rng.sample(sorted(pair[index]), BOOKMARKS_PER_SECTION)
    ]
    rng.shuffle(saved)
    tags = dict(saved)
    pages = [
        {"type": "page", "url": url, "title": titles[url]} for url in titles if url not in tags
    ]
    bookmark_fields = {"type": "bookmark", "user": "me", "private": True}
    bookmarks = [
        {**bookmark_fields, "url": url, "title": titles[url], "tags": [tag]} for url, tag in saved
    ]
    with Serve() as server:
        assert not server.client.send([*bookmarks, *pages]).rejected
        server.client.settle()
        *urls_by_tag, home_urls = (
            {item.url for item in server.client.recommend("me", tag, limit=TOP_K).items}
            for tag in ("t0", "t1", None)
        )
    tag_hits = [len(urls_by_tag[index] & pair[index]) for index in (0, 1)]
    return tag_hits, [len(home_urls & section) for section in pair]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--pairs", type=int, help="sample size (default: all pairs)")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    events = read_json_lines(options.directory / "events.jsonl.gz")
    titles = {event["url"]: event["title"] for event in events if event["type"] == "page"}
    sections = infer_sections(read_json_lines(options.directory / "feed-queries.jsonl.gz"))
    print(f"{len(titles):,} titles; sections of {', '.join(map(str, map(len, sections)))}")
    rng, pairs = random.Random(options.seed), list(combinations(range(len(sections)), 2))
    all_tag_hits, all_home_hits = [], []
    for first, second in rng.sample(pairs, options.pairs or len(pairs)):
        tag_hits, home_hits = count_hits(titles, (sections[first], sections[second]), rng)
        print(f"sections {first}, {second}: tags {tag_hits}, home {home_hits}", flush=True)
        all_tag_hits += tag_hits
        all_home_hits.append(home_hits)
    print(f"tag top {TOP_K}, in its section: {mean(all_tag_hits):.2f} ({len(all_tag_hits)} tags)")
    print(f"home top {TOP_K}, in either section: {mean(map(sum, all_home_hits)):.2f}")
    print(f"home lists with both sections: {sum(map(all, all_home_hits))} of {len(all_home_hits)}")


if __name__ == "__main__":
    main()
