"""From a delimited file's text to the values that the same record would hold in JSON."""

import re
from collections.abc import Sequence
from datetime import datetime

import msgspec

from streamwood_worker.files.dialect import Dialect, FileError
from streamwood_worker.terminal import tell, warn

Value = bool | int | float | str | None

_decode_numbers = msgspec.json.Decoder(list[int | float]).decode
_decode_number = msgspec.json.Decoder(int | float).decode
JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
WORDS = {"": None, "true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}

GROUP_MARKS = " '\u00a0\u202f"
LOCAL_NUMBERS = {  # by decimal mark
    ".": re.compile(rf"-?[1-9]\d{{0,2}}([,{GROUP_MARKS}]\d{{3}})+(\.\d+)?"),
    ",": re.compile(rf"-?([1-9]\d{{0,2}}([.{GROUP_MARKS}]\d{{3}})+|\d+)(,\d+)?([eE][-+]?\d+)?"),
}
TO_PLAIN = {".": str.maketrans("", "", "," + GROUP_MARKS), ",": str.maketrans(",", ".", "." + GROUP_MARKS)}

LOCAL_DATE = re.compile(r"(\d{1,2}[-/. ](\d{1,2}|[A-Za-z]{3})[-/. ]\d{4}|\d{4}/\d\d?/\d\d?)( .*)?")
DATE_FORMATS = [
    day + time
    for day in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%Y")
    for time in ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
]


class Column:
    """Converts one column, a batch at a time. Its first cells settle how its dates are written."""

    def __init__(self, name: str, dialect: Dialect, first_cells: Sequence[str], is_id: bool) -> None:
        self.name = name
        self._decimal = dialect.decimal
        self._is_id = is_id  # answers repeat an id, so 12e3 must not become 12000.0
        self._date_format = None if is_id else _find_date_format(name, first_cells, dialect.date_format)

    def convert(self, cells: Sequence[str]) -> Sequence[Value]:
        if self._decimal != "," and not self._is_id and not self._date_format:
            try:  # the quick way, for a column of nothing but numbers
                numbers = _decode_numbers(f"[{','.join(cells)}]")
                if len(numbers) == len(cells):
                    return numbers
            except msgspec.MsgspecError:
                pass
        values = {cell: self._value(cell.strip()) for cell in dict.fromkeys(cells)}
        if self._decimal is None and not self._is_id:
            self._refuse_commas(list(values))
        return [values[cell] for cell in cells]

    def _value(self, text: str) -> Value:
        if text in WORDS:
            return WORDS[text]
        if self._date_format and (moment := _parse_date(text, self._date_format)):
            has_time = "%H" in self._date_format or "%I" in self._date_format
            return (moment if has_time else moment.date()).isoformat()
        plain = text
        if self._decimal and LOCAL_NUMBERS[self._decimal].fullmatch(text):
            plain = text.translate(TO_PLAIN[self._decimal])
        if not JSON_NUMBER.fullmatch(plain) or (self._is_id and not text.isdecimal()):
            return text
        try:
            number: int | float = _decode_number(plain)
        except msgspec.MsgspecError:  # too large for a float
            return text
        return number

    def _refuse_commas(self, distinct: Sequence[str]) -> None:
        """1,234 may be about one, or over a thousand; read as text, it would quietly make a number a category."""
        with_commas = [cell for cell in distinct if "," in cell and _is_local_number(cell.strip())]
        if with_commas:
            with_digits = [cell.strip() for cell in distinct if any(map(str.isdigit, cell))]
            if (
                sum(1 for cell in with_digits if _is_local_number(cell) or JSON_NUMBER.fullmatch(cell))
                > len(with_digits) / 2
            ):
                raise FileError(
                    f"column {self.name!r} holds {with_commas[0]!r}. If the comma is the decimal mark, give "
                    "--decimal ','. If it groups thousands, or is only text, give --decimal '.'."
                )


def _is_local_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in LOCAL_NUMBERS.values())


def _parse_date(text: str, date_format: str) -> datetime | None:
    try:
        return datetime.strptime(text, date_format)
    except (ValueError, re.error):
        return None


def _find_date_format(name: str, cells: Sequence[str], given: str | None) -> str | None:
    """The format of a column of dates that are not ISO, if it was given or the cells leave only one possible."""
    distinct = [cell for cell in map(str.strip, dict.fromkeys(cells)) if any(map(str.isdigit, cell))]
    if given and (not distinct or any(_parse_date(cell, given) for cell in distinct[:20])):
        return given
    if not distinct or not all(map(LOCAL_DATE.fullmatch, distinct)):
        return None
    fitting = [each for each in DATE_FORMATS if all(_parse_date(cell, each) for cell in distinct)]
    if len(fitting) == 1:
        tell(f"Reading {name!r} as dates written {fitting[0]}. Send such dates to Kafka as ISO: 2026-01-31.")
        return fitting[0]
    choices = " or ".join(f"--date-format '{each}'" for each in fitting) or "--date-format"
    warn(f"{name!r} holds dates such as {distinct[0]!r}, whose format is unclear, so they stay text. Give {choices}.")
    return None
