"""The documents of a view, their document frequencies, and the weights that follow from both."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import batched, repeat
from typing import NamedTuple

import numpy as np

from rensou.kernels.arrays import EMPTY_IDS, BoolArray, Ids, Int32Array, as_ids, ensure_capacity
from rensou.kernels.scratch import reserve_scratch
from rensou.methods.wordgraph import END
from rensou.text.transient import TransientTexts
from rensou.view.text_weights import CorpusStatistics, DocumentBatch, TextWeights, count_words
from rensou.view.vocabulary import Vocabulary

# All weights are recomputed when this share of the public documents has changed, or at once
# while the corpus is so small that it takes only a few milliseconds.
_MAX_DRIFT = 0.2
_SMALL_CORPUS_WORDS = 60_000
_BATCH_SIZE = 4000


@dataclass(frozen=True, eq=False, slots=True)
class Document:
    page: int
    is_public: bool
    parts: tuple[Ids, ...]
    """The tokens of its title and of its body."""


class DocumentRows(NamedTuple):
    """Some rows of `weights`, where -1 stands for a page with no text."""

    weights: TextWeights
    rows: Ids
    get_surface_forms: Callable[[int, Ids], list[str]]
    """Takes a row and some of its words, and returns them as that document writes them."""

    def take_rows(self, indexes: Ids) -> DocumentRows:
        return DocumentRows(self.weights, self.rows.take(indexes), self.get_surface_forms)


class Corpus:
    """Only public documents count towards `page_count` and `document_frequencies`."""

    def __init__(self, key_sentence_count: int) -> None:
        self.vocabulary = Vocabulary()
        self.documents: list[Document | None] = []
        self.weights = TextWeights()
        self.page_count = 0
        self.document_frequencies = EMPTY_IDS
        self.drift = 0
        """The public documents that were added or removed since all weights were computed."""
        self._key_sentence_count, self._public_word_count = key_sentence_count, 0
        self._free_rows: list[int] = []

    @property
    def needs_reweighting(self) -> bool:
        is_small = self._public_word_count < _SMALL_CORPUS_WORDS
        return self.drift > (0 if is_small else _MAX_DRIFT * self.page_count)

    def replace_documents(self, old_rows: list[int], new_documents: list[Document]) -> list[int]:
        """Remove the documents in `old_rows`, add `new_documents`, and return their rows."""
        self._remove_documents(as_ids(old_rows))
        rows = []
        for document in new_documents:
            if not self._free_rows:
                self._free_rows.append(len(self.documents))
                self.documents.append(None)
            rows.append(self._free_rows.pop())
            self.documents[rows[-1]] = document
        for batch in self._generate_batches(rows):
            word_count = len(self.vocabulary.stems)
            self.document_frequencies = ensure_capacity(self.document_frequencies, word_count)
            words, _, _, lengths = count_words(batch.words, batch.ends)
            self._update_frequencies(batch.public_pages >= 0, words, lengths, 1)
        self._add_weights(rows, self.weights)
        return rows

    def compute_all_weights(self) -> TextWeights:
        """Return weights for `set_weights`. This changes nothing, so queries can continue."""
        weights = TextWeights()
        self._add_weights([row for row, document in enumerate(self.documents) if document], weights)
        return weights

    def set_weights(self, weights: TextWeights) -> None:
        self.weights, self.drift = weights, 0

    def vectorize_external_texts(self, texts: TransientTexts, stored_rows: Ids) -> DocumentRows:
        """Compute the weights of `texts` without keeping them or their new words.

        A title or body with no words is taken from that text's document in `stored_rows`, unless
        its row is -1.
        """
        vocabulary, known_count = self.vocabulary, len(self.vocabulary.stems)
        blocks = (map(vocabulary.stems.get, b.split(" "), repeat(-1)) for b in texts.stem_blocks)
        word_ids = np.concatenate([EMPTY_IDS, *(np.fromiter(block, np.int32) for block in blocks)])
        unknown = np.flatnonzero(word_ids < 0)
        word_ids[unknown] = known_count + np.arange(len(unknown))

        def get_stored_part(row: int, index: int) -> Ids:
            document = self.documents[stored_rows[row]] if stored_rows[row] >= 0 else None
            return _truncate_text(document.parts[index], texts.max_words) if document else EMPTY_IDS

        parts = [
            [
                word_ids[np.frombuffer(part.stem_indexes, np.int32)]
                if part.surface_forms
                else vocabulary.stem_tokens(get_stored_part(row, index))
                for index, part in enumerate(pair)
            ]
            for row, pair in enumerate(texts.parts)
        ]
        weights, rows = TextWeights(), np.arange(len(parts), dtype=np.int32)
        batch = DocumentBatch(
            rows,
            np.concatenate([part for pair in parts for part in pair]),
            as_ids(np.cumsum([len(title) + len(body) for title, body in parts])),
            as_ids([len(title) for title, _ in parts]),
            np.full(len(rows), -1, np.int32),
        )
        reserve_scratch(known_count + len(unknown))
        weights.add_documents(batch, self._get_statistics(known_count + len(unknown)))

        def get_form(row: int, word: int) -> str:
            index = 0 if word in parts[row][0] else 1
            position = int(np.argmax(parts[row][index] == word))
            if surface_forms := texts.parts[row][index].surface_forms:
                return surface_forms.split(" ", position + 1)[position]
            return vocabulary.surface_forms.names[int(get_stored_part(row, index)[position])]

        return DocumentRows(weights, rows, lambda row, words: [get_form(row, w) for w in words])

    def select_rows(self, rows: Ids) -> DocumentRows:
        return DocumentRows(self.weights, rows, self.get_surface_forms)

    def get_surface_forms(self, row: int, words: Ids) -> list[str]:
        document = self.documents[row]
        assert document is not None
        return self.vocabulary.get_first_forms(words, *document.parts)

    def _remove_documents(self, rows: Ids) -> None:
        if not len(rows):
            return
        weights = self.weights
        documents = [document for row in rows.tolist() if (document := self.documents[row])]
        is_public = np.array([document.is_public for document in documents])
        words = np.concatenate([weights.distinct_words[row] for row in rows.tolist()])
        self._update_frequencies(is_public, words, weights.distinct_words.lengths[rows], -1)
        public_rows, pages = rows[is_public], as_ids([d.page for d in documents])[is_public]
        words = np.concatenate([EMPTY_IDS, *(weights.vectors[row] for row in public_rows.tolist())])
        pages = np.repeat(pages, weights.vectors.lengths[public_rows])
        weights.inverted_index.remove_items(words, pages)
        for lists in weights.document_lists:
            lists.clear_rows(rows)
        for row in rows.tolist():
            self.documents[row] = None
            self._free_rows.append(row)

    def _update_frequencies(
        self, is_public: BoolArray, words: Ids, lengths: Int32Array, sign: int
    ) -> None:
        """Count some documents in or out. Document `i` has `lengths[i]` distinct `words`."""
        public_words = words[np.repeat(is_public, lengths)]
        np.add.at(self.document_frequencies, public_words, np.int32(sign))
        self._public_word_count += sign * len(public_words)
        public_count = int(np.count_nonzero(is_public))
        self.page_count += sign * public_count
        self.drift += public_count

    def _generate_batches(self, rows: list[int]) -> Iterator[DocumentBatch]:
        for batch_rows in batched(rows, _BATCH_SIZE, strict=False):
            documents = [document for row in batch_rows if (document := self.documents[row])]
            tokens = np.concatenate([part for document in documents for part in document.parts])
            yield DocumentBatch(
                as_ids(batch_rows),
                self.vocabulary.stem_tokens(tokens),
                as_ids(np.cumsum([sum(map(len, document.parts)) for document in documents])),
                as_ids([len(document.parts[0]) for document in documents]),
                as_ids([document.page if document.is_public else -1 for document in documents]),
            )

    def _get_statistics(self, word_count: int) -> CorpusStatistics:
        return CorpusStatistics(
            self.page_count,
            ensure_capacity(self.document_frequencies, word_count),
            ensure_capacity(self.vocabulary.stems.hashes, word_count),
            self._key_sentence_count,
        )

    def _add_weights(self, rows: list[int], weights: TextWeights) -> None:
        word_count = len(self.vocabulary.stems)
        weights.inverted_index.reserve_rows(word_count)
        for batch in self._generate_batches(rows):
            weights.add_documents(batch, self._get_statistics(word_count))


def _truncate_text(tokens: Ids, max_words: int) -> Ids:
    """Return the first `max_words` words of `tokens`, with the last sentence closed."""
    if len(tokens) <= max_words or len(indexes := np.flatnonzero(tokens != END)) <= max_words:
        return tokens
    return as_ids(np.append(tokens[: indexes[max_words - 1] + 1], END))
