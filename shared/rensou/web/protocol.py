"""uvicorn's HTTP/1.1 protocol, with size limits, timeouts, and errors as problem documents.

The subclass reads uvicorn's connection state, so uvicorn is pinned to one minor version.
"""

import asyncio

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from rensou.web.problems import build_problem_response

MAX_TARGET_BYTES = 256 * 2**10
MAX_PATH_BYTES = 8 * 2**10
MAX_QUERY_PARAMETERS = 2000
MAX_HEADER_BYTES = 64 * 2**10
MAX_HEADER_COUNT = 100
MAX_PIPELINED_REQUESTS = 32
HEADER_TIMEOUT_SECONDS = 10.0
WRITE_TIMEOUT_SECONDS = 300.0

# Closing a socket with unread input resets the connection, which can discard the response.
_LINGER_SECONDS = 2.0
_HEADERS_TOO_LARGE = f"headers: more than {MAX_HEADER_COUNT} lines or {MAX_HEADER_BYTES:,} bytes"


class _RejectedError(Exception):
    """Stops the parser from inside one of its callbacks."""


class LimitedProtocol(HttpToolsProtocol):
    """Handles one connection. `rensou.web.streaming` limits the size and duration of bodies."""

    _read_timer: asyncio.TimerHandle | None = None
    _write_timer: asyncio.TimerHandle | None = None
    _rejection: tuple[int, str] | None = None
    _in_head = False
    _in_body = False
    _header_bytes = 0
    _buffered_bytes = 0
    """The bytes received since the parser's last callback. It buffers incomplete header lines."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_read_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_read_timer()
        self._cancel_write_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        if self._rejection:
            return
        self._buffered_bytes += len(data)
        super().data_received(data)
        if self._rejection:
            return
        if self._buffered_bytes > MAX_HEADER_BYTES:
            self._reject_request(431, _HEADERS_TOO_LARGE)
        elif not self._has_active_request():
            # The timer also covers the unread body of a request whose response was already sent.
            self._start_read_timer()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._in_head, self._header_bytes = True, 0
        if len(self.pipeline) >= MAX_PIPELINED_REQUESTS:
            raise self._stop_parser(429, f"more than {MAX_PIPELINED_REQUESTS} pipelined requests")

    def on_url(self, url: bytes) -> None:
        self._buffered_bytes = 0
        self.url += url
        if len(self.url) > MAX_TARGET_BYTES:
            raise self._stop_parser(414, f"target: over {MAX_TARGET_BYTES:,} bytes; use POST")

    def on_header(self, name: bytes, value: bytes) -> None:
        self._buffered_bytes = 0
        self._header_bytes += len(name) + len(value)
        if self._header_bytes > MAX_HEADER_BYTES or len(self.headers) >= MAX_HEADER_COUNT:
            raise self._stop_parser(431, _HEADERS_TOO_LARGE)
        super().on_header(name, value)

    def on_headers_complete(self) -> None:
        # `httptools.parse_url` accepts at most 65,535 bytes, so the query is removed first.
        self.url, _, query = self.url.partition(b"#")[0].partition(b"?")
        if len(self.url) > MAX_PATH_BYTES:
            raise self._stop_parser(414, f"target: the path is over {MAX_PATH_BYTES:,} bytes")
        if query.count(b"&") >= MAX_QUERY_PARAMETERS:
            raise self._stop_parser(414, f"target: over {MAX_QUERY_PARAMETERS:,} parameters")
        super().on_headers_complete()
        self.scope["query_string"] = query
        self._in_head, self._in_body, self._buffered_bytes = False, True, 0
        self._cancel_read_timer()

    def on_body(self, body: bytes) -> None:
        self._buffered_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._in_body, self._buffered_bytes = False, 0
        self._cancel_read_timer()
        super().on_message_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self._rejection:
            self._reject_request(*self._rejection)

    def send_400_response(self, msg: str) -> None:
        """Reject the request. uvicorn calls this for every parser error, `_RejectedError` too."""
        self._reject_request(*self._rejection or (400, "request: not valid HTTP/1.1"))

    def pause_writing(self) -> None:
        super().pause_writing()
        self._write_timer = self.loop.call_later(WRITE_TIMEOUT_SECONDS, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._cancel_write_timer()

    def _has_active_request(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _stop_parser(self, status: int, detail: str) -> _RejectedError:
        self._rejection = status, detail
        return _RejectedError(detail)

    def _reject_request(self, status: int, detail: str) -> None:
        """Send a problem document after any earlier responses, and close the connection."""
        self._rejection = status, detail
        self._cancel_read_timer()
        if self.transport.is_closing():
            return
        if self._in_body:
            if self.pipeline or self.cycle.response_started:
                self.transport.close()
                return
            self.cycle.disconnected = True
            self.cycle.message_event.set()
        elif self._has_active_request():
            return
        self._unset_keepalive_if_required()
        response = build_problem_response(
            status, detail, {"Retry-After": "1"} if status == 429 else None
        )
        headers = [*self.server_state.default_headers, *response.raw_headers]
        head = b"".join(b"%s: %s\r\n" % header for header in headers)
        self.transport.write(
            b"%s%sconnection: close\r\n\r\n%s" % (STATUS_LINE[status], head, response.body)
        )
        self.transport.write_eof()
        self.flow.resume_reading()
        self._read_timer = self.loop.call_later(_LINGER_SECONDS, self.transport.abort)

    def _start_read_timer(self) -> None:
        if self._read_timer is None:
            self._read_timer = self.loop.call_later(
                HEADER_TIMEOUT_SECONDS, self._handle_read_timeout
            )

    def _handle_read_timeout(self) -> None:
        if self._in_head:
            self._reject_request(
                408, f"headers: incomplete after {HEADER_TIMEOUT_SECONDS:g} seconds"
            )
        else:
            self.transport.close()

    def _cancel_read_timer(self) -> None:
        if self._read_timer is not None:
            self._read_timer.cancel()
            self._read_timer = None

    def _cancel_write_timer(self) -> None:
        if self._write_timer is not None:
            self._write_timer.cancel()
            self._write_timer = None
