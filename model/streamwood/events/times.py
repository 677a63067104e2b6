"""The times of events and labels, in milliseconds since 1970."""

import math
import re
from collections.abc import Collection
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from streamwood.durations import DAY, HOUR, MINUTE
from streamwood.records.columns import Values
from streamwood.records.features import distinct
from streamwood.records.local_dates import evident_date
from streamwood.records.values import plain_number, scalar

NO_TIME = -(2**62)
_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)
# A number is in the first unit that puts it before the year 5138: seconds, or milli-, micro- or nanoseconds.
_UNITS = ((1e11, 1e3), (1e14, 1.0), (1e17, 1e-3), (1e20, 1e-6))
_UTC_TIMES = re.compile(r"(?:[12]\d{3}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,6})?Z,)++", re.ASCII)
# 20260131, 202601311405, 20260131140500, and that with milliseconds
_DIGITS = re.compile(r"((?:19|20)\d{6})(\d{4}|\d{6}|\d{9})?", re.ASCII)
_NAMED_ZONE = re.compile(r"(.+?)(?: ?\[([\w/+:-]+)\]| (UTC|GMT|[A-Za-z]+/[\w/+-]+))", re.ASCII)
_LONGEST = 96  # characters
_LONGEST_DATE = len("2026-01-31")


class Times(NamedTuple):
    starts: NDArray[np.int64]  # NO_TIME where a value is missing, or is no time
    whole_days: NDArray[np.bool_]  # a date with no time of day
    offsets: NDArray[np.int64]  # how far the clock that wrote it is ahead of UTC. One that does not say is in UTC

    @property
    def ends(self) -> NDArray[np.int64]:
        """The last moment that each can mean."""
        return self.starts + (DAY - 1) * self.whole_days

    @classmethod
    def exact(cls, times: NDArray[np.int64]) -> "Times":
        return cls(times, np.zeros(len(times), np.bool_), np.zeros_like(times))


def read_times(values: Values, missing: Collection[str] = (), digits: bool | None = None) -> Times:
    """`digits` says whether the field writes dates as 20260131. If that is not known, its first value tells."""
    if (in_utc := _all_in_utc(values)) is not None:
        return Times.exact(in_utc)
    digits = bool(writes_digits(values, missing) if digits is None else digits)
    uniques, index = distinct(values)
    found = np.array([_time(value, missing, digits) for value in uniques], np.int64).reshape(-1, 3)[index]
    return Times(found[:, 0].copy(), found[:, 1].astype(np.bool_), found[:, 2].copy())


def writes_digits(values: Values, missing: Collection[str]) -> bool | None:
    """One value cannot tell: seconds that count from 0 pass through 20260131 too. None if there is no time."""
    for value in values:
        if (found := _time(value, missing, True))[0] != NO_TIME:
            return found != _time(value, missing, False)
    return None


def hours_and_weekdays(times: NDArray[np.int64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """As the record rules give them for any date."""
    unknown: NDArray[np.float64] = np.where(times == NO_TIME, np.nan, 0.0)
    return unknown + times % DAY // MINUTE * MINUTE / HOUR, unknown + (times // DAY + 3) % 7


def _all_in_utc(values: Values) -> NDArray[np.int64] | None:
    """The quick way, for a batch in the commonest form."""
    try:
        text = ",".join(values) + ","
        times = np.array(text[:-2].split("Z,"), "datetime64[ms]") if _UTC_TIMES.fullmatch(text) else ()
    except (TypeError, ValueError):  # not all text; or a day that there is not
        return None
    return times.astype(np.int64) if isinstance(times, np.ndarray) and len(times) == len(values) else None


def _time(value: object, missing: Collection[str], digits: bool) -> tuple[int, bool, int]:
    if isinstance(value, np.datetime64) and value.dtype == "datetime64[D]":
        value = value.item()
    if not (type(value) is str and value[4:5] == "-" and value[-1] != " "):  # ISO text needs no tidying
        value = scalar(value, missing)
        number = plain_number(value) if isinstance(value, str | int | float) and type(value) is not bool else None
        if number is not None and not (digits and (value := _from_digits(str(value).removesuffix(".0")))):
            found = (math.floor(number * ms + 0.5) for most, ms in _UNITS if abs(number) < most)
            return next(found, NO_TIME), False, 0
    moment = _from_text(value) if isinstance(value, str) else value
    return moment_of(moment) if isinstance(moment, date) else (NO_TIME, False, 0)


def moment_of(moment: date) -> tuple[int, bool, int]:
    """One row of `Times`."""
    if not isinstance(moment, datetime):
        return (moment - _EPOCH.date()) // _MILLISECOND, True, 0
    if (offset := moment.utcoffset()) is None:
        return (moment.replace(tzinfo=UTC) - _EPOCH) // _MILLISECOND, False, 0
    return (moment - _EPOCH) // _MILLISECOND, False, offset // _MILLISECOND


def _from_digits(text: str) -> object:
    parts = _DIGITS.fullmatch(text)
    if parts is None or parts[2] is None:
        return parts and _from_text(text)
    return _from_text(f"{parts[1]}T{parts[2][:6]}.{parts[2][6:] or 0}" if parts[2][4:] else f"{parts[1]}T{parts[2]}")


def _from_text(text: str) -> object:
    if len(text) > _LONGEST:
        return None
    try:
        return date.fromisoformat(text) if len(text) <= _LONGEST_DATE else datetime.fromisoformat(text)
    except ValueError:
        if not (named := _NAMED_ZONE.fullmatch(text)):
            return evident_date(text)
    moment = _from_text(named[1])
    if not isinstance(moment, datetime) or moment.tzinfo:  # an offset says more than a zone's name
        return moment
    try:
        return moment.replace(tzinfo=UTC if named[3] in ("UTC", "GMT") else ZoneInfo(named[2] or named[3]))
    except (KeyError, ValueError, OSError):
        return None
