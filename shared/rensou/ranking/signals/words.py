"""Pages whose text is like that of the seeds. Only these can reach a page that nobody has used.

`text` is the cosine to the mean TF-IDF vector of the nearest of the query's interests.
`recent_text` is the same for the last few seeds, and `nearby_text` for the pages nearest to that
interest, which emphasizes what they have in common. `associations` is the second paper's model B,
on the heaviest words of the user's graph.
"""

from collections.abc import Iterator

import numpy as np

from rensou.kernels.arrays import Float32Array, Float64Array, Ids, Int32Array, as_ids
from rensou.kernels.jit import kernel
from rensou.kernels.scratch import get_scratch_buffers
from rensou.kernels.sparse import EMPTY_VECTOR, SparseVector, build_indicator
from rensou.methods.wordgraph import END
from rensou.ranking.eligibility import get_documents
from rensou.ranking.explanations import describe_seeds, describe_word_link
from rensou.ranking.interests import group_by_interest
from rensou.ranking.query import Query
from rensou.ranking.seeds import apply_recency_decay
from rensou.ranking.signals.base import Candidates, PageSelector, Signal, SignalGroup
from rensou.ranking.text_search import NEAREST_PAGE_COUNT, search_texts
from rensou.ranking.word_graphs import BLEND_WORDS, get_user_graph

_MAX_DOCUMENTS = 100
_MAX_MAIN_POSTINGS = 60_000
_MAX_POSTINGS = 15_000
_REASON_WORD_COUNT = 3


class WordSignals(SignalGroup):
    signals = (
        Signal("text", 4.0, 0.05, "text", is_topical=True),
        Signal("recent_text", 0.3, 0.05, "text", is_topical=True),
        Signal("nearby_text", 4.0, 0.05, "text"),
        Signal("associations", 0.5, 0.02, "text"),
    )
    reads_text_only = True

    @classmethod
    def applies_to(cls, query: Query) -> bool:
        return len(query.text_seeds[1]) > 0

    def retrieve_candidates(self, selector: PageSelector) -> list[Ids]:
        query, corpus, (seeds, rows) = self.query, self.view.texts.corpus, self.query.text_seeds
        interests = list(map(build_indicator, group_by_interest(query, _MAX_DOCUMENTS)))
        main_search = search_texts(corpus, interests, _MAX_MAIN_POSTINGS, selector)
        nearest = [pages.take_first(NEAREST_PAGE_COUNT) for pages in main_search.nearest_pages]
        nearby = [SparseVector(get_documents(query, p.ids).rows, p.values) for p in nearest]
        recent = EMPTY_VECTOR
        if query.is_home:
            recent = apply_recency_decay(rows, seeds.times, _MAX_DOCUMENTS, 0.4)
        self._searches = {
            "text": main_search,
            "nearby_text": search_texts(corpus, nearby, _MAX_POSTINGS, selector),
            "recent_text": search_texts(corpus, [recent], _MAX_POSTINGS, selector),
        }
        return [search.top_pages for search in self._searches.values()]

    def compute_features(self, candidates: Candidates) -> Iterator[Float64Array]:
        documents = candidates.documents
        cosines = self._searches["text"].compute_cosines(documents)
        interests = as_ids(cosines.astype(np.float32).argmax(axis=0))
        self._rows_and_interests = documents.rows, interests
        yield cosines.max(axis=0)
        yield self._searches["recent_text"].compute_cosines(documents)[0]
        yield self._searches["nearby_text"].compute_cosines(documents, interests).max(axis=0)
        yield get_user_graph(self.query, BLEND_WORDS).compute_similarities(documents)

    def collect_reason_data(self, signal: str, candidates: Candidates) -> list[list[str]]:
        """Return each page's words that add most to `signal`, as the page writes them."""
        documents, rows = candidates.documents, candidates.documents.rows.tolist()
        if signal == "associations":
            graph = get_user_graph(self.query, BLEND_WORDS)
            return [graph.find_heaviest_link(documents, row) for row in rows]
        centroids, vectors = self._searches[signal].centroids, documents.weights.vectors
        interests = np.zeros(len(rows), np.int32)
        if len(centroids) > 1:
            all_rows, all_interests = self._rows_and_interests
            interests = all_interests[(documents.rows[:, None] == all_rows).argmax(axis=1)]
        top_words = np.empty((len(rows), _REASON_WORD_COUNT), np.int32)
        for interest in set(interests.tolist()):
            top_words[interests == interest] = _find_top_words(
                *(vectors.starts, vectors.lengths, vectors.items, vectors.weights),
                documents.rows[interests == interest],
                *(*centroids[interest], get_scratch_buffers().sums),
            )
        pairs = zip(rows, top_words, strict=True)
        return [documents.get_surface_forms(row, words[words != END]) for row, words in pairs]

    def format_reason(self, signal: str, data: list[str]) -> str:
        if signal == "associations":
            return describe_word_link(self.query, data)
        source = f"{'pages like ' if signal == 'nearby_text' else ''}{describe_seeds(self.query)}"
        return f"shares words with {source}: {', '.join(data)}"


@kernel
def _find_top_words(
    starts: Int32Array,
    lengths: Int32Array,
    words: Ids,
    weights: Float32Array,
    rows: Ids,
    centroid_words: Ids,
    centroid_values: Float64Array,
    dense: Float64Array,
) -> Ids:
    """Return each row's largest terms of its product with the centroid, padded with `END`.

    The earlier word wins a tie.
    """
    top_words = np.empty((len(rows), _REASON_WORD_COUNT), np.int32)
    top_terms = np.empty(_REASON_WORD_COUNT, np.float64)
    for i in range(len(centroid_words)):
        dense[centroid_words[i]] = centroid_values[i]
    for i in range(len(rows)):
        for rank in range(_REASON_WORD_COUNT):
            top_words[i, rank], top_terms[rank] = END, 0
        for index in range(starts[rows[i]], starts[rows[i]] + lengths[rows[i]]):
            term, rank = np.float32(dense[words[index]] * weights[index]), _REASON_WORD_COUNT
            while rank and term > top_terms[rank - 1]:
                rank -= 1
                if rank + 1 < _REASON_WORD_COUNT:
                    top_words[i, rank + 1], top_terms[rank + 1] = (
                        top_words[i, rank],
                        top_terms[rank],
                    )
                top_words[i, rank], top_terms[rank] = words[index], term
    for word in centroid_words:
        dense[word] = 0
    return top_words
