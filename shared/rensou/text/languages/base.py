"""The interface between a language and the tokeniser."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import regex

_GRAPHEME = regex.compile(r"\X")


def split_bigrams(run: str) -> list[str]:
    """Return each pair of adjacent graphemes in `run`, or its only grapheme."""
    graphemes = _GRAPHEME.findall(run)
    return [a + b for a, b in pairwise(graphemes)] or graphemes


@dataclass(frozen=True, kw_only=True)
class Language:
    """The tokenisation rules of a language. One written with spaces needs only `stop_words`."""

    stop_words: frozenset[str] = frozenset()
    """Case-folded. They are dropped from every text, since texts mix languages."""
    script: str = ""
    """The body of a `regex` character class: the letters that are written without spaces."""
    matches: Callable[[str], bool] = lambda passage: True
    """Returns whether a passage is in this language, not in a later one with the same script."""
    split: Callable[[str], Sequence[str]] = split_bigrams
    """Returns the words in a run of `script`. Import any slow-loading library inside it."""
