"""Dates and times as people write them: `31/01/2026`, `Jan 31, 2026 2:05 PM`. Part of version 2 of the record rules."""

import re
from datetime import date, datetime, time
from functools import lru_cache

DAY_FIRST, MONTH_FIRST = "%d/%m/%Y", "%m/%d/%Y"  # each also stands for the same order with hyphens, or with a time

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:end]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for end in (3, 4, None)}
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d{1,9})?)?\s?(?P<half>[ap]m)?"
    r"\s?(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"


def _with_clock(day: str) -> re.Pattern[str]:
    return re.compile(rf"{day}(?:(?:,? (?:at )?|t){_CLOCK})?", re.IGNORECASE)


_TIME_ALONE = re.compile(_CLOCK, re.IGNORECASE)
_EITHER_ORDER = _with_clock(r"(?P<first>\d\d?)([-/])(?P<next>\d\d?)\2(?P<year>\d{4})")
_SHORT_YEAR = _with_clock(r"(\d\d?/\d\d?/\d\d|\d\d([-.])\d\d\2\d\d)")
_ONE_ORDER = [
    _with_clock(r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)"),
    _with_clock(r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})"),
    _with_clock(_WEEKDAY + r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ](?P<month>[a-z]{3,9})\.?,?[-/ ](?P<year>\d{4})"),
    _with_clock(_WEEKDAY + r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{4})"),
]
_HAS_DATE_OR_CLOCK = re.compile(r".{0,24}?(\d{4}|\d:\d\d)")
_LONGEST = 64  # characters
_TIME_CODES = ("%H", "%I", "%c", "%X")


def evident_date(text: str) -> date | time | None:
    """What can be read in only one way, whatever else its field holds."""
    if len(text) > _LONGEST or not _HAS_DATE_OR_CLOCK.match(text):
        return None
    for pattern in _ONE_ORDER:
        if found := pattern.fullmatch(text):
            return _moment(found, found["day"], found["month"])
    if found := _TIME_ALONE.fullmatch(text):
        return _clock(found)
    readings = set(_in_each_order(text).values())
    return readings.pop() if len(readings) == 1 else None


@lru_cache(maxsize=4096)
def date_in_format(text: str, date_format: str) -> date | None:
    try:
        moment = datetime.strptime(text, date_format)
    except (ValueError, re.error):
        day, month = date_format.find("%d"), date_format.find("%m")
        return _in_each_order(text).get(DAY_FIRST if day < month else MONTH_FIRST) if min(day, month) >= 0 else None
    return moment if any(code in date_format for code in _TIME_CODES) else moment.date()


def order_shown_by(text: str) -> str | None:
    """DAY_FIRST or MONTH_FIRST, if the text is a date in only one of them."""
    orders = list(_in_each_order(text))
    return orders[0] if len(orders) == 1 else None


def is_unclear_date(text: str) -> bool:
    """Whether it takes a format to read it."""
    return len(set(_in_each_order(text).values())) > 1 or bool(_SHORT_YEAR.fullmatch(text))


def _in_each_order(text: str) -> dict[str, date]:
    if not (found := _EITHER_ORDER.fullmatch(text)):
        return {}
    first, second = found["first"], found["next"]
    both = {DAY_FIRST: _moment(found, first, second), MONTH_FIRST: _moment(found, second, first)}
    return {order: moment for order, moment in both.items() if moment}


def _moment(found: re.Match[str], day: str, month: str) -> date | None:
    try:
        whole = date(int(found["year"]), _MONTHS.get(month.lower()) or int(month), int(day))
    except ValueError:
        return None
    if found["hour"] is None:
        return whole
    return None if (clock := _clock(found)) is None else datetime.combine(whole, clock)


def _clock(found: re.Match[str]) -> time | None:
    hour, zone = int(found["hour"]), found["zone"] or ""
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].lower() == "pm") if hour <= 12 else 24
    try:
        return time.fromisoformat(
            f"{hour:02}:{found['minute']}:{found['second'] or '00'}{'Z' if zone.isalpha() else zone}"
        )
    except ValueError:
        return None
