"""Event builders, and a view of some events that needs no server."""

import json

from rensou.events.parsing import parse_events
from rensou.events.validation import Arrival
from rensou.settings import Settings
from rensou_services.trainer.evaluation.offline import build_view, fold_events

NOW = 1_700_000_000


def make_bookmark_event(user, url, *tags, **fields):
    return {"type": "bookmark", "user": user, "url": url, "tags": list(tags), **fields}


def make_view_event(user, url, **fields):
    return {"type": "view", "user": user, "url": url, **fields}


def make_page_event(url, **fields):
    return {"type": "page", "url": url, **fields}


def parse_valid_events(events):
    accepted, rejected = parse_events(
        [json.dumps(e).encode() for e in events], Arrival.from_timestamp(NOW, is_operator=True)
    )
    assert not rejected
    return accepted


def build_test_view(events, **settings):
    return build_view(fold_events(parse_valid_events(events)), Settings(now=str(NOW), **settings))


def list_urls(items):
    return [item["url"] for item in items]


def get_sentences(view, document_number):
    """Return the sentences of a document's title and of its body. Document -1 has none."""
    if document_number < 0:
        return [[], []]
    corpus = view.texts.corpus
    names = corpus.vocabulary.surface_forms.names
    texts = (" ".join(names[i] for i in part) for part in corpus.documents[document_number].parts)
    return [[line.split() for line in text.split("\n")[:-1]] for text in texts]
