"""A simulated community: a seeded, unbounded event log with every event type."""

import random

from rensou.formats import FORMAT

START_TIME = 1_700_000_000
HOST_COUNT = 12

TOPICS = [
    (("python", "Py", ".study"), "parser compiler syntax library module function thread memory"),
    (("cooking", "recipes", "ＦＯＯＤ"), "bread flour oven yeast butter soup garlic pepper"),
    (("旅行", "travel", "たび"), "京都 温泉 旅館 列車 神社 紅葉 地図 切符"),
    (("天文", "space", "宇宙"), "望遠鏡 惑星 銀河 彗星 軌道 観測 太陽 星座"),
]
REGULAR_USERS = [f"user-{index}" for index in range(10)] + ["葵", "Zoë {p0} :*"]
TRANSIENT_USERS = ["passing-1", "passing-2", "通りすがり"]
"""These users are occasionally forgotten, and then send new events."""

_EVENT_WEIGHTS = {
    "bookmark": 50, "view": 24, "unbookmark": 7, "text": 4, "page": 5, "dismiss": 2, "tie": 4,
    "block": 0.7, "unblock": 1.4, "forget": 0.3,
}  # fmt: skip


def build_url(topic, number):
    return f"https://site{(number + topic) % HOST_COUNT}.example/{topic}/{number}"


def get_topic_tag(user, topic):
    return TOPICS[topic][0][sum(user.encode()) % 3]


def _add_arrival_stamp(event, stamp):
    has_content = event["type"] in ("bookmark", "text", "view", "page")
    return {**event, "format": FORMAT, "arrival_stamp": stamp} if has_content else event


class Community:
    """Generates events. Popularity shifts to new pages, so later events do not mask a lost one."""

    def __init__(self, seed):
        self._rng, self._step_count, self._active_blocks = random.Random(seed), 0, []

    def generate_events(self, count):
        """Return at least `count` events. Events with equal timestamps are never split across
        calls.
        """
        events = []
        while len(events) < count:
            # Arrival order breaks ties in a page's public attributes, and differs between
            # transports.
            events += [
                _add_arrival_stamp(event, self._step_count)
                for event in self._generate_next_events()
            ]
        return events

    def _generate_next_events(self):
        rng = self._rng
        self._step_count += 1
        now = START_TIME + 60 * self._step_count
        user = rng.choice(REGULAR_USERS + TRANSIENT_USERS)
        topic = rng.choices(range(4), [3 if (len(user) + t) % 2 else 1 for t in range(4)])[0]
        url = build_url(topic, self._step_count // 100 + int(rng.expovariate(1 / 9)))
        # One event in six arrives late, and one in eight uses a URL variant.
        time = now - 60 * rng.randrange(200) - rng.random() if rng.random() < 1 / 6 else now
        url += "?utm_source=feed" * (rng.random() < 1 / 8)
        event = {"user": user, "url": url, "time": time}
        match kind := rng.choices(list(_EVENT_WEIGHTS), _EVENT_WEIGHTS.values())[0]:
            case "bookmark":
                return [self._build_bookmark(event, topic)]
            case "tie":
                tied_bookmarks = [self._build_bookmark(event, topic) for _ in range(2)]
                return rng.sample([*tied_bookmarks, {"type": "unbookmark", **event}], 3)
            case "view" | "text":
                event |= self._build_content(topic, 0.3 if kind == "view" else 1)
            case "page":
                event = {"url": url, "time": time, **self._build_content(topic, 0.9)}
            case "block":
                host = f"site{rng.randrange(HOST_COUNT)}.example"
                self._active_blocks.append(
                    rng.choice([{"url": url}, {"host": host}, {"user": user}])
                )
                event = {**self._active_blocks[-1], "time": now}
            case "unblock":
                event = {
                    **(self._active_blocks.pop(0) if self._active_blocks else {"url": url}),
                    "time": now,
                }
            case "forget":
                event = {"user": rng.choice(TRANSIENT_USERS), "time": now}
        return [{"type": kind, **event}]

    def _build_bookmark(self, event, topic):
        rng = self._rng
        tags = [get_topic_tag(event["user"], topic), *rng.sample(["later", "あとで", ".mine"], 1)]
        privacy = rng.choices([{}, {"private": True}, {"private": False}], [6, 2, 2])[0]
        tags = tags[: rng.choice([0, 1, 1, 1, 1, 2])]
        return {
            "type": "bookmark",
            **event,
            "tags": tags,
            **privacy,
            **self._build_content(topic, 0.5),
        }

    def _build_content(self, topic, probability):
        rng = self._rng

        def build_sentence():
            a, b, c = rng.sample(TOPICS[topic][1].split(), 3)
            return f"The {a} needs a {b} and a {c}. " if topic < 2 else f"{a}の{b}と{c}を調べる。"

        if rng.random() >= probability:
            return {}
        title, text = (
            build_sentence().strip(),
            "".join(build_sentence() for _ in range(rng.randint(2, 12))),
        )
        html = f"<html><head><title>{title}</title></head><body><p>{text}</p></body></html>"
        contents = [
            {"title": title},
            {"text": text},
            {"title": title, "text": text},
            {"html": html},
        ]
        return rng.choices(contents, [8, 3, 8, 1])[0]


def build_event_log():
    """Return the log of the replay tests. It ends with edge cases that sampling might omit."""
    events = Community(seed=1).generate_events(2000)
    bookmark = {"type": "bookmark", "url": "https://intranet.example/plan"}
    edge_cases = [
        # Text that was sent with a private bookmark stays private when the bookmark is made public.
        {
            **bookmark,
            "user": "user-0",
            "private": True,
            "title": "Sealed",
            "text": "Hidden merger.",
        },
        {**bookmark, "user": "user-0", "private": False, "tags": ["cooking"]},
        {"type": "block", "user": "passing-1"},
        {"type": "forget", "user": "passing-1"},
        {"type": "forget", "user": "passing-2"},
        {"type": "bookmark", "user": "passing-2", "url": build_url(0, 5), "tags": ["python"]},
        {"type": "unforget", "user": "passing-2"},
        {"type": "bookmark", "user": "passing-2", "url": build_url(0, 6), "time": START_TIME},
        {"type": "view", "user": "passing-2", "url": build_url(0, 7)},
        {"type": "bookmark", "user": "passing-2", "url": build_url(0, 8)},
        {"type": "block", "url": build_url(1, 12)},
    ]
    return events + [
        _add_arrival_stamp({"time": START_TIME + 10**6 + index, **event}, 10**6 + index)
        for index, event in enumerate(edge_cases)
    ]
