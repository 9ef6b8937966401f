"""The nesting limit of JSON input. The decoder's own limit depends on the size of the C stack."""

import re
from functools import reduce

from rensou.errors import InvalidError

MAX_JSON_DEPTH = 200

_OTHER_BYTES = bytes(set(range(256)) - set(b'"[]{}'))
_BRACES_TO_BRACKETS = bytes.maketrans(b"{}", b"[]")
_STRING = re.compile(rb'"[^"]*"?')
# Any sequence of arrays within the limit. The last ones may be unclosed, as in truncated input.
_WITHIN_LIMIT = re.compile(
    reduce(lambda inner, _: rb"(?:\[" + inner + rb"(?:\]|\Z))*+", range(MAX_JSON_DEPTH), b"")
)


def check_json_depth(data: bytes, field: str) -> None:
    """Raise `InvalidError`, naming `field`, if `data` nests deeper than `MAX_JSON_DEPTH`."""
    if data.count(b"[") + data.count(b"{") <= MAX_JSON_DEPTH:
        return
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = unescaped.translate(_BRACES_TO_BRACKETS, _OTHER_BYTES).replace(b'""', b"")
    brackets = _STRING.sub(b"", structure)
    match = _WITHIN_LIMIT.match(brackets)
    if match and brackets.startswith(b"[", match.end()):
        raise InvalidError(
            f"{field}: the JSON is nested too deeply; the limit is {MAX_JSON_DEPTH} levels"
        )
