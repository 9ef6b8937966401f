"""The JSON schema of the events that clients send."""

from typing import Annotated

from msgspec import Meta, Struct

MAX_TAGS = 200
MAX_TEXT_LENGTH = 1_000_000
MAX_HTML_LENGTH = 5_000_000

User = str | int
Text = Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)]
Hex128 = Annotated[str, Meta(pattern="^[0-9a-f]{32}$", max_length=32)]
Seconds = Annotated[float, Meta(ge=0)]


class WireEvent(Struct, tag_field="type", kw_only=True, forbid_unknown_fields=True, gc=False):
    time: float | str | None = None
    id: str | int | None = None
    format: Annotated[int, Meta(ge=1)] | None = None


class ContentEvent(WireEvent, kw_only=True):
    url: str
    title: Text | None = None
    text: Text | None = None
    html: Annotated[str, Meta(max_length=MAX_HTML_LENGTH)] | None = None
    words: Text | None = None
    arrival_stamp: Annotated[int, Meta(ge=0, lt=2**62)] | None = None


class Bookmark(ContentEvent, tag="bookmark", kw_only=True):
    """Save a page, or replace its tags."""

    user: User
    tags: Annotated[list[str | int], Meta(max_length=MAX_TAGS)] | None = None
    private: bool | None = None


class BookmarkText(ContentEvent, tag="text", kw_only=True):
    """Set the text of a bookmark, without saving it or changing its tags."""

    user: User
    private: bool | None = None


class View(ContentEvent, tag="view", kw_only=True):
    """Record that the user viewed the page."""

    user: User


class Page(ContentEvent, tag="page", kw_only=True):
    """Add a page that may be recommended to any user. It cannot be `private`."""

    private: bool | None = None


class Unbookmark(WireEvent, tag="unbookmark", kw_only=True):
    """Remove a bookmark. An export has `page_hash` for `url`, which is no longer stored."""

    user: User
    url: str | None = None
    page_hash: Annotated[str, Meta(pattern="^[0-9a-f]{16}$", max_length=16)] | None = None
    was_private: bool = False


class Dismiss(WireEvent, tag="dismiss", kw_only=True):
    """Never recommend this page to this user."""

    user: User
    url: str


class Block(WireEvent, tag="block", kw_only=True):
    """Exclude one URL, host or user from all responses to other users."""

    url: str | None = None
    host: str | None = None
    user: User | None = None


class Unblock(Block, tag="unblock", kw_only=True):
    """Undo a block."""


class Forget(WireEvent, tag="forget", kw_only=True):
    """Erase the user."""

    user: User


class Unforget(WireEvent, tag="unforget", kw_only=True):
    """Accept a forgotten user's older events again."""

    user: User


class Erasure(WireEvent, tag="erasure", kw_only=True):
    """A forgotten user in an export, identified by a keyed hash. Older events stay ignored."""

    user_hash: Hex128
    secret: Hex128
    forget_time: Seconds
    future_times: tuple[Seconds, ...] = ()
    lifted: bool = False
    keeps_block: bool = False
    revision: Annotated[int, Meta(ge=0, lt=2**62)] = 0


EXPORT_FIELDS = frozenset({"format", "arrival_stamp", "page_hash", "was_private"})
"""The fields that only Rensou writes. An unknown field is never treated as their misspelling."""

AnyWireEvent = (
    Bookmark
    | BookmarkText
    | View
    | Page
    | Unbookmark
    | Dismiss
    | Block
    | Unblock
    | Forget
    | Unforget
    | Erasure
)
