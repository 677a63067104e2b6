"""Ids and the names of entities become 64-bit keys. `17`, `17.0` and `"17"` have one key; `"017"` has another."""

import re
from collections.abc import Collection
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from streamwood.records.columns import Values
from streamwood.records.features import distinct
from streamwood.records.values import Unusable, scalar

NO_KEY = 0
_WHOLE = re.compile(r"-?\d+\.0+", re.ASCII)  # how a data frame saves whole numbers once one of them is missing
_EXACT_INTEGERS = 2**53


def read_keys(values: Values, missing: Collection[str], kind: int = 0) -> NDArray[np.uint64]:
    """Equal names of different kinds, such as an origin and a destination, get different keys."""
    uniques, index = distinct(values)
    salt, nothing = bytes([kind]), bytes(8)
    names = (_name(value, missing) for value in uniques)
    digests = [blake2b(salt + name, digest_size=8).digest() if name else nothing for name in names]
    return np.frombuffer(b"".join(digests), "<u8")[index]


def _name(value: object, missing: Collection[str]) -> bytes:
    if type(value) is int and value.bit_length() < 1024:
        return b"%d" % value
    if isinstance(value, bytes):
        return value
    found = scalar(value, missing)
    if isinstance(found, str):
        return (found.partition(".")[0] if "." in found and _WHOLE.fullmatch(found) else found).encode()
    if isinstance(found, float) and found.is_integer():
        # Past this, a float has lost digits, and would find some other event.
        return b"%d" % found if abs(found) < _EXACT_INTEGERS else b""
    return b"" if isinstance(found, Unusable) else str(found).lower().encode()
