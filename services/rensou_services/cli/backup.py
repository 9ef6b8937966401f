"""`rensou backup` and `rensou restore`."""

import gzip
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from rensou.backups import (
    DeadLettersFrame,
    Frame,
    Header,
    RecordsFrame,
    TombstonesFrame,
    Trailer,
    encode_frame,
    read_backup,
)
from rensou.client import Client
from rensou.errors import RensouError
from rensou.private_files import open_atomically
from rensou_services.cli.progress import create_progress

_REQUEST_BODY_BYTES = 2**20


def write_backup(
    file: Annotated[Path, typer.Argument(help="The output file. It is replaced atomically.")],
) -> None:
    """Save all stored state of a running server to one file, with mode 0600."""
    counts: Counter[str] = Counter()
    with Client() as client, create_progress() as progress:
        task = progress.add_task("Backing up", total=1)
        with (
            client.open_download("/v1/backup") as read,
            open_atomically(file) as output,
            gzip.GzipFile("", "wb", compresslevel=1, fileobj=output) as compressed,
        ):
            for frame in read_backup(read):
                compressed.write(encode_frame(frame))
                counts += _count_contents(frame)
                if isinstance(frame, RecordsFrame):
                    progress.update(task, completed=frame.progress)
    print(f"Saved {_describe_counts(counts)} in {file}")


def restore_backup(
    file: Annotated[Path, typer.Argument(help="A file written by `rensou backup`.")],
) -> None:
    """Load a backup into an empty server. If it is interrupted, run it again."""
    counts: Counter[str] = Counter()
    with Client() as client, create_progress() as progress:
        task = progress.add_task("Checking", total=file.stat().st_size)

        def report_position(position: int) -> None:
            progress.update(task, completed=position)

        for frame in _read_file(file, report_position):
            counts += _count_contents(frame)
        progress.reset(task, description="Restoring")
        backup_id, body = "", b""
        for frame in _read_file(file, report_position):
            if isinstance(frame, Header):
                backup_id = frame.id
            elif isinstance(frame, Trailer) or len(body) >= _REQUEST_BODY_BYTES:
                client.upload_bytes("/v1/restore", body, id=backup_id)
                body = b""
            body += encode_frame(frame)
        progress.reset(task, description="Waiting until the data is visible", start=False)
        client.settle()
        client.upload_bytes("/v1/restore", body, id=backup_id)
    print(f"Restored {_describe_counts(counts)} from {file}")


def _read_file(path: Path, report_position: Callable[[int], None]) -> Iterator[Frame]:
    with path.open("rb") as compressed_file, gzip.GzipFile(fileobj=compressed_file) as file:
        try:
            for frame in read_backup(file.read):
                report_position(compressed_file.tell())
                yield frame
        except EOFError:
            raise RensouError(f"{path}: the backup is truncated") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise RensouError(
                f"{path}: corrupt, or not a file of `rensou backup` ({error}); "
                "`rensou replay` reads exports"
            ) from None
        except RensouError as error:
            raise RensouError(f"{path}: {error}") from None


def _count_contents(frame: Frame) -> Counter[str]:
    match frame:
        case RecordsFrame():
            return Counter(records=len(frame.values))
        case TombstonesFrame():
            return Counter(tombstones=len(frame.by_hash))
        case DeadLettersFrame():
            return Counter(letters=len(frame.letters))
    return Counter()


def _describe_counts(counts: Counter[str]) -> str:
    return (
        f"{counts['records']:,} records, {counts['tombstones']:,} tombstones "
        f"and {counts['letters']:,} dead letters"
    )
