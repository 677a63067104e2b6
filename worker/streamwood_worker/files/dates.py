"""A file's dates that are not ISO. A field's first values settle how its dates are written."""

import re
from collections.abc import Sequence
from datetime import date

from streamwood.records.local_dates import (
    DAY_FIRST,
    MONTH_FIRST,
    date_in_format,
    evident_date,
    is_unclear_date,
    order_shown_by,
)
from streamwood_worker.files.dialect import Dialect
from streamwood_worker.terminal import tell, warn

_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:[\d:.]+(Z|[+-][\d:]+)?)?")
# All that was read as a date for a model with version 1 of the record rules.
_FIRST_FORMS = re.compile(r"(\d{1,2}[-/. ](\d{1,2}|[A-Za-z]{3})[-/. ]\d{4}|\d{4}/\d\d?/\d\d?)( .*)?")
_TRIED = 20  # values, of which a given format must fit one


class DateFormat:
    """One field's. It is false for a field that holds none."""

    def __init__(self, name: str, first_texts: Sequence[str], dialect: Dialect) -> None:
        self.format: str | None = None  # worth remembering
        self._format_if_any = dialect.date_format
        self._found = False
        texts = [text for text in first_texts if any(map(str.isdigit, text))]
        if _fits(dialect.date_format, texts):
            self.format, self._found = dialect.date_format, True
        elif texts:
            self._format_if_any = None
            self._settle(name, texts, dialect)

    def __bool__(self) -> bool:
        return self._found or self._format_if_any is not None

    def as_iso(self, text: str) -> str | None:
        date_format = self.format or self._format_if_any
        day = (date_format and date_in_format(text, date_format)) or (self._found and evident_date(text))
        return day.isoformat() if isinstance(day, date) else None

    def _settle(self, name: str, texts: Sequence[str], dialect: Dialect) -> None:
        remembered = dialect.remembered[name].date_format if name in dialect.remembered else None
        if not any(_is_local_date(text, dialect) for text in texts[:_TRIED]) and not _fits(remembered, texts):
            return
        orders = set(map(order_shown_by, texts)) - {None}
        unclear = list(filter(is_unclear_date, texts))
        if len(orders) == 1:
            self.format, self._found = orders.pop(), True
            tell(f"Reading {name!r} as dates written {self.format}.")
        elif not orders and _fits(remembered, texts):
            self.format, self._found = remembered, True
        elif orders or unclear:
            example, year = (unclear or texts)[0], "%y" if not orders and not re.search(r"\d{4}", unclear[0]) else "%Y"
            choices = " or ".join(f"--date-format '{each.replace('%Y', year)}'" for each in (DAY_FIRST, MONTH_FIRST))
            warn(
                f"{name!r} holds dates such as {example!r}, whose format is unclear, so they stay text. Give {choices}."
            )
        else:
            self._found = True


def _fits(date_format: str | None, texts: Sequence[str]) -> bool:
    return date_format is not None and any(date_in_format(text, date_format) for text in texts[:_TRIED])


def _is_local_date(text: str, dialect: Dialect) -> bool:
    if _ISO.fullmatch(text) or (dialect.first_rules and not _FIRST_FORMS.fullmatch(text)):
        return False
    return isinstance(evident_date(text), date) or is_unclear_date(text)
