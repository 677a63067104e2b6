"""A candidate feature, as the part that makes it offers it to the choice."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamwood.durations import DAY
from streamwood.events.arrays import Numbers, Reals
from streamwood.events.keyed.scales import Life
from streamwood.events.times import NO_TIME

# Which candidates are served first, while nothing is known of their use.
FIRST, SECOND, THIRD = RANKS = range(3)

Naming = Callable[[Reals], list[str | None]]


class Offer(NamedTuple):
    values: Reals  # NaN where missing
    rank: int
    life: Life | None = None
    is_exact: bool = False  # a value as it was sent, which is not rounded
    naming: Naming | None = None  # for a category, whose values are codes

    def of_rows(self, rows: slice | Numbers) -> "Offer":
        return Offer(self.values[rows], *self[1:])


Offers = dict[str, Offer]


def spread(offers: Offers, rows: Numbers, size: int) -> Offers:
    """Their values go to these rows, and the others have none."""
    if len(rows) == size:
        return offers
    values = np.full((len(offers), size), np.nan)
    for own, offer in zip(values, offers.values(), strict=True):
        own[rows] = offer.values
    return {name: offer._replace(values=own) for (name, offer), own in zip(offers.items(), values, strict=True)}


def days_before(dates: Reals, moments: Numbers) -> Reals:
    return np.where(moments == NO_TIME, np.nan, moments - dates) / DAY
