"""From a delimited file's text to the values that the same record would hold in JSON."""

import re
from collections.abc import Mapping, Sequence

import msgspec

from streamwood.records.local_numbers import Mark, figure_in
from streamwood.records.notation import Notation
from streamwood.records.values_2 import BOOLEANS
from streamwood_worker.files.dates import DateFormat
from streamwood_worker.files.dialect import Dialect, FileError
from streamwood_worker.terminal import tell, warn

Value = bool | int | float | str | None

_decode_numbers = msgspec.json.Decoder(list[int | float]).decode
_decode_number = msgspec.json.Decoder(int | float).decode
JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
WORDS: dict[str, bool | None] = {"": None, **BOOLEANS}
_MARKS_ONLY = re.compile(r"-?[\d.,\s'\u2019]+([eE][-+]?\d+)?")  # signs and units are left to the record rules
_SAMPLE = 256  # different cells of a column, for its decimal mark


class Column:
    """Converts one column, a batch at a time. Its first cells settle how its dates and numbers are written."""

    def __init__(self, name: str, dialect: Dialect, first_cells: Sequence[str], is_id: bool) -> None:
        self.name = name
        self._is_id = is_id  # answers repeat an id, so 12e3 must not become 12000.0
        texts = [] if is_id else list(map(str.strip, dict.fromkeys(first_cells)))
        self._dates = None if is_id else DateFormat(name, texts, dialect)
        self._mark_is_given = dialect.decimal is not None
        self.decimal: Mark | None = dialect.mark
        self.holds_numbers = _mostly_numbers(texts[:_SAMPLE])
        with_commas = [text for text in texts if "," in text][:_SAMPLE]
        self._has_commas = bool(with_commas)
        figures = filter(None, map(figure_in, texts[:_SAMPLE] + with_commas))
        self.marks_shown = {mark for figure in figures if (mark := figure.mark_shown)} if self.holds_numbers else set()
        self.either_way = [text for text in texts[:_SAMPLE] if "." in text] if not self.marks_shown else []

    @property
    def notation(self) -> Notation:
        """A point is the rules' own presumption, so it is worth remembering only beside commas."""
        telling = self.holds_numbers and (self.decimal == "," or self._mark_is_given or self._has_commas)
        return Notation(self._dates.format if self._dates else None, self.decimal if telling else None)

    def convert(self, cells: Sequence[str]) -> Sequence[Value]:
        if self.decimal != "," and not self._is_id and not self._dates:
            try:  # the quick way, for a column of nothing but numbers
                numbers = _decode_numbers(f"[{','.join(cells)}]")
                if len(numbers) == len(cells):
                    return numbers
            except msgspec.MsgspecError:
                pass
        values = {cell: self._value(cell.strip()) for cell in dict.fromkeys(cells)}
        if not self._mark_is_given and not self._is_id:
            self._refuse_commas(values)
        return [values[cell] for cell in cells]

    def _value(self, text: str) -> Value:
        if text in WORDS:
            return WORDS[text]
        if self._dates and (iso := self._dates.as_iso(text)):
            return iso
        if self._is_id and not text.isdecimal():
            return text
        may_be_local = self._mark_is_given or self.decimal == "," or "," in text
        if may_be_local and self.decimal and (local := local_number(text, self.decimal)) is not None:
            return local
        return plain_value(text) if JSON_NUMBER.fullmatch(text) else text

    def _refuse_commas(self, values: Mapping[str, Value]) -> None:
        """1,234 may be about one, or over a thousand; read as text, it would quietly make a number a category."""
        left = (value for value in values.values() if isinstance(value, str) and "," in value)
        unread = next((text for text in left if _MARKS_ONLY.fullmatch(text) and figure_in(text)), None)
        if unread and _mostly_numbers(list(map(str.strip, values))):
            raise FileError(
                f"column {self.name!r} holds {unread!r}. If the comma is the decimal mark, give "
                "--decimal ','. If it groups thousands, or is only text, give --decimal '.'."
            )


def settle_decimal_mark(columns: Sequence[Column], dialect: Dialect, delimiter: str) -> None:
    """One that all the columns agree on is the file's. If they show none, each has the one that a model remembers."""
    if dialect.decimal:
        return
    shown = set[Mark]().union(*(column.marks_shown for column in columns))
    if shown == {","}:
        tell("Reading numbers with a decimal comma.")
    for column in filter(lambda column: column.holds_numbers, columns):
        if len(shown) == 1:
            (column.decimal,) = shown
        elif shown:  # a comma among points may be only text
            column.decimal = "." if column.marks_shown == {"."} else None
        elif column.name in dialect.remembered:
            column.decimal = dialect.remembered[column.name].decimal
        if column.decimal is None and not shown and delimiter != "," and column.either_way:
            warn(
                f"{column.name!r} holds {column.either_way[0]!r}, and the point is read as a decimal mark. "
                "If it groups thousands, give --decimal ','."
            )


def plain_value(text: str) -> Value:
    """Of a cell that is written as JSON would be, such as a partition's."""
    if text in WORDS:
        return WORDS[text]
    try:
        number: int | float = _decode_number(text)
    except msgspec.MsgspecError:
        return text
    return number


def local_number(text: str, decimal: Mark) -> int | float | None:
    figure = figure_in(text) if _MARKS_ONLY.fullmatch(text) else None
    return None if figure is None else figure.number(decimal)


def _mostly_numbers(texts: Sequence[str]) -> bool:
    with_digits = [text for text in texts if any(map(str.isdigit, text))]
    return sum(figure_in(text) is not None for text in with_digits) > len(with_digits) / 2
