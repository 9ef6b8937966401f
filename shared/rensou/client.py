"""A small typed client for Rensou's HTTP API."""

import http.client
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self
from urllib.parse import urlencode, urlsplit

import msgspec

from rensou.discovery import find_local_server
from rensou.errors import RensouError
from rensou.responses import (
    Bookmark,
    Graph,
    Items,
    Neighbor,
    Overlap,
    Receipt,
    Recommendation,
    Rejected,
    SuggestedTag,
    Superseded,
    TagCount,
    Tuning,
)

_MAX_BATCH_EVENTS = 5000
_MAX_BATCH_BYTES = 4 * 2**20
# Proxies commonly reject a request line over 8 KiB.
_MAX_QUERY_BYTES = 4000


class ApiError(RensouError):
    def __init__(self, status: int, problem: dict[str, Any]) -> None:
        super().__init__(problem.get("detail", f"the server responded with status {status}"))
        self.status, self.problem = status, problem


class Client:
    """An HTTP client with one connection. It is not thread-safe.

    `url` and `key` default to `RENSOU_URL` and `RENSOU_API_KEY`, and then to those of a local
    `serve`. A request that is rejected with `Retry-After` is retried for up to `retry_timeout`
    seconds.
    """

    def __init__(
        self, url: str | None = None, key: str | None = None, retry_timeout: float = 120.0
    ) -> None:
        url, key = url or os.environ.get("RENSOU_URL"), key or os.environ.get("RENSOU_API_KEY")
        if not (url and key) and (local_server := find_local_server()):
            url = url or local_server[0]
            is_local_url = (
                url.rstrip("/").replace("//localhost:", "//127.0.0.1:") == local_server[0]
            )
            key = key or (local_server[1] if is_local_url else None)
        if not url:
            raise RensouError("no server is running here: start `rensou serve`, or set RENSOU_URL")
        if not key:
            raise RensouError(f"no key for {url}: set RENSOU_API_KEY")
        url_parts = urlsplit(url if "://" in url else f"http://{url}")
        connection_class = (
            http.client.HTTPSConnection
            if url_parts.scheme == "https"
            else http.client.HTTPConnection
        )
        try:
            self._connection = connection_class(url_parts.netloc, timeout=300)
        except http.client.InvalidURL as error:
            raise RensouError(f"RENSOU_URL: {error}") from None
        self.url, self._base_path = url, url_parts.path.rstrip("/")
        self._retry_timeout = retry_timeout
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def send(
        self, events: Iterable[Mapping[str, Any] | bytes], wait: bool = False, replay: bool = False
    ) -> Receipt:
        """Send any number of `events` in order. Each is a mapping or one line of JSON.

        With `wait`, block until they are visible to queries, and report those that were superseded.
        With `replay`, undated events are treated as historical, so they do not recreate a forgotten
        user.
        """
        total, sent_count = Receipt(0, []), 0
        for lines in _split_into_batches(events):
            try:
                body = b"\n".join(lines) + b"\n"
                status, response_body = self._send_request(
                    "POST", "/v1/events", body, wait=wait, replay=replay
                )
                receipt = self._decode_body(response_body, Receipt)
                if wait and status != 200:
                    self.settle()
            except ApiError as error:
                if error.status not in (413, 422):
                    raise
                all_rejected = [
                    {"index": index, "error": str(error)} for index in range(len(lines))
                ]
                receipt = Receipt(
                    0, msgspec.convert(error.problem.get("rejected", all_rejected), list[Rejected])
                )
            total.accepted += receipt.accepted
            total.rejected += [
                Rejected(sent_count + item.index, item.error) for item in receipt.rejected
            ]
            total.superseded += [
                Superseded(sent_count + item.index, item.reason) for item in receipt.superseded
            ]
            sent_count += len(lines)
        return total

    def settle(self) -> None:
        """Block until all sent events are visible and the word graphs are up to date."""
        lags: list[int] = []
        while not (state := self.call("POST", "/v1/settle"))["settled"]:
            lags.append(state["lag"])
            if lags[-4:] == [state["lag"]] * 4:
                raise RensouError("the events are stored, but the workers are making no progress")

    def recommend(
        self,
        user: str | None = None,
        tag: str | None = None,
        *,
        method: str = "blend",
        limit: int = 10,
        cursor: str | None = None,
        exclude: Sequence[str] = (),
    ) -> Items[Recommendation]:
        query = {"method": method, "limit": limit, "cursor": cursor, "exclude": exclude}
        return self._fetch_recommendations("/v1/recommendations", user=user, tag=tag, **query)

    def related(self, url: str, user: str | None = None, **paging: Any) -> Items[Recommendation]:
        return self._fetch_recommendations("/v1/related", url=url, user=user, **paging)

    def trending(
        self, user: str | None = None, hours: float = 24, **paging: Any
    ) -> Items[Recommendation]:
        return self._get_decoded(
            Items[Recommendation], "/v1/trending", user=user, hours=hours, **paging
        )

    def rank(
        self,
        user: str,
        pages: Sequence[Mapping[str, str]],
        tag: str | None = None,
        method: str = "blend",
    ) -> Items[Recommendation]:
        body = {"user": user, "tag": tag, "method": method, "pages": pages}
        return msgspec.convert(self.call("POST", "/v1/rank", body), Items[Recommendation])

    def tags(self, user: str, **paging: Any) -> Items[TagCount]:
        return self._get_decoded(Items[TagCount], "/v1/tags", user=user, **paging)

    def suggest_tags(self, user: str, url: str, **paging: Any) -> Items[SuggestedTag]:
        return self._get_decoded(
            Items[SuggestedTag], "/v1/tags/suggest", user=user, url=url, **paging
        )

    def bookmarks(self, user: str, tag: str | None = None, **paging: Any) -> Items[Bookmark]:
        return self._get_decoded(Items[Bookmark], "/v1/bookmarks", user=user, tag=tag, **paging)

    def neighbors(self, user: str, tag: str, **paging: Any) -> Items[Neighbor]:
        return self._get_decoded(
            Items[Neighbor], "/v1/clusters/neighbors", user=user, tag=tag, **paging
        )

    def compare(self, query: Mapping[str, Any], source: Mapping[str, Any]) -> Overlap:
        body = {"query": query, "source": source}
        return msgspec.convert(self.call("POST", "/v1/clusters/compare", body), Overlap)

    def graph(self, user: str, **options: Any) -> Graph:
        return self._get_decoded(Graph, "/v1/graph", user=user, **options)

    def stats(self) -> dict[str, int]:
        return self._get_decoded(dict[str, int], "/v1/stats")

    def tune(self) -> Tuning:
        return msgspec.convert(self.call("POST", "/v1/tune"), Tuning)

    def export(self, user: str | None = None) -> Iterator[bytes]:
        """Yield the export as chunks of JSON Lines. Raise `RensouError` if it is truncated."""
        with self.open_download("/v1/export", user=user) as read_chunk:
            yield from iter(lambda: read_chunk(2**18), b"")

    @contextmanager
    def open_download(self, path: str, /, **query: Any) -> Iterator[Callable[[int], bytes]]:
        """Yield a function that reads the response of `path`, and raises if it is truncated."""
        response = self._open_response("GET", path, None, query)

        def read_chunk(size: int) -> bytes:
            try:
                return response.read(size)
            except (OSError, http.client.HTTPException) as error:
                raise RensouError(f"the response of {path} is incomplete: {error!r}") from None

        try:
            yield read_chunk
        finally:
            self.close()

    def upload_bytes(self, path: str, body: bytes, /, **query: Any) -> None:
        """POST `body` to `path` without encoding it."""
        self._send_request("POST", path, body, **query)

    def call(self, http_method: str, path: str, body: object = None, /, **query: Any) -> Any:
        """Send a request to any route, with `body` as JSON, and return the decoded response."""
        data = None if body is None else msgspec.json.encode(body)
        response_body = self._send_request(http_method, path, data, **query)[1]
        return self._decode_body(response_body, object) if response_body else None

    def every(self, path: str, /, **query: Any) -> Iterator[Any]:
        """Yield all items of the list route `path`, following its pagination cursor."""
        page: dict[str, Any] = {"next": None}
        while True:
            page = self.call("GET", path, **query, limit=1000, cursor=page["next"])
            yield from page["items"]
            if not page["next"]:
                return

    def _fetch_recommendations(self, path: str, /, **query: Any) -> Items[Recommendation]:
        """Use GET, or POST if the query string would be longer than `_MAX_QUERY_BYTES`."""
        if len(_encode_query(query)) <= _MAX_QUERY_BYTES:
            return self._get_decoded(Items[Recommendation], path, **query)
        body = {name: value for name, value in query.items() if value is not None}
        if isinstance(body.get("exclude"), str):
            body["exclude"] = [body["exclude"]]
        return msgspec.convert(self.call("POST", path, body), Items[Recommendation])

    def _get_decoded[T](self, response_type: type[T], path: str, /, **query: Any) -> T:
        return self._decode_body(self._send_request("GET", path, None, **query)[1], response_type)

    def _decode_body[T](self, response_body: bytes, response_type: type[T]) -> T:
        try:
            return msgspec.json.decode(response_body, type=response_type)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise RensouError(
                f"{self.url} did not return a valid Rensou response: {error}"
            ) from None

    def _send_request(
        self, http_method: str, path: str, body: bytes | None, /, **query: Any
    ) -> tuple[int, bytes]:
        response = self._open_response(http_method, path, body, query)
        return response.status, self._read_body(response)

    def _read_body(self, response: http.client.HTTPResponse) -> bytes:
        try:
            return response.read()
        except (OSError, http.client.HTTPException) as error:
            self.close()
            raise RensouError(f"the response from {self.url} was truncated: {error!r}") from None

    def _open_response(
        self, http_method: str, path: str, body: bytes | None, query: dict[str, Any]
    ) -> http.client.HTTPResponse:
        """Send a request and return its successful response, with the body unread."""
        target = f"{self._base_path}{path}?{_encode_query(query)}"
        deadline = time.monotonic() + self._retry_timeout
        while True:
            is_reused = self._connection.sock is not None
            try:
                self._connection.request(http_method, target, body, self._headers)
                response = self._connection.getresponse()
            except (OSError, http.client.HTTPException) as error:
                self.close()
                if is_reused:  # The server may have closed an idle connection.
                    continue
                raise RensouError(f"cannot reach {self.url}: {error}") from None
            if response.status < 300:
                return response
            response_body = self._read_body(response)
            retry_after = response.getheader("Retry-After", "")
            if not retry_after.isdecimal() or time.monotonic() + int(retry_after) > deadline:
                raise ApiError(response.status, _parse_problem(response_body))
            time.sleep(int(retry_after))


def _encode_query(query: dict[str, Any]) -> str:
    parameters = {name: value for name, value in query.items() if value is not None}
    return urlencode(parameters, doseq=True, errors="replace")


def _parse_problem(response_body: bytes) -> dict[str, Any]:
    """Return the problem details, or `{}` for another server's error page, such as a proxy's."""
    try:
        return msgspec.json.decode(response_body, type=dict[str, Any])
    except msgspec.DecodeError, UnicodeDecodeError:
        return {}


def _split_into_batches(events: Iterable[Mapping[str, Any] | bytes]) -> Iterator[list[bytes]]:
    lines: list[bytes] = []
    byte_count = 0
    for event in events:
        line = event if isinstance(event, bytes) else msgspec.json.encode(event)
        if lines and (len(lines) == _MAX_BATCH_EVENTS or byte_count + len(line) > _MAX_BATCH_BYTES):
            yield lines
            lines, byte_count = [], 0
        lines.append(line)
        byte_count += len(line)
    if lines:
        yield lines
