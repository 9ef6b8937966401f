"""Chinese, Thai and other scripts without spaces, whose tokens are character bigrams."""

from rensou.text.languages.base import Language

UNSPACED = Language(
    script=r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
)
