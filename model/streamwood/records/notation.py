"""How one field is written, where a single value cannot tell: `03/06/2026`, `1,234`, `5 kg`, `1767225600`.

Part of version 2 of the record rules. The first value that shows a part of the notation settles that part.
"""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from streamwood.records.local_dates import date_in_format, order_shown_by
from streamwood.records.local_numbers import Mark, figure_in
from streamwood.records.values import Scalar, plain_number

EpochUnit = Literal["s", "ms", "us", "ns"]
PER_SECOND: dict[EpochUnit, float] = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
LIKELY_TIMES = (946_684_800, 2_208_988_800)  # seconds: the years 2000 to 2039
_POSSIBLE_TIMES = (1e8, 4_102_444_800)  # 1973 to 2099, in a field that has proved to hold times
TRIAL_VALUES = 16  # in a row. An amount can look like a time by chance, but hardly that often


class Notation(Struct, frozen=True, omit_defaults=True):
    date_format: str | None = None
    decimal: Mark | None = None
    unit: str | None = None  # numbers with any other stay text, since 5 kg is no less than 500 g
    epoch: EpochUnit | Literal["none"] | None = None
    on_trial: Annotated[int, Meta(ge=0, le=TRIAL_VALUES)] = 0  # values that `epoch` has yet to hold for

    def read(self, value: Scalar, times: bool) -> Scalar:
        """The value as the rules take it, or unchanged. Unless `times`, it can only become a number."""
        if times and self.date_format and (text := _as_text(value)) and (day := date_in_format(text, self.date_format)):
            return day
        if isinstance(value, str) and (figure := figure_in(value)) and figure.unit in (None, self.unit):
            number = figure.number(self.decimal)
            value = value if number is None else number
        if times and self.epoch and self.epoch != "none" and (number := plain_number(value)) is not None:
            unit = epoch_unit(number) or self.epoch
            if _POSSIBLE_TIMES[0] <= number / PER_SECOND[unit] < _POSSIBLE_TIMES[1]:
                return datetime.fromtimestamp(number // PER_SECOND[unit], UTC)
        return value

    def after(self, value: Scalar, times: bool) -> "Notation":
        """With what the value shows."""
        if (number := plain_number(value)) is not None:
            return self._after_number(number) if times else self
        if not isinstance(value, str):
            return self
        if figure := figure_in(value):
            decimal, unit = self.decimal or figure.mark_shown, self.unit or figure.unit
            return self if (decimal, unit) == (self.decimal, self.unit) else replace(self, decimal=decimal, unit=unit)
        if times and self.date_format is None and (order := order_shown_by(value)):
            return replace(self, date_format=order)
        return self

    @property
    def holds_epochs(self) -> bool:
        return self.epoch not in (None, "none") and not self.on_trial

    def _after_number(self, number: float) -> "Notation":
        if self.epoch is None:
            unit = None if self.date_format or self.unit else epoch_unit(number)
            return replace(self, epoch=unit, on_trial=TRIAL_VALUES - 1) if unit else self
        if not self.on_trial or number in (0, -1):  # which often stand for no time
            return self
        if epoch_unit(number) == self.epoch:
            return replace(self, on_trial=self.on_trial - 1)
        return replace(self, epoch="none", on_trial=0)


PLAIN = Notation()


def epoch_unit(number: float) -> EpochUnit | None:
    """The one in which the number is a likely time."""
    if number < LIKELY_TIMES[0]:
        return None
    return next((unit for unit, per in PER_SECOND.items() if LIKELY_TIMES[0] <= number / per < LIKELY_TIMES[1]), None)


def shown_by(texts: Iterable[str]) -> Notation:
    """The order of dates and the decimal mark that these values agree on, for a reader that can look ahead."""
    orders, marks = set(), set()
    for text in texts:
        if figure := figure_in(text):
            marks.add(figure.mark_shown)
        else:
            orders.add(order_shown_by(text))
    orders, marks = orders - {None}, marks - {None}
    return Notation(orders.pop() if len(orders) == 1 else None, marks.pop() if len(marks) == 1 else None)


def _as_text(value: Scalar) -> str | None:
    """A date such as 20260131 comes as a number."""
    if isinstance(value, str):
        return value if len(value) <= 64 else None
    return f"{value:.0f}" if isinstance(value, int | float) and value % 1 == 0 and 0 < value < 1e18 else None
