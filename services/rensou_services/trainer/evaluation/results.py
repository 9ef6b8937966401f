"""Runs every method on each test query, and aggregates the measures."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from rensou.kernels.arrays import EMPTY_IDS, BoolArray, Float64Array, Ids
from rensou.kernels.bitsets import set_bits
from rensou.ranking.methods import MethodName
from rensou.ranking.methods.base import Method
from rensou.ranking.query import Query
from rensou.view.view import View
from rensou_services.trainer import measures
from rensou_services.trainer.evaluation.splits import TestQuery, list_pages_saved_by_others

DEPTH = 100
RECALLS = np.linspace(0, 1, 21)

_MEASURES = (
    measures.compute_ndcg,
    measures.compute_recall,
    measures.compute_precision,
    measures.compute_average_precision,
)
_RESAMPLES = 1000


class Estimate(msgspec.Struct):
    """A mean over queries, with its 95% interval from resampling users."""

    mean: float
    low: float
    high: float


class Result(msgspec.Struct):
    split: str
    kind: str
    method: str
    queries: int
    ndcg: Estimate
    recall: Estimate
    precision: Estimate
    average_precision: Estimate
    coverage: float
    """The share of public pages that were in some top ten."""
    curve: list[float]
    """Mean interpolated precision at recalls 0, 0.05, ... 1."""


class _Outcome(NamedTuple):
    top: Ids
    measures: list[float]
    curve: Float64Array


def evaluate_methods(
    view: View,
    split: str,
    kind: str,
    test_queries: Iterable[TestQuery],
    methods: Mapping[MethodName, Method],
) -> list[Result]:
    users: list[str] = []
    outcomes_by_method: dict[str, list[_Outcome]] = {name: [] for name in methods}
    for test_query in test_queries:
        users.append(test_query.user)
        query, depth = Query.for_user(view, test_query.user, test_query.tag), DEPTH
        if split == "paper":
            # The pages to rank are the user's own, so far as anyone else has saved them.
            own_pages, mask = (
                list_pages_saved_by_others(query),
                np.zeros_like(view.catalog.public_bits),
            )
            set_bits(mask, own_pages, True)
            query, depth = (
                replace(query, held_out_pages=EMPTY_IDS, mask_override=mask),
                len(own_pages),
            )
        for name, method in methods.items():
            top, deep = (method.rank_pages(query, n).pages for n in (measures.CUTOFF, depth))
            outcomes_by_method[name].append(_measure_lists(top, deep, test_query.relevant_pages))
    if not users:
        return []
    pages = max(int(np.count_nonzero(view.catalog.is_public)), 1)
    return [
        Result(
            *(split, kind, name, len(users)),
            *_estimate_means(np.array([outcome.measures for outcome in outcomes]), users),
            round(len(np.unique(np.concatenate([outcome.top for outcome in outcomes]))) / pages, 4),
            np.mean([outcome.curve for outcome in outcomes], axis=0).round(4).tolist(),
        )
        for name, outcomes in outcomes_by_method.items()
    ]


def _measure_lists(top: Ids, deep: Ids, relevant_pages: Ids) -> _Outcome:
    first, hits = np.isin(top, relevant_pages), np.isin(deep, relevant_pages)
    lists = (first, first, first, hits)
    values = [measure(h, len(relevant_pages)) for measure, h in zip(_MEASURES, lists, strict=True)]
    return _Outcome(top, values, _compute_curve(hits, len(relevant_pages)))


def _compute_curve(hits: BoolArray, relevant_count: int) -> Float64Array:
    """Return, at each recall, the best precision at that recall or more."""
    hit_counts = np.arange(1, hits.sum() + 1)
    precisions = np.append(hit_counts / (np.flatnonzero(hits) + 1), 0)
    best: Float64Array = np.maximum.accumulate(precisions[::-1])[::-1]
    return best[np.searchsorted(hit_counts / relevant_count, RECALLS - 1e-9)]


def _estimate_means(
    values: Float64Array, users: list[str]
) -> tuple[Estimate, Estimate, Estimate, Estimate]:
    """One user's queries are not independent, so users are what is resampled."""
    _, index, counts = np.unique(users, return_inverse=True, return_counts=True)
    sums = np.stack([np.bincount(index, column) for column in values.T], axis=1)
    probabilities = np.full(len(counts), 1 / len(counts))
    draws = np.random.default_rng(0).multinomial(len(counts), probabilities, _RESAMPLES)
    low, high = np.percentile(draws @ sums / (draws @ counts)[:, None], [2.5, 97.5], axis=0)
    a, b, c, d = (Estimate(*row) for row in np.c_[values.mean(axis=0), low, high].round(4).tolist())
    return a, b, c, d
