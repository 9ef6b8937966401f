"""`B` and `T` as native Redis bitmaps over each user's own slots."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np

from rensou.kernels.arrays import Int64Array
from rensou.store.fence import Command
from rensou.store.keys import compute_digest
from rensou.store.partition import PartitionStore
from rensou.store.records import Bookmark, Record
from rensou.worker.fold import NO_SLOT, PartitionState, RecordsByField

_SLOT_BYTES = 8
_FIELD_BITS = 63

_compute_tag_digest = lru_cache(maxsize=2**16)(compute_digest)


class BitmapIndex:
    def build_update_commands(
        self,
        store: PartitionStore,
        state: PartitionState,
        stored: Mapping[str, RecordsByField],
        changed: Mapping[str, RecordsByField],
    ) -> list[Command]:
        # In this order, since an update deletes a bitmap that it leaves empty.
        updates = _update_stored_bookmarks(store, state, stored, changed)
        return updates + _add_new_bookmarks(store, state, changed)

    def build_erase_commands(
        self, store: PartitionStore, state: PartitionState, owner: str, records: Iterable[Record]
    ) -> list[Command]:
        state.slot_counts[owner] = 0
        return self.delete_keys(store, owner, records)

    def delete_keys(
        self, store: PartitionStore, owner: str, records: Iterable[Record]
    ) -> list[Command]:
        keys, partition = store.keys, store.partition
        tags = {tag for record in records if isinstance(record, Bookmark) for tag in record.tags}
        return [
            ("DEL", *keys.list_keys_to_delete(partition, owner)),
            *(
                ("DEL", keys.get_tagged_bitmap_key(partition, owner, _compute_tag_digest(tag)))
                for tag in tags
            ),
        ]

    def build_keys(
        self, store: PartitionStore, owner: str, records: Iterable[Record]
    ) -> list[Command]:
        bookmarks = [record for record in records if isinstance(record, Bookmark)]
        if not bookmarks:
            return []
        pages = [bytes(_SLOT_BYTES)] * (max(bookmark.slot for bookmark in bookmarks) + 1)
        bitmaps: dict[str, bytearray] = defaultdict(bytearray)
        for bookmark in bookmarks:
            pages[bookmark.slot] = bookmark.page.to_bytes(_SLOT_BYTES, signed=True)
            byte_index, bit_index = divmod(bookmark.slot, 8)
            for key in _list_bitmap_keys(store, owner, bookmark):
                bitmap = bitmaps[key]
                bitmap.extend(bytes(max(byte_index + 1 - len(bitmap), 0)))
                # Redis counts bits from the most significant.
                bitmap[byte_index] |= 0x80 >> bit_index
        return [
            ("SET", store.keys.get_slots_key(store.partition, owner), b"".join(pages)),
            *(("SET", key, bytes(bitmap)) for key, bitmap in bitmaps.items()),
        ]


def read_cluster_pages(store: PartitionStore, offset: int, user: str, tag: str) -> list[Int64Array]:
    """Return the page hashes of `B` and `T`. Raises `FencedError` unless Redis is at `offset`."""
    keys, partition, owner = store.keys, store.partition, compute_digest(user)
    names = (
        keys.get_slots_key(partition, owner),
        keys.get_saved_bitmap_key(partition, owner),
        keys.get_tagged_bitmap_key(partition, owner, _compute_tag_digest(tag)),
    )
    slots, *bitmaps = (
        data or b"" for data in store.run_commands(offset, [("GET", n) for n in names])
    )
    pages = np.frombuffer(slots, ">i8").astype(np.int64)
    return [pages[np.flatnonzero(np.unpackbits(np.frombuffer(b, np.uint8)))] for b in bitmaps]


def _add_new_bookmarks(
    store: PartitionStore, state: PartitionState, changed: Mapping[str, RecordsByField]
) -> list[Command]:
    """A page keeps its slot permanently, so adding and removing it again takes no more space."""
    keys, partition, slot_counts = store.keys, store.partition, state.slot_counts
    slots, saved = keys.get_slots_key(partition, ""), keys.get_saved_bitmap_key(partition, "")
    if unknown := [owner for owner in changed if owner not in slot_counts]:
        lengths = store.run_commands(state.offset, [("STRLEN", slots + owner) for owner in unknown])
        slot_counts.update(zip(unknown, [length // _SLOT_BYTES for length in lengths], strict=True))
    commands: list[Command] = []
    for owner, records in changed.items():
        tagged, first = keys.get_tagged_bitmap_key(partition, owner, ""), slot_counts[owner]
        pages: list[bytes] = []
        bits = ""
        for new in records.values():
            if type(new) is Bookmark and new.slot == NO_SLOT:
                new.slot = slot = first + len(pages)
                pages.append(new.page.to_bytes(_SLOT_BYTES, signed=True))
                bits += "1" if new.url else "0"
                for tag in new.tags:
                    commands.append(("SETBIT", tagged + _compute_tag_digest(tag), slot, "1"))
        if pages:
            slot_counts[owner] = first + len(pages)
            commands.append(("APPEND", slots + owner, b"".join(pages)))
        # Their bits in `B` are adjacent, so one command writes many.
        for start in range(0, len(bits), _FIELD_BITS):
            field = bits[start : start + _FIELD_BITS]
            kind = f"u{len(field)}"
            commands.append(("BITFIELD", saved + owner, "SET", kind, first + start, int(field, 2)))
    return commands


def _update_stored_bookmarks(
    store: PartitionStore,
    state: PartitionState,
    stored: Mapping[str, RecordsByField],
    changed: Mapping[str, RecordsByField],
) -> list[Command]:
    """Return the bit changes of the bookmarks that already have a slot."""
    commands: list[Command] = []
    cleared_counts: Counter[str] = Counter()
    for owner in stored.keys() & changed.keys():
        for field, new in changed[owner].items():
            if type(new) is Bookmark and type(old := stored[owner].get(field)) is Bookmark:
                before, after = (
                    _list_bitmap_keys(store, owner, old),
                    _list_bitmap_keys(store, owner, new),
                )
                for key in before ^ after:
                    commands.append(("SETBIT", key, new.slot, int(key in after)))
                    cleared_counts[key] += -1 if key in after else 1
    if shrunk_keys := list(+cleared_counts):
        counts = store.run_commands(state.offset, [("BITCOUNT", key) for key in shrunk_keys])
        commands += [
            ("DEL", key)
            for key, n in zip(shrunk_keys, counts, strict=True)
            if n == cleared_counts[key]
        ]
    return commands


def _list_bitmap_keys(store: PartitionStore, owner: str, bookmark: Bookmark) -> set[str]:
    """Return the keys of the bitmaps in which the bookmark's bit is set."""
    keys, partition = store.keys, store.partition
    tagged = {
        keys.get_tagged_bitmap_key(partition, owner, _compute_tag_digest(tag))
        for tag in bookmark.tags
    }
    return {keys.get_saved_bitmap_key(partition, owner), *tagged} if bookmark.url else set()
