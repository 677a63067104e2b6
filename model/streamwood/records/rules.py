"""The versions of the record rules. A model reads by the version that it was made with, for as long as it lives.

A released version never changes. To read a value another way, add a version: a copy of the last with other functions.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from streamwood.records import values, values_2
from streamwood.records.values import Scalar, Unusable
from streamwood.results import Label


@dataclass(frozen=True, eq=False)  # compared by identity, which keeps it cheap as a cache's key
class RecordRules:
    scalar: Callable[[object, Collection[str]], Scalar | Unusable]
    plain_number: Callable[[Scalar], float | None]
    forced_number: Callable[[Scalar], float | None]
    calendar_parts: Callable[[Scalar], dict[str, float] | None]
    canonical: Callable[[Scalar], tuple[str, Label]]
    has_notations: bool = False


VERSIONS = {
    1: RecordRules(values.scalar, values.plain_number, values.forced_number, values.calendar_parts, values.canonical),
    2: RecordRules(
        *(values_2.scalar, values_2.plain_number, values_2.forced_number, values_2.calendar_parts, values_2.canonical),
        has_notations=True,
    ),
}


def newest_rules() -> int:
    """The version that a new model gets."""
    return max(VERSIONS)
