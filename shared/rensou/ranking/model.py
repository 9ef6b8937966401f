"""The ranking model: a weighted sum of the features, plus one small hidden layer.

The hidden layer lets signals interact, as in "popularity counts only where few tags agree".
"""

from typing import NamedTuple

import numpy as np

from rensou.kernels.arrays import Float32Array, Ids, Matrix
from rensou.kernels.jit import kernel
from rensou.ranking.features import CONTEXT_COUNT, FORM_COUNT, Features
from rensou.ranking.query import QUERY_KINDS
from rensou.ranking.signals import SIGNALS
from rensou.store.models import StoredModel

FEATURE_NAMES = [
    *(f"{signal.name}.{form}" for signal in SIGNALS for form in range(FORM_COUNT)),
    *(f"context.{index}" for index in range(CONTEXT_COUNT)),
]


class RankingModel(NamedTuple):
    input_weights: Matrix
    """A row for each feature. Column 0 is the weighted sum, and the others are the hidden units."""
    hidden_bias: Float32Array
    output_weights: Float32Array
    widens_topic: bool = False
    """Held-out history has shown that users give a tag to their neighbors' other pages."""

    def compute_logits(self, features: Features) -> Float32Array:
        signal_count, _, page_count = features.forms.shape
        forms = features.forms.reshape(signal_count * FORM_COUNT, page_count)
        weights = self._select_weights(features).reshape(len(forms), len(self.hidden_bias) + 1)
        return self._apply_hidden_layer(weights.T.dot(forms), features)

    def compute_contributions(self, features: Features, page_indexes: Ids) -> Matrix:
        """Return what each of `features.signals` (columns) adds to some pages' logits (rows)."""
        terms = self._select_weights(features).transpose(0, 2, 1) @ features.forms.take(
            page_indexes, 2
        )
        sums = terms.sum(axis=0)
        # One variant for each signal that is left out, and a last one with all of them.
        variants = np.concatenate([sums - terms, sums[None]]).transpose(1, 0, 2)
        logits = self._apply_hidden_layer(variants.reshape(len(sums), -1).copy(), features)
        logits = logits.reshape(len(terms) + 1, len(page_indexes))
        contributions: Matrix = (logits[-1] - logits[:-1]).T
        return contributions

    def _select_weights(self, features: Features) -> Float32Array:
        by_signal = self.input_weights[:-CONTEXT_COUNT].reshape(len(SIGNALS), FORM_COUNT, -1)
        return by_signal.take(features.signals, 0)

    def _apply_hidden_layer(self, sums: Matrix, features: Features) -> Float32Array:
        """`sums` has the signals' input to each column of the weights (rows), for each page."""
        offsets = features.context.dot(self.input_weights[-CONTEXT_COUNT:])
        return _sum_hidden_units(sums, offsets, self.hidden_bias, self.output_weights)

    def serialize(self) -> StoredModel:
        inputs = dict(zip(FEATURE_NAMES, self.input_weights.tolist(), strict=True))
        bias, outputs = self.hidden_bias.tolist(), self.output_weights.tolist()
        return StoredModel(inputs, bias, outputs, self.widens_topic)

    @classmethod
    def deserialize(cls, stored: StoredModel) -> RankingModel:
        """A feature that `stored` lacks gets its prior weight."""
        priors = zip(FEATURE_NAMES, PRIOR_MODEL.input_weights[:, 0].tolist(), strict=True)
        zeros = [0.0] * len(stored.bias)
        rows = [stored.inputs.get(name, [prior, *zeros]) for name, prior in priors]
        bias, outputs = np.array([stored.bias, stored.outputs], np.float32)
        return cls(np.array(rows, np.float32), bias, outputs, stored.wide)


@kernel
def _sum_hidden_units(
    sums: Matrix, offsets: Float32Array, bias: Float32Array, outputs: Float32Array
) -> Float32Array:
    """Every page's sum is taken in the same order, so equal pages get equal logits."""
    logits = np.empty(sums.shape[1], np.float32)
    for page in range(len(logits)):
        logits[page] = sums[0, page] + offsets[0]
    for unit in range(len(bias)):
        offset, output = offsets[unit + 1] + bias[unit], outputs[unit]
        for page in range(len(logits)):
            activation = sums[unit + 1, page] + offset
            logits[page] += output * (activation if activation > 0 else np.float32(0))
    return logits


def _build_prior_model() -> RankingModel:
    weights = [signal.prior * share for signal in SIGNALS for share in signal.prior_forms]
    input_weights = np.array([*weights, *[0] * CONTEXT_COUNT], np.float32)[:, None]
    return RankingModel(input_weights, np.zeros(0, np.float32), np.zeros(0, np.float32))


PRIOR_MODEL = _build_prior_model()

Models = dict[str, RankingModel]
"""By kind of query."""


def get_default_models() -> Models:
    return dict.fromkeys(QUERY_KINDS, PRIOR_MODEL)


def deserialize_models(stored: dict[str, StoredModel]) -> Models:
    """A kind of query that `stored` lacks gets the prior model."""
    return get_default_models() | {kind: RankingModel.deserialize(m) for kind, m in stored.items()}
