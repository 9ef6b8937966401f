"""Removes a torn tail from the private Redis's append-only file, and keeps a copy of the original.

`valkey-check-aof --fix` is not used, because it truncates at the first error wherever that is.
"""

import logging
import mmap
import os
import re
import shutil
from datetime import UTC, datetime
from pathlib import Path

from rensou.errors import RensouError

logger = logging.getLogger(__name__)

DIRECTORY_NAME = "appendonlydir"
MAX_DAMAGED_COPIES = 3

_MANIFEST_ENTRY = re.compile(rb"^file ([\w.-]+) seq \d+ type i\b", re.MULTILINE)
_ARRAY_HEADER = re.compile(rb"\*([1-9]\d{0,9})\r\n")
_STRING_HEADER = re.compile(rb"\$(\d{1,10})\r\n")
_COMMAND_START = re.compile(rb"\*[1-9]\d{0,9}\r\n\$\d\d?\r\n([A-Za-z]+)\r\n")


def has_unterminated_tail(redis_directory: Path) -> bool:
    """Return whether the active file does not end in CRLF, without scanning it.

    Redis misses this case: it loads a final argument that ends in zero bytes without an error.
    """
    if not (path := _find_active_file(redis_directory)):
        return False
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 2, 0))
        return file.read() != b"\r\n"


def repair_torn_tail(redis_directory: Path) -> bool:
    """Truncate a torn tail, and return whether there was one. Redis must not be running.

    Raises `RensouError`, and changes nothing, if any command follows the corrupt bytes.
    """
    if not (path := _find_active_file(redis_directory)):
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        valid_size, error_offset = _scan_commands(content)
        removed_size = len(content) - valid_size
        if _COMMAND_START.search(content, error_offset + 1):
            raise RensouError(
                f"{path} is damaged at byte {error_offset}, and later writes follow: restore a "
                f"backup, or copy the file and truncate it to {valid_size} bytes, which loses them"
            )
    if not removed_size:
        return False
    copy = _save_damaged_copy(path, redis_directory)
    with path.open("r+b") as writable_file:
        writable_file.truncate(valid_size)
        os.fsync(writable_file.fileno())
    for old_copy in list_damaged_copies(redis_directory)[:-MAX_DAMAGED_COPIES]:
        old_copy.unlink()
    logger.warning(
        "removed a torn tail of %d bytes from Redis's append-only file; the damaged file is %s",
        removed_size,
        copy,
    )
    return True


def list_damaged_copies(redis_directory: Path) -> list[Path]:
    """Return the files that `repair_torn_tail` has saved, oldest first."""
    return sorted(redis_directory.glob("damaged-*.aof"))


def _find_active_file(redis_directory: Path) -> Path | None:
    """Return the file that Redis appends to, unless it is missing or empty."""
    directory = redis_directory / DIRECTORY_NAME
    try:
        names = _MANIFEST_ENTRY.findall((directory / "appendonly.aof.manifest").read_bytes())
        path = directory / names[-1].decode() if names else None
        return path if path and path.stat().st_size else None
    except FileNotFoundError:
        return None


def _scan_commands(content: mmap.mmap) -> tuple[int, int]:
    """Return the offsets after the last complete transaction and the last complete command."""
    valid_size = offset = 0
    in_transaction = False
    while (start := _COMMAND_START.match(content, offset)) and (
        end := _find_command_end(content, offset)
    ):
        name, offset = start[1].upper(), end
        in_transaction = name == b"MULTI" or (in_transaction and name != b"EXEC")
        if not in_transaction:
            valid_size = offset
    return valid_size, offset


def _find_command_end(content: mmap.mmap, offset: int) -> int | None:
    if not (array := _ARRAY_HEADER.match(content, offset)):
        return None
    offset = array.end()
    for _ in range(int(array[1])):
        if not (string := _STRING_HEADER.match(content, offset)):
            return None
        offset = string.end() + int(string[1]) + 2
        if content[offset - 2 : offset] != b"\r\n":
            return None
    return offset


def _save_damaged_copy(path: Path, redis_directory: Path) -> Path:
    copy = redis_directory / f"damaged-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}.aof"
    copy.touch(0o600, exist_ok=False)
    try:
        with path.open("rb") as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
            target.flush()
            os.fsync(target.fileno())
    except OSError as error:
        copy.unlink()
        raise OSError(error.errno, error.strerror, str(copy)) from error
    return copy
