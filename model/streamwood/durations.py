"""Lengths of time as users write them, such as `7d`."""

import math
import re

from streamwood.errors import SettingsError

SECOND, MINUTE, HOUR, DAY = 1_000, 60_000, 3_600_000, 86_400_000  # in milliseconds
_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND}
_DURATION = re.compile(r"(\d{1,12}(?:\.\d{1,12})?) ?([dhms])", re.ASCII)
_LONGEST = 3_660 * DAY


def milliseconds(text: str, setting: str) -> int:
    match = _DURATION.fullmatch(text.strip())
    length = round(float(match[1]) * _UNITS[match[2]]) if match else 0
    if not 0 < length <= _LONGEST:
        raise SettingsError(
            f"{setting} is {text!r}. Give a number and s, m, h or d, such as 90s or 7d: above 0, and up to ten years."
        )
    return length


def rounded(length: float, up: bool = False) -> tuple[int, str]:
    """The nearest whole number of the largest unit that fits: in milliseconds, and as it is written."""
    unit = next((unit for unit, size in _UNITS.items() if length >= size), "s")
    count = max(math.ceil(length / _UNITS[unit]) if up else round(length / _UNITS[unit]), 1)
    return count * _UNITS[unit], f"{count}{unit}"
