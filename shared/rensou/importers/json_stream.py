"""A streaming JSON reader that enforces the limits in `rensou.importers.source`."""

import re
from collections import Counter
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import ijson

from rensou.errors import InvalidError, TooLargeError
from rensou.importers.source import (
    MAX_NESTING_DEPTH,
    MAX_ROWS,
    Source,
    build_truncation_error,
    check_depth,
)

_MAX_VALUES = 4 * MAX_ROWS
# Captures the description in a parser message, without the excerpt of the file that follows it.
_PARSER_MESSAGE = re.compile(r"\A.*?error: ([\w ,'()-]+).*", re.DOTALL)


def has_key(source: Source, pattern: str) -> bool:
    """Return whether `source` starts as JSON and its head has a key that matches `pattern`."""
    key_match = re.search(rf'"(?:{pattern})"\s*:', source.head, re.IGNORECASE)
    return bool(key_match and re.match(r'[\[\s]*\{\s*"', source.head))


def format_scalar(value: object) -> str:
    """Return a JSON scalar as a string, or the empty string for any other `value`."""
    return str(value) if isinstance(value, str | int | float) else ""


def read_records(source: Source, *keys: str) -> Iterator[dict[str, Any]]:
    """Yield the objects in the top-level array, or in the top-level object's arrays under `keys`.

    If `keys` is empty and the top-level value is an object, yield that object.
    """
    stack: list[Any] = []
    interned_keys: dict[str, str] = {}
    key, record_depth, value_count = "", 0, 0
    for event, value in _parse_events(source):
        if event == "map_key":
            key = interned_keys.setdefault(value, value)
            continue
        if event == "end_map" or event == "end_array":
            value, key = stack.pop(), ""
            if len(stack) < record_depth:
                record_depth = 0
                continue
            if event == "end_map":
                source.end_record()
            if len(stack) == record_depth and (record_depth or not keys):
                value_count = 0
                interned_keys.clear()
                if event == "end_map":
                    yield value
                else:
                    source.skipped["not a JSON object"] += 1
            continue
        if (value_count := value_count + 1) > _MAX_VALUES:
            raise TooLargeError(f"the JSON contains more than {_MAX_VALUES:,} values")
        is_container = event == "start_map" or event == "start_array"
        if is_container:
            value = {} if event == "start_map" else []
        if len(stack) > record_depth:
            if isinstance(parent := stack[-1], dict):
                parent[key] = value
            else:
                parent.append(value)
        elif not is_container:
            source.skipped["not a JSON object"] += 1
        if is_container:
            if event == "start_array" and not record_depth:
                is_record_array = not stack or (len(stack) == 1 and key in keys)
                record_depth = len(stack) + 1 if is_record_array else 0
            stack.append(value)
            check_depth(len(stack), MAX_NESTING_DEPTH, "JSON values")


def _parse_events(source: Source) -> Iterator[tuple[str, Any]]:
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, use_float=True)
    # ijson raises one exception type for all syntax errors, so they are classified by position.
    event_counts: Counter[str] = Counter()
    is_at_end = False
    try:
        for chunk in source.read_chunks():
            parser.send(chunk.encode())
            event_counts.update(map(itemgetter(0), events))
            yield from events
            events.clear()
        is_at_end = True
        parser.close()
    except UnicodeError:
        raise InvalidError("the JSON is malformed: a string is not valid Unicode") from None
    except ijson.JSONError as error:
        event_counts.update(map(itemgetter(0), events))
        start_count = event_counts["start_map"] + event_counts["start_array"]
        if 0 < start_count == event_counts["end_map"] + event_counts["end_array"]:
            reason = "data follows its end; send JSON Lines of events with `rensou replay`"
        elif is_at_end:
            raise build_truncation_error("inside the JSON") from None
        else:
            reason = _PARSER_MESSAGE.sub(r"\1", str(error))
        raise InvalidError(f"the JSON is malformed: {reason}") from None
    yield from events
