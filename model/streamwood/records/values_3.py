"""Version 3 of the record rules, where it differs from version 2: no text is missing for its spelling alone.

`NA` is a region as well as a gap among numbers. Which it is depends on its field, and is in `placeholders`.
"""

import re
from collections.abc import Collection

from streamwood.records import values_2
from streamwood.records.values import Scalar, Unusable, category_code, storable

NO_NAMES = ("N/A", "n/a", "#N/A", "<NA>", "\\N", "?")  # no class, id or entity is called so

_HASH_TEXT = re.compile(r"#[0-9a-f]{12}")

# Placeholders, in lower case. Dashes name classes too, so they are always labels. "None" is an answer, not a gap.
_GAPS = frozenset(
    {name.lower() for name in NO_NAMES}
    | {"na", "n.a.", "n.a", "#na", "nat", "null", "(null)", "#null!", "#div/0!", "#value!", "#num!", "#ref!"}
    | {sign + word for sign in ("", "+", "-") for word in ("nan", "inf", "infinity")}
)
_PLACEHOLDERS = _GAPS | {"-", "--", "\u2013", "\u2014", "."}

# What pandas, Dask and readr call an index that has no name.
_INDEX_NAMES = (
    *("", "Unnamed: 0", "__null_dask_index__", "...1"),
    *(form.format(level) for form in ("Unnamed: 0.{}", "__index_level_{}__") for level in range(10)),
)
INDEX_NAMES = frozenset(spelling for name in _INDEX_NAMES for spelling in (name, name.lower(), name.upper()))


def scalar(value: object, missing: Collection[str]) -> Scalar | Unusable:
    if isinstance(value, str):
        text = value.strip()
        return Unusable.MISSING if not text or text in missing else storable(text)
    return values_2.scalar(value, missing)


def code(name: str) -> float:
    """A category may come as its hash: that is all that a model file keeps of a name in a side table."""
    return float(int(name[1:], 16)) if _HASH_TEXT.fullmatch(name) else category_code(name)


def is_placeholder(value: object) -> bool:
    """Whether it is text that stands for a missing value among numbers or dates."""
    return isinstance(value, str) and value.strip().lower() in _PLACEHOLDERS


def may_be_no_label(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() in _GAPS
