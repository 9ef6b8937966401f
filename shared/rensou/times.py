"""Parsing and formatting of timestamps in events, files and options."""

import re
from datetime import UTC, datetime
from typing import Literal

from rensou.errors import InvalidError

DateOrder = Literal["dmy", "mdy"]

UNDATED = 0.0
"""The timestamp of an undated row. Every dated event supersedes it."""

DAY_AND_MONTH = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-](\d{4}|\d\d)\b", re.ASCII)

# As seconds, this is the year 5138; as milliseconds, 1973.
_MAX_UNIX_SECONDS = 1e11
_MAX_TEXT_LENGTH = 80
_YEAR_FIRST = re.compile(r"(\d{4})[/.年-](\d\d?)[/.月-](\d\d?)日?", re.ASCII)
_COMPACT = re.compile(r"(?:19|20)\d{6}(?:\d{6})?", re.ASCII)
_SPREADSHEET_DAYS = re.compile(r"[3-6]\d{4}(?:[.,]\d+)?", re.ASCII)
_NUMBER = re.compile(r"[+-]?\d+(?:\.\d*)?", re.ASCII)
_SPREADSHEET_DAYS_AT_UNIX_EPOCH = 25_569
_ZONE_OFFSET_HOURS = {
    "UTC": 0,
    "GMT": 0,
    "Z": 0,
    "JST": 9,
    "CET": 1,
    "CEST": 2,
    "EST": -5,
    "EDT": -4,
}
_ZONE_OFFSET_HOURS |= {"CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}


def parse_time(value: str | float, field: str = "time", order: DateOrder | None = None) -> float:
    """Return Unix seconds, or `UNDATED` for an empty string, zero or a date before 1970.

    A number is Unix s, ms, µs or ns. A string is such a number, or a date in UTC unless it names
    a zone. Without `order`, a date that may start with either its day or its month is rejected.
    """
    if isinstance(value, float) and 0 < value < _MAX_UNIX_SECONDS:
        return value if value.is_integer() else round(value, 6)
    try:
        seconds = (
            _parse_text(value.strip(), order)
            if isinstance(value, str)
            else _convert_to_seconds(value)
        )
    except (ValueError, ArithmeticError) as error:
        cause = error if isinstance(error, InvalidError) else "is neither a date nor a Unix time"
        raise InvalidError(f"{field}: {str(value)[:40]!r} {cause}") from None
    return max(seconds, UNDATED)


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def _convert_to_seconds(number: float) -> float:
    seconds = float(number)
    if not 0 <= seconds < 1e20:
        raise InvalidError("is out of range")
    while seconds >= _MAX_UNIX_SECONDS:
        seconds /= 1000
    return seconds if seconds.is_integer() else round(seconds, 6)


def _parse_text(text: str, order: DateOrder | None) -> float:
    if not text:
        return UNDATED
    if len(text) > _MAX_TEXT_LENGTH or "E+" in text.upper():
        raise ValueError("too long, or a number that a spreadsheet has rounded")
    if _SPREADSHEET_DAYS.fullmatch(text):
        return float(
            round((float(text.replace(",", ".")) - _SPREADSHEET_DAYS_AT_UNIX_EPOCH) * 86_400)
        )
    if _COMPACT.fullmatch(text):
        text = f"{text[:8]}T{text[8:] or '00'}"
    elif _NUMBER.fullmatch(text):
        return _convert_to_seconds(float(text))
    elif date := DAY_AND_MONTH.match(text):
        day, month = _get_day_and_month(int(date[1]), int(date[2]), order)
        century = "" if len(date[3]) == 4 else "19" if date[3] >= "90" else "20"
        text = f"{century}{date[3]}-{month:02}-{day:02}{text[date.end() :]}"
    elif date := _YEAR_FIRST.match(text):
        text = f"{date[1]}-{date[2]:0>2}-{date[3]:0>2}{text[date.end() :]}"
    try:
        parsed_datetime = datetime.fromisoformat(text.upper())
    except ValueError:
        parsed_datetime = _parse_free_form_date(text)
    return parsed_datetime.replace(tzinfo=parsed_datetime.tzinfo or UTC).timestamp()


def _get_day_and_month(first: int, second: int, order: DateOrder | None) -> tuple[int, int]:
    if order is None and first != second and max(first, second) <= 12:
        raise InvalidError("may start with the day or the month; write it as YYYY-MM-DD")
    is_day_first = order == "dmy" if order else first > 12
    return (first, second) if is_day_first else (second, first)


def _parse_free_form_date(text: str) -> datetime:
    from dateutil import parser

    # dateutil inverts the sign of `GMT+9`, as POSIX does, and cannot parse the `2000:13:55` of a
    # web server's access log.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)", "", re.sub(r"(/\d{4}):", r"\1 ", text))
    if not re.search(r"\d{4}-\d\d-\d\d|[A-Za-z]{3}", text):
        raise ValueError("no month")
    parsed_datetime = parser.parse(text, default=datetime(4, 1, 1), tzinfos=_get_zone_offset)
    if parsed_datetime.year == 4:
        raise ValueError("no year")
    return parsed_datetime


def _get_zone_offset(name: str | None, seconds: int | None) -> int:
    if seconds is None and name and name not in _ZONE_OFFSET_HOURS:
        raise ValueError("unknown time zone")
    return 3600 * _ZONE_OFFSET_HOURS[name or "UTC"] if seconds is None else seconds
