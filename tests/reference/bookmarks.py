"""The first paper and the event rules in plain sets, written for clarity alone."""

import math
from collections import defaultdict

from hypothesis import strategies as st


def find_latest(events):
    """Return the latest event by time, and on a tie the later one in the log."""
    return max(reversed(events), key=lambda event: event["time"], default=None)


class ReferenceBookmarks:
    def __init__(self, events):
        events_by_subject = defaultdict(list)
        for event in events:
            if event["type"] in ("bookmark", "unbookmark"):
                events_by_subject[event["user"], event["url"]].append(event)
        self.tags, self.private = {}, {}
        for subject, subject_events in events_by_subject.items():
            if (last := find_latest(subject_events))["type"] == "bookmark":
                privacy_event = find_latest(
                    [event for event in subject_events if "private" in event]
                )
                self.tags[subject] = set(last.get("tags", ()))
                self.private[subject] = bool(privacy_event and privacy_event["private"])
        self.clusters = {(user, tag) for (user, _), tags in self.tags.items() for tag in tags}

    def get_sets(self, user, tag, public=False):
        """Return `B` and `T`."""
        saved = {p for u, p in self.tags if u == user and not (public and self.private[u, p])}
        is_hidden = public and tag.startswith(".")
        return saved, {page for page in saved if tag in self.tags[user, page] and not is_hidden}

    def count_overlaps(self, user, tag):
        """Return `(n, k)` of each cluster of another user that has `k ≥ 1`."""
        (bs, ts), results = self.get_sets(user, tag), {}
        for other in self.clusters:
            bo, to = self.get_sets(*other, public=True)
            if other[0] != user and ts & to:
                results[other] = len((bs & bo) & (ts | to)), len(ts & to)
        return results

    def compute_scores(self, user, tag):
        """Return `R(s, page)`."""
        results = defaultdict(float)
        for other, (n, k) in self.count_overlaps(user, tag).items():
            if (value := k * math.log(0.6 / 0.1) + (n - k) * math.log(0.4 / 0.9)) > 0:
                for page in self.get_sets(*other, public=True)[1] - self.get_sets(user, tag)[0]:
                    results[page] += value
        return dict(results)


@st.composite
def generate_bookmark_events(draw, users="abcd", pages=7):
    """Few times, so that ties and reorderings are common; some events come twice."""
    subject = {
        "user": st.sampled_from(users),
        "url": st.integers(0, pages - 1).map(lambda page: f"https://pages.example/{page}"),
        "time": st.integers(1, 6),
    }
    tags = st.lists(st.sampled_from(["x", "y", "z", ".own"]), unique=True, max_size=3)
    bookmark_fields = {"type": st.just("bookmark"), "tags": tags, **subject}
    bookmark = st.fixed_dictionaries(bookmark_fields)
    bookmark_with_privacy = st.fixed_dictionaries({**bookmark_fields, "private": st.booleans()})
    unbookmark = st.fixed_dictionaries({"type": st.just("unbookmark"), **subject})
    events = draw(
        st.lists(st.one_of(bookmark, bookmark_with_privacy, unbookmark), min_size=30, max_size=80)
    )
    return draw(st.permutations(events + events[::4]))
