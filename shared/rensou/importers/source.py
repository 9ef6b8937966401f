"""A file that is being imported: its decoded text, its size limits and its skipped-row counts."""

import codecs
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from io import IncrementalNewlineDecoder
from pathlib import Path

import webencodings
from w3lib.encoding import html_body_declared_encoding

from rensou.errors import InvalidError, TooLargeError

MAX_FOLDER_DEPTH = 100
MAX_NESTING_DEPTH = 2 * MAX_FOLDER_DEPTH + 10
"""The maximum depth of JSON and XML, in which a folder can take two levels."""
MAX_RECORD_LENGTH = 4 * 2**20
"""The maximum number of characters in one row, element or object."""
MAX_ROWS = 2_000_000

_CHUNK_SIZE = 2**16


def build_truncation_error(location: str) -> InvalidError:
    return InvalidError(f"the file is truncated: it ends {location}")


def check_depth(depth: int, limit: int = MAX_FOLDER_DEPTH, subject: str = "folders") -> None:
    if depth > limit:
        raise TooLargeError(f"{subject} are nested more than {limit} levels deep")


@dataclass
class Source:
    """An input file. Its reader calls `end_record` to stay within `MAX_RECORD_LENGTH`."""

    path: Path
    encoding: str = ""
    """The label of the encoding, by default the one that HTML or XML declares, else UTF-8.

    A byte-order mark overrides it.
    """
    on_progress: Callable[[int], object] = lambda position: None
    """Called with the number of bytes read so far."""
    owner: str = ""
    """The account from which the file was exported, if the file specifies it."""
    skipped: Counter[str] = field(default_factory=Counter)
    warnings: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        with self.path.open("rb") as file:
            self.prefix_bytes = file.read(_CHUNK_SIZE)
        try:
            head, self._encoding = webencodings.decode(
                self.prefix_bytes, self.encoding or _get_declared_encoding(self.prefix_bytes)
            )
        except LookupError:
            label = repr(self.encoding) if self.encoding else "the declared encoding"
            raise InvalidError(f"encoding: {label} is not one that browsers support") from None
        self.head = head.lstrip()
        self._record_length = 0

    def read_chunks(self) -> Iterator[str]:
        """Yield the text in chunks that are not empty, with universal newlines."""
        for chunk in filter(None, self._decode_file()):
            self._extend_record(len(chunk))
            yield chunk

    def read_lines(self) -> Iterator[str]:
        """Yield each line of the text with its newline, which the last line may lack."""
        partial_line = ""
        for chunk in self._decode_file():
            *line_ends, remainder = chunk.split("\n")
            for line_end in line_ends:
                self._extend_record(len(line_end) + 1)
                yield f"{partial_line}{line_end}\n"
                partial_line = ""
            self._extend_record(len(remainder))
            partial_line += remainder
        if partial_line:
            yield partial_line

    def end_record(self) -> None:
        self._record_length = 0

    def _extend_record(self, character_count: int) -> None:
        self._record_length += character_count
        if self._record_length > MAX_RECORD_LENGTH:
            raise TooLargeError(f"a record is longer than {MAX_RECORD_LENGTH:,} characters")

    def _decode_file(self) -> Iterator[str]:
        byte_decoder = webencodings.IncrementalDecoder(self._encoding, "strict")
        decoder = IncrementalNewlineDecoder(byte_decoder, translate=True)  # type: ignore[arg-type]
        with self.path.open("rb") as file:
            try:
                while data := file.read(_CHUNK_SIZE):
                    self.on_progress(file.tell())
                    yield decoder.decode(data)
                yield decoder.decode(b"", final=True)
            except UnicodeError:
                if not data:
                    raise build_truncation_error("inside a character") from None
                raise InvalidError(
                    f"the text is not {self._encoding.name}: save it as UTF-8, or specify its "
                    "encoding, as in --encoding shift_jis"
                ) from None


def _get_declared_encoding(prefix_bytes: bytes) -> webencodings.Encoding:
    """Return the encoding that an HTML or XML file declares, or UTF-8 for any other file."""
    # The newline is for w3lib 2.6, which panics on input that ends in `<meta`.
    markup = prefix_bytes.lstrip() + b"\n"
    # A `<meta>` tag in a field of a CSV or JSON file is data, not a declaration.
    if markup.startswith(b"<") and (name := html_body_declared_encoding(markup)):
        return webencodings.Encoding(name, codecs.lookup(name))
    return webencodings.UTF8
