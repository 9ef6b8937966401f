"""Training queries, and their candidates with signal values and relevance labels."""

from typing import NamedTuple

import numpy as np

from rensou.kernels.arrays import BoolArray, Float64Array, Ids
from rensou.kernels.sparse import is_member
from rensou.ranking.eligibility import build_eligibility_mask
from rensou.ranking.features import SignalValues, transform_signals
from rensou.ranking.model import RankingModel
from rensou.ranking.pipeline import compute_features, retrieve_candidates
from rensou.ranking.query import Query
from rensou.ranking.topic import compute_topic_mask
from rensou_services.trainer.measures import compute_ndcg


class Example(NamedTuple):
    query: Query
    relevant_pages: Ids


class LabeledQuery(NamedTuple):
    signal_values: SignalValues
    is_relevant: BoolArray
    is_on_topic: BoolArray
    relevant_count: int
    """It includes the relevant pages that no signal retrieved."""


def label_example(example: Example) -> LabeledQuery:
    """Run the serving pipeline up to its features."""
    query, relevant_pages = example
    values = compute_features(query, *retrieve_candidates(query, build_eligibility_mask(query)))
    if not query.is_home:
        values = values.filter_pages(compute_topic_mask(query, values, widen=True))
    is_relevant = is_member(values.pages, relevant_pages)
    return LabeledQuery(values, is_relevant, compute_topic_mask(query, values), len(relevant_pages))


def evaluate_model(model: RankingModel, queries: list[LabeledQuery]) -> Float64Array:
    """Return the nDCG@10 of each query."""
    scores = np.zeros(len(queries))
    for index, (values, is_relevant, is_on_topic, relevant_count) in enumerate(queries):
        if is_relevant.any():
            order = np.argsort(-model.compute_logits(transform_signals(values)))
            hits = is_relevant[order[is_on_topic[order] | model.widens_topic]]
            scores[index] = compute_ndcg(hits, relevant_count)
    return scores
