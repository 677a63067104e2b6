"""The usual batch, in which every record is flat and has the same fields, read with one pass over the numbers."""

import struct
from collections.abc import Callable, Sequence
from itertools import starmap
from operator import itemgetter
from typing import Any

import numpy as np

from streamwood.records.columns import Values
from streamwood.records.flatten import NEVER_NESTED, is_plain_name
from streamwood.records.limits import MAX_FIELDS

_SAMPLE = 16  # records looked at to guess which fields are always numbers


def uniform_columns(records: Sequence[Any], wants_floats: Callable[[str], bool]) -> dict[str, Values] | None:
    """Each field's values, or None if the records are not uniform."""
    if set(map(type, records)) != {dict} or set(map(len, records)) != {len(records[0])}:
        return None
    first = records[0]
    if len(first) > MAX_FIELDS or not all(map(is_plain_name, first)) or dict in map(type, first.values()):
        return None
    try:
        sample = records[:: 1 + len(records) // _SAMPLE]
        numeric = [name for name in first if wants_floats(name) and {type(r[name]) for r in sample} <= {float, int}]
        columns = _packed(records, numeric)
        for name in first.keys() - columns.keys():
            columns[name] = list(map(itemgetter(name), records))
            if not NEVER_NESTED.issuperset(map(type, columns[name])):
                return None
    except KeyError:
        return None
    return columns


def _packed(records: Sequence[Any], names: list[str]) -> dict[str, Values]:
    """`struct` refuses text and nulls, so it checks as it converts. If it does, the fields are read one by one."""
    if len(names) < 2:
        return {}
    try:
        packed = b"".join(starmap(struct.Struct(f"{len(names)}d").pack, map(itemgetter(*names), records)))
    except (struct.error, OverflowError):
        return {}
    return dict(zip(names, np.frombuffer(packed).reshape(-1, len(names)).T.copy(), strict=True))
