"""The classes that a model has met. They are known by name, so shards that met them in another order still agree."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamwood.records.labels import Labels
from streamwood.records.vocabulary import STALE_AFTER
from streamwood.results import Label


@dataclass
class ClassUsage:
    spelling: Label
    last_seen: int = 0  # in records learned

    def respell(self, spelling: Label) -> None:
        """Answers prefer boolean, then number, then string among the spellings seen."""
        self.spelling = min(self.spelling, spelling, key=lambda one: (isinstance(one, str), isinstance(one, float)))


class Classes:
    def __init__(self, limit: int, limit_bytes: int) -> None:
        self.limit = limit
        self.limit_bytes = limit_bytes
        self.usage: dict[str, ClassUsage] = {}

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.usage)

    @property
    def size_bytes(self) -> int:
        return sum(map(_cost, self.usage))

    @property
    def full(self) -> bool:
        return len(self.usage) >= self.limit

    def sources_for(self, names: Iterable[str]) -> NDArray[np.intp]:
        """Each name's class, or -1 if it is none of these."""
        return positions_in(self.names, names)

    def indices(self, labels: Labels, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """Each row's class, or -1 if it is new."""
        return self.sources_for(name for name, _ in labels.spellings)[labels.targets[rows].astype(np.intp)]

    def admit(self, name: str, spelling: Label) -> bool:
        if self.full or self.size_bytes + _cost(name) > self.limit_bytes:
            return False
        self.usage[name] = ClassUsage(spelling)
        return True

    def observe(self, labels: Labels, rows: NDArray[np.intp], records_before: int) -> None:
        """Take in rows whose classes have all been admitted."""
        last_seen = np.zeros(len(labels.spellings), np.intp)
        np.maximum.at(last_seen, labels.targets[rows].astype(np.intp), records_before + 1 + np.arange(len(rows)))
        for (name, spelling), last in zip(labels.spellings, last_seen.tolist(), strict=True):
            if last:
                self.usage[name].last_seen = max(self.usage[name].last_seen, last)
                self.usage[name].respell(spelling)

    def retire_stale(self, records: int) -> None:
        """Only when room is short: a class that comes once in a million records may be the one that matters."""
        if len(self.usage) > 0.9 * self.limit or self.size_bytes > 0.75 * self.limit_bytes:
            self.usage = {name: usage for name, usage in self.usage.items() if records - usage.last_seen < STALE_AFTER}


def positions_in(known: Iterable[str], names: Iterable[str]) -> NDArray[np.intp]:
    """Each name's position among the known ones, or -1."""
    positions = {name: position for position, name in enumerate(known)}
    return np.array([positions.get(name, -1) for name in names], np.intp)


def _cost(name: str) -> int:
    return 16 + 2 * len(name.encode())
