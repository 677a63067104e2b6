"""Version 2 of the record rules, where it differs from version 1: a value reads the same from every source.

What one value cannot tell, such as whether its day or its month comes first, is in `notation`.
"""

from collections.abc import Collection
from datetime import UTC, date, datetime, time, timedelta
from enum import Enum
from ipaddress import IPv4Address, IPv6Address
from pathlib import PurePath
from unicodedata import normalize
from uuid import UUID

import numpy as np

from streamwood.records import values
from streamwood.records.local_dates import evident_date
from streamwood.records.values import Scalar, Unusable
from streamwood.results import Label

BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_PANDAS_CATEGORIES = ("Interval", "Period")  # by name, since pandas is never imported


def scalar(value: object, missing: Collection[str]) -> Scalar | Unusable:
    """Also durations, in seconds, and the objects that a CSV file would hold as their text."""
    if isinstance(value, np.timedelta64):
        value = value.astype("timedelta64[us]").item()
    if (found := values.scalar(value, missing)) is not Unusable.ARRAY:
        return found
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Enum):
        return values.scalar(value.value, missing)
    if isinstance(value, UUID | PurePath | IPv4Address | IPv6Address) or type(value).__name__ in _PANDAS_CATEGORIES:
        return values.scalar(str(value), missing)
    return Unusable.MISSING if type(value).__name__ == "NAType" else found


def plain_number(value: Scalar) -> float | None:
    return values.plain_number(BOOLEANS.get(value, value) if type(value) is str else value)


def forced_number(value: Scalar) -> float | None:
    return values.forced_number(BOOLEANS.get(value, value) if type(value) is str else value)


def calendar_parts(value: Scalar) -> dict[str, float] | None:
    """In UTC if the time has an offset, since Parquet, Avro and epoch times keep none."""
    moment = values.iso_moment(value) or evident_date(value) if isinstance(value, str) else value
    if isinstance(moment, datetime) and moment.utcoffset():
        try:
            moment = moment.astimezone(UTC)
        except OverflowError:
            return None
    return values.calendar_parts(moment) if isinstance(moment, date | time) else None


def canonical(value: Scalar) -> tuple[str, Label]:
    """`True`, `"true"` and `"TRUE"` have one name. So has a letter, whether its accent is a character apart or not."""
    if type(value) is str and value in BOOLEANS:
        return value.lower(), value
    name, spelling = values.canonical(value)
    return normalize("NFC", name), spelling
