"""Ids and the names of entities become 64-bit keys. `17`, `17.0` and `"17"` have one key; `"017"` has another."""

import re
from collections.abc import Collection
from hashlib import blake2b
from typing import Any
from unicodedata import normalize
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from streamwood.records.columns import Values
from streamwood.records.features import distinct
from streamwood.records.values import Unusable, is_pseudonym, scalar

NO_KEY = 0
SOURCE_KEY = 255  # the kind of key that the rows of tables and streams are found by
_WHOLE = re.compile(r"-?\d+\.0+", re.ASCII)  # how a data frame saves whole numbers once one of them is missing
_UUID = re.compile(r"(?:urn:uuid:|\{)?([\da-f]{8})-?([\da-f]{4})-?([\da-f]{4})-?([\da-f]{4})-?([\da-f]{12})\}?", re.I)
_HEXADECIMAL = re.compile(r"(?:0x)?[\da-f]+", re.I)
_SHORTEST_HASH = 16  # characters. Shorter text may be a code in which case matters, and hexadecimal by chance
_PLAIN = re.compile(r"(?=\D*\d)[\w-]{1,15}", re.ASCII).fullmatch  # as most are: short, and with no other spelling
_EXACT_INTEGERS = 2**53


def read_keys(values: Values, missing: Collection[str], kind: int = 0, as_spelt: bool = False) -> NDArray[np.uint64]:
    """Kind 0 is an event's id. Equal names of other kinds, such as an origin and a destination, get different keys.

    Unless `as_spelt`, all the spellings of a UUID, a hash or an accent have one key.
    """
    uniques, index = distinct(values)
    return np.array([read_key(value, missing, kind, as_spelt) for value in uniques], np.uint64)[index]


def read_key(value: Any, missing: Collection[str], kind: int = 0, as_spelt: bool = False) -> int:
    if kind and is_pseudonym(value):
        return int(value[29:] if kind == SOURCE_KEY else value[13:29], 16)
    name = _name(value, missing, kind == 0, as_spelt)
    return int.from_bytes(blake2b(b"%c%b" % (kind, name), digest_size=8).digest(), "little") if name else NO_KEY


def tags_of(keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Half of each: enough to find what is an entity's, if now and then a stranger's row may go with it."""
    return keys & np.uint64(0xFFFFFFFF)


def _name(value: object, missing: Collection[str], is_id: bool, as_spelt: bool) -> bytes:
    if type(value) is int and value.bit_length() < 1024:
        return b"%d" % value
    if type(value) is str and _PLAIN(value) and value not in missing:
        return value.encode()
    if isinstance(value, bytes):
        return value
    found = str(value) if isinstance(value, UUID) else scalar(value, missing)
    if isinstance(found, str):
        if "." in found and _WHOLE.fullmatch(found):
            found = found.partition(".")[0]
        found = found if as_spelt or found.isascii() else normalize("NFC", found)
        return (found if as_spelt or len(found) < _SHORTEST_HASH else _one_spelling(found)).encode()
    if isinstance(found, float) and found.is_integer():
        # Past this, a float has lost digits, and would find some other event. It still tells entities apart.
        return b"" if is_id and abs(found) >= _EXACT_INTEGERS else b"%d" % found
    return b"" if isinstance(found, Unusable) else str(found).lower().encode()


def _one_spelling(text: str) -> str:
    if not text.isdecimal() and (parts := _UUID.fullmatch(text)):
        return "".join(parts.groups()).lower()
    return text.lower() if _HEXADECIMAL.fullmatch(text) else text
