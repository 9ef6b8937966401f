"""Builds a view from the records in Redis, without those that it cannot apply."""

import logging
import time
from collections.abc import Iterable, Iterator
from itertools import chain

from rensou.backends import Backends
from rensou.errors import UnavailableError
from rensou.store.partition import PartitionStore
from rensou.store.records import Bookmark, decode
from rensou.view.applying import Batch, split_records
from rensou.view.quarantine import Quarantine
from rensou.view.view import View

logger = logging.getLogger(__name__)

_BATCH_BYTES = 3_000_000
_BACKGROUND_BATCH_BYTES = 16_000


class Loader:
    """Its methods block. `partitions` names the worker services and partitions to read.

    With `in_background`, it works in short steps with pauses, since the event loop competes with
    it for the GIL.
    """

    def __init__(
        self,
        backends: Backends,
        quarantine: Quarantine,
        partitions: Iterable[tuple[str, int]],
        in_background: bool = False,
    ) -> None:
        self._in_background = in_background
        self._backends, self._quarantine, self._partitions = backends, quarantine, list(partitions)
        self._skipped: dict[tuple[str, bytes], str] = {}

    def load_view(self) -> View:
        """Raises `UnavailableError` if Redis is unreachable, or a failure is not reproducible."""
        while (view := self._try_load()) is None:
            if not self._screen_records():
                raise UnavailableError("loading the view failed, and no stored record is the cause")
        self._quarantine.report_records(self._skipped)
        return view

    def _try_load(self) -> View | None:
        """Return `None` if a record fails. The partly changed view is then discarded."""
        view = View(self._backends.settings)
        for service, encoded in self._scan_batches():
            start_time = time.monotonic()
            try:
                # A removed bookmark would only allocate ids. If the scan also met its older
                # version, the change log has the removal.
                records = map(decode, encoded)
                view.apply_records(
                    service, [r for r in records if type(r) is not Bookmark or r.url]
                )
                if self._in_background:
                    view.texts.update_documents()
                    time.sleep(time.monotonic() - start_time)
            except Exception:
                logger.exception("cannot apply the stored records")
                return None
        try:
            view.texts.update_documents()
            if self._in_background:
                # The earlier steps saw only part of the document frequencies.
                view.texts.corpus.set_weights(view.texts.corpus.compute_all_weights())
        except Exception:
            logger.exception("cannot index the stored texts")
            return None
        view.texts.corpus.drift = 0
        return view

    def _screen_records(self) -> bool:
        """Return whether records were quarantined.

        One pass finds all that fail within their batch. Only if there are none, all records are
        held in memory together, to find one that fails in combination with another batch.
        """
        results = [self._quarantine.screen_batches([batch]) for batch in self._scan_batches()]
        return any(results) or self._quarantine.screen_batches(self._scan_batches())

    def _scan_batches(self) -> Iterator[Batch]:
        """Yield the stored records that are not quarantined."""
        self._skipped.clear()
        batch_bytes = _BACKGROUND_BATCH_BYTES if self._in_background else _BATCH_BYTES
        for service, partition in self._partitions:
            store = PartitionStore(self._backends.redis, self._backends.keys, service, partition)
            store.read_checkpoint()
            for encoded in split_records(chain.from_iterable(store.scan_records()), batch_bytes):
                if errors := self._quarantine.errors:
                    self._skipped |= {(service, r): errors[r] for r in encoded if r in errors}
                    encoded = [record for record in encoded if record not in errors]
                yield service, encoded
