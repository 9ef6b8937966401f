"""The stages of `blend`. Each is a plain function that can be called alone.

Query -> build_eligibility_mask -> retrieve_candidates -> compute_features
      -> score_candidates -> rerank_candidates -> build_explanations
"""

from collections import defaultdict
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from rensou.kernels.arrays import EMPTY_IDS, Float64Array, Ids, as_ids
from rensou.kernels.bitsets import Bitset
from rensou.kernels.sparse import SparseVector, build_indicator, sum_duplicates
from rensou.kernels.top_k import select_top_k
from rensou.ranking.eligibility import build_eligibility_mask, get_documents
from rensou.ranking.features import Features, SignalValues, compute_context, transform_signals
from rensou.ranking.model import RankingModel
from rensou.ranking.query import Query
from rensou.ranking.rerankers import RERANKERS
from rensou.ranking.results import Ranking, Reasons
from rensou.ranking.signals import GROUPS, SIGNALS
from rensou.ranking.signals.base import Candidates, PageSelector, SignalGroup
from rensou.ranking.topic import compute_topic_mask

_LIST_LENGTHS = {"feed": 40, "tag": 30}
"""The pages in each list that a group retrieves, unless the query needs more results."""
_REASON_COUNT = 2
_MAX_SIGNALS_TRIED = 8

_FIRST_ROWS = dict(
    zip(GROUPS, accumulate((len(g.signals) for g in GROUPS), initial=0), strict=False)
)
_GROUP_BY_ROW = [group for group in GROUPS for _ in group.signals]

SignalGroups = dict[type[SignalGroup], SignalGroup]
"""The groups that apply to one query, by class."""


class ScoredCandidates(NamedTuple):
    candidates: Candidates
    features: Features
    scores: Float64Array


def rank_pages(query: Query, model: RankingModel, count: int) -> Ranking:
    """Run every stage, and return the best `count` eligible pages."""
    mask = build_eligibility_mask(query)
    groups, candidates = retrieve_candidates(query, mask, count)
    signal_values = compute_features(query, groups, candidates)
    if not query.is_home:
        widen = model.widens_topic and bool(query.tag)
        signal_values = signal_values.filter_pages(compute_topic_mask(query, signal_values, widen))
        candidates = Candidates(signal_values.pages, get_documents(query, signal_values.pages))
    scored = score_candidates(model, candidates, signal_values)
    indexes = np.arange(len(scored.scores), dtype=np.int32)
    hashes = query.view.pages.keys.take(candidates.pages)
    top = select_top_k(SparseVector(indexes, scored.scores), len(indexes), hashes)

    def explain_pages(positions: Ids) -> Reasons:
        return build_explanations(groups, model, scored, top.ids.take(positions))

    ranking = Ranking(candidates.pages.take(top.ids), top.values, explain_pages)
    return rerank_candidates(query, mask, ranking, count)


def score_pages(query: Query, model: RankingModel, candidates: Candidates) -> Ranking:
    """Score the caller's own `candidates`, and return them in the same order."""
    groups, _ = retrieve_candidates(query, build_eligibility_mask(query))
    scored = score_candidates(model, candidates, compute_features(query, groups, candidates))
    explain_pages = partial(build_explanations, groups, model, scored)
    return Ranking(candidates.pages, scored.scores, explain_pages)


def retrieve_candidates(
    query: Query, mask: Bitset, count: int = 0
) -> tuple[SignalGroups, Candidates]:
    """Create the signal groups that apply, and return them with the pages that they retrieve."""
    selector = PageSelector(mask, max(count, _LIST_LENGTHS[query.kind]), query.view.pages.keys)
    groups = {group: group(query) for group in GROUPS if group.applies_to(query)}
    lists = [pages for group in groups.values() for pages in group.retrieve_candidates(selector)]
    pages = sum_duplicates(*build_indicator(np.concatenate([EMPTY_IDS, *lists]))).ids
    return groups, Candidates(pages, get_documents(query, pages))


def compute_features(query: Query, groups: SignalGroups, candidates: Candidates) -> SignalValues:
    """Return every signal's value for every candidate. Page -1 gets only those of its text."""
    pages = candidates.pages
    values = np.zeros((len(SIGNALS), len(pages)), np.float32)
    known = as_ids((pages >= 0).nonzero()[0])
    for group_class, group in groups.items():
        first_row = _FIRST_ROWS[group_class]
        if group.reads_text_only or len(known) == len(pages):
            for row, row_values in enumerate(group.compute_features(candidates), first_row):
                values[row] = row_values
        else:
            known_values = group.compute_features(candidates.take_rows(known))
            for row, row_values in enumerate(known_values, first_row):
                values[row, known] = row_values
    return SignalValues(pages, values, compute_context(query))


def score_candidates(
    model: RankingModel, candidates: Candidates, signal_values: SignalValues
) -> ScoredCandidates:
    """The score is the softplus of the model's logit, so it is positive."""
    features = transform_signals(signal_values)
    logits = model.compute_logits(features).astype(np.float64)
    return ScoredCandidates(candidates, features, np.logaddexp(0, logits))


def rerank_candidates(query: Query, mask: Bitset, ranking: Ranking, count: int) -> Ranking:
    """Apply every reranker to all the scored candidates, and keep the first `count`."""
    for rerank in RERANKERS:
        ranking = rerank(query, mask, ranking, count)
    return Ranking(ranking.pages[:count], ranking.scores[:count], ranking.explain)


def build_explanations(
    groups: SignalGroups, model: RankingModel, scored: ScoredCandidates, indexes: Ids
) -> Reasons:
    """Return the reasons of the candidates at `indexes`. Each signal explains its pages at once."""
    signals_by_page = _select_reason_signals(model, scored.features, indexes)
    indexes_by_signal: dict[int, list[int]] = defaultdict(list)
    for index, signals in zip(indexes.tolist(), signals_by_page, strict=True):
        for signal in signals:
            indexes_by_signal[signal].append(index)
    reasons = {}
    for signal, signal_indexes in indexes_by_signal.items():
        group, name = groups[_GROUP_BY_ROW[signal]], SIGNALS[signal].name
        data = group.collect_reason_data(name, scored.candidates.take_rows(as_ids(signal_indexes)))
        reasons[signal] = iter([group.format_reason(name, value) for value in data])
    return [[text for s in signals if (text := next(reasons[s]))] for signals in signals_by_page]


def _select_reason_signals(
    model: RankingModel, features: Features, indexes: Ids
) -> list[list[int]]:
    """Return each page's signals of largest contribution, with at most one from each family."""
    contributions = np.rint(model.compute_contributions(features, indexes) * 10_000)
    orders = (-contributions).argsort(axis=1, kind="stable")[:, :_MAX_SIGNALS_TRIED]
    positive_counts = (contributions > 0).sum(axis=1).tolist()
    selections = []
    for signals, count in zip(features.signals[orders].tolist(), positive_counts, strict=True):
        signal_by_family: dict[str, int] = {}
        for signal in signals[:count]:
            if family := SIGNALS[signal].family:
                signal_by_family.setdefault(family, signal)
                if len(signal_by_family) == _REASON_COUNT:
                    break
        selections.append(list(signal_by_family.values()))
    return selections
