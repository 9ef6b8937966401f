"""Japanese, whose tokens are the nouns and adjectival nouns in Sudachi's small dictionary.

Sudachi receives short phrases, not sentences. Phrases repeat, so most results come from a cache,
and a word is segmented the same way in a title as in running text.
"""

import re
import threading
from functools import cache, lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING

from rensou.text.languages.base import Language

if TYPE_CHECKING:
    from sudachipy import PosMatcher, Tokenizer

# Kanji and katakana, including the inner okurigana of words like 引っ越し.
_STEM = "[^ぁ-ゟ]{1,40}(?:[っきしちびみりえけげせべめれ][^ぁ-ゟ]{1,40}){0,2}"
# Two hiragana are enough to distinguish a noun from the stem of a verb, and a particle needs none.
_ENDING = "(?:(?![がでとにのはへもやを])[ぁ-ゟ]{1,2})?"
_PHRASE = re.compile(f"(?=({_STEM}{_ENDING})){_STEM}|([ぁ-ゟ]{{3,40}})")
_KANA = re.compile("[ぁ-ゖァ-ヺ]")
_KANJI_RUN = re.compile("[\u3400-\u9fff]+")
# A fragment of a verb ending can be misclassified as a short noun.
_SHORT_HIRAGANA = re.compile("[ぁ-ゖー]{1,2}")

# A Sudachi tokenizer raises an error if two threads use it concurrently.
_LOCK = threading.Lock()

_STOP_WORDS = """
事 物 為 時 方 他 中 等 際 上 下 前 後 間 内 的 様 所 訳 筈 今 年 月 日 分 秒 円 人 つ
場合 今回 以上 以下 自分 ところ つもり あたり ばかり みんな たくさん ほとんど すべて
そんな こんな あんな どんな それぞれ いかが となり はじめ ちなみ あまり そもそも いろいろ かなり
しよう きたい いよう とおり 気 度 回 第 同じ 多く
"""


def _is_japanese(passage: str) -> bool:
    """Return whether `passage` has at least as many kana as out-of-vocabulary kanji words.

    Chinese has no kana, and has many words that a Japanese dictionary lacks.
    """
    sample = passage[:500]
    kana_count, kanji_runs = len(_KANA.findall(sample)), _KANJI_RUN.findall(sample)
    # Most Japanese prose has more kana than kanji, and needs no dictionary lookup.
    if kana_count >= sum(map(len, kanji_runs)):
        return True
    unknown_counts = accumulate(map(_count_unknown_words, kanji_runs))
    return all(unknown_count <= kana_count for unknown_count in unknown_counts)


def _count_unknown_words(kanji_run: str) -> int:
    with _LOCK:
        tokenizer, _ = _load_sudachi()
        # Sudachi also flags kanji numerals (数詞) as out of vocabulary.
        return sum(
            morpheme.is_oov() and morpheme.part_of_speech()[1] != "数詞"
            for morpheme in tokenizer.tokenize(kanji_run)
        )


def _split_words(run: str) -> list[str]:
    return [
        word for stem, kana in _PHRASE.findall(run) for word in _extract_content_words(stem or kana)
    ]


@lru_cache(maxsize=2**17)
def _extract_content_words(phrase: str) -> tuple[str, ...]:
    with _LOCK:
        tokenizer, is_content_word = _load_sudachi()
        morphemes = tokenizer.tokenize(phrase)
        words = [morpheme.surface() for morpheme in morphemes if is_content_word(morpheme)]
    return tuple([word for word in words if not _SHORT_HIRAGANA.fullmatch(word)])


@cache
def _load_sudachi() -> tuple[Tokenizer, PosMatcher]:
    """Return the tokenizer, and a matcher for the parts of speech of content words."""
    from sudachipy import Dictionary

    dictionary = Dictionary(dict="small")
    is_content_word = dictionary.pos_matcher(
        [("名詞", "普通名詞"), ("名詞", "固有名詞"), ("形状詞", "一般")]
    )
    return dictionary.tokenizer(fields={"pos"}), is_content_word


JAPANESE = Language(
    stop_words=frozenset(_STOP_WORDS.split()),
    script=r"\p{Han}\p{Hiragana}\p{Katakana}ー",
    matches=_is_japanese,
    split=_split_words,
)
