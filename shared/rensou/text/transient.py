"""Texts that are scored once and not stored, in a form that is cheap to unpickle and to intern."""

from array import array
from itertools import batched
from typing import NamedTuple

from rensou.text.sentences import tokenize_sentences
from rensou.text.stems import stem_word

_STEMS_PER_BLOCK = 2000


class TransientPart(NamedTuple):
    """A title or a body, in which a newline token ends each sentence."""

    surface_forms: str
    """The tokens, joined by spaces."""
    stem_indexes: array[int]
    """For each token, the index of its stem in `TransientTexts.stem_blocks`."""


class TransientTexts(NamedTuple):
    stem_blocks: list[str]
    """The distinct stems, joined by spaces in blocks, since one long split would hold the GIL."""
    parts: list[tuple[TransientPart, TransientPart]]
    """The title and the body of each text."""
    max_words: int
    """The maximum number of words in one body."""


def tokenize_transient(texts: list[tuple[str, str]], max_words: int) -> TransientTexts:
    """Tokenise and stem `(title, body)` pairs, reading up to `max_words` words of each part."""
    stem_indexes: dict[str, int] = {}
    stem_index_by_token: dict[str, int] = {}

    def tokenize_part(text: str) -> TransientPart:
        tokens = [
            word for sentence in tokenize_sentences(text, max_words) for word in (*sentence, "\n")
        ]
        for token in tokens:
            if token not in stem_index_by_token:
                stem_index_by_token[token] = stem_indexes.setdefault(
                    stem_word(token), len(stem_indexes)
                )
        return TransientPart(
            " ".join(tokens), array("i", [stem_index_by_token[token] for token in tokens])
        )

    parts = [(tokenize_part(title), tokenize_part(body)) for title, body in texts]
    blocks = [" ".join(block) for block in batched(stem_indexes, _STEMS_PER_BLOCK, strict=False)]
    return TransientTexts(blocks, parts, max_words)
