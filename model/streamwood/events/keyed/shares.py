"""Shares by category. A field's common categories each get a column of ones and zeros, which is averaged."""

import numpy as np
from msgspec import Struct

from streamwood.events.arrays import Reals
from streamwood.events.keyed.offers import Naming
from streamwood.records.values import hash_text

MOST_COMMON = 12  # of one field
_COUNTED = 256  # categories of one field, the first that come
_LEAST_ROWS, _LEAST_SHARE = 4, 1 / 32  # of the rows so far, for a category to be common
_LONGEST_NAME = 40


class Shares(Struct):
    """Of one field."""

    rows: int = 0
    counts: dict[int, int] = {}  # by code
    common: dict[int, str] = {}

    def indicators(self, codes: Reals, naming: Naming, learning: bool) -> dict[str, Reals]:
        """By the category's name. One counts from the row at which it has become common."""
        held = np.where(np.isnan(codes), np.nan, 0.0)
        firsts = self._admit(codes, naming) if learning and len(self.common) < MOST_COMMON else {}
        columns = {name: held + (codes == code) for code, name in self.common.items()}
        for code, first in firsts.items():
            columns[self.common[code]][:first] = np.nan
        return columns

    def _admit(self, codes: Reals, naming: Naming) -> dict[int, int]:
        firsts = {}
        for row in (~np.isnan(codes)).nonzero()[0].tolist():
            code = int(codes[row])
            self.rows += 1
            if code in self.counts or len(self.counts) < _COUNTED:
                count = self.counts[code] = self.counts.get(code, 0) + 1
                if count >= max(_LEAST_ROWS, _LEAST_SHARE * self.rows) and code not in self.common:
                    name = str(naming(codes[row : row + 1])[0])
                    self.common[code] = hash_text(code) if "@" in name or len(name) > _LONGEST_NAME else name
                    firsts[code] = row
                    if len(self.common) == MOST_COMMON:
                        break
        return firsts
