"""The versions of the record rules. A model reads by the version that it was made with, for as long as it lives.

A released version never changes. To read a value another way, add a version: a copy of the last with other functions.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from streamwood.records import values, values_2, values_3
from streamwood.records.values import Scalar, Unusable
from streamwood.results import Label


@dataclass(frozen=True, eq=False)  # compared by identity, which keeps it cheap as a cache's key
class RecordRules:
    scalar: Callable[[object, Collection[str]], Scalar | Unusable]
    plain_number: Callable[[Scalar], float | None]
    forced_number: Callable[[Scalar], float | None]
    calendar_parts: Callable[[Scalar], dict[str, float] | None]
    canonical: Callable[[Scalar], tuple[str, Label]]
    code: Callable[[str], float] = values.category_code
    has_notations: bool = False
    has_placeholders: bool = False  # what `NA` means depends on its field
    keeps_numbers: bool = False  # of those that are read as epoch times
    sorts_without_case: bool = False  # the order of the features decides the trees' random choices
    index_names: frozenset[str] = frozenset()  # of the fields whose numbers only count the rows
    no_names: tuple[str, ...] = ()  # as an id or an entity, these are missing


VERSIONS = {
    1: RecordRules(values.scalar, values.plain_number, values.forced_number, values.calendar_parts, values.canonical),
    2: RecordRules(
        *(values_2.scalar, values_2.plain_number, values_2.forced_number, values_2.calendar_parts, values_2.canonical),
        has_notations=True,
    ),
}
VERSIONS[3] = replace(
    VERSIONS[2],
    scalar=values_3.scalar,
    code=values_3.code,
    has_placeholders=True,
    keeps_numbers=True,
    sorts_without_case=True,
    index_names=values_3.INDEX_NAMES,
    no_names=values_3.NO_NAMES,
)


def newest_rules() -> int:
    """The version that a new model gets."""
    return max(VERSIONS)
