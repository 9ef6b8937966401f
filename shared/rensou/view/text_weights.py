"""The representations of documents that depend on document frequencies."""

from typing import NamedTuple

import numpy as np

from rensou.kernels.arrays import (
    EMPTY_FLOATS,
    BoolArray,
    Float64Array,
    Ids,
    Int32Array,
    Int64Array,
    ensure_capacity,
)
from rensou.kernels.jit import kernel
from rensou.kernels.postings import PostingLists
from rensou.kernels.scratch import get_scratch_buffers
from rensou.methods.wordgraph import END, build_page_graphs

# More words found no better pages, and a query's cost grows with them.
_MAX_VECTOR_WORDS = 128


class DocumentBatch(NamedTuple):
    rows: Ids
    words: Ids
    """The documents' titles and bodies, concatenated."""
    ends: Int32Array
    """The end of each document in `words`."""
    title_lengths: Int32Array
    public_pages: Ids
    """Each document's page, or -1 if the document is not public."""


class CorpusStatistics(NamedTuple):
    page_count: int
    document_frequencies: Int32Array
    word_hashes: Int64Array
    key_sentence_count: int


class TextWeights:
    """Rows are documents, except in `inverted_index`."""

    def __init__(self) -> None:
        self.graphs = PostingLists(weighted=True)
        """The key sentences, in the layout of `rensou.methods.wordgraph`."""
        self.graph_norms = EMPTY_FLOATS
        self.graph_hashes: Int64Array = np.zeros(0, np.int64)
        """A hash of each document's graph that is equal in every process."""
        self.distinct_words = PostingLists()
        self.vectors = PostingLists(weighted=True)
        """The TF-IDF weights of the most informative words, of unit length."""
        self.titles = PostingLists(weighted=True)
        """The title's words, each with its share of their inverse document frequencies."""
        self.inverted_index = PostingLists(weighted=True)
        """The transpose of `vectors`, from words to the pages of public documents."""
        self.document_lists = self.graphs, self.distinct_words, self.vectors, self.titles

    def add_documents(self, batch: DocumentBatch, statistics: CorpusStatistics) -> None:
        """Fill the rows of `batch`, which must be empty."""
        row_count = int(batch.rows.max()) + 1
        for lists in self.document_lists:
            lists.reserve_rows(row_count)
        self.graph_norms = ensure_capacity(self.graph_norms, row_count)
        self.graph_hashes = ensure_capacity(self.graph_hashes, row_count)
        self._add_graphs(batch, statistics)
        self._add_vectors(batch, statistics)

    def _add_graphs(self, batch: DocumentBatch, statistics: CorpusStatistics) -> None:
        page_count, frequencies, word_hashes, key_sentence_count = statistics
        zeros = get_scratch_buffers().sums
        words, repeats, lengths, self.graph_norms[batch.rows] = build_page_graphs(
            batch.words, batch.ends, page_count, frequencies, key_sentence_count, zeros
        )
        rows = np.repeat(batch.rows, lengths)
        self.graphs.append_items(rows, words, repeats)

        # A sentence's hash is a non-linear function of a sum, so it ignores the order of words.
        sentence_ends = np.flatnonzero(words == END)
        prefix_sums = (word_hashes[words] * (2 * repeats.astype(np.int64) + 1)).cumsum()
        sums = np.diff(prefix_sums[sentence_ends], prepend=0)
        self.graph_hashes[batch.rows] = 0
        np.add.at(self.graph_hashes, rows[sentence_ends], (sums ^ sums >> 29) * (sums | 1))

    def _add_vectors(self, batch: DocumentBatch, statistics: CorpusStatistics) -> None:
        rows, page_count = batch.rows, statistics.page_count
        words, counts, first_indexes, lengths = count_words(batch.words, batch.ends)
        frequencies = statistics.document_frequencies[words]
        idf = 1 + np.log((page_count + 1) / (frequencies + 1))
        documents = np.repeat(np.arange(len(rows)), lengths)
        in_title = first_indexes < batch.title_lengths[documents]
        title_sums = np.bincount(documents, idf * in_title, len(rows))
        shares = idf[in_title] / title_sums[documents[in_title]]
        self.titles.append_items(rows[documents[in_title]], words[in_title], shares)
        self.distinct_words.append_items(rows[documents], words)

        # A word that occurs once, and in no other page, links nothing.
        is_kept = _select_top_words(counts * idf * ((counts > 1) | (frequencies > 1)), lengths)
        documents, words, counts = documents[is_kept], words[is_kept], counts[is_kept]
        # Both factors are damped, so that a few repeated names do not dominate a page.
        values = counts / (counts + 0.2) * idf[is_kept] ** 0.6
        # A word that nearly every page has, such as the site's name, makes no pages similar.
        values *= 1 - (frequencies[is_kept] / (page_count + 1)) ** 4
        values /= np.sqrt(np.bincount(documents, values**2, len(rows)))[documents]
        self.vectors.append_items(rows[documents], words, values)
        pages = batch.public_pages[documents]
        self.inverted_index.append_items(words[pages >= 0], pages[pages >= 0], values[pages >= 0])


def count_words(texts: Ids, ends: Int32Array) -> tuple[Ids, Float64Array, Int32Array, Int32Array]:
    """Return each text's distinct words, their counts and first indexes, and how many there are."""
    return _count_words(texts, ends, get_scratch_buffers().sums)


def _select_top_words(values: Float64Array, lengths: Int32Array) -> BoolArray:
    """Mark each text's `_MAX_VECTOR_WORDS` largest `values`. The earlier word wins a tie."""
    is_kept, ends = np.ones(len(values), np.bool_), np.cumsum(lengths)
    is_long = lengths > _MAX_VECTOR_WORDS
    for start, end in zip((ends - lengths)[is_long].tolist(), ends[is_long].tolist(), strict=True):
        is_kept[start + np.argsort(-values[start:end], kind="stable")[_MAX_VECTOR_WORDS:]] = False
    return is_kept


@kernel
def _count_words(
    texts: Ids, ends: Int32Array, zeros: Float64Array
) -> tuple[Ids, Float64Array, Int32Array, Int32Array]:
    words, first_indexes = np.empty(len(texts), np.int32), np.empty(len(texts), np.int32)
    counts, lengths = np.empty(len(texts), np.float64), np.empty(len(ends), np.int32)
    text_start = size = 0
    for text in range(len(ends)):
        output_start = size
        for index in range(text_start, ends[text]):
            word = texts[index]
            if word != END:
                words[size], first_indexes[size] = word, index - text_start
                size += zeros[word] == 0
                zeros[word] += 1
        for index in range(output_start, size):
            counts[index], zeros[words[index]] = zeros[words[index]], 0
        lengths[text], text_start = size - output_start, ends[text]
    return words[:size], counts[:size], first_indexes[:size], lengths
