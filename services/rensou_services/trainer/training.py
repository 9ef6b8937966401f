"""One round of training: collect labeled queries, fit a model, validate it, and decide."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from rensou.kernels.arrays import Float64Array
from rensou.ranking.features import transform_signals
from rensou.ranking.model import Models, RankingModel
from rensou.ranking.query import MAX_IDLE_SECONDS, MIN_LIVE_SECONDS, QUERY_KINDS
from rensou.ranking.signals import SIGNALS
from rensou.responses import Fit, TrainingProtocol
from rensou.settings import Settings
from rensou.store.records import PageRecord
from rensou.view.view import View
from rensou_services.trainer.fitting import fit_model
from rensou_services.trainer.history import History
from rensou_services.trainer.holdout import build_examples, list_training_users
from rensou_services.trainer.labeling import LabeledQuery, evaluate_model, label_example
from rensou_services.trainer.replay import Replay, sample_event_indexes

MIN_QUERIES = 150

_REPLAY_QUERIES = 12_000
_MAX_REPLAYED_EVENTS = 200_000
_REPLAYED_SHARE = 0.8
_REPLAY_VALIDATION_SHARE = 0.25
_HOLDOUT_QUERIES = 5000
_FOLD_COUNT = 3
_VALIDATION_PERIOD = 6
"""In a holdout, the queries of one user in this many are for validation."""
_LARGE_VALIDATION_SET = 400


class Dataset(NamedTuple):
    protocol: TrainingProtocol
    training_set: list[LabeledQuery]
    """Each query has a relevant page among its candidates."""
    validation_set: list[LabeledQuery]

    @property
    def is_sufficient(self) -> bool:
        has_validation = len(self.validation_set) >= MIN_QUERIES // _VALIDATION_PERIOD
        return len(self.training_set) >= MIN_QUERIES and has_validation


class TrainingResult(NamedTuple):
    model: RankingModel
    fit: Fit
    weights: dict[str, float]
    """How much more each signal adds to a relevant page's logit than to an average candidate's."""


def train_models(
    history: History, settings: Settings, current: Models
) -> dict[str, TrainingResult]:
    """Train on replayed queries if the history is live traffic, and otherwise on held-out ones.

    An archive's queries come long after all its events, so a replay would not resemble them.
    """
    replay, results = Replay(history, settings), dict[str, TrainingResult]()
    datasets = collect_replayed_queries(history, replay) if is_live(history, settings) else {}
    for kind in QUERY_KINDS:
        dataset = datasets.pop(kind, None)
        if dataset is None or not dataset.is_sufficient:
            replay.advance_to(len(history.events))
            replay.view.settings = settings
            dataset = collect_held_out_queries(replay.view, kind)
        results[kind] = train_model(dataset, current[kind])
    return results


def is_live(history: History, settings: Settings) -> bool:
    """Return whether the latest interactions are recent, and are not one undated import."""
    times = [e.time for e in history.events[-_MAX_REPLAYED_EVENTS:] if type(e) is not PageRecord]
    if not times:
        return False
    now = settings.get_clock_time(history.events[-1].time)
    is_recent = now - times[-min(MIN_QUERIES, len(times))] < MAX_IDLE_SECONDS
    is_spread = times[-1] - times[len(times) // 10] >= MIN_LIVE_SECONDS
    return is_recent and is_spread


def collect_replayed_queries(history: History, replay: Replay) -> dict[str, Dataset]:
    """Label queries just before a sample of the latest events. The last ones are for validation."""
    end = len(history.events)
    start = end - min(int(end * _REPLAYED_SHARE), _MAX_REPLAYED_EVENTS)
    queries: dict[str, list[LabeledQuery]] = defaultdict(list)
    for example in replay.generate_examples(
        sample_event_indexes(history, start, end, _REPLAY_QUERIES)
    ):
        # A user with no history gets only fill-up pages, which no model scores.
        if len(example.query.history.pages):
            queries[example.query.kind].append(label_example(example))
    datasets = {}
    for kind, labeled in queries.items():
        split = len(labeled) - int(len(labeled) * _REPLAY_VALIDATION_SHARE)
        training_set = [query for query in labeled[:split] if query.is_relevant.any()]
        datasets[kind] = Dataset("replay", training_set, labeled[split:])
    return datasets


def collect_held_out_queries(view: View, kind: str) -> Dataset:
    """Label queries that hide each user's latest pages. A user's queries are all in one set."""
    dataset, query_count = Dataset("holdout", [], []), 0
    users = (
        list_training_users(view) if kind == "feed" or view.clusters.shared_pages.item_count else []
    )
    for fold in range(_FOLD_COUNT):
        for user in users[:_HOLDOUT_QUERIES]:
            if query_count >= _HOLDOUT_QUERIES:
                return dataset
            for query in map(label_example, build_examples(view, user, fold, kind)):
                query_count += 1
                if view.users.hashes[user] % _VALIDATION_PERIOD == 0:
                    dataset.validation_set.append(query)
                elif query.is_relevant.any():
                    dataset.training_set.append(query)
    return dataset


def train_model(dataset: Dataset, current: RankingModel) -> TrainingResult:
    """Fit a model, and keep `current` unless the new one is better on the validation set."""
    protocol, training_set, validation_set = dataset
    count = len(training_set) + len(validation_set)
    if not dataset.is_sufficient:
        return TrainingResult(current, Fit(count, False), {})
    fitted = fit_model(training_set)
    before, after = evaluate_model(current, validation_set), evaluate_model(fitted, validation_set)
    if not all(query.is_on_topic.all() for query in validation_set):
        widened = evaluate_model(fitted._replace(widens_topic=True), validation_set)
        if _is_significant_gain(after, widened, standard_errors=2):
            fitted, after = fitted._replace(widens_topic=True), widened
    is_small = len(validation_set) < _LARGE_VALIDATION_SET
    is_adopted = _is_significant_gain(before, after, standard_errors=int(is_small))
    model = fitted if is_adopted else current
    means = round(float(before.mean()), 4), round(float(after.mean()), 4)
    weights = _measure_signal_weights(model, training_set[-200:])
    return TrainingResult(model, Fit(count, is_adopted, *means, protocol), weights)


def _is_significant_gain(before: Float64Array, after: Float64Array, standard_errors: int) -> bool:
    gains = after - before
    return bool(gains.mean() > standard_errors * gains.std() / np.sqrt(len(gains)))


def _measure_signal_weights(model: RankingModel, queries: list[LabeledQuery]) -> dict[str, float]:
    sums = np.zeros(len(SIGNALS))
    for signal_values, is_relevant, _, _ in queries:
        features = transform_signals(signal_values)
        terms = model.compute_contributions(features, np.arange(len(is_relevant), dtype=np.int32))
        sums[features.signals] += terms[is_relevant].mean(axis=0) - terms.mean(axis=0)
    means = (sums / len(queries)).round(3).tolist()
    return {signal.name: mean for signal, mean in zip(SIGNALS, means, strict=True)}
