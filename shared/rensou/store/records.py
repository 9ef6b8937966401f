"""The records that workers store and publish in the change log.

Each record contains the full state of its subject, so applying it is idempotent. Fields are stored
by position: add new ones at the end, with a default.
"""

from enum import IntEnum

import msgspec

NEVER = -1.0


class _Record(msgspec.Struct, array_like=True, gc=False):
    pass


class Bookmark(_Record, tag=1):
    """One user's bookmark of one page. It persists after removal, to supersede older events."""

    user: str
    page: int
    slot: int
    """The bookmark's bit index in the user's bitmaps."""
    time: float = NEVER
    url: str = ""
    """Empty once removed."""
    tags: tuple[str, ...] = ()
    private: bool = False
    privacy_time: float = NEVER
    """The time of the event that set `private`."""
    was_private: bool = False
    removal_time: float = NEVER
    title: str | None = None
    title_time: float = NEVER
    title_private: bool | None = None
    """The `private` value of the event that set `title`."""
    arrival: int = 0
    """The arrival stamp of the last change to the URL, title or privacy. 0 in format 1."""

    @property
    def public(self) -> bool:
        return bool(self.url) and not self.private

    def is_text_public(self, time: float, private: bool | None) -> bool:
        """Return whether text that was sent at `time` with the flag `private` is public.

        Text that was sent with a private bookmark stays private if the bookmark is made public
        later.
        """
        if private is None:
            private = self.was_private and time <= self.privacy_time
        return self.public and not private


class PageRecord(_Record, tag=2):
    """A page that the operator added for recommendation to all users."""

    page: int
    time: float
    url: str
    title: str | None = None
    title_time: float = NEVER
    first_time: float = NEVER
    """The time of the earliest event. `NEVER`, as in format 1, stands for `time`."""


class Dismissal(_Record, tag=3):
    user: str
    page: int
    time: float
    url: str


class Block(_Record, tag=4):
    """A block of a `user`, a `host` or a `page`, whichever is set."""

    time: float
    active: bool
    user: str = ""
    host: str = ""
    page: int = 0
    url: str = ""


class Visit(_Record, tag=5):
    """A user's latest view of a page."""

    user: str
    page: int
    time: float
    url: str
    first_time: float = NEVER
    """The time of the earliest view. `NEVER`, as in format 1, stands for `time`."""


def get_first_time(record: PageRecord | Visit) -> float:
    return record.time if record.first_time == NEVER else record.first_time


def merge_first_time(record: PageRecord | Visit, event_time: float) -> float:
    """Return the `first_time` of `record` once it includes an event at `event_time`."""
    first_time = min(get_first_time(record), event_time)
    return NEVER if first_time == max(record.time, event_time) else first_time


class TextSource(IntEnum):
    PAGE = 0
    BOOKMARK = 1
    VIEW = 2


class TextPart(IntEnum):
    TITLE = 0
    BODY = 1


class TextRecord(_Record, tag=6):
    """The title or the body of a page, as sent by one sender."""

    user: str
    """Empty for a `page` event."""
    page: int
    source: TextSource
    part: TextPart
    time: float
    words: str = ""
    """One sentence per line, with space-separated words. Empty once the bookmark is removed."""
    private: bool | None = None
    raw: str | None = None
    """The original title, for exports."""
    arrival: int = 0
    """The arrival stamp of the last change to `words`, `private` or `raw`. 0 in format 1."""


class Erasure(_Record, tag=7):
    """A change log record, never stored: the worker has deleted every record of `user`."""

    user: str


class Resource(_Record, tag=8):
    """A token or a feed subscription. It persists after deletion, to supersede older copies."""

    kind: str
    id: str
    time: float
    user: str = ""
    """The user whose erasure deletes it, if any."""
    value: bytes = b""
    """JSON, or empty once deleted."""


class CappedTimes(_Record, tag=9):
    """The times that replaced future ones in a user's latest events for a page."""

    user: str
    page: int
    time: float
    pairs: tuple[tuple[float, float], ...]
    """Each stated time with its replacement, oldest first."""


Record = (
    Bookmark
    | PageRecord
    | Dismissal
    | Block
    | Visit
    | TextRecord
    | Erasure
    | Resource
    | CappedTimes
)

encode = msgspec.msgpack.Encoder().encode
_decoder: msgspec.msgpack.Decoder[Record] = msgspec.msgpack.Decoder(Record)
decode = _decoder.decode
decode_bookmark = msgspec.msgpack.Decoder(Bookmark).decode


def build_record_field(kind: str, page: int) -> bytes:
    """Return a record's field in its owner's hash, from the prefix `kind` and the `page` hash."""
    return kind.encode() + page.to_bytes(8, signed=True)
