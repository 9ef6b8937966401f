"""Streams a request body in decompressed chunks, with a size limit and a timeout."""

import asyncio
import time
import zlib
from collections.abc import AsyncIterator

from fastapi import Request
from starlette.exceptions import HTTPException

from rensou.errors import InvalidError, TooLargeError

BODY_TIMEOUT_SECONDS = 20.0
MIN_BYTES_PER_SECOND = 1024

_DECOMPRESSED_CHUNK_BYTES = 2**17
# zlib copies the unconsumed input at each call, and a gzip member can be as short as 20 bytes.
_COMPRESSED_CHUNK_BYTES = 2**14
_GZIP_WINDOW_BITS = 16 + zlib.MAX_WBITS


async def stream_body(
    request: Request, max_bytes: int, error_suffix: str = ""
) -> AsyncIterator[bytes]:
    """Yield the decompressed body. `max_bytes` applies both before and after decompression.

    Raises HTTP 408 or 415, `InvalidError` for malformed gzip, or `TooLargeError` with
    `error_suffix` appended to its message.
    """
    message = f"body: larger than {max_bytes:,} bytes{error_suffix}"
    is_compressed = _is_gzip(request)
    content_length = request.headers.get("content-length", "")
    if content_length.isdecimal() and int(content_length.lstrip("0") or 0) > max_bytes:
        raise TooLargeError(message)
    chunks = _limit_size(_receive_chunks(request), max_bytes, message)
    async for chunk in (
        _limit_size(_decompress_gzip(chunks), max_bytes, message) if is_compressed else chunks
    ):
        yield chunk


def _is_gzip(request: Request) -> bool:
    encodings = (
        ",".join(request.headers.getlist("content-encoding")).lower().replace(",", " ").split()
    )
    match [encoding for encoding in encodings if encoding != "identity"]:
        case []:
            return False
        case ["gzip" | "x-gzip"]:
            return True
    raise HTTPException(415, "Content-Encoding: only gzip is accepted", {"Accept-Encoding": "gzip"})


async def _receive_chunks(request: Request) -> AsyncIterator[bytes]:
    """Yield the raw body, or raise HTTP 408 if it stalls or arrives below the minimum rate.

    Time spent waiting reduces the remaining timeout, and received bytes increase it.
    """
    chunks, timeout = request.stream(), BODY_TIMEOUT_SECONDS
    while True:
        start_time = time.monotonic()
        try:
            async with asyncio.timeout(timeout):
                chunk = await anext(chunks, b"")
        except TimeoutError:
            detail = f"body: stalled, or slower than {MIN_BYTES_PER_SECOND:,} bytes a second"
            raise HTTPException(408, detail, {"Connection": "close"}) from None
        if not chunk:
            return
        timeout += len(chunk) / MIN_BYTES_PER_SECOND - (time.monotonic() - start_time)
        timeout = min(timeout, BODY_TIMEOUT_SECONDS)
        yield chunk


async def _limit_size(
    chunks: AsyncIterator[bytes], max_bytes: int, message: str
) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in chunks:
        if (size := size + len(chunk)) > max_bytes:
            raise TooLargeError(message)
        yield chunk


async def _decompress_gzip(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Decompress one or more gzip members, and yield to the event loop after each step."""
    decompressor = None
    async for chunk in chunks:
        for start in range(0, len(chunk), _COMPRESSED_CHUNK_BYTES):
            pending = chunk[start : start + _COMPRESSED_CHUNK_BYTES]
            while pending:
                if decompressor is None or decompressor.eof:
                    decompressor = zlib.decompressobj(_GZIP_WINDOW_BITS)
                try:
                    decompressed = decompressor.decompress(pending, _DECOMPRESSED_CHUNK_BYTES)
                except zlib.error as error:
                    raise InvalidError(f"body: not valid gzip ({error})") from None
                pending = (
                    decompressor.unused_data if decompressor.eof else decompressor.unconsumed_tail
                )
                yield decompressed
                await asyncio.sleep(0)
    if decompressor is not None and not decompressor.eof:
        raise InvalidError("body: the gzip stream is truncated")
