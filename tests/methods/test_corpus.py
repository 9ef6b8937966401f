"""A long text is compared by its most informative words, and is counted and removed whole."""

from itertools import product

from rensou.kernels.arrays import as_ids
from tests.reference.events import build_test_view, make_page_event

WORDS = ["".join(letters) for letters in product("bdgkmp", "aou", "bdgkmp", "aou")]
UNIQUE, SHARED, REPEATED = WORDS[:200], WORDS[200:260], WORDS[260:270]


def build_corpus_with_long_text():
    view = build_test_view(
        [
            make_page_event(
                "https://example.com/long", text=". ".join(UNIQUE + SHARED + REPEATED * 2)
            ),
            make_page_event("https://example.com/short", text=". ".join(SHARED)),
        ]
    )
    corpus = view.texts.corpus
    return corpus, int(corpus.weights.distinct_words.lengths.argmax())


def test_words_that_occur_once_in_the_corpus_are_dropped_first():
    corpus, long_row = build_corpus_with_long_text()
    assert (
        corpus.get_surface_forms(long_row, corpus.weights.vectors[long_row])
        == UNIQUE[:58] + SHARED + REPEATED
    )
    assert (
        corpus.get_surface_forms(long_row, corpus.weights.distinct_words[long_row])
        == UNIQUE + SHARED + REPEATED
    )
    assert round((corpus.weights.vectors.get_weights(long_row) ** 2).sum(), 5) == 1


def test_removing_a_long_text_leaves_no_count_or_posting():
    corpus, long_row = build_corpus_with_long_text()
    corpus.replace_documents([long_row], [])
    shared = as_ids([corpus.vocabulary.stems.find_id(word) for word in SHARED])
    for counts in (corpus.document_frequencies, corpus.weights.inverted_index.lengths):
        assert counts.sum() == len(SHARED) and counts[shared].all()
