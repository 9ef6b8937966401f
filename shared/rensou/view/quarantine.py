"""Finds the stored records that a view cannot apply, and reports them as dead letters."""

import logging
import time
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from hashlib import blake2b
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec

from rensou.backends import Backends
from rensou.errors import UnavailableError
from rensou.store.dead_letters import RECOMMENDER, DeadLetters, Letter
from rensou.store.records import Erasure, Record, decode
from rensou.view.applying import Batch, Watcher, apply_batch
from rensou.view.view import View

logger = logging.getLogger(__name__)

_MAX_FIELD_LENGTH = 1000
_MAX_ERROR_LENGTH = 300

_ServiceRecord = tuple[str, bytes]


class Quarantine:
    """The records that a load skips. A later record for the same subject is not affected."""

    def __init__(self, backends: Backends, services: Sequence[str]) -> None:
        self.errors: dict[bytes, str] = {}
        """The error of each quarantined record, by its encoding."""
        self._backends, self._services = backends, services
        self._letters = DeadLetters(backends.redis, backends.keys)

    def screen_batches(self, batches: Iterable[Batch], watchers: Sequence[Watcher] = ()) -> bool:
        """Quarantine the records that fail on a scratch view. Return whether any was found."""
        records = [(service, record) for service, encoded in batches for record in encoded]
        return self._bisect_records(records, watchers)

    def report_records(self, skipped: dict[_ServiceRecord, str]) -> None:
        """Make the dead letters those of `skipped`: the error of each record that a load skipped.

        Any other record has been replaced or erased since, and leaves the quarantine.
        """
        self.errors = errors = {record: error for (_, record), error in skipped.items()}
        letters = [_create_letter(service, record, errors[record]) for service, record in skipped]
        prefixes = tuple(f"{RECOMMENDER}-{service}-" for service in self._services)
        # A full Redis rejects the letters, which must not keep the view from serving.
        with suppress(UnavailableError):
            old = {letter.id: letter for letter in self._letters.read_letters(RECOMMENDER)}
            new = [letter for letter in letters if old.pop(letter.id, None) is None]
            self._letters.remove_letters(
                [stale for stale in old.values() if stale.id.startswith(prefixes)]
            )
            if new:
                self._letters.add_letters(new)

    def forget_erased_users(self, records: list[Record]) -> None:
        """Drop the records and letters of each user whom `records` erase.

        The worker removes the letters too, but a concurrent load may have written them afterwards.
        """
        if self.errors and (users := {r.user for r in records if type(r) is Erasure}):
            self.errors = {
                record: error
                for record, error in self.errors.copy().items()
                if _describe_record(record)["user"] not in users
            }
            for user in users:
                self._letters.forget_user(RECOMMENDER, user)

    def _bisect_records(self, records: list[_ServiceRecord], watchers: Sequence[Watcher]) -> bool:
        error = self._try_records(records, watchers) if records else None
        if error is None:
            return False
        if middle := len(records) // 2:
            results = [
                self._bisect_records(h, watchers) for h in (records[:middle], records[middle:])
            ]
            if any(results):
                return True
        # No smaller group fails alone. The record that completes the failing prefix is the cause.
        index = bisect_left(
            range(1, len(records)),
            True,
            key=lambda count: self._try_records(records[:count], watchers) is not None,
        )
        service, record = records[index]
        self.errors[record] = error
        # The error's message may quote the record.
        error_type = error.partition(":")[0]
        logger.error("quarantined the record %s: %s", _get_letter_id(service, record), error_type)
        return True

    def _try_records(
        self, records: list[_ServiceRecord], watchers: Sequence[Watcher]
    ) -> str | None:
        """Apply `records` to a scratch view. Return the error, or `None` if there is none."""
        view = View(self._backends.settings)
        try:
            for service, group in groupby(records, itemgetter(0)):
                apply_batch(view, (service, [record for _, record in group]), watchers)
        except MemoryError:
            raise
        except Exception as error:
            return f"{type(error).__name__}: {error}"[:_MAX_ERROR_LENGTH]
        return None


def _create_letter(service: str, record: bytes, error: str) -> Letter:
    description = msgspec.json.encode(_describe_record(record)).decode()
    return Letter(_get_letter_id(service, record), RECOMMENDER, time.time(), error, description)


def _get_letter_id(service: str, record: bytes) -> str:
    return f"{RECOMMENDER}-{service}-{blake2b(record, digest_size=12).hexdigest()}"


def _describe_record(encoded: bytes) -> dict[str, Any]:
    """Return the record's fields, truncated. Without a `type`, it cannot be retried as an event.

    `user` is always present, since `forget` finds a letter by it.
    """
    try:
        record = decode(encoded)
    except Exception:
        return {"record": "undecodable", "user": _read_user(encoded), "bytes": len(encoded)}
    fields = {
        name: value[:_MAX_FIELD_LENGTH] if isinstance(value, str) and name != "user" else value
        for name, value in msgspec.structs.asdict(record).items()
    }
    return {"record": type(record).__name__, "user": "", **fields}


def _read_user(encoded: bytes) -> str:
    """Return the first field of an undecodable record if it is a string, else ""."""
    with suppress(Exception):
        fields = msgspec.msgpack.decode(encoded, type=list[msgspec.Raw])
        return msgspec.msgpack.decode(fields[1], type=str)
    return ""
