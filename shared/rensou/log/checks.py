"""Validation and error messages that both log backends share."""

from collections.abc import Sequence

from rensou.errors import TooLargeError
from rensou.log.base import MAX_RECORD_BYTES, LogGapError


def check_records(
    records: Sequence[tuple[int, bytes]], partition_count: int, max_bytes: int = MAX_RECORD_BYTES
) -> None:
    for partition, value in records:
        if not 0 <= partition < partition_count:
            raise ValueError(
                f"partition {partition} is out of range for {partition_count} partitions"
            )
        if len(value) > max_bytes:
            raise TooLargeError(
                f"a record of {len(value):,} bytes exceeds the limit of {max_bytes:,}"
            )


def build_gap_error(name: str, partition: int, offset: int, first: int, end: int) -> LogGapError:
    """Return the error for a resume `offset` outside the retained range `[first, end)`."""
    location = f"partition {partition} of {name}"
    if offset < first:
        return LogGapError(
            f"retention has dropped events that are still needed: {location} starts at offset "
            f"{first}, and reading must resume at {offset}"
        )
    return LogGapError(
        f"the log is shorter than the stored offset: {location} ends at offset {end}, and reading "
        f"must resume at {offset}"
    )
