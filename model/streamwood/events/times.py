"""The times of events and labels: ISO text, or a number since 1970, in milliseconds."""

import math
import re
from collections.abc import Collection
from datetime import UTC, date, datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from streamwood.durations import DAY, HOUR, MINUTE
from streamwood.records.columns import Values
from streamwood.records.features import distinct
from streamwood.records.values import plain_number, scalar

NO_TIME = -(2**62)
_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)
# A number is in the first unit that puts it before the year 5138: seconds, or milli-, micro- or nanoseconds.
_UNITS = ((1e11, 1e3), (1e14, 1.0), (1e17, 1e-3), (1e20, 1e-6))
_UTC_TIMES = re.compile(r"(?:[12]\d{3}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,6})?Z,)++", re.ASCII)
_LONGEST = 64  # characters


def read_times(values: Values) -> NDArray[np.int64]:
    """`NO_TIME` where a value is missing, or is no time."""
    return times_and_offsets(values)[0]


def times_and_offsets(values: Values, missing: Collection[str] = ()) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Also how far each one's own clock is ahead of UTC. A time that does not say is in UTC."""
    if (in_utc := _all_in_utc(values)) is not None:
        return in_utc, np.zeros_like(in_utc)
    uniques, index = distinct(values)
    found = np.array([_time(value, missing) for value in uniques], np.int64).reshape(-1, 2)
    return found[index, 0], found[index, 1]


def hours_and_weekdays(local: NDArray[np.int64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """As the record rules give them for any date."""
    unknown: NDArray[np.float64] = np.where(local == NO_TIME, np.nan, 0.0)
    return unknown + local % DAY // MINUTE * MINUTE / HOUR, unknown + (local // DAY + 3) % 7


def _all_in_utc(values: Values) -> NDArray[np.int64] | None:
    """The quick way, for a batch in the commonest form."""
    try:
        text = ",".join(values) + ","
        times = np.array(text[:-2].split("Z,"), "datetime64[ms]") if _UTC_TIMES.fullmatch(text) else ()
    except (TypeError, ValueError):  # not all text; or a day that there is not
        return None
    return times.astype(np.int64) if isinstance(times, np.ndarray) and len(times) == len(values) else None


def _time(value: object, missing: Collection[str]) -> tuple[int, int]:
    if not (type(value) is str and value[4:5] == "-" and value[-1] != " "):  # ISO text needs no tidying
        value = scalar(value, missing)
        number = plain_number(value) if isinstance(value, str | int | float) and type(value) is not bool else None
        if number is not None:
            return next((math.floor(number * ms + 0.5) for most, ms in _UNITS if abs(number) < most), NO_TIME), 0
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value[:_LONGEST].removesuffix(" UTC"))
        except ValueError:
            return NO_TIME, 0
    if not isinstance(value, date):
        return NO_TIME, 0
    moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    if (offset := moment.utcoffset()) is None:
        return (moment.replace(tzinfo=UTC) - _EPOCH) // _MILLISECOND, 0
    return (moment - _EPOCH) // _MILLISECOND, offset // _MILLISECOND
