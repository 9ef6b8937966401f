"""Assigns event times that tolerate clock skew, backward clock steps and resent events."""

from collections.abc import Iterable
from dataclasses import dataclass

from rensou.events.validated import Event, TimestampSource
from rensou.store.records import CappedTimes, Record

_MAX_CAPPED_TIMES = 32


@dataclass
class PartitionClock:
    """The latest event times in one partition of the log.

    They depend only on the log, so both worker services and any rebuild assign each event the same
    time.
    """

    latest_time: float = 0.0
    latest_future_time: float = 0.0

    def adjust_event_times(self, events: Iterable[Event]) -> None:
        """Ensure that the times in `events` that ingest's clock supplied never decrease."""
        latest_time = self.latest_time
        for event in events:
            if event.time >= latest_time:
                latest_time = event.time
            elif event.timestamp_source is not TimestampSource.EXPLICIT:
                event.time = latest_time
            elif event.future_time:
                event.time = min(event.future_time, latest_time)
            if event.future_time:
                self.latest_future_time = max(self.latest_future_time, event.future_time)
        self.latest_time = latest_time

    def may_be_capped(self, event: Event) -> bool:
        """Return whether the time that `event` states is, or may once have been, in the future."""
        return (
            event.timestamp_source is TimestampSource.EXPLICIT
            and 0 < event.time <= self.latest_future_time
        )


def reuse_capped_time(event: Event, stored: Record | None) -> CappedTimes | None:
    """Give `event` the time of the first event that stated the same future time for its page.

    Without this, a resent event would overwrite the edits made since it was first sent. `stored`
    contains the earlier replacements. Return the record to store, if `event` adds one.
    """
    pairs = stored.pairs if isinstance(stored, CappedTimes) else ()
    if (capped_time := dict(pairs).get(event.future_time or event.time)) is not None:
        event.time = capped_time
    elif event.future_time:
        pairs = (*pairs[1 - _MAX_CAPPED_TIMES :], (event.future_time, event.time))
        return CappedTimes(event.user, event.page, max(time for _, time in pairs), pairs)
    return None
