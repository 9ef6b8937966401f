"""A streaming XML reader that enforces the import limits and rejects entity declarations."""

import re
from collections.abc import Iterator
from xml.parsers import expat

from rensou.errors import InvalidError
from rensou.importers.source import MAX_NESTING_DEPTH, Source, build_truncation_error, check_depth

_PROLOG = re.compile(
    r"(?:\s+|<\?.*?\?>|<!--.*?-->|<![^>\[]*[>\[]|\]\s*>)*+<(?:\w+:)?(\w+)", re.DOTALL
)


def get_root_name(source: Source) -> str:
    """Return the name of the root element, in lower case and without a namespace prefix."""
    root_match = _PROLOG.match(source.head)
    return root_match[1].lower() if root_match else ""


def read_elements(source: Source) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield the name and the attributes of each element, with all names in lower case."""
    pending_elements: list[tuple[str, dict[str, str]]] = []
    depth = 0

    def handle_start_element(name: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        depth += 1
        check_depth(depth, MAX_NESTING_DEPTH, "XML elements")
        source.end_record()
        pending_elements.append(
            (name.lower(), {key.lower(): value for key, value in attributes.items()})
        )

    def handle_end_element(name: str) -> None:
        nonlocal depth
        depth -= 1

    def reject_declaration(*declaration: object) -> None:
        raise InvalidError("the XML declares entities or default values, which are not accepted")

    parser = expat.ParserCreate("utf-8")
    parser.StartElementHandler, parser.EndElementHandler = handle_start_element, handle_end_element
    parser.EntityDeclHandler = parser.AttlistDeclHandler = reject_declaration
    for index, chunk in enumerate(source.read_chunks()):
        try:
            parser.Parse(chunk if index else chunk.lstrip())
        except expat.ExpatError as error:
            raise InvalidError(f"the XML is malformed: {error}") from None
        yield from pending_elements
        pending_elements.clear()
    try:
        parser.Parse("", True)
    except expat.ExpatError:
        raise build_truncation_error("inside the XML") from None
    yield from pending_elements
