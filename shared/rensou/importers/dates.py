"""Detection of a file's date order, and parsing of its dates."""

from collections.abc import Iterable
from datetime import UTC, datetime

from rensou.errors import InvalidError
from rensou.times import DAY_AND_MONTH, UNDATED, DateOrder, parse_time

# No web page was saved before 1990, so a smaller number (a year, for example) is not a timestamp.
_MIN_TIMESTAMP = datetime(1990, 1, 1, tzinfo=UTC).timestamp()


def convert_webkit_time(microseconds: float) -> float:
    """Convert a Chrome timestamp, in `microseconds` since 1601, to Unix seconds."""
    return microseconds / 1e6 - 11_644_473_600 if microseconds else UNDATED


def detect_date_order(values: Iterable[str | float]) -> DateOrder:
    """Return whether the dates in `values` put the day or the month first.

    Raise `InvalidError` if the order is ambiguous or inconsistent.
    """
    orders: set[DateOrder] = set()
    ambiguous_date = ""
    for value in values:
        if isinstance(value, str) and (date := DAY_AND_MONTH.match(value.strip())):
            first, second = int(date[1]), int(date[2])
            if (first > 12) != (second > 12):
                orders.add("dmy" if first > 12 else "mdy")
            elif first != second and first <= 12:
                ambiguous_date = ambiguous_date or date[0]
    if len(orders) > 1:
        raise InvalidError("time: some dates put the day first and some the month")
    if ambiguous_date and not orders:
        raise InvalidError(f"time: {ambiguous_date!r} is ambiguous; pass --date-order dmy or mdy")
    return orders.pop() if orders else "dmy"


def parse_date(value: str | float, order: DateOrder) -> float | None:
    """Return `value` in Unix seconds, `UNDATED` if it is empty, or `None` if invalid."""
    try:
        seconds = parse_time(value, order=order)
    except InvalidError:
        return None
    return seconds if seconds >= _MIN_TIMESTAMP or seconds == UNDATED else None
