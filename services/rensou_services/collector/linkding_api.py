"""A client for the parts of linkding's REST API that a sync needs, for one account."""

import asyncio
from dataclasses import dataclass
from datetime import datetime

import msgspec

from rensou_services.collector.addresses import AddressRules, parse_host
from rensou_services.collector.download import DownloadError, DownloadLimits, download_url

MAX_BOOKMARKS = 200_000

# A redirect could leak the token to another server.
_LIMITS = DownloadLimits(max_bytes=32 * 2**20, timeout=60, max_redirects=0)
_PAGE_SIZE = 500


class LinkdingBookmark(msgspec.Struct, gc=False):
    id: int
    url: str
    date_modified: datetime
    tag_names: list[str]
    shared: bool = False
    title: str | None = None
    description: str | None = None
    notes: str | None = None
    website_title: str | None = None
    """Older releases store the page's title separately from the title that the user entered."""


class _Page(msgspec.Struct):
    results: list[LinkdingBookmark]
    next: str | None


class _Profile(msgspec.Struct):
    enable_sharing: bool


class _NotFoundError(DownloadError):
    pass


@dataclass(frozen=True)
class LinkdingAccount:
    url: str
    token: str

    async def is_sharing_enabled(self) -> bool:
        """Return whether sharing is enabled. If it is not, `shared` bookmarks are private too."""
        return (await self._get_json("user/profile/", _Profile)).enable_sharing

    async def list_bookmarks(self) -> dict[int, LinkdingBookmark]:
        """Return all bookmarks by id, including archived ones.

        A bookmark may be missed if the list changes between two page requests.
        """
        bookmarks: dict[int, LinkdingBookmark] = {}
        for path in ("bookmarks/", "bookmarks/archived/"):
            offset, has_more = 0, True
            while has_more:
                # The URL in `next` is not used, since its host can be wrong behind a proxy.
                page = await self._get_json(f"{path}?limit={_PAGE_SIZE}&offset={offset}", _Page)
                bookmarks |= {bookmark.id: bookmark for bookmark in page.results}
                offset, has_more = offset + len(page.results), bool(page.next and page.results)
                if offset > MAX_BOOKMARKS:
                    raise DownloadError(f"the account has more than {MAX_BOOKMARKS:,} bookmarks")
        return bookmarks

    async def find_bookmark(self, bookmark_id: int) -> LinkdingBookmark | None:
        try:
            return await self._get_json(f"bookmarks/{bookmark_id}/", LinkdingBookmark)
        except _NotFoundError:
            return None

    async def _get_json[T](self, path: str, response_type: type[T]) -> T:
        rules = AddressRules().with_host(parse_host(self.url))
        headers = {"Authorization": f"Token {self.token}", "Accept": "application/json"}
        response = await download_url(f"{self.url.rstrip('/')}/api/{path}", rules, _LIMITS, headers)
        # A 404 from a proxy must not be mistaken for a deleted bookmark.
        if response.status == 404 and "json" in response.headers.get("content-type", ""):
            raise _NotFoundError("the server has no linkding API at linkding_url")
        if response.status in (401, 403):
            raise DownloadError("the server rejected the token")
        if response.status != 200:
            raise DownloadError(f"the server returned status {response.status}")
        try:
            return await asyncio.to_thread(
                lambda: msgspec.json.decode(response.body, type=response_type)
            )
        except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
            raise DownloadError("the response does not match linkding's API schema") from None
