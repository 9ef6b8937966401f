"""A simulated community in which each user follows two of several topics."""

import random

from tests.reference.events import make_bookmark_event, make_page_event, make_view_event

TOPIC_COUNT = 8
STREAM_START = 1_600_000_000


def build_url(topic, number):
    return f"https://site{number % 5}.example/{topic}/{number}"


def get_topic(url):
    return int(url.split("/")[3])


def generate_community(user_count=240, seed=0):
    """Users go through a topic in a fixed order, which the prior weights hardly use."""
    rng, events = random.Random(seed), []
    for topic in range(TOPIC_COUNT):
        for number in range(60):
            words = [f"topic{topic}word{rng.randrange(30)}" for _ in range(12)]
            events.append(
                make_page_event(
                    build_url(topic, number), title=words[0], text=" ".join(words), time=1
                )
            )
    for user in range(user_count):
        topics = rng.sample(range(TOPIC_COUNT), 2)
        pages = [(topic, (user * 7 + step * 11) % 60) for step in range(10) for topic in topics]
        for time, (topic, number) in enumerate(pages, 2):
            url, tag = build_url(topic, number), f"tag{topic}-{user % 3}"
            events.append(make_bookmark_event(f"u{user}", url, tag, time=time))
        events.append(make_view_event(f"u{user}", build_url(topics[0], rng.randrange(60)), time=1))
    return events


def generate_stream(hour_count):
    """Simulated traffic, in which readers go to the third newest page and then the one before."""
    rng, events, viewed = random.Random(0), [], set()
    for hour in range(hour_count):
        time = STREAM_START + 3600 * hour
        events.append(make_page_event(f"https://news.example/{hour}", time=time))
        for number, user in enumerate(rng.sample(range(60), 8) if hour > 3 else ()):
            for step, page in enumerate((hour - 2, hour - 3)):
                if (user, page) not in viewed:
                    viewed.add((user, page))
                    url, event_time = f"https://news.example/{page}", time + 100 * number + step + 1
                    events.append(make_view_event(f"u{user}", url, time=event_time))
    return events
