"""Which candidates of a tag query or a `related` query are on its topic."""

import numpy as np

from rensou.kernels.arrays import BoolArray
from rensou.ranking.eligibility import get_documents
from rensou.ranking.features import SignalValues
from rensou.ranking.query import Query
from rensou.ranking.signals import SIGNALS

_TOPICAL_SIGNALS = np.flatnonzero([signal.is_topical for signal in SIGNALS])
# The share of a signal's maximum that puts a page on the topic. Most texts share some word.
_MIN_SHARES = np.array([0.2 * (SIGNALS[i].family == "text") for i in _TOPICAL_SIGNALS], np.float32)
_SAVERS_SIGNAL = [signal.name for signal in SIGNALS].index("savers")


def compute_topic_mask(query: Query, signal_values: SignalValues, widen: bool = False) -> BoolArray:
    """Mark the pages that share a cluster, a tag, words or readers with the seeds.

    A common saver is weaker evidence, since users have several interests. Without `widen` it counts
    only for a page that has neither tags nor text.
    """
    pages, values, _ = signal_values
    if query.is_home:
        return np.ones(len(pages), np.bool_)
    has_common_saver = values[_SAVERS_SIGNAL] > 0
    if not widen:
        has_common_saver &= query.view.clusters.by_page.lengths.take(pages) == 0
        has_common_saver &= get_documents(query, pages).rows < 0
    topical = values.take(_TOPICAL_SIGNALS, 0)
    thresholds = _MIN_SHARES * topical.max(axis=1, initial=0)
    is_on_topic: BoolArray = has_common_saver | (topical > thresholds[:, None]).any(axis=0)
    return is_on_topic
