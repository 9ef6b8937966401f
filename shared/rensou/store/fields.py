"""The storage location of a record: its owner's hash, and its field in that hash."""

from functools import lru_cache

from rensou.store.keys import compute_digest
from rensou.store.partition import SITE
from rensou.store.records import (
    Block,
    Bookmark,
    CappedTimes,
    Dismissal,
    PageRecord,
    Record,
    Resource,
    TextRecord,
    Visit,
    build_record_field,
)
from rensou.urls import compute_hash64

_FIELD_PREFIXES = {Bookmark: "b", PageRecord: "p", Dismissal: "d", Visit: "v", CappedTimes: "c"}


@lru_cache(maxsize=2**16)
def get_user_owner(user: str) -> str:
    """Return the owner of the records of `user`. An empty `user` means the operator."""
    return compute_digest(user) if user else SITE


def get_owner(record: Record) -> str:
    """Return the owner of `record`. Resources are stored by kind, to be found without a user."""
    if isinstance(record, Resource):
        return record.kind
    return get_user_owner(getattr(record, "user", ""))


def get_field(record: Record) -> bytes:
    """Return the field of `record` in its owner's hash."""
    match record:
        case Resource():
            return record.id.encode()
        case TextRecord():
            return build_record_field(f"t{record.source:d}{record.part:d}", record.page)
        case Block():
            return (
                build_record_field("h", compute_hash64(record.host))
                if record.host
                else build_record_field("x", record.page)
            )
        case Bookmark() | PageRecord() | Dismissal() | Visit() | CappedTimes():
            return build_record_field(_FIELD_PREFIXES[type(record)], record.page)
    raise ValueError(f"a record of type {type(record).__name__} is never stored")
