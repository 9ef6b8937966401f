"""Reads the SQLite history of Chrome, Firefox or Safari.

The files are named `History`, `places.sqlite` and `History.db`, respectively.
"""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from pathlib import Path

from rensou.errors import InvalidError, TooLargeError, UnavailableError
from rensou.importers.base import Format, Row
from rensou.importers.source import MAX_RECORD_LENGTH, Source

# Each query is keyed by the tables it reads, and returns one row per visit: URL, title, Unix time,
# and the reason to skip the visit, if any.
_VISIT_QUERIES = {
    # The low byte of `transition` is 3 or 4 in a frame; 0x20000000 ends a chain of redirects.
    ("urls", "visits"): """
        SELECT u.url, u.title, v.visit_time / 1e6 - 11644473600,
            CASE WHEN v.transition & 255 IN (3, 4) THEN 'frame or download'
                 WHEN NOT v.transition & 0x20000000 THEN 'redirect hop' END
        FROM visits v JOIN urls u ON u.id = v.url""",
    # Types 5 and 6 are redirect targets; 4 and 8 are frames, and 7 is a download.
    ("moz_places", "moz_historyvisits"): """
        SELECT p.url, p.title, v.visit_date / 1e6,
            CASE WHEN v.visit_type IN (4, 7, 8) THEN 'frame or download'
                 WHEN p.hidden OR v.id IN (
                     SELECT from_visit FROM moz_historyvisits WHERE visit_type IN (5, 6)
                 ) THEN 'redirect hop' END
        FROM moz_historyvisits v JOIN moz_places p ON p.id = v.place_id""",
    # Safari counts seconds from 2001.
    ("history_items", "history_visits"): """
        SELECT i.url, v.title, v.visit_time + 978307200,
            CASE WHEN v.redirect_destination IS NOT NULL THEN 'redirect hop'
                 WHEN NOT v.load_successful THEN 'page that failed to load' END
        FROM history_visits v JOIN history_items i ON i.id = v.history_item""",
}
_MAX_MILLION_STEPS = 500


def _read_rows(source: Source) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as directory:
        copy_path = Path(directory, "history")
        _copy_database(source.path.resolve(), copy_path)
        try:
            with closing(sqlite3.connect(copy_path)) as database:
                yield from _read_visits(database, source)
        except sqlite3.DataError:
            raise TooLargeError(
                f"a record is longer than {MAX_RECORD_LENGTH:,} characters"
            ) from None
        except (sqlite3.Error, UnicodeError) as error:
            raise InvalidError(f"the database is corrupt or truncated: {error}") from None


def _copy_database(path: Path, copy_path: Path) -> None:
    """Copy the database at `path`, with its journal files, to `copy_path`.

    A running browser locks its database, and keeps the latest visits in the write-ahead log.
    """
    targets = {
        Path(f"{path}{suffix}"): Path(f"{copy_path}{suffix}") for suffix in ("", "-wal", "-journal")
    }

    def stat_files() -> dict[Path, tuple[int, int]]:
        return {p: (p.stat().st_mtime_ns, p.stat().st_size) for p in targets if p.exists()}

    for _ in range(5):
        try:
            initial_stats = stat_files()
            for source_path, target in targets.items():
                target.unlink(missing_ok=True)
                if source_path in initial_stats:
                    shutil.copyfile(source_path, target)
            if stat_files() == initial_stats:
                return
        except FileNotFoundError:
            continue
    raise UnavailableError("the database changed during every copy: close the browser and retry")


def _read_visits(database: sqlite3.Connection, source: Source) -> Iterator[Row]:
    steps = count()
    database.set_progress_handler(lambda: next(steps) > _MAX_MILLION_STEPS, 1_000_000)
    database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_RECORD_LENGTH)
    database.text_factory = lambda data: data.decode(errors="replace")
    database.execute("PRAGMA trusted_schema = OFF")
    table_rows = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    tables = {name for (name,) in table_rows}
    query = next(
        (
            sql
            for required_tables, sql in _VISIT_QUERIES.items()
            if tables.issuperset(required_tables)
        ),
        None,
    )
    if query is None:
        raise InvalidError("this database is not the history of Chrome, Firefox or Safari")
    interned_strings: dict[object, str] = {None: ""}
    for url, title, time, skip_reason in database.execute(query):
        if skip_reason:
            source.skipped[skip_reason] += 1
        else:
            # Visits to one page share its strings.
            url, title = (
                interned_strings.setdefault(url, str(url)),
                interned_strings.setdefault(title, str(title)),
            )
            yield Row(url=url, type="view", title=title, time=time or "")


FORMAT = Format(
    "browser history",
    lambda source: source.prefix_bytes.startswith(b"SQLite format 3\0"),
    _read_rows,
)
