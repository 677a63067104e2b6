"""How one field is written, where a single value cannot tell: `03/06/2026`, `1,234`, `5 kg`, `1767225600`.

Part of the record rules from version 2. The first value that shows a part of the notation settles that part.
"""

from collections.abc import Iterable
from datetime import UTC, date, datetime, time
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from streamwood.records.local_dates import date_in_format, evident_date, order_shown_by
from streamwood.records.local_numbers import Mark, figure_in
from streamwood.records.values import Scalar, iso_moment, plain_number

EpochUnit = Literal["s", "ms", "us", "ns"]
PER_SECOND: dict[EpochUnit, float] = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
LIKELY_TIMES = (946_684_800, 2_208_988_800)  # seconds: the years 2000 to 2039
_POSSIBLE_TIMES = (1e8, 4_102_444_800)  # 1973 to 2099, in a field that has proved to hold times
TRIAL_VALUES = 16  # in a row. An amount can look like a time by chance, but hardly that often
NO_TIMES = (0, -1)  # which often stand for none


class Stamp(datetime):
    """A time that is a feature as a number too."""

    number: float

    @classmethod
    def at(cls, moment: datetime, number: float) -> "Stamp":
        stamp = cls.combine(moment.date(), moment.timetz())
        stamp.number = number
        return stamp


class Notation(Struct, frozen=True, omit_defaults=True):
    date_format: str | None = None
    decimal: Mark | None = None
    unit: str | None = None  # numbers with any other stay text, since 5 kg is no less than 500 g
    epoch: EpochUnit | Literal["none"] | None = None
    on_trial: Annotated[int, Meta(ge=0, le=TRIAL_VALUES)] = 0  # values that `epoch` has yet to hold for
    # The rest is from version 3. An epoch field gives its number too: in the field's unit, or as it was sent.
    number: Literal["scaled", "as_sent"] | None = None
    start: float | None = None  # in seconds. While its times stay above this, the field is a clock
    has_risen: bool = False  # since its trial, which makes `start` final
    holds: Literal["categories", "classes"] | None = None  # so `NA` is one of them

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
                moment = datetime.fromtimestamp(number // PER_SECOND[unit], UTC)
                if self.number == "scaled" and unit != self.epoch:
                    number = number / PER_SECOND[unit] * PER_SECOND[self.epoch]
                return Stamp.at(moment, number) if self.number else moment
        if times and self.number and self.epoch and self.epoch != "none" and (instant := _instant(value)):
            return Stamp.at(instant, instant.timestamp() * PER_SECOND[self.epoch])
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

    def with_number(self, number: float, whole: bool) -> "Notation":
        """With what a number in an epoch field shows of whether the trees need it, beside its calendar features.

        Accounts and amounts look like times too. Only a stream's clock is better left out: whatever is asked later
        lies beyond all its splits. In a `whole` data set, a field that only rises may merely have been sorted.
        """
        if self.epoch in (None, "none") or self.number == "as_sent" or number in NO_TIMES:
            return self
        if (unit := epoch_unit(number)) is None:
            return replace(self, number="as_sent", start=None)
        if self.number:
            return self
        seconds, is_tried = number / PER_SECOND[unit], not self.on_trial
        if whole or (is_tried and self.start is not None and seconds < self.start):
            return replace(self, number="scaled", start=None)
        if self.start is None or (seconds > self.start and not self.has_risen):
            return replace(self, start=seconds, has_risen=is_tried)
        return self

    def asked_in_epochs(self) -> "Notation":
        """For a request: a field that was learned as dates may come as epoch times, in any unit."""
        return replace(self, epoch="ms")

    @property
    def is_plain(self) -> bool:
        """Whether it says nothing of how values are written."""
        return self.epoch is None and not (self.date_format or self.decimal or self.unit)

    @property
    def holds_epochs(self) -> bool:
        return self.epoch not in (None, "none") and not self.on_trial

    def _after_number(self, number: float) -> "Notation":
        if self.epoch is None:
            unit = None if self.date_format or self.unit else epoch_unit(number)
            return replace(self, epoch=unit, on_trial=TRIAL_VALUES - 1) if unit else self
        if not self.on_trial or number in NO_TIMES:
            return self
        if epoch_unit(number) == self.epoch:
            return replace(self, on_trial=self.on_trial - 1)
        return replace(self, epoch="none", on_trial=0, start=None)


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


def _instant(value: Scalar) -> datetime | None:
    """Of a date or a time in any other form. One without an offset is in UTC."""
    found = iso_moment(value) or evident_date(value) if isinstance(value, str) else value
    if isinstance(found, datetime):
        return found if found.tzinfo else found.replace(tzinfo=UTC)
    return datetime.combine(found, time(), UTC) if isinstance(found, date) else None


def _as_text(value: Scalar) -> str | None:
    """A date such as 20260131 comes as a number."""
    if isinstance(value, str):
        return value if len(value) <= 64 else None
    return f"{value:.0f}" if isinstance(value, int | float) and value % 1 == 0 and 0 < value < 1e18 else None
