"""Measures what each group of signals adds: `python -m tests.bench.signals LOG [stream]`.

Each user's latest fifth of LOG is held out. A model is fitted on the rest, with all signals and
then with each module's values set to 0. The candidates stay the same. With `stream`, the queries
are the trainer's replayed ones, and the latest of those are held out.
"""

import os
import sys
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from itertools import chain

import numpy as np

from rensou.ranking.model import PRIOR_MODEL
from rensou.ranking.query import Query
from rensou.ranking.signals import GROUPS
from rensou.settings import Settings
from rensou_services.trainer.evaluation.offline import build_view, fold_events
from rensou_services.trainer.evaluation.run import read_events
from rensou_services.trainer.evaluation.splits import sample_queries, split_records
from rensou_services.trainer.fitting import fit_model
from rensou_services.trainer.history import collect_history
from rensou_services.trainer.labeling import Example, evaluate_model, label_example
from rensou_services.trainer.replay import Replay
from rensou_services.trainer.training import collect_held_out_queries, collect_replayed_queries

MODULES = np.array([g.__module__.rpartition(".")[2] for g in GROUPS for _ in g.signals])


def remove_module(module, queries):
    is_kept = (module != MODULES)[:, None]
    return [
        q._replace(signal_values=q.signal_values._replace(values=q.signal_values.values * is_kept))
        for q in queries
    ]


def print_ablation(label, training_set, test_set):
    training_set = [query for query in training_set if query.is_relevant.any()]
    if not training_set:
        return
    untuned_ndcg = evaluate_model(PRIOR_MODEL, test_set).mean()
    print(f"{label}, {len(test_set)} queries; untuned {untuned_ndcg:.3f}")
    active = MODULES[np.any([q.signal_values.values.any(axis=1) for q in training_set], axis=0)]
    for module in ("nothing", *dict.fromkeys(active)):
        model = fit_model(remove_module(module, training_set))._replace(widens_topic=True)
        ndcg = evaluate_model(model, remove_module(module, test_set)).mean()
        print(f"  without {module:10} {ndcg:.3f}", flush=True)


def main(log, protocol="holdout"):
    now = time.time()
    events = read_events(Path(log), now)
    if protocol == "stream":
        records = fold_events(events).values()
        history = collect_history(lambda: chain.from_iterable(records))
        for kind, dataset in collect_replayed_queries(history, Replay(history, Settings())).items():
            print_ablation(kind, dataset.training_set, dataset.validation_set)
        return
    split = split_records("user", fold_events(events), events, now)
    view = build_view(split.kept, Settings())
    for kind, queries in sample_queries(view, split, 2000).items():
        training_set = collect_held_out_queries(view, kind).training_set
        examples = (Example(Query.for_user(view, user, tag), pages) for user, tag, pages in queries)
        print_ablation(kind, training_set, list(map(label_example, examples)))


if __name__ == "__main__":
    main(*sys.argv[1:])
