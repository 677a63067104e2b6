"""What the targets of each category's earlier records were, for a feature with too many categories for the trees.

The trees get that as columns of their own. A record is never told its own target, so they are as good in training as
they will be for a request.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamwood.records.features import Feature
from streamwood.records.running_targets import (
    CLASS_ENTRY,
    FOLLOWED,
    LONGEST_MEMORY,
    NO_ENTRY,
    NUMBER_ENTRY,
    TUNING,
    run_classes,
    run_numbers,
)

NOTHING: NDArray[np.float64] = np.empty(0)
NEVER: NDArray[np.intp] = np.empty(0, np.intp)
TABLE_BYTES = 128  # beside its entries
_LONGEST_IDLE = 255


def table_features(source: Feature, of_classes: bool) -> list[Feature]:
    """The columns that a feature's table gives. They belong to the same field, which so gets the credit."""
    if not of_classes:
        return [Feature(f"{source.name} (mean target)", False, source.field)]
    return [
        Feature(f"{source.name} (share of usual class)", False, source.field),
        Feature(f"{source.name} (usual class)", True, source.field),
    ]


def entry_dtype(of_classes: bool) -> np.dtype[np.void]:
    return CLASS_ENTRY if of_classes else NUMBER_ENTRY


@dataclass
class TargetEncoding:
    keys: NDArray[np.uint32]  # of the categories' hashes, ascending
    entries: NDArray[np.void]  # one for each key
    overall: NDArray[np.void]  # [1]; an entry for all the categories together
    tuning: NDArray[np.void]  # [1] of TUNING
    room: int = 0  # the most entries that it may have

    @classmethod
    def starting_from(cls, sample: NDArray[np.float64], of_classes: bool) -> Self:
        """An empty table. A sample of targets says what is usual, by measures that a wild one cannot move."""
        overall, tuning = np.zeros(1, entry_dtype(of_classes)), np.array([(LONGEST_MEMORY, 0.25, 1.0)], TUNING)
        if of_classes:
            codes, counts = np.unique(sample, return_counts=True)
            commonest = np.argsort(-counts, kind="stable")[:FOLLOWED]
            overall["classes"][0, : len(commonest)] = codes[commonest]
            overall["shares"][0, : len(commonest)] = counts[commonest] / len(sample)
        else:
            overall["mean"] = middle = np.median(sample)
            distances = np.abs(sample[sample != middle] - middle)
            tuning["reach"] = np.median(distances) if len(distances) > 2 else 1.0
            tuning["squared_surprise"] = tuning["reach"] ** 2
        return cls(np.empty(0, np.uint32), np.empty(0, overall.dtype), overall, tuning)

    @property
    def of_classes(self) -> bool:
        return self.entries.dtype == CLASS_ENTRY

    @property
    def entry_bytes(self) -> int:
        return self.keys.itemsize + self.entries.itemsize

    def tell(self, codes: NDArray[np.float64]) -> NDArray[np.float64]:
        """[rows, columns], with NaN for a category that has no entry. It changes nothing."""
        return self._run(NOTHING, NOTHING, codes, np.zeros(len(codes), np.intp))[1]

    def learn(
        self,
        codes: NDArray[np.float64],
        targets: NDArray[np.float64],
        asked: NDArray[np.float64] = NOTHING,
        moments: NDArray[np.intp] = NEVER,
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """What `tell` would have said of each of `codes` before it was learned, and of `asked` at their `moments`."""
        if len(self.keys) < self.room:
            new = _keys_of(codes[(self._places(codes) == NO_ENTRY) & ~np.isnan(codes)])
            if len(new):
                keys, first_rows = np.unique(new, return_index=True)
                keys = keys[np.sort(np.argsort(first_rows)[: self.room - len(self.keys)])]
                self._insert(keys, np.zeros(len(keys), self.entries.dtype))
        return self._run(codes, targets, asked, moments)

    def review(self, room: int) -> None:
        """If it is nearly full, the categories that have had fewest records for their time of silence make way."""
        self.room, kept = room, room * 7 // 8
        if len(self.keys) > kept:
            worth = self.entries["records"] / (1.0 + self.entries["idle"]) ** 2
            best = np.sort(np.argsort(-worth, kind="stable")[:kept])
            self.keys, self.entries = self.keys[best], self.entries[best]
        self.entries["idle"] += self.entries["idle"] < _LONGEST_IDLE

    def take_from(self, other: "TargetEncoding", most: int) -> None:
        """Add the categories that only another shard's table has, up to `most` entries in all."""
        new = np.flatnonzero(~np.isin(other.keys, self.keys))[: max(most - len(self.keys), 0)]
        self._insert(other.keys[new], other.entries[new])
        self.room = max(self.room, len(self.keys))

    def remove(self, codes: NDArray[np.float64]) -> None:
        kept = ~np.isin(self.keys, _keys_of(codes))
        self.keys, self.entries = self.keys[kept], self.entries[kept]

    def _insert(self, keys: NDArray[np.uint32], entries: NDArray[np.void]) -> None:
        places = np.searchsorted(self.keys, keys)
        self.keys = np.insert(self.keys, places, keys)
        opaque = f"V{entries.itemsize}"  # numpy copies named fields one by one
        self.entries = np.insert(self.entries.view(opaque), places, entries.view(opaque)).view(entries.dtype)

    def _places(self, codes: NDArray[np.float64]) -> NDArray[np.intp]:
        places = np.full(len(codes), NO_ENTRY, np.intp)
        if len(self.keys) and len(codes):
            there = ~np.isnan(codes)
            keys = _keys_of(codes[there])
            nearest = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
            places[there] = np.where(self.keys[nearest] == keys, nearest, NO_ENTRY)
        return places

    def _run(
        self,
        codes: NDArray[np.float64],
        targets: NDArray[np.float64],
        asked: NDArray[np.float64],
        moments: NDArray[np.intp],
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        run, columns = (run_classes, 2) if self.of_classes else (run_numbers, 1)
        told, answers = np.full((len(codes), columns), np.nan), np.full((len(asked), columns), np.nan)
        places, asked_places = self._places(codes), self._places(asked)
        run(self.entries, self.overall, self.tuning, places, targets, told, asked_places, moments, answers)
        return told, answers


def share_room(tables: list[TargetEncoding], room_bytes: int, new_categories: int) -> None:
    """Review each table. Each gets room for that many more categories, or an even share of what the smaller leave."""
    for done, table in enumerate(sorted(tables, key=lambda table: len(table.keys))):
        wanted = (len(table.keys) + new_categories) * 8 // 7 + 1
        table.review(max(min(wanted, (room_bytes // (len(tables) - done) - TABLE_BYTES) // table.entry_bytes), 0))
        room_bytes -= TABLE_BYTES + table.room * table.entry_bytes


def warm_up_tables(of_classes: bool) -> None:
    """Compile or load the tables' kernels."""
    TargetEncoding.starting_from(np.ones(1), of_classes).tell(NOTHING)


def _keys_of(codes: NDArray[np.float64]) -> NDArray[np.uint32]:
    return codes.astype(np.int64).astype(np.uint32)
