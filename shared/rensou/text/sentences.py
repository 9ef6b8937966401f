"""Tokenises text into sentences of content words, from which the word graphs are built."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache

import regex

from rensou.text.languages import LANGUAGES
from rensou.text.languages.base import Language

MAX_WORD_LENGTH = 40
MAX_SENTENCE_WORDS = 24
MAX_WORDS = 2000
MAX_CHARACTERS = 100_000
"""The maximum number of characters read, for a text that does not reach `MAX_WORDS` earlier."""

_STOP_WORDS = frozenset[str]().union(*(language.stop_words for language in LANGUAGES))
_UNSPACED_SCRIPTS = "".join(dict.fromkeys(language.script for language in LANGUAGES))

# Up to 4,000 characters, ending at a sentence boundary or else at whitespace, if possible.
_BLOCK = re.compile(r".{1,4000}\Z|.{1,4000}(?:[\n。]|\. )|.{1,4000}\s|.{1,4000}", re.DOTALL)
_INVISIBLE = re.compile("[\xad\u200c\u200d\u2060\ufe00-\ufe0f\U000e0100-\U000e01ef]")
_UNNORMALIZED_RUN = re.compile("([^\x00-\x7f、。「」ぁ-ゖァ-ー\u4e00-\u9fff]+)")
_URL = re.compile(r"https?://[!-~]+")
_SENTENCE_END = re.compile(
    r"[\n\r\u2028\u2029。!?؟۔।॥။។.]"
    # A full stop ends a sentence only before whitespace, and not after an initial or a title.
    r"(?:(?<!\.)|(?=[\"'”)\]]*\s)(?<!\b[a-z]\.)(?<!\b(?:mr|ms|dr|st|vs)\.)(?<!\b(?:mrs|fig)\.))"
)
_LETTER = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED_SCRIPTS}]]"
_LETTER_OR_MARK = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED_SCRIPTS}]]"
_SUFFIX = r"(?:\+\+|(?<![a-z0-9]{2})#(?![a-z0-9]))?"
_ASCII_SEPARATOR_TABLE = bytes(byte if chr(byte).isalnum() else 32 for byte in range(256))
_WORD = regex.compile(rf"(?V1)({_LETTER}{_LETTER_OR_MARK}*{_SUFFIX})")
_ANY_UNSPACED = regex.compile(f"[{_UNSPACED_SCRIPTS}]")


def tokenize_sentences(text: str, max_words: int = MAX_WORDS) -> list[list[str]]:
    """Return the content words of each sentence of `text`: NFKC, case-folded and not stemmed.

    Stop words, bare numbers, URLs, punctuation and words longer than `MAX_WORD_LENGTH` are dropped.
    A newline ends a sentence. No sentence is empty, and a long one is split into equal parts.
    Tokenisation stops after `max_words` words.
    """
    result: list[list[str]] = []
    remaining_word_count = max_words
    for words in _generate_sentences(text):
        words = words[:remaining_word_count]
        remaining_word_count -= len(words)
        if len(words) > MAX_SENTENCE_WORDS:
            word_count, part_count = len(words), -(-len(words) // MAX_SENTENCE_WORDS)
            result += (
                words[word_count * i // part_count : word_count * (i + 1) // part_count]
                for i in range(part_count)
            )
        elif words:
            result.append(words)
        if not remaining_word_count:
            break
    return result


def _generate_sentences(text: str) -> Iterator[list[str]]:
    for match in _BLOCK.finditer(text, 0, MAX_CHARACTERS):
        block = _URL.sub(" ", _normalize_text(match[0]))
        languages = _detect_unspaced_languages(block)
        for sentence in _SENTENCE_END.split(block):
            if sentence.isascii() and "++" not in sentence and "#" not in sentence:
                # Equivalent to `_WORD.findall`, and several times faster.
                words = sentence.encode().translate(_ASCII_SEPARATOR_TABLE).decode().split()
            elif languages:
                words = _split_mixed_scripts(sentence, languages)
            else:
                words = _WORD.findall(sentence)
            yield [
                word
                for word in words
                if word not in _STOP_WORDS and not word.isdigit() and len(word) <= MAX_WORD_LENGTH
            ]


def _normalize_text(text: str) -> str:
    """Return `text` in NFKC and case-folded.

    NFKC is slow, so it is applied only to runs that may need it, each with the preceding character,
    with which the run may combine.
    """
    if text.isascii():
        return text.lower()
    parts = _UNNORMALIZED_RUN.split(text.replace("’", "'").replace("”", '"').replace("“", '"'))
    for i in range(1, len(parts), 2):
        parts[i - 1], parts[i] = (
            parts[i - 1][:-1],
            _apply_nfkc_casefold(parts[i - 1][-1:] + parts[i]),
        )
    return "".join(parts).lower()


def _apply_nfkc_casefold(text: str) -> str:
    folded = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).casefold()
    return unicodedata.normalize("NFKC", folded)


def _detect_unspaced_languages(block: str) -> tuple[Language, ...]:
    first_match = None if block.isascii() else _ANY_UNSPACED.search(block)
    if first_match is None:
        return ()
    return tuple(
        language
        for language in LANGUAGES
        if language.script and language.matches(block[first_match.start() :])
    )


def _split_mixed_scripts(sentence: str, languages: tuple[Language, ...]) -> list[str]:
    words: list[str] = []
    for word, *runs in _compile_token_pattern(languages).findall(sentence):
        if word:
            words.append(word)
        for language, run in zip(languages, runs, strict=True):
            if run:
                words += language.split(run)
    return words


@cache
def _compile_token_pattern(languages: tuple[Language, ...]) -> regex.Pattern[str]:
    """Return a pattern with a group for a space-delimited word, then one per language's script."""
    runs = (
        rf"([[{language.script}]&&\p{{L}}][[{language.script}]&&[\p{{L}}\p{{M}}]]*)"
        for language in languages
    )
    return regex.compile("|".join((_WORD.pattern, *runs)))
