"""An event log, and queries sampled from it in proportion to each user's activity."""

import json
import random
from functools import cached_property

from rensou.events.log_files import read_log


class Workload:
    def __init__(self, path, seconds, with_peers=True):
        self.path, self.seconds, self.with_peers = path, seconds, with_peers
        self.lines = [line for _, line in read_log(path)]
        sampled_events = map(json.loads, random.Random(0).choices(self.lines, k=30_000))
        self.sample = [event for event in sampled_events if "user" in event]
        self.home_queries = [{"user": event["user"]} for event in self.sample[:3000]]
        self.tag_queries = [
            {"user": event["user"], "tag": random.Random(index).choice(event["tags"])}
            for index, event in enumerate(self.sample[:3000])
            if event.get("tags")
        ]
        self.queries = {
            kind: queries
            for kind, queries in (("tag", self.tag_queries), ("home", self.home_queries))
            if queries
        }

    @cached_property
    def event_by_url(self):
        """One user event for each URL."""
        return {event["url"]: event for event in map(json.loads, self.lines) if "user" in event}

    @cached_property
    def users(self):
        return sorted({event["user"] for event in map(json.loads, self.lines) if "user" in event})

    def build_heavy_user_bookmarks(self):
        """Return 18,000 bookmarks of `heavy-user`, each with the tag `all` and its usual tags."""
        urls = random.Random(0).sample(
            sorted(self.event_by_url), min(18_000, len(self.event_by_url))
        )
        bookmark_fields = {"type": "bookmark", "user": "heavy-user"}
        return [
            {**event, **bookmark_fields, "tags": ["all", *event.get("tags", ())]}
            for event in map(self.event_by_url.get, urls)
        ]

    def generate_events(self):
        """Yield sampled events indefinitely, each with the user of another sampled event."""
        choose = random.Random(1).choice
        while True:
            yield {**choose(self.sample), "user": choose(self.sample)["user"], "time": None}
