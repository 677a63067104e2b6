"""One request goes straight into a model's columns, with no batch made of it.

It takes the ordinary cases only. Whatever might be refused or warned of is left to the decoder, which says what the
result must be.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.records.features import Feature, Reading, missing_numbers, parts_of, read_scalar
from streamwood.records.limits import MAX_FIELDS
from streamwood.records.notation import LIKELY_TIMES, PLAIN, Notation
from streamwood.records.notations import may_need_notation
from streamwood.records.selection import OVERALL_FIELD, Kind, Selection, treatment
from streamwood.records.values import Unusable
from streamwood.records.values_3 import is_placeholder
from streamwood.records.vocabulary import Vocabulary
from streamwood.settings import ModelSettings

_SCALARS = (str, float, int, bool)


class _Field(NamedTuple):
    column: int  # of a number that needs no reading,
    below: float  # which is one of a smaller size than this
    counts: bool  # as a field that the model knows
    kind: Kind | None  # None: it gives the model nothing
    notation: Notation


_UNUSED = _Field(0, 0.0, False, None, PLAIN)


class _Unusual(Exception):
    pass


class RowReader:
    """It holds for the model as it stands: make another after learning."""

    def __init__(
        self, settings: ModelSettings, reading: Reading, vocabulary: Vocabulary, notations: Mapping[str, Notation]
    ) -> None:
        self._selection, self._reading = Selection.of(settings), reading
        self._vocabulary, self._notations = vocabulary, notations
        self._given_to_all = (f"{OVERALL_FIELD}.", f"{settings.time_field}.") if settings.label_wait else ()
        self._fields: dict[str, _Field] = {}
        self._empty = np.full(len(vocabulary.features), np.nan)

    def read(self, flat: Mapping[str, Any]) -> NDArray[np.float64] | None:
        """None unless the record is an ordinary one."""
        row, fields, is_known = self._empty.copy(), self._fields, False
        codes: dict[Feature, float] = {}
        try:
            for name, value in flat.items():
                column, below, counts, kind, _ = field = fields.get(name) or self._meet(name)
                if type(value) in (float, int) and -below < value < below:
                    row[column], is_known = value + 0.0, is_known or counts
                elif kind is not None and value is not None and value == value:
                    is_known |= self._read_value(name, value, field, row, codes) and counts
        except (_Unusual, ValueError, TypeError):  # the last two are from comparing an array or pandas' NA
            return None
        for source, code in codes.items():
            table = self._vocabulary.usage[source].table
            assert table is not None
            row[self._vocabulary.columns_from(source)] = table.tell(np.array([code]))[0]
        return row if is_known else None

    @cached_property
    def _without_case(self) -> set[str]:
        return set(map(str.casefold, self._vocabulary.fields))

    def _meet(self, name: str) -> _Field:
        vocabulary, kind, field = self._vocabulary, treatment(name, self._selection), _UNUSED
        if kind is not None and name in vocabulary.fields:
            rules, notation = self._reading.rules, self._notations.get(name, PLAIN)
            column = vocabulary.columns.get(Feature(name, False, name), -1)
            below = np.inf if notation.epoch == "none" or not rules.has_notations else LIKELY_TIMES[0]
            is_read = notation.date_format or notation.epoch not in (None, "none") or missing_numbers(self._reading)
            if name in rules.index_names:
                raise _Unusual
            below = 0.0 if column < 0 or kind == "categorical" or is_read else min(below, 2.0**53)
            field = _Field(column, below, not name.startswith(self._given_to_all), kind, notation)
        elif kind is not None and name.casefold() in self._without_case:
            raise _Unusual
        if len(self._fields) < 2 * MAX_FIELDS:
            self._fields[name] = field
        return field

    def _read_value(
        self, name: str, value: Any, field: _Field, row: NDArray[np.float64], codes: dict[Feature, float]
    ) -> bool:
        """Whether it gave anything."""
        vocabulary, kind = self._vocabulary, field.kind
        assert kind is not None
        if type(value) not in _SCALARS or is_placeholder(value):
            raise _Unusual
        if kind != "categorical" and self._reading.rules.has_notations:
            value = self._plain(name, value, field)
        if not (parts := parts_of(name, value, kind, self._reading)) and kind == "numeric":
            raise _Unusual
        for feature, number, _ in parts or ():
            usage = vocabulary.usage.get(feature)
            if feature.name == name and vocabulary.is_of_another_kind(feature):
                raise _Unusual
            if usage is not None and not usage.id_like:
                row[vocabulary.columns[feature]] = number
            if usage is not None and usage.table is not None:
                codes[feature] = number
        return bool(parts)

    def _plain(self, name: str, value: Any, field: _Field) -> object:
        notation = field.notation
        if notation.is_plain and not may_need_notation(value):
            return value
        if notation.epoch is None and self._vocabulary.holds_dates(name):
            if not isinstance(value, str):
                raise _Unusual
            notation = notation.asked_in_epochs()
        scalar = read_scalar(value, self._reading)
        return value if isinstance(scalar, Unusable) else notation.read(scalar, field.kind == "any")
