"""Each page's attributes: its listing, its host, and whether it is public or blocked."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from rensou.errors import InvalidError
from rensou.kernels.arrays import EMPTY_FLOATS, EMPTY_IDS, BoolArray, Ids, ensure_capacity
from rensou.kernels.bitsets import EMPTY_BITSET, set_bits
from rensou.kernels.interning import Int64Interner, StringInterner
from rensou.redaction import has_identifying_credential
from rensou.store.records import Block, PageRecord, get_first_time
from rensou.urls import extract_host, parse_host
from rensou.view.interactions import Interactions

MIN_READERS = 3
"""A page's views count for other users once it has this many readers."""
_MAX_CHANGE_BATCHES = 256


class Catalog:
    def __init__(self, saves: Interactions, reads: Interactions) -> None:
        self.listings: dict[int, PageRecord] = {}
        self.blocks: dict[tuple[str, str, int], Block] = {}
        """The active blocks, by user, host and page hash."""
        self.hosts = StringInterner()
        self.host_ids = EMPTY_IDS
        """For each page, its host, or -1 if its URL is not known yet."""
        self.listing_times = EMPTY_FLOATS
        """For each page, the time of its latest `page` event, or -1."""
        self.first_listing_times = EMPTY_FLOATS
        """The same for its earliest."""
        self.is_blocked: BoolArray = np.zeros(0, np.bool_)
        self.is_public: BoolArray = np.zeros(0, np.bool_)
        """The page has a shared bookmark or a listing, is not blocked, and needs no credential."""
        self.public_bits = EMPTY_BITSET
        """`is_public`, packed."""
        self.is_widely_read: BoolArray = np.zeros(0, np.bool_)
        """The page is public, and has at least `MIN_READERS` readers."""
        self._has_credential: BoolArray = np.zeros(0, np.bool_)
        """Without its credential the URL names another page, which a dismissal or a block of the
        displayed URL would miss. So the page is not displayed at all.
        """
        self._changed_pages: list[Ids] | None = None
        self._saves, self._reads = saves, reads
        self._blocked_hosts: set[str] = set()
        self._host_block_versions: dict[str, tuple[float, bool]] = {}

    def reserve_rows(self, page_count: int) -> None:
        self.host_ids = ensure_capacity(self.host_ids, page_count, -1)
        self.listing_times = ensure_capacity(self.listing_times, page_count, -1)
        self.first_listing_times = ensure_capacity(self.first_listing_times, page_count, -1)
        self.is_blocked = ensure_capacity(self.is_blocked, page_count)
        self._has_credential = ensure_capacity(self._has_credential, page_count)
        self.is_public = ensure_capacity(self.is_public, page_count)
        self.is_widely_read = ensure_capacity(self.is_widely_read, page_count)
        self.public_bits = ensure_capacity(self.public_bits, len(self.is_public) // 8 + 1)

    def assign_hosts(self, pages: Ids, urls: Sequence[str]) -> None:
        """Set the host of each page that has none yet. An empty URL is ignored."""
        new = [i for i in np.flatnonzero(self.host_ids[pages] < 0).tolist() if urls[i]]
        if new:
            hosts = [extract_host(urls[i]) for i in new]
            self.host_ids[pages[new]] = self.hosts.get_or_assign_ids(hosts)
            self._has_credential[pages[new]] = [has_identifying_credential(urls[i]) for i in new]
            if self._blocked_hosts:
                self.is_blocked[pages[new]] |= list(map(self.is_host_blocked, hosts))

    def set_listings(self, pages: Ids, listings: list[PageRecord]) -> None:
        for page, listing in zip(pages.tolist(), listings, strict=True):
            self.listings[page], self.listing_times[page] = listing, listing.time
            self.first_listing_times[page] = get_first_time(listing)
            self._has_credential[page] = has_identifying_credential(listing.url, is_listed=True)
        self.update_flags(pages)

    def is_host_blocked(self, host: str) -> bool:
        """A block covers the host's subdomains."""
        labels = host.split(".")
        return any(".".join(labels[i:]) in self._blocked_hosts for i in range(len(labels)))

    def set_blocks(self, blocks: list[Block], pages: Int64Interner) -> None:
        for block in filter(None, map(self._normalize_host_block, blocks)):
            self.blocks.pop((block.user, block.host, block.page), None)
            if block.active:
                self.blocks[block.user, block.host, block.page] = block
        active_blocks = self.blocks.values()
        self._blocked_hosts = {block.host for block in active_blocks if block.host}
        # The last entry stands for host -1, a page whose URL is not known.
        is_host_blocked = np.array([*map(self.is_host_blocked, self.hosts.names), False])
        self.is_blocked = is_host_blocked[self.host_ids]
        self.is_blocked[[pages.find_id(block.page) for block in active_blocks if block.url]] = True
        self.update_flags(np.arange(len(pages), dtype=np.int32))

    def _normalize_host_block(self, block: Block) -> Block | None:
        """Format 1 stored `*.example.com` and `example.com` separately. The latest one counts.

        Return `None` if a later record of the same host has been applied.
        """
        if not block.host:
            return block
        host = block.host
        with suppress(InvalidError):
            host = parse_host(host)
        version = block.time, host == block.host
        if version < self._host_block_versions.get(host, version):
            return None
        self._host_block_versions[host] = version
        return replace(block, host=host)

    def update_flags(self, pages: Ids) -> None:
        """Recompute `is_public` and `is_widely_read` after a change to `pages`."""
        is_public = (self._saves.users.lengths[pages] > 0) | (self.listing_times[pages] >= 0)
        is_public &= ~self.is_blocked[pages] & ~self._has_credential[pages]
        self.is_public[pages] = is_public
        set_bits(self.public_bits, pages, False)
        set_bits(self.public_bits, pages[is_public], True)
        self.is_widely_read[pages] = is_public & (self._reads.users.lengths[pages] >= MIN_READERS)
        if self._changed_pages is not None and len(self._changed_pages) < _MAX_CHANGE_BATCHES:
            self._changed_pages.append(pages)
        elif self._changed_pages is not None:
            changed_pages = np.unique(np.concatenate([*self._changed_pages, pages]))
            self._changed_pages = [changed_pages]

    def take_changed_pages(self) -> Ids | None:
        """Return the pages whose flags were updated since the last call, or `None` at the first."""
        batches, self._changed_pages = self._changed_pages, []
        return None if batches is None else np.concatenate([EMPTY_IDS, *batches])
