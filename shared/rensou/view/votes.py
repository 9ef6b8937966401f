"""A plurality vote among each page's public savers, on one string such as the URL."""

from collections.abc import Callable, Iterable

import numpy as np

from rensou.kernels.arrays import BoolArray, Ids, Int32Array, Int64Array, ensure_capacity
from rensou.kernels.interning import StringInterner, find_slot, pack_pair
from rensou.kernels.jit import kernel
from rensou.view.interactions import Interactions

ReadVote = Callable[[int], str]
"""Returns the displayed form of the vote of a pair in `saves.pairs`; empty for an abstention."""


def hash_votes(values: Iterable[str]) -> Int64Array:
    """Return an odd key for each value, and 0 for an empty one, which is no vote."""
    keys = np.fromiter(map(hash, values), np.int64)
    # The hash of the empty string is 0.
    keys |= keys != 0
    return keys


class Votes:
    """Each pair has a key: 0 for no vote, else a hash of its string.

    An odd key hashes the string as it was sent, and an even key its displayed form. Keys become
    even only when a page's savers disagree, so that loading normalises no string.
    """

    def __init__(self, saves: Interactions, users: StringInterner) -> None:
        self._saves, self._users = saves, users
        self._keys: Int64Array = np.zeros(0, np.int64)
        self._arrivals: Int64Array = np.zeros(0, np.int64)
        self._winners: dict[int, tuple[str, int]] = {}
        """For each page, the cached winner and how many changed votes cannot overturn it."""

    def set_votes(self, pairs: Ids, pages: Ids, keys: Int64Array, arrivals: Int64Array) -> None:
        """Replace the votes of `pairs`. `keys` come from `hash_votes`."""
        pair_count = len(self._saves.pairs)
        self._keys = ensure_capacity(self._keys, pair_count)
        self._arrivals = ensure_capacity(self._arrivals, pair_count)
        if self._winners:
            for page in pages[(keys | self._keys[pairs]) != 0].tolist():
                winner, margin = self._winners.pop(page, ("", 0))
                if margin:
                    self._winners[page] = winner, margin - 1
        self._keys[pairs], self._arrivals[pairs] = keys, arrivals

    def get_winner(self, page: int, read_vote: ReadVote) -> str:
        """Return the string with most votes, the first to arrive on a tie, or "" if none voted."""
        if (cached := self._winners.get(page)) is None:
            winner, lead = self._count_votes(page, read_vote)
            # One changed vote reduces the lead by two at most.
            cached = self._winners[page] = winner, max(lead - 1, 0) // 2 if winner else 0
        return cached[0]

    def _count_votes(self, page: int, read_vote: ReadVote) -> tuple[str, int]:
        """Return the winner, and its lead in votes over the second string."""
        table, savers = self._saves.pairs, self._saves.users[page]
        pairs, voter_count, unanimous_pair = _collect_pairs(
            table.slots, table.keys, table.hash_multiplier, savers, page, self._keys
        )
        if not voter_count:
            return "", 0
        if unanimous_pair >= 0:
            return read_vote(unanimous_pair), voter_count
        keys = self._normalize_keys(pairs, read_vote)
        distinct, counts = np.unique(keys[keys != 0], return_counts=True)
        if not len(distinct):
            return "", 0
        second, first = np.sort(np.append(counts, 0))[-2:].tolist()
        if first > second:
            index = int((keys == distinct[counts.argmax()]).argmax())
        else:
            index = self._break_tie(page, pairs, np.isin(keys, distinct[counts == first]))
        return read_vote(int(pairs[index])), first - second

    def _normalize_keys(self, pairs: Ids, read_vote: ReadVote) -> Int64Array:
        """Make the keys of `pairs` even and return them. Each distinct string is read once."""
        keys = self._keys[pairs]
        if len(odd := np.flatnonzero(keys & 1)):
            _, firsts, groups = np.unique(keys[odd], return_index=True, return_inverse=True)
            displayed = map(read_vote, pairs[odd[firsts]].tolist())
            keys[odd] = np.fromiter(map(hash, displayed), np.int64)[groups] & ~1
            self._keys[pairs[odd]] = keys[odd]
        return keys

    def _break_tie(self, page: int, pairs: Ids, is_tied: BoolArray) -> int:
        """Return the index in `pairs` of the first tied vote by arrival, then by user name.

        Records of format 1 have the arrival 0, and are ordered by their time before the name.
        """
        indexes = np.flatnonzero(is_tied)
        arrivals = self._arrivals[pairs[indexes]]
        indexes = indexes[arrivals == arrivals.min()]
        if not arrivals.min():
            times = self._saves.users.get_times(page)[indexes]
            indexes = indexes[times == times.min()]
        names = map(self._users.names.__getitem__, self._saves.users[page][indexes].tolist())
        return int(min(zip(names, indexes.tolist(), strict=True))[1])


@kernel
def _collect_pairs(
    slots: Int32Array,
    pair_keys: Int64Array,
    hash_multiplier: int,
    savers: Ids,
    page: int,
    vote_keys: Int64Array,
) -> tuple[Ids, int, int]:
    """Return the pair ids of `savers` and `page`, how many vote, and one if all agree, else -1."""
    pairs, voter_count, unanimous_pair = np.empty(len(savers), np.int32), 0, -1
    for i in range(len(savers)):
        slot = find_slot(slots, pair_keys, hash_multiplier, pack_pair(savers[i], page))
        pairs[i] = pair = slots[slot] - 1
        if vote_keys[pair]:
            if not voter_count:
                unanimous_pair = pair
            elif unanimous_pair >= 0 and vote_keys[pair] != vote_keys[unanimous_pair]:
                unanimous_pair = -1
            voter_count += 1
    return pairs, voter_count, unanimous_pair
