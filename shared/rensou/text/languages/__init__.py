"""The registry of languages that have stop words or their own word segmentation."""

from rensou.text.languages.english import ENGLISH
from rensou.text.languages.japanese import JAPANESE
from rensou.text.languages.unspaced import UNSPACED

LANGUAGES = (
    ENGLISH,
    JAPANESE,
    UNSPACED,  # Last, because it is the fallback for the scripts of the others.
)
