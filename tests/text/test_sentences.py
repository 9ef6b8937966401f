import subprocess
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from rensou.text.languages.english import ENGLISH
from rensou.text.sentences import tokenize_sentences
from rensou.text.stems import stem_word


def tokenize_words(text):
    return [word for sentence in tokenize_sentences(text) for word in sentence]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The cats sleep. Dogs bark!\nBirds", [["cats", "sleep"], ["dogs", "bark"], ["birds"]]),
        ("Dr. J. Watt paid 3.50 in 1769.", [["dr", "watt", "paid"]]),
        ("C++, C# and F# aren’t Kafka's", [["c++", "c#", "f#", "kafka"]]),
        ("ＵＴＦ８ Straße cafe\u0301 hy\xadphen", [["utf8", "strasse", "café", "hyphen"]]),
        ("Read https://example.com/a?b=c today", [["read", "today"]]),
        ("It is 42. ... !?\n\n", []),
        ("ＫａｆｋａとC++で分散する。猫が走った", [["kafka", "c++", "分散"], ["猫"]]),
        ("引っ越しの後はうどんとﾊﾟﾝ", [["引っ越し", "うどん", "パン"]]),
        ("机器学习", [["机器", "器学", "学习"]]),
        ("勇气从何而来", [["勇气", "气从", "从何", "何而", "而来"]]),
        ("一年以上参加", [["参加"]]),
        ("ง่าย Python", [["ง่า", "าย", "python"]]),
        ("हिन्दी भाषा। Привет, мир", [["हिन्दी", "भाषा"], ["привет", "мир"]]),
    ],
)
def test_text_is_split_into_sentences_of_content_words(text, expected):
    assert tokenize_sentences(text) == expected


def test_kanji_only_title_is_segmented_like_running_text():
    assert tokenize_words("機械学習入門") == ["機械", "学習", "入門"]
    assert tokenize_words("これは機械学習の入門です。") == ["機械", "学習", "入門"]


def test_length_limits_are_applied():
    assert [len(s) for s in tokenize_sentences("word " * 50)] == [16, 17, 17]
    assert tokenize_words(f"{'x' * 40} {'y' * 41}") == ["x" * 40]
    assert tokenize_words(" ".join(f"w{i}" for i in range(9000))) == [f"w{i}" for i in range(2000)]
    assert tokenize_words("の" * 1_000_000 + "猫") == []


def test_japanese_over_sudachi_input_limit_is_tokenized():
    assert tokenize_words("猫が走ったり寝たりしていたのだが" * 1500) == ["猫"] * 1500


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text() | st.text("aZ9+#'. \n\u0301\u3099\ud800ｶﾞかの猫机ー々ง่ﷺİ℃™¨"))
def test_any_text_gives_well_formed_words(text):
    for sentence in tokenize_sentences(text):
        assert 0 < len(sentence) <= 24
        for word in sentence:
            assert word.split() == [word] and len(word) <= 40 and not word.isdigit()
            assert word == unicodedata.normalize("NFKC", word.casefold())


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("abT19 ,.-_'\néÉ\u0301Ｂß"))
def test_latin_words_match_reference_with_and_without_japanese(text):
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    reference_words = regex.findall(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*", folded)
    expected = [
        word for word in reference_words if word not in ENGLISH.stop_words and not word.isdigit()
    ]
    assert tokenize_words(text) == expected
    assert tokenize_words(f"猫の{text}と犬") == ["猫", *expected, "犬"]


def test_english_does_not_import_sudachi_or_trafilatura():
    program = (
        "import sys, rensou.text.extract, rensou.text.sentences as s;"
        "s.tokenize_sentences('A café.');"
        "sys.exit(bool({'sudachipy', 'trafilatura'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_tokenizer_and_stemmer_are_thread_safe():
    texts = [f"{chr(0x30A2 + i % 80)}{chr(0x30A2 + i // 80)}ランドの地図" for i in range(800)]
    with ThreadPoolExecutor(4) as pool:
        assert all(tokens[-1] == "地図" for tokens in pool.map(tokenize_words, texts))
        stems = list(pool.map(stem_word, ["clustering", "c++", "cafés", "分散"] * 200))
    assert stems == ["cluster", "c++", "cafés", "分散"] * 200
