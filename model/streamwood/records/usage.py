"""What is known about one feature's values."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from streamwood.records.relevance import RELEVANCE_BYTES, Relevance
from streamwood.records.target_encoding import TABLE_BYTES, TargetEncoding
from streamwood.records.turnover import Presence

RECENT_VALUES = 128  # of a categorical feature, kept to tell ids and free text from categories
NAME_BYTES = 48  # of a category's name, which is kept for display only
NAME_COST = NAME_BYTES + 12
MANY_VALUES = 32  # distinct ones among the recent
TABLE_FROM = 128  # categories; the trees have room to tell fewer apart by themselves
_PROVEN = 4  # standard errors
_STILL_LIKELY = 1  # a table that was hard to earn is not lost to a little bad luck


@dataclass
class Usage(Presence):
    id_like: bool = False  # hidden from the trees, as of the last review
    many_valued: bool = False  # too many categories to split off one at a time, as of the last review
    relevant: bool = False  # deserves a lookup tree, as of the last review
    recent: bytes = b""  # the last category codes, as little-endian uint32
    names: dict[float, str] = field(default_factory=dict)  # category code -> name
    relevance: Relevance | None = None  # while it is many-valued
    table: TargetEncoding | None = None  # while it has very many categories, and they are related to the target
    names_withheld: bool = False  # from the file that the model came from, so `names` may be a few of many

    @property
    def detail_bytes(self) -> int:
        return len(self.names) * NAME_COST + (self.relevance is not None) * RELEVANCE_BYTES

    def table_bytes(self, when_full: bool) -> int:
        if self.table is None:
            return 0
        return TABLE_BYTES + (self.table.room if when_full else len(self.table.keys)) * self.table.entry_bytes

    def remember(self, codes: NDArray[np.float64]) -> None:
        newest = codes[-RECENT_VALUES:].astype(np.int64).astype("<u4")
        self.recent = (self.recent + newest.tobytes())[-4 * RECENT_VALUES :]

    def recent_variety(self) -> int:
        """How many of the recent values differ; 0 until there are enough to tell."""
        return len(np.unique(np.frombuffer(self.recent, "<u4"))) if len(self.recent) == 4 * RECENT_VALUES else 0

    def hardly_repeats(self) -> bool:
        return self.recent_variety() >= RECENT_VALUES - 2

    def deserves_table(self) -> bool:
        test = self.relevance
        if self.table is not None:
            return test is not None and test.shows(_STILL_LIKELY)
        return test is not None and test.shows(_PROVEN) and len(test.sample) > TABLE_FROM

    def review(self, declared: bool) -> None:
        """Judge a categorical feature anew. One that is `declared` so by the settings is never hidden."""
        test = self.relevance
        # With thousands of categories, splits on the hashes only chase noise. The table says all there is to say.
        stays_hidden = self.id_like and self.table is not None and test is not None and not test.follows_most
        self.id_like = not declared and (stays_hidden or self.hardly_repeats())
        self.many_valued = self.recent_variety() > MANY_VALUES
        if self.id_like:
            self.names.clear()
        if not self.many_valued and self.table is None:
            self.relevance = test = None
        self.relevant = test is not None and not self.id_like and test.follows_most and test.shows(_PROVEN)
        if test is not None:
            test.fade()
