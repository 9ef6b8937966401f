"""Validation and normalisation of user names and tags."""

import unicodedata
from functools import lru_cache

from rensou.errors import InvalidError

MAX_NAME_LENGTH = 256
MAX_STORED_TAG_LENGTH = 18 * MAX_NAME_LENGTH
"""Format 1 applied the limit before NFKC, which expands one character to as many as 18."""


def parse_user(user: str | int) -> str:
    """Validate `user` and return it as a string. Names are case-sensitive and not normalised."""
    name = str(user)
    if not name or name.isspace():
        raise InvalidError("user: must not be empty")
    if len(name) > MAX_NAME_LENGTH:
        raise InvalidError(f"user: longer than {MAX_NAME_LENGTH} characters")
    return name


@lru_cache(maxsize=2**16)
def parse_tag(tag: str | int, field: str = "tags", max_length: int = MAX_NAME_LENGTH) -> str:
    """Normalise the case, width and whitespace of `tag`, keeping accents. May return `""`.

    `max_length` applies both before and after normalisation.
    """
    name = str(tag)
    if len(name) <= max_length:
        folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
        name = " ".join(folded.split())
    if len(name) > max_length:
        raise InvalidError(f"{field}: a tag is longer than {max_length} characters once normalised")
    return name


def is_private_tag(tag: str) -> bool:
    return tag.startswith(".")
