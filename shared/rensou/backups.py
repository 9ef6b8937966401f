"""The backup format: a gzip-compressed sequence of length-prefixed MessagePack frames."""

from collections.abc import Callable, Iterator

import msgspec

from rensou.errors import InvalidError
from rensou.formats import require_format

MAX_FRAME_BYTES = 24 * 2**20

_LENGTH_BYTES = 4


class _Frame(msgspec.Struct, array_like=True):
    pass


class Header(_Frame, tag="rensou-backup"):
    """The first frame."""

    format: int
    id: str
    created: str


class RecordsFrame(_Frame, tag="records"):
    service: str
    values: list[bytes]
    """Encoded records."""
    progress: float
    """The completed fraction of the backup, from 0 to 1."""


class TombstonesFrame(_Frame, tag="tombstones"):
    by_hash: dict[str, bytes]
    """Encoded tombstones, by the keyed hash of each forgotten user."""


class HashFrame(_Frame, tag="hash"):
    """A subset of the fields of one Redis hash."""

    name: str
    """The name of the `Keys` method that returns the hash's key."""
    user: str
    """Empty unless the key belongs to a user."""
    fields: dict[bytes, bytes]


class DeadLettersFrame(_Frame, tag="dead-letters"):
    letters: list[bytes]
    """JSON-encoded dead letters, all of the same service."""


class Trailer(_Frame, tag="end"):
    """The last frame."""

    frame_count: int
    """The number of frames before this one."""


Frame = Header | RecordsFrame | TombstonesFrame | HashFrame | DeadLettersFrame | Trailer

_decode_frame = msgspec.msgpack.Decoder(Frame).decode


def encode_frame(frame: Frame) -> bytes:
    body = msgspec.msgpack.encode(frame)
    return len(body).to_bytes(_LENGTH_BYTES) + body


def read_frames(read: Callable[[int], bytes]) -> Iterator[Frame]:
    """Yield the frames from `read`, which must return a short read only at the end of input."""
    while prefix := read(_LENGTH_BYTES):
        if (length := int.from_bytes(prefix)) > MAX_FRAME_BYTES:
            raise InvalidError("backup: not a file of `rensou backup`; `replay` reads exports")
        if len(prefix) < _LENGTH_BYTES or len(body := read(length)) < length:
            raise InvalidError("backup: truncated inside a frame")
        try:
            frame: Frame = _decode_frame(body)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InvalidError(f"backup: a frame is malformed ({error})") from None
        if isinstance(frame, Header):
            require_format(frame.format, "The backup")
        yield frame


def read_backup(read: Callable[[int], bytes]) -> Iterator[Frame]:
    """Yield the frames from `read`. Raise `InvalidError` unless they form one complete backup."""
    is_complete = False
    for index, frame in enumerate(read_frames(read)):
        if is_complete or isinstance(frame, Header) != (index == 0):
            raise InvalidError("backup: its frames are out of order")
        is_complete = frame == Trailer(index)
        yield frame
    if not is_complete:
        raise InvalidError("backup: truncated; its last frame is missing")
