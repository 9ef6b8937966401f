"""Finds the bookmarks that have no text in the workers' records. Every call is blocking.

Only `Bookmark` records are read, so a URL that occurs only in browsing history is never returned.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rensou.backends import Backends
from rensou.events.validated import compute_user_partition
from rensou.store import records
from rensou.store.connection import translate_redis_errors
from rensou.store.decoding import decode_valid_records
from rensou.store.keys import compute_digest
from rensou.store.layout import CLUSTER_STATS, USERMODEL
from rensou.store.partition import SITE, PartitionStore
from rensou.store.records import Bookmark, TextPart, TextRecord, TextSource, build_record_field


class FetchTarget(NamedTuple):
    bookmark: Bookmark
    title: str | None
    """The title that the user gave, if it has the same visibility as the bookmark."""


def decode_bookmarks(stored: Sequence[bytes]) -> list[Bookmark]:
    decoded = decode_valid_records(stored)
    return [record for record in decoded if isinstance(record, Bookmark) and record.url]


@dataclass(frozen=True)
class MissingTextScanner:
    backends: Backends

    def scan_bookmarks(self) -> Iterator[list[Bookmark]]:
        """Yield all bookmarks that have no text, in batches."""
        redis, keys = self.backends.redis, self.backends.keys
        for partition in range(self.backends.partition_count):
            store = PartitionStore(redis, keys, CLUSTER_STATS, partition)
            for owner in store.list_owners():
                for batch in store.scan_records([owner] if owner != SITE else []):
                    yield [
                        target.bookmark
                        for target in self.filter_missing_text(decode_bookmarks(batch))
                    ]

    def filter_missing_text(self, bookmarks: Sequence[Bookmark]) -> list[FetchTarget]:
        """Return the stored state of those `bookmarks` that still exist and have no text."""
        keys, partitions = self.backends.keys, self.backends.partition_count
        with translate_redis_errors():
            pipeline = self.backends.redis.pipeline(transaction=False)
            for bookmark in bookmarks:
                partition_and_owner = (
                    compute_user_partition(bookmark.user, partitions),
                    compute_digest(bookmark.user),
                )
                page = bookmark.page
                pipeline.hget(
                    keys.get_records_key(CLUSTER_STATS, *partition_and_owner),
                    build_record_field("b", page),
                )
                for part in TextPart:
                    field = _build_text_field(TextSource.BOOKMARK, part, page)
                    pipeline.hget(keys.get_records_key(USERMODEL, *partition_and_owner), field)
                site_key = keys.get_records_key(USERMODEL, page % partitions, SITE)
                pipeline.hget(site_key, _build_text_field(TextSource.PAGE, TextPart.BODY, page))
            replies = pipeline.execute()
        decoded: list[Any] = [stored and records.decode(stored) for stored in replies]
        targets = (
            _build_fetch_target(*decoded[start : start + 4]) for start in range(0, len(decoded), 4)
        )
        return [target for target in targets if target]


def _build_text_field(source: TextSource, part: TextPart, page: int) -> bytes:
    return build_record_field(f"t{source:d}{part:d}", page)


def _build_fetch_target(
    bookmark: Bookmark | None,
    title: TextRecord | None,
    body: TextRecord | None,
    page_body: TextRecord | None,
) -> FetchTarget | None:
    if not bookmark or not bookmark.url or (page_body and page_body.words):
        return None
    # An empty body results from a removal, or from a fetch that found no text.
    if body and (body.words or body.time > bookmark.removal_time):
        return None
    if title and bookmark.is_text_public(title.time, title.private) == bookmark.public:
        return FetchTarget(bookmark, title.raw)
    return FetchTarget(bookmark, None)
