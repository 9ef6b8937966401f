"""Converts an event's `words`, `text` or `html` to the words and the title that are stored."""

import logging
from typing import NamedTuple

from rensou.text.extract import extract_main_text
from rensou.text.sentences import MAX_SENTENCE_WORDS, MAX_WORD_LENGTH, MAX_WORDS, tokenize_sentences
from rensou.titles import normalize_title, remove_control_codes

logger = logging.getLogger(__name__)

NO_WORDS = "\n"
"""The value of `words` that removes the stored text. An empty or absent value keeps it."""


class Content(NamedTuple):
    words: str | None = None
    """A line for each sentence, or `NO_WORDS`. `None` if the input has no body text."""
    html_title: str | None = None


def tokenize_content(words: str | None, text: str | None, html: str | None) -> Content:
    """Tokenise the first of `words`, `text` and `html` that is not empty.

    Passing the result's `words` in again returns them unchanged. HTML that cannot be extracted
    gives no content.
    """
    if words:
        return Content(normalize_words(words) or NO_WORDS)
    title = None
    if html and not text:
        try:
            extracted = extract_main_text(html)
        except Exception as error:
            logger.warning("cannot extract the text of a page: %s", type(error).__name__)
            return Content()
        title, text = normalize_title(extracted.title) or None, extracted.text
    return Content((tokenize_text(text) or NO_WORDS) if text else None, title)


def tokenize_text(text: str) -> str:
    """Return the content words of `text`, with a line for each sentence."""
    return "\n".join(map(" ".join, tokenize_sentences(text)))


def normalize_words(words: str) -> str:
    """Apply the tokeniser's limits to text that is already tokenised, and remove control codes."""
    if not words.replace("\n", " ").isprintable():
        words = remove_control_codes(words)
    lines, remaining_word_count = [], MAX_WORDS
    for line in words.split("\n"):
        sentence = line.split()
        if len(line) > MAX_WORD_LENGTH and max(map(len, sentence), default=0) > MAX_WORD_LENGTH:
            sentence = [word for word in sentence if len(word) <= MAX_WORD_LENGTH]
        if sentence := sentence[: min(remaining_word_count, MAX_SENTENCE_WORDS)]:
            lines.append(" ".join(sentence))
            if not (remaining_word_count := remaining_word_count - len(sentence)):
                break
    return "\n".join(lines)
