"""The usual batch, in which every record is flat and has the same fields, read with one pass over the numbers."""

import struct
from collections.abc import Sequence
from functools import lru_cache
from itertools import starmap
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamwood.records.columns import Values, cleaned
from streamwood.records.flatten import NEVER_NESTED, is_plain_name
from streamwood.records.limits import MAX_FIELDS
from streamwood.records.selection import Selection, treatment

_SAMPLE = 16  # records looked at to guess which fields are always numbers


def uniform_columns(
    records: Sequence[Any], selection: Selection, missing: tuple[str, ...]
) -> tuple[dict[str, NDArray[np.float64]], dict[str, Values]] | None:
    """The numeric features, ready; and the other fields' values. None if the records are not uniform."""
    if set(map(type, records)) != {dict} or set(map(len, records)) != {len(records[0])}:
        return None
    first = records[0]
    if len(first) > MAX_FIELDS or dict in map(type, first.values()):
        return None
    if (numeric := _could_be_numeric(tuple(first), selection)) is None:
        return None
    try:
        for record in records[:: 1 + len(records) // _SAMPLE]:
            numeric = [name for name in numeric if type(record[name]) in (float, int)]
        numbers = _packed(records, numeric, missing)
        others: dict[str, Values] = {
            name: list(map(itemgetter(name), records)) for name in first.keys() - numbers.keys()
        }
    except KeyError:
        return None
    return (numbers, others) if all(NEVER_NESTED.issuperset(map(type, values)) for values in others.values()) else None


@lru_cache(maxsize=8)
def _could_be_numeric(names: tuple[Any, ...], selection: Selection) -> list[str] | None:
    if not all(map(is_plain_name, names)):
        return None
    return [name for name in names if treatment(name, selection) in ("numeric", "any")]


def _packed(records: Sequence[Any], names: list[str], missing: tuple[str, ...]) -> dict[str, NDArray[np.float64]]:
    """`struct` refuses text and nulls, so it checks as it converts. If it does, the fields are read one by one."""
    if len(names) < 2:
        return {}
    try:
        packed = b"".join(starmap(struct.Struct(f"{len(names)}d").pack, map(itemgetter(*names), records)))
    except (struct.error, OverflowError):
        return {}
    return dict(zip(names, cleaned(np.frombuffer(packed).reshape(-1, len(names)).T, missing), strict=True))
