"""Detects that the directory of the private Redis's append-only files was moved or deleted.

Redis keeps writing to open files that were deleted or moved, and reports no error.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

URL_PARAMETER = "data_marker"


@dataclass(frozen=True)
class DataMarker:
    """A file in the data directory. `serve` keeps it open, so that its inode is not reused."""

    inode: int
    path: Path

    @classmethod
    def from_descriptor(cls, descriptor: int, path: Path) -> Self:
        return cls(os.fstat(descriptor).st_ino, path)

    @classmethod
    def decode(cls, text: str) -> Self:
        inode, _, path = text.partition(":")
        return cls(int(inode), Path(path))

    def encode(self) -> str:
        return f"{self.inode}:{self.path}"

    def find_problem(self) -> str | None:
        """Return an error message unless `path` still names the same file."""
        with suppress(OSError):
            if self.path.stat().st_ino == self.inode:
                return None
        return "the data directory was deleted, moved or replaced: move it back, or restart serve"
