"""Signal values, and the features into which they are transformed for the ranking model."""

import math
from typing import NamedTuple

import numpy as np

from rensou.kernels.arrays import BoolArray, Float32Array, Ids, Matrix
from rensou.ranking.query import MAX_AGE_SECONDS, Query
from rensou.ranking.signals import SIGNALS

FORM_COUNT = 3
"""A value enters as its share of the query's maximum, as that share's logarithm, and as its own."""
CONTEXT_COUNT = 4
"""The features from `compute_context`, which are the same for every candidate."""

_UNITS = np.array([[signal.unit] for signal in SIGNALS], np.float32)


class SignalValues(NamedTuple):
    pages: Ids
    values: Matrix
    """A row for each of `SIGNALS`, and a column for each page."""
    context: Float32Array

    def filter_pages(self, is_kept: BoolArray) -> SignalValues:
        return SignalValues(self.pages[is_kept], self.values.compress(is_kept, 1), self.context)


class Features(NamedTuple):
    signals: Ids
    """The indexes of the signals that are positive for some page. The others' features are 0."""
    forms: Float32Array
    """Indexed by position in `signals`, form and page."""
    context: Float32Array

    def to_dense(self, page_indexes: Ids) -> Matrix:
        """Return a row for each of some pages, with a column for every feature."""
        count = len(page_indexes)
        forms = np.zeros((count, len(SIGNALS), FORM_COUNT), np.float32)
        forms[:, self.signals] = self.forms.take(page_indexes, 2).transpose(2, 0, 1)
        return np.hstack([forms.reshape(count, -1), np.tile(self.context, (count, 1))])


def compute_context(query: Query) -> Float32Array:
    """Return the sizes of the history and the seeds, how lately the user was active, and for how
    many pages. The last two are 0 where temporal signals do not apply.
    """
    (pages, times), recency, session_length = query.history, 0.0, 0
    if query.has_recent_activity:
        idle_seconds = min(max(query.now - times[-1], 10), MAX_AGE_SECONDS)
        recency, session_length = math.log(MAX_AGE_SECONDS / idle_seconds) / 6, query.session_length
    sizes = [math.log1p(size) / 3 - 1 for size in (len(pages), len(query.seeds.pages))]
    return np.array([*sizes, recency, math.log1p(session_length) / 2], np.float32)


def transform_signals(signal_values: SignalValues) -> Features:
    maxima = signal_values.values.max(axis=1, initial=0)
    signals = maxima.nonzero()[0].astype(np.int32)
    values = signal_values.values.take(signals, 0)
    forms = np.empty((len(signals), FORM_COUNT, values.shape[1]), np.float32)
    forms[:, 0] = shares = values / maxima.take(signals)[:, None]
    forms[:, 1] = np.log(1 + 30 * shares) * (1 / math.log(31))
    forms[:, 2] = np.log(1 + values / _UNITS.take(signals, 0)) * (1 / 3)
    return Features(signals, forms, signal_values.context)
