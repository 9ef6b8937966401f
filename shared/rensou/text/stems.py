"""Stemming, so that `clusters` and `clustering` compare as equal."""

import threading

import Stemmer

# A Snowball stemmer stores the current word as internal state, so it is not thread-safe.
_LOCK = threading.Lock()
_ENGLISH_STEMMER = Stemmer.Stemmer("english", 0)


def stem_word(word: str) -> str:
    """Return the Snowball English stem of an ASCII `word`, or any other `word` unchanged."""
    if not word.isascii():
        return word
    with _LOCK:
        return str(_ENGLISH_STEMMER.stemWord(word))
