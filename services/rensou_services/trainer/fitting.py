"""Fits a ranking model with L-BFGS, to a softmax loss over each query's candidates."""

from typing import NamedTuple

import numpy as np

from rensou.kernels.arrays import Float32Array, Float64Array, Ids, as_ids
from rensou.ranking.features import FORM_COUNT, transform_signals
from rensou.ranking.model import FEATURE_NAMES, PRIOR_MODEL, RankingModel
from rensou_services.trainer.labeling import LabeledQuery

_HIDDEN_UNITS = 32
_MAX_ITERATIONS = 80
# The pull towards the prior weights is worth this many queries, so it weakens as data grows.
_L2_STRENGTH = 20.0
_SAMPLE_SIZE = 64
_TOP_SAMPLE_SIZE = 40
_QUERIES_PER_CHUNK = 64


class TrainingSet(NamedTuple):
    """A sample of each query's candidates. Arrays are indexed by query and candidate."""

    features: Float32Array
    log_weights: Float32Array
    """The logarithm of how many candidates each stands for, or -inf for padding."""
    targets: Float32Array


def fit_model(queries: list[LabeledQuery]) -> RankingModel:
    """Start from the prior weights. Each query must have a relevant page among its candidates."""
    from scipy.optimize import minimize

    rng = np.random.default_rng(0)
    # A signal that is 0 throughout this data keeps its prior, and gets no random weights.
    is_active = np.any([query.signal_values.values.any(axis=1) for query in queries], axis=0)
    has_context = np.any([query.signal_values.context for query in queries], axis=0)
    columns = as_ids(np.flatnonzero([*np.repeat(is_active, FORM_COUNT), *has_context]))
    data = sample_candidates(queries, columns, rng)
    mean = data.features.mean(axis=(0, 1), dtype=np.float64).astype(np.float32)
    data.features[:] -= mean

    weights = np.zeros((len(FEATURE_NAMES), 1 + _HIDDEN_UNITS), np.float32)
    weights[:, :1] = PRIOR_MODEL.input_weights
    prior = np.append(weights[columns], np.zeros(2 * _HIDDEN_UNITS)).astype(np.float64)
    initial = prior.copy()
    unpack_parameters(initial)[0][:, 1:] = rng.normal(0, 0.15, (len(columns), _HIDDEN_UNITS))
    strength = _L2_STRENGTH / len(queries)

    def compute_objective(parameters: Float64Array) -> tuple[float, Float64Array]:
        loss, gradient = compute_loss(parameters, data)
        offset = parameters - prior
        return loss + strength / 2 * float(offset @ offset), gradient + strength * offset

    options = {"maxiter": _MAX_ITERATIONS, "maxcor": 20}
    result = minimize(compute_objective, initial, jac=True, method="L-BFGS-B", options=options)  # type: ignore[call-overload]
    weights[columns], bias, outputs = unpack_parameters(result.x.astype(np.float32))
    return RankingModel(weights, bias - mean @ weights[columns, 1:], outputs)


def unpack_parameters[A: (Float32Array, Float64Array)](parameters: A) -> tuple[A, A, A]:
    """Return views of the input weights, the hidden bias and the output weights."""
    weights, bias, outputs = np.split(parameters, [-2 * _HIDDEN_UNITS, -_HIDDEN_UNITS])
    return weights.reshape(-1, 1 + _HIDDEN_UNITS), bias, outputs


def sample_candidates(
    queries: list[LabeledQuery], columns: Ids, rng: np.random.Generator
) -> TrainingSet:
    """Keep the relevant candidates, the best by the prior, and a weighted sample of the others."""
    shape = len(queries), _SAMPLE_SIZE
    data = TrainingSet(
        np.zeros((*shape, len(columns)), np.float32),
        np.full(shape, -np.inf, np.float32),
        np.zeros(shape, np.float32),
    )
    for row, (signal_values, is_relevant, _, relevant_count) in enumerate(queries):
        features = transform_signals(signal_values)
        order = np.lexsort((-PRIOR_MODEL.compute_logits(features), ~is_relevant))
        top, rest = order[:_TOP_SAMPLE_SIZE], order[_TOP_SAMPLE_SIZE:]
        sample = np.append(top, rng.permutation(rest)[: _SAMPLE_SIZE - _TOP_SAMPLE_SIZE])
        size = len(sample)
        data.features[row, :size] = features.to_dense(sample)[:, columns]
        data.log_weights[row, :size] = 0
        if len(rest):
            data.log_weights[row, len(top) : size] = np.log(len(rest) / (size - len(top)))
        data.targets[row, :size] = is_relevant[sample] / relevant_count
    data.targets[:] /= data.targets.sum()
    return data


def compute_loss(parameters: Float64Array, data: TrainingSet) -> tuple[float, Float64Array]:
    """Return the cross-entropy and its gradient. It works in chunks that fit in the CPU cache."""
    from scipy.special import log_softmax

    weights, bias, outputs = unpack_parameters(parameters.astype(data.features.dtype))
    loss, gradient = 0.0, np.zeros(len(parameters))
    weights_gradient, bias_gradient, outputs_gradient = unpack_parameters(gradient)
    for start in range(0, len(data.targets), _QUERIES_PER_CHUNK):
        features, log_weights, targets = (a[start : start + _QUERIES_PER_CHUNK] for a in data)
        features = features.reshape(-1, len(weights))
        sums = weights.T @ features.T
        hidden = np.maximum(sums[1:] + bias[:, None], 0)
        logits = (sums[0] + outputs @ hidden).reshape(targets.shape)
        log_probabilities = log_softmax(logits + log_weights, axis=1)
        loss -= float(targets[targets > 0] @ log_probabilities[targets > 0])

        errors = (np.exp(log_probabilities) * targets.sum(axis=1, keepdims=True) - targets).ravel()
        outputs_gradient += hidden @ errors
        sums[0], sums[1:] = errors, (hidden > 0) * errors * outputs[:, None]
        weights_gradient += (sums @ features).T
        bias_gradient += sums[1:].sum(axis=1)
    return loss, gradient
