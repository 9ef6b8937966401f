"""Converts files to events.

Every file is read completely first, so a malformed one imports nothing.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from rensou.errors import InvalidError, RensouError, TooLargeError
from rensou.events.wire import MAX_TAGS, MAX_TEXT_LENGTH
from rensou.formats import FORMAT
from rensou.importers import exports
from rensou.importers.base import Row
from rensou.importers.dates import detect_date_order
from rensou.importers.formats import detect_format
from rensou.importers.rows import USERLESS_TYPES, merge_rows, resolve_time, validate_row
from rensou.importers.source import MAX_ROWS, Source
from rensou.importers.summary import Summary
from rensou.importers.tags import build_tags, detect_tag_separator
from rensou.names import parse_user
from rensou.times import UNDATED, DateOrder
from rensou.titles import normalize_title

_ERASED_REASON = "from before its user was forgotten"


def _is_erased(event: Mapping[str, Any], erasure_times: Mapping[str, float]) -> bool:
    return bool(event["time"] <= erasure_times.get(event.get("user", ""), -1))


@dataclass(kw_only=True)
class ImportPlan:
    user: str = ""
    """The user of rows that specify none."""
    public: bool = False
    """Whether bookmarks with no privacy flag are public."""
    encoding: str = ""
    date_order: DateOrder | None = None
    users: set[str] = field(default_factory=set, init=False)

    def __post_init__(self) -> None:
        if self.user:
            parse_user(self.user)
        self._rows: dict[tuple[str, str, int], Row] = {}
        self._exported_events: list[dict[str, Any]] = []
        self._formats: list[str] = []
        self._skipped: Counter[str] = Counter()
        self._warnings: Counter[str] = Counter()
        self._merged_count = 0
        self._unforgotten_users: list[str] = []
        self._forgotten_users: list[str] = []

    def add_file(
        self, path: Path, on_progress: Callable[[int], object] = lambda position: None
    ) -> None:
        """Read the file at `path`, calling `on_progress` with the number of bytes read so far.

        Raise `RensouError` if the file is invalid, or `OSError` if it cannot be read.
        """
        if exports.is_export(path):
            self._exported_events += exports.read_export(path)
            self.users |= {event["user"] for event in self._exported_events if event.get("user")}
            self._formats.append(exports.FORMAT_NAME)
            return
        source = Source(path, self.encoding, on_progress)
        file_format = detect_format(source)
        rows = list(islice(file_format.read_rows(source), MAX_ROWS + 1))
        if len(rows) > MAX_ROWS:
            raise TooLargeError(f"more than {MAX_ROWS:,} rows: split the file")
        separator = detect_tag_separator(rows)
        order = self.date_order or detect_date_order(row.time for row in rows)
        default_user = self.user or ("" if any(row.user for row in rows) else source.owner)
        if (
            not default_user
            and not any(row.user or row.type in USERLESS_TYPES for row in rows)
            and rows
        ):
            raise InvalidError("user: the file specifies no user; pass one with --user")
        for row in rows:
            try:
                page = validate_row(row, default_user)
            except RensouError as error:
                source.skipped[str(error)] += 1
                continue
            row.time = resolve_time(row.time, order, source)
            row.tags = build_tags(row, separator, source) if row.type == "bookmark" else ()
            row.title = normalize_title(row.title)
            if not row.replaces_tags:
                row.private = self._is_private(row)
            self._add_row(row, page)
        self._formats.append(file_format.name)
        self._skipped += source.skipped
        self._warnings += source.warnings

    def list_erased_users(self, erasure_times: Mapping[str, float]) -> list[str]:
        """Return the users with rows that the server would ignore because of `erasure_times`."""
        exported_users = {
            event["user"] for event in self._exported_events if _is_erased(event, erasure_times)
        }
        return sorted(
            {user for _, user, _ in self._find_erased_keys(erasure_times)} | exported_users
        )

    def apply_erasures(self, erasure_times: Mapping[str, float], unforget: bool) -> None:
        """Drop the rows that the server would ignore or, with `unforget`, revoke their erasures."""
        if unforget:
            self._unforgotten_users = self.list_erased_users(erasure_times)
            return
        self._forgotten_users = self.list_erased_users(erasure_times)
        for key in self._find_erased_keys(erasure_times):
            self._skipped[_ERASED_REASON] += 1
            del self._rows[key]
        remaining_events = [
            event for event in self._exported_events if not _is_erased(event, erasure_times)
        ]
        self._skipped += Counter(
            {_ERASED_REASON: len(self._exported_events) - len(remaining_events)}
        )
        self._exported_events = remaining_events

    def generate_events(self) -> Iterator[dict[str, Any]]:
        """Yield one event for each page and user, with explicit `time` and `private` fields."""
        for user in self._unforgotten_users:
            yield {"type": "unforget", "user": user}
        yield from self._exported_events
        for row in self._rows.values():
            if row.type == "feed":
                continue
            event: dict[str, Any] = {"type": row.type, "url": row.url, "time": row.time}
            if row.time == UNDATED:
                # Without `format`, a time of 0 would be treated as omitted, and default to now.
                event["format"] = FORMAT
            if row.user:
                event["user"] = row.user
            if row.type == "bookmark":
                event |= {"tags": list(row.tags[:MAX_TAGS]), "private": self._is_private(row)}
            if row.type in ("bookmark", "view", "page"):
                content = (("title", row.title), ("text", row.text[:MAX_TEXT_LENGTH]))
                event |= {name: value for name, value in content if value}
            yield event

    def build_summary(self) -> Summary:
        rows = self._rows.values()
        type_counts = Counter(row.type for row in rows)
        private_count = sum(row.type == "bookmark" and self._is_private(row) for row in rows)
        # An export may have several lines for one subject. The last one sets its privacy.
        latest_events = {
            (event["type"], event.get("user"), event.get("url") or id(event)): event
            for event in self._exported_events
        }
        type_counts.update(event_type for event_type, _, _ in latest_events if event_type != "text")
        private_count += sum(
            event["type"] == "bookmark" and event["private"] for event in latest_events.values()
        )
        excess_tags_count = sum(len(row.tags) > MAX_TAGS for row in rows)
        long_text_count = sum(len(row.text) > MAX_TEXT_LENGTH for row in rows)
        truncation_warnings = Counter(
            {
                f"only the first {MAX_TAGS} tags kept": excess_tags_count,
                f"text cut at {MAX_TEXT_LENGTH:,} characters": long_text_count,
            }
        )
        return Summary(
            formats=self._formats,
            users=len(self.users),
            public=type_counts["bookmark"] - private_count,
            private=private_count,
            views=type_counts["view"],
            other=type_counts.total()
            - type_counts["bookmark"]
            - type_counts["view"]
            - type_counts["feed"],
            feeds=[{"url": row.url, "title": row.title} for row in rows if row.type == "feed"],
            merged=self._merged_count,
            skipped=dict(self._skipped),
            warnings=dict(self._warnings + truncation_warnings),
            forgotten=self._forgotten_users,
        )

    def _find_erased_keys(self, erasure_times: Mapping[str, float]) -> list[tuple[str, str, int]]:
        return [
            key
            for key, row in self._rows.items()
            if float(row.time) <= erasure_times.get(row.user, -1)
        ]

    def _is_private(self, row: Row) -> bool:
        return not self.public if row.private is None else row.private

    def _add_row(self, row: Row, page: int) -> None:
        if row.user:
            self.users.add(row.user)
        key = (row.type.removeprefix("un"), row.user, page)
        if (existing_row := self._rows.setdefault(key, row)) is not row:
            self._merged_count += 1
            self._rows[key] = merge_rows(existing_row, row)
