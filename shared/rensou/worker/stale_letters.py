"""Removes the dead letters of forgotten users that reappear when Redis reverts to older data."""

from contextlib import suppress

import msgspec

from rensou.store.dead_letters import DeadLetters, Letter
from rensou.store.partition import PartitionStore
from rensou.store.tombstones import Tombstones


def remove_stale_letters(dead_letters: DeadLetters, store: PartitionStore) -> None:
    """Remove each letter that is older than its user's tombstone in the partition of `store`.

    A `forget` that a snapshot has replaced is not applied again, so nothing else removes them.
    """
    letters = [
        (letter, user) for letter in dead_letters.read_letters() if (user := _get_user(letter))
    ]
    tombstones = Tombstones.read_from_store(store, {user for _, user in letters})
    dead_letters.remove_letters(
        [
            letter
            for letter, user in letters
            if (tombstone := tombstones.find_by_user(user)) and letter.time <= tombstone.time
        ]
    )


def _get_user(letter: Letter) -> str | None:
    with suppress(ValueError, msgspec.DecodeError, RecursionError, LookupError, TypeError):
        return str(msgspec.json.decode(letter.event)["user"])
    return None
