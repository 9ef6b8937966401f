"""Pages that name each other. The text of a link is usually its target's title.

The signals are how much of the page's title is in the latest seed; the same, by each word's weight
there; and how much the page's text says of the titles of the latest seeds.
"""

from collections.abc import Iterator

from rensou.kernels.arrays import Float64Array
from rensou.kernels.products import compute_row_dots, scatter_add_rows
from rensou.kernels.sparse import build_indicator
from rensou.ranking.query import Query
from rensou.ranking.seeds import apply_recency_decay, select_latest
from rensou.ranking.signals.base import Candidates, Signal, SignalGroup


class MentionSignals(SignalGroup):
    signals = (
        Signal("mentioned", 0.0, 0.3, "text"),
        Signal("mentioned_much", 0.0, 0.03, "text"),
        Signal("mentions", 0.0, 0.03, "text"),
    )
    reads_text_only = True

    @classmethod
    def applies_to(cls, query: Query) -> bool:
        return len(query.text_seeds[1]) > 0

    def compute_features(self, candidates: Candidates) -> Iterator[Float64Array]:
        (seeds, seed_rows), corpus = self.query.text_seeds, self.view.texts.corpus.weights
        weights, rows, _ = candidates.documents
        seed_words = build_indicator(corpus.distinct_words[seed_rows[-1]])
        yield compute_row_dots(weights.titles, rows, seed_words)
        seed_vector = scatter_add_rows(corpus.vectors, select_latest(seed_rows, 1))
        yield compute_row_dots(weights.titles, rows, seed_vector)
        titles = scatter_add_rows(
            corpus.titles, apply_recency_decay(seed_rows, seeds.times, 3, 0.5)
        )
        yield compute_row_dots(weights.vectors, rows, titles)

    def format_reason(self, signal: str, data: None) -> str:
        page = "this page" if self.query.page is not None else "one of your latest pages"
        if signal == "mentions":
            return f"has words from the title of {page}"
        return f"words of its title are in {page}"
