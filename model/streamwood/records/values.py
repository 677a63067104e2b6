"""Version 1 of the record rules: is a value missing, a number, a date or a category? Stored models depend on it."""

import math
import re
from collections.abc import Collection
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from hashlib import blake2b
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from streamwood.results import Label

CODE_RANGE = 2.0**48  # of `category_code`

_PLAIN_NUMBER = re.compile(r"[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_PSEUDONYM = re.compile(r"#[0-9a-f]{44}")
_NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.{0,24})?", re.ASCII)
_ISO_TIME = re.compile(r"\d\d:\d\d.{0,24}", re.ASCII)
_LONGEST_NUMBER = 400  # characters; longer text is not worth a match
_EXACT_INTEGERS = 2**53


class Unusable(Enum):
    """Why a value gives no feature."""

    MISSING = "missing"
    ARRAY = "array"  # and anything else that is not a scalar, such as raw bytes


Scalar = bool | int | float | str | date | time


def scalar(value: object, missing: Collection[str]) -> Scalar | Unusable:
    """Trim text, and bring other libraries' scalars to Python's own types."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    elif isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        text = value.strip()
        return Unusable.MISSING if not text or text in missing or _NOT_FINITE.fullmatch(text) else storable(text)
    if isinstance(value, int):
        return value if value.bit_length() < 1024 else Unusable.MISSING  # beyond float64, so infinite
    if isinstance(value, Decimal) and value.is_nan():  # the signalling kind cannot even be converted
        return Unusable.MISSING
    if isinstance(value, Real | Decimal):
        return float(value) if math.isfinite(value) else Unusable.MISSING
    if isinstance(value, date | time):
        return value if value == value else Unusable.MISSING  # pandas' NaT is a datetime
    return Unusable.MISSING if value is None else Unusable.ARRAY


def storable(text: str) -> str:
    """Lone surrogates, which JSON escapes can spell, have no UTF-8 form."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def plain_number(value: Scalar) -> float | None:
    """Numbers, booleans and plain numeric strings. `"02134"` is a code, not a number."""
    if isinstance(value, str):
        return float(value) if len(value) <= _LONGEST_NUMBER and _PLAIN_NUMBER.fullmatch(value) else None
    return float(value) if isinstance(value, int | float) else None


def forced_number(value: Scalar) -> float | None:
    """For values that must be numbers, where a leading zero is only padding."""
    try:
        return float(value) if isinstance(value, int | float | str) else None
    except ValueError:
        return None


def calendar_parts(value: Scalar) -> dict[str, float] | None:
    """The calendar features of an ISO date or time, in its own offset."""
    if isinstance(value, str):
        value = iso_moment(value) or value
    parts: dict[str, float] = {}
    if isinstance(value, date):
        parts.update(year=value.year, month=value.month, day=value.day, weekday=value.weekday())
    if isinstance(value, datetime | time):
        parts["hour"] = value.hour + value.minute / 60
    return parts or None


def iso_moment(text: str) -> date | time | None:
    try:
        if match := _ISO_DATE.fullmatch(text):
            return datetime.fromisoformat(text) if match[1] else date.fromisoformat(text)
        return time.fromisoformat(text) if _ISO_TIME.fullmatch(text) else None
    except ValueError:
        return None


def canonical(value: Scalar) -> tuple[str, Label]:
    """The one name shared by a value's spellings (`1`, `1.0`, `"1"`), and this spelling as answers would give it."""
    if isinstance(value, bool):
        return str(value).lower(), value
    if isinstance(value, date | time):
        return value.isoformat(), value.isoformat()
    number = plain_number(value)
    if number is None or abs(number) >= _EXACT_INTEGERS:  # long ids keep every digit
        return str(value), value
    tidy = int(number) if number.is_integer() else number
    return str(tidy), str(tidy) if isinstance(value, str) else tidy


def category_code(name: str) -> float:
    """A stable hash that float64 holds exactly, so every shard agrees on it without talking."""
    if is_pseudonym(name):
        return float(int(name[1:13], 16))
    return float(int.from_bytes(blake2b(name.encode(), digest_size=6).digest(), "little"))


def number_codes(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """The codes that they would have as categories."""
    uniques, index = np.unique(numbers, return_inverse=True)
    return np.array([category_code(canonical(own)[0]) if own == own else own for own in uniques.tolist()], float)[index]


def is_pseudonym(value: object) -> bool:
    """See `pseudonyms`."""
    return type(value) is str and value[:1] == "#" and _PSEUDONYM.fullmatch(value) is not None


def hash_text(code: float) -> str:
    """What a category is called where its name is not kept."""
    return f"#{int(code):012x}"
