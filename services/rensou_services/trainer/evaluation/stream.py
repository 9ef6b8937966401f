"""The streaming protocol: each query sees every event before its own, and none after."""

import dataclasses

from rensou.ranking.methods import build_methods
from rensou.ranking.model import get_default_models
from rensou.settings import EVENT_CLOCK, Settings
from rensou_services.trainer.evaluation.results import Result, evaluate_methods
from rensou_services.trainer.evaluation.splits import TestQuery
from rensou_services.trainer.history import History
from rensou_services.trainer.replay import Replay, sample_event_indexes
from rensou_services.trainer.training import train_models


def evaluate_stream(history: History, settings: Settings, query_count: int) -> list[Result]:
    """Train on the first four fifths of `history`, and replay the rest as home queries."""
    settings, end = dataclasses.replace(settings, now=EVENT_CLOCK), len(history.events)
    start, models = end - end // 5, get_default_models()
    if settings.auto_tune:
        results = train_models(history._replace(events=history.events[:start]), settings, models)
        models = {kind: result.model for kind, result in results.items()}
    replay = Replay(history, settings)
    queries = (
        TestQuery(replay.view.users.names[query.user], None, relevant_pages)
        for query, relevant_pages in replay.generate_examples(
            sample_event_indexes(history, start, end, query_count)
        )
        if query.is_home and len(query.history.pages)
    )
    return evaluate_methods(replay.view, "stream", "feed", queries, build_methods(models))
