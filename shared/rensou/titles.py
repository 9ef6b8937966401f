"""Normalisation of titles from any source: an event, a file or HTML."""

import re

MAX_TITLE_LENGTH = 1000

# ECMA-48 control sequences and operating system commands, then any other control character that
# is not white space, and the overrides that reverse the displayed order of text.
_CONTROL_CODES = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)"
    r"|[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\u202d\u202e]"
)


def remove_control_codes(text: str) -> str:
    """Return `text` without NUL, terminal escape sequences or other control characters."""
    return text if text.isprintable() else _CONTROL_CODES.sub("", text)


def normalize_title(title: str) -> str:
    """Remove control codes, collapse whitespace, and truncate `title` to `MAX_TITLE_LENGTH`."""
    words = remove_control_codes(title[: 10 * MAX_TITLE_LENGTH]).split()
    return " ".join(words)[:MAX_TITLE_LENGTH].rstrip()
