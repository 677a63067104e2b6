"""Numbers as people write them: `1.234,5`, `($990.00)`, `12%`, `3 kg`. Part of version 2 of the record rules."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

Mark = Literal[".", ","]

_SYMBOLS = "$€£¥₹₩₽₺₪₫₦฿¢"
_CURRENCIES = "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF|ZAR|SGD|HKD|KRW|TRY|kr\\.?|zł|Kč"
CURRENCY = rf"[A-Z]{{0,2}}[{_SYMBOLS}]|{_CURRENCIES}"
# Straight after the digits only these are units, or seat 12A and the 3rd floor would be numbers.
_MEASURES = (
    r"[%‰]|°[CF]?|[mk]?g|lbs?|oz|[mck]?m[²³23]?|mi|ft|m?[lL]|[nµum]?s|sec|min|h|hrs?|d|km/h|m/s|mph|kph|rpm|px"
    r"|[kKMGT]i?B|[kKMG]bps|[kMG]?Hz|[kM]?Wh?|m?Ah|[hk]?Pa|dBm?|kcal"
)
_GROUP_MARKS = " '\u2019\u00a0\u202f"
_NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])?(?:(?P<before>{CURRENCY})\s?(?P<inner>[-(])?)?"
    rf"(?P<digits>[.,]?\d(?:[\d.,{_GROUP_MARKS}]*\d)?(?:[eE][-+]?\d+)?)(?P<trailing>-)?"
    rf"(?:\s?(?P<after>{CURRENCY}|{_MEASURES})|\s(?P<word>[a-zµ][a-z/²³]{{0,11}}|[VA]))?(?P<close>\))?"
)
_NO_UNITS = frozenset({"k", "bn", "mn", "thousand", "million", "billion", "lakh", "crore", "am", "pm"})
_DIGITS: dict[Mark, re.Pattern[str]] = {
    ".": re.compile(
        rf"([1-9]\d{{0,2}}(,\d\d)*([,{_GROUP_MARKS}]\d{{3}})+|0|[1-9]\d*|)(\.\d+)?([eE][-+]?\d+)?", re.ASCII
    ),
    ",": re.compile(rf"([1-9]\d{{0,2}}([.{_GROUP_MARKS}]\d{{3}})+|0|[1-9]\d*|)(,\d+)?([eE][-+]?\d+)?", re.ASCII),
}
_TO_PLAIN = {".": str.maketrans("", "", "," + _GROUP_MARKS), ",": str.maketrans(",", ".", "." + _GROUP_MARKS)}
_TO_ASCII = {0x2212: "-", 0xFFE5: "¥"} | {0xFF00 + place: chr(0x20 + place) for place in range(1, 0x1A)}  # full width
_POINT_CURRENCIES = ("$", "US$", "USD", "£", "GBP", "¥", "JPY", "₹", "INR")  # $1,234 is over a thousand
_LONGEST = 64  # characters


class Figure(NamedTuple):
    readings: dict[Mark, int | float]  # by the decimal marks under which it is a number
    unit: str | None
    presumed: Mark | None  # the mark to go by while its field has shown none

    def number(self, decimal: Mark | None) -> int | float | None:
        return self.readings.get(mark) if (mark := decimal or self.presumed) else None

    @property
    def mark_shown(self) -> Mark | None:
        """The decimal mark, if it can be only one."""
        return self.presumed if len(self.readings) == 1 else None


def figure_in(text: str) -> Figure | None:
    return _figure(text) if len(text) <= _LONGEST else None


@lru_cache(maxsize=8192)
def _figure(text: str) -> Figure | None:
    found = _NUMBER.fullmatch(text.translate(_TO_ASCII))
    if not found or found["word"] in _NO_UNITS or bool(found["close"]) != bool(found["open"] or found["inner"] == "("):
        return None
    digits, word = found["digits"], found["word"] or ""
    sign = -1 if found["sign"] == "-" or found["inner"] or found["trailing"] or found["close"] else 1
    plain = {mark: digits.translate(_TO_PLAIN[mark]) for mark, form in _DIGITS.items() if form.fullmatch(digits)}
    readings = {mark: sign * (int(own) if own.isdecimal() else float(own)) for mark, own in plain.items()}
    units = (found["before"], found["after"], word.removesuffix("s") if len(word) > 3 else word)
    unit = " ".join(filter(None, units)) or None
    return Figure(readings, unit, _presumed(digits, readings, unit)) if readings else None


def _presumed(digits: str, readings: dict[Mark, int | float], unit: str | None) -> Mark | None:
    if len(set(readings.values())) == 1:
        is_address = unit is None and "," not in digits and digits.count(".") > 1  # 192.168.100.200
        return None if is_address else next(iter(readings))
    if "," in digits:
        return "." if unit in _POINT_CURRENCIES else None
    is_money = unit is not None and re.fullmatch(CURRENCY, unit)
    return None if is_money and unit not in _POINT_CURRENCIES else "."  # 1.250 € may be either
