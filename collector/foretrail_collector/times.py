"""Reads the ways in which people write a time."""

import re
from datetime import UTC, datetime

_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")
_DAY_FIRST = re.compile(r"(\d\d?)\. ?(\d\d?)\. ?(\d{4}|\d\d\b)")
EITHER_FIRST = re.compile(r"(\d\d?)[-/](\d\d?)(?:[-/](\d{4})|/(\d\d)\b)")  # 24-01-31 may have its year first
_DAY_AND_NAME = re.compile(r"(?:[a-z]{3,9},? )?(\d\d?)(?:st|nd|rd|th|\.)?[-/ ]([a-z]{3})[a-z]*[-/ ,.]+(\d{4}|\d\d\b)")
_NAME_AND_DAY = re.compile(r"(?:[a-z]{3,9},? )?([a-z]{3})[a-z]*\.? +(\d\d?)(?:st|nd|rd|th)?,? (\d{4})")
_CLOCK = re.compile(
    r"(?:(?:[t :,]+|,? (?:at|@) )(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?)\s?([ap]m)?)?"
    r" ?(?:utc|gmt|z)?([+-][\d:]+)?(?: utc)?"
)
_GROUPED_SECONDS = re.compile(r"\d{1,3}(?:[.,'\s]\d{3}){2,}")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


def parse_time(text: str, *, day_first: bool | None = None) -> float:
    """Unix seconds from a number or a date, which is in UTC unless it names an offset. NaN if it is neither.

    A date such as 01/02/2024 reads two ways, so it is neither unless `day_first` is given.
    """
    if _GROUPED_SECONDS.fullmatch(text):
        return float(re.sub(r"\D", "", text))
    try:
        return float(text.replace(",", "."))
    except ValueError:
        pass
    try:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = datetime.fromisoformat(_as_iso(text.strip().lower(), day_first))
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return float("nan")


def _as_iso(text: str, day_first: bool | None) -> str:
    if date := _YEAR_FIRST.match(text):
        year, month, day = date.groups()
    elif date := _DAY_FIRST.match(text) or _DAY_AND_NAME.match(text):
        day, month, year = date.groups()
    elif date := _NAME_AND_DAY.match(text):
        month, day, year = date.groups()
    elif date := EITHER_FIRST.match(text):
        day, month, year = date[1], date[2], date[3] or date[4]
        if day_first is None and int(day) != int(month) and max(int(day), int(month)) <= 12:
            raise ValueError(text)
        if day_first is False or (day_first is None and int(month) > 12):
            day, month = month, day
    if not date or not (clock := _CLOCK.fullmatch(text, date.end())):
        raise ValueError(text)
    hour, rest, half, offset = clock.groups("")
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour or 0)
    number = int(month) if month.isdigit() else _MONTHS.index(month) + 1
    if len(year) == 2:
        year = ("20" if year < "70" else "19") + year
    return f"{year}-{number:02}-{int(day):02}T{hours:02}{rest}{offset}"
