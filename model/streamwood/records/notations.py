"""The notations of a model's fields. They are noted in the order of the records, so batch sizes leave no trace."""

import re
from collections.abc import Callable, Iterable, Mapping
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streamwood.records.columns import Values
from streamwood.records.features import STAMPS, Reading, as_floats, as_numbers, distinct, read_scalar
from streamwood.records.local_numbers import CURRENCY
from streamwood.records.notation import LIKELY_TIMES, NO_TIMES, PER_SECOND, PLAIN, Notation
from streamwood.records.selection import Kind
from streamwood.records.values import Scalar, Unusable, plain_number
from streamwood.records.values_3 import is_placeholder

_ENTRY_BYTES = 64  # beside the field's name
_CATEGORY_BYTES = 18  # the same, to note that it holds categories
# A quick look, which words, ISO dates and small plain numbers do not pass.
_looks_local = re.compile(
    rf"(?!-?[0-9]{{1,8}}(\.[0-9]+)?$)\s*[-+(\u2212\uff0d\uffe5]*(?:(?:{CURRENCY})\s?[-(]?)?[.,]?\d(?!\d{{3}}-\d)"
).match

Timeline = list[tuple[int, Notation]]  # each, with the row from which it holds


class Notations(NamedTuple):
    by_field: dict[str, Notation]  # only those that have shown something
    limit_bytes: int = 128 * 1024
    holds_dates: Callable[[str], bool] = lambda field: False  # such a field may be asked in epoch times
    whole: bool = False  # the records are a whole data set, so their order settles less

    def holds_names(self, field: str) -> bool:
        return self.by_field.get(field, PLAIN).holds is not None

    def note_classes(self, target: str) -> None:
        self.by_field[target] = replace(self.by_field.get(target, PLAIN), holds="classes")

    def note_categories(self, fields: list[str]) -> None:
        """As many as there is room for. They have room of their own, so that they crowd out no unit or date format."""
        noted = (name for name, notation in self.by_field.items() if notation.holds == "categories")
        room = self.limit_bytes // 2 - sum(_cost(name, _CATEGORY_BYTES) for name in noted) if fields else 0
        for name in fields:
            if (cost := _cost(name, _CATEGORY_BYTES)) <= room:
                room -= cost
                self.by_field[name] = replace(self.by_field.get(name, PLAIN), holds="categories")

    def take_in(self, found: Mapping[str, Notation], overriding: bool = False) -> None:
        """Date formats, decimal marks and named classes that a reader was given, or saw by looking ahead."""
        room = self._room()
        for name, new in found.items():
            if new.holds == "classes":
                self.note_classes(name)
            old = self.by_field.get(name, PLAIN)
            if new.is_plain or (old.is_plain and (room := room - _cost(name)) < 0):
                continue
            first, second = (new, old) if overriding else (old, new)
            date_format, decimal = first.date_format or second.date_format, first.decimal or second.decimal
            self.by_field[name] = replace(old, date_format=date_format, decimal=decimal)

    def rewritten(
        self,
        columns: Mapping[str, Values],
        kinds: Mapping[str, Kind],
        reading: Reading,
        noting: NDArray[np.intp] | None,
    ) -> dict[str, Values]:
        """With the fields that `kinds` names as plain numbers and dates. The `noting` rows may settle more."""
        result = dict(columns)
        if not reading.rules.has_notations:
            return result
        if reading.rules.has_placeholders:
            result |= {name: _without_placeholders(result[name]) for name, kind in kinds.items() if kind == "numeric"}
        names = self._doubtful(result, [name for name, kind in kinds.items() if kind != "categorical"])
        fields = {name: _Field(result[name], kinds[name] == "any", reading, self.whole) for name in names}
        timelines = {name: [(0, self.by_field.get(name, PLAIN))] for name in names}
        if noting is not None and names:
            self._note(
                {name: field.changes(timelines[name][0][1], noting) for name, field in fields.items()}, timelines
            )
        for name, field in fields.items():
            if noting is None and timelines[name][0][1].epoch is None and self.holds_dates(name):
                timelines[name] = [(0, timelines[name][0][1].asked_in_epochs())]
            result[name] = field.read(timelines[name])
        return result

    def _doubtful(self, columns: dict[str, Values], names: Iterable[str]) -> list[str]:
        """Those that a notation may bear on. Columns of numbers become arrays, which spares the next step."""
        doubtful, numeric = [], []
        for name in names:
            known = self.by_field.get(name, PLAIN)
            if (numbers := as_floats(columns[name])) is None:
                if not known.is_plain or _may_show_notation(columns[name]):
                    doubtful.append(name)
                continue
            columns[name] = numbers
            if known.date_format or known.epoch not in (None, "none"):
                doubtful.append(name)
            elif known.epoch is None:
                numeric.append(name)
        if numeric and (large := np.array([columns[name] for name in numeric]) >= LIKELY_TIMES[0]).any():
            doubtful += [numeric[place] for place in np.flatnonzero(large.any(axis=1))]
        return doubtful

    def _note(self, changes: dict[str, Timeline], timelines: dict[str, Timeline]) -> None:
        room = None
        for _, name in sorted((own[0][0], name) for name, own in changes.items() if own):
            if self.by_field.get(name, PLAIN).is_plain:
                room = self._room() if room is None else room
                if _cost(name) > room:
                    continue
                room -= _cost(name)
            timelines[name] += changes[name]
            self.by_field[name] = changes[name][-1][1]

    def _room(self) -> int:
        return self.limit_bytes - sum(_cost(name) for name, notation in self.by_field.items() if not notation.is_plain)


class _Field:
    """One field's values in one batch."""

    def __init__(self, values: Values, times: bool, reading: Reading, whole: bool) -> None:
        self._values, self._times, self._reading, self._whole = values, times, reading, whole
        self._keeps_numbers = times and reading.rules.keeps_numbers
        self._numbers = as_numbers(values, reading)

    def changes(self, notation: Notation, rows: NDArray[np.intp]) -> Timeline:
        if self._numbers is not None:
            if not self._times or (notation.holds_epochs and not self._may_want_number(notation, self._numbers)):
                return []
            if notation.epoch is None and not _likely_times(self._numbers).any():
                return []
        uniques, index = distinct(self._values)
        scalars = [read_scalar(value, self._reading) for value in uniques]
        if all(isinstance(each, Unusable) or self._after(notation, each) is notation for each in scalars):
            return []
        timeline = []
        for row, place in zip(rows.tolist(), index[rows].tolist(), strict=True):
            scalar = scalars[place]
            if not isinstance(scalar, Unusable) and (later := self._after(notation, scalar)) is not notation:
                timeline.append((row, notation := later))
        return timeline

    def _after(self, notation: Notation, value: Scalar) -> Notation:
        later = notation.after(value, self._times)
        if self._keeps_numbers and later.epoch and (number := plain_number(value)) is not None:
            return later.with_number(number, self._whole)
        return later

    def _may_want_number(self, notation: Notation, numbers: NDArray[np.float64]) -> bool:
        """A quick look for what `with_number` would note."""
        if (
            not self._keeps_numbers
            or notation.number == "as_sent"
            or notation.epoch is None
            or notation.epoch == "none"
        ):
            return False
        if not notation.number and (self._whole or not notation.has_risen):
            return True
        seconds = numbers / PER_SECOND[notation.epoch]
        outside = (seconds < (notation.start or LIKELY_TIMES[0])) | (seconds >= LIKELY_TIMES[1])
        return bool(outside.any() and not np.isin(numbers[outside], NO_TIMES).all())

    def read(self, timeline: Timeline) -> Values:
        if len(timeline) == 1 and (whole := self._all_at_once(timeline[0][1])) is not None:
            return whole
        read: list[Any] = []
        for (start, notation), (stop, _) in zip(timeline, [*timeline[1:], (len(self._values), PLAIN)], strict=True):
            uniques, index = distinct(self._values[start:stop])
            read += map([self._one(value, notation) for value in uniques].__getitem__, index.tolist())
        return read

    def _one(self, value: object, notation: Notation) -> object:
        scalar = read_scalar(value, self._reading)
        return value if isinstance(scalar, Unusable) else notation.read(scalar, self._times)

    def _all_at_once(self, notation: Notation) -> Values | None:
        if (numbers := self._numbers) is None or notation.date_format:
            return None
        if notation.epoch is None or notation.epoch == "none" or not self._times:
            return self._values
        seconds = numbers // PER_SECOND[notation.epoch]
        if ((seconds < LIKELY_TIMES[0]) | (seconds >= LIKELY_TIMES[1])).any():
            return None
        times = np.where(np.isnan(seconds), np.datetime64("NaT", "s"), np.nan_to_num(seconds).astype("datetime64[s]"))
        if not notation.number:
            return times
        stamps = np.empty(len(times), STAMPS)
        stamps["time"], stamps["number"] = times, numbers
        return stamps


def _without_placeholders(values: Values) -> Values:
    if (numbers := as_floats(values)) is not None:
        return numbers
    return [None if is_placeholder(value) else value for value in values]


def _likely_times(numbers: NDArray[np.float64]) -> NDArray[np.bool_]:
    seconds = numbers[:, None] / list(PER_SECOND.values())
    return (seconds >= LIKELY_TIMES[0]) & (seconds < LIKELY_TIMES[1])


def _may_show_notation(values: Values) -> bool:
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM":
        return False
    try:
        each_once: Iterable[Any] = set(values)
    except TypeError:
        each_once = values
    return any(map(may_need_notation, each_once))


def may_need_notation(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_looks_local(value))
    return bool(value >= LIKELY_TIMES[0]) if type(value) in (int, float) else isinstance(value, Number)


def _cost(name: str, entry_bytes: int = _ENTRY_BYTES) -> int:
    return entry_bytes + len(name.encode())
