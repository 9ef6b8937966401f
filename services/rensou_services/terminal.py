"""Terminal output for the commands. Control characters in users' text are replaced."""

import re
import sys
from collections.abc import Iterable

import msgspec

from rensou.responses import Recommendation

_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def replace_control_characters(text: str) -> str:
    """Replace control and bidirectional formatting characters in `text` with U+FFFD."""
    return _CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", text)


def print_to_stderr(message: str) -> None:
    """Print a status or error `message`, keeping standard output for the command's result."""
    print(replace_control_characters(message), file=sys.stderr, flush=True)


def describe_forgotten_users(users: list[str]) -> str:
    """Return a clause such as `'aoi' was forgotten`, naming at most five `users`."""
    suffix = f" and {len(users) - 5:,} more" if len(users) > 5 else ""
    names = ", ".join(map(repr, users[:5])) + suffix
    return f"{names} {'was' if len(users) == 1 else 'were'} forgotten"


def print_json(value: object) -> None:
    """Print `value` as JSON in UTF-8, regardless of the terminal's encoding."""
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def print_row(columns: Iterable[str | None]) -> None:
    print("\t".join(replace_control_characters(column or "-") for column in columns))


def print_recommendations(items: list[Recommendation]) -> None:
    for rank, item in enumerate(items, 1):
        lines = [item.title, item.url] if item.title else [item.url]
        lines += [f"· {reason}" for reason in item.reasons]
        print(f"{rank:2}. " + "\n    ".join(map(replace_control_characters, lines)))
