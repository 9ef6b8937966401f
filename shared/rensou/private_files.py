"""Atomic replacement of files that only their owner can read."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from rensou.errors import InvalidError


@contextmanager
def open_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a file of mode 0600 that replaces `path`, durably, if the block does not raise."""
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise InvalidError(f"{path}: not a regular file, so it cannot be replaced atomically")
    if not path.parent.is_dir():
        raise InvalidError(f"{path.parent}: no such directory")
    descriptor, temporary_name = tempfile.mkstemp(".tmp", f".{path.name}.", path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(temporary_name).replace(path)
    finally:
        Path(temporary_name).unlink(missing_ok=True)
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)
