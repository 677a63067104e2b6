"""The classes that a model has met. They are known by name, so shards that met them in another order still agree."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from streamwood.records.labels import Labels
from streamwood.records.turnover import WAITING_BYTES, Newcomers, Presence, gone_at_review, repeated, stale
from streamwood.records.values import CODE_RANGE, category_code
from streamwood.results import Label

_SETTLED = 4_096  # records; before that, a flood of new classes is to be expected
_FLOOD = 32  # classes that have come only once
_FAR_COMMONER = 20  # times
_CODE_STEP = CODE_RANGE / 2**24  # float32 has 24 bits


@dataclass
class ClassUsage(Presence):
    spelling: Label

    def respell(self, spelling: Label) -> None:
        """Answers prefer boolean, then number, then string among the spellings seen."""
        self.spelling = min(self.spelling, spelling, key=lambda one: (isinstance(one, str), isinstance(one, float)))


class Classes:
    def __init__(self, limit: int, limit_bytes: int) -> None:
        self.limit = limit
        self.limit_bytes = limit_bytes
        self.usage: dict[str, ClassUsage] = {}
        self.newcomers = Newcomers.within(limit_bytes // 8)
        self.labels_seen = 0  # the classes' clock. Refused labels count, or it would stop when it is most needed

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.usage)

    @property
    def codes(self) -> NDArray[np.float64]:
        return _codes(self.names)

    @property
    def size_bytes(self) -> int:
        return sum(map(class_cost, self.usage)) + self.newcomers.size_bytes

    def sorted_spellings(self) -> list[tuple[int, Label]]:
        """Each with its class's index. Numbers come before text."""
        spellings = (usage.spelling for usage in self.usage.values())
        return sorted(enumerate(spellings), key=lambda pair: (isinstance(pair[1], str), pair[1]))

    def sources_for(self, names: Iterable[str]) -> NDArray[np.intp]:
        """Each name's class, or -1 if it is none of these."""
        return positions_in(self.names, names)

    def indices(self, labels: Labels, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """Each row's class, or -1 if it is new."""
        return self.sources_for(name for name, _ in labels.spellings)[labels.targets[rows].astype(np.intp)]

    @property
    def name_room(self) -> int:
        """The bytes for the classes themselves."""
        return self.limit_bytes - self.newcomers.limit * WAITING_BYTES

    @property
    def full(self) -> bool:
        """Whether there is no room for another class like the newest."""
        return not self.has_room_for(next(reversed(self.usage), ""))

    def has_room_for(self, name: str) -> bool:
        return len(self.usage) < self.limit and sum(map(class_cost, [name, *self.usage])) <= self.name_room

    def turn_away_stranger(self, name: str, ahead: int) -> bool:
        """Refuse a label, that many records ahead, if it is one that `apply` would refuse whatever came before it."""
        now = self.labels_seen + ahead + 1
        if name in self.newcomers or not self.newcomers.is_wary(now):
            return False
        self.newcomers.put_back(name, 1, now)
        self.newcomers.beware(now)
        return True

    def apply(self, name: str, spelling: Label) -> bool:
        """The next record has a new class. Admit it, perhaps in the place of others; or count the record as refused."""
        now = self.labels_seen + 1
        earlier = self.newcomers.call(name, now)
        if not earlier.values and now > _SETTLED and self._is_flooded():
            self.newcomers.beware(now)
        if earlier.values and not self.has_room_for(name) and class_cost(name) <= self.name_room:
            self._forget(self._giving_way_to(earlier, now))
        if (earlier.values or not self.newcomers.is_wary(now)) and self.has_room_for(name):
            self.usage[name] = ClassUsage(spelling, **vars(earlier))
            return True
        self.newcomers.put_back(name, earlier.values + 1, earlier.first_seen)
        self.newcomers.beware(now)
        self.labels_seen = now
        return False

    def observe(self, labels: Labels, rows: NDArray[np.intp], learned: NDArray[np.bool_]) -> None:
        """Take in the next rows. Those that are `learned` have admitted classes, and the others were turned away."""
        spellings, last_seen = labels.targets[rows[learned]].astype(np.intp), np.zeros(len(labels.spellings), np.intp)
        np.maximum.at(last_seen, spellings, self.labels_seen + 1 + learned.nonzero()[0])
        counts = np.bincount(spellings)
        for position in counts.nonzero()[0].tolist():
            name, spelling = labels.spellings[position]
            usage = self.usage[name]
            usage.values += int(counts[position])
            usage.last_seen = max(usage.last_seen, int(last_seen[position]))
            usage.respell(spelling)
        self.labels_seen += len(rows)

    def review(self) -> None:
        """A class that has come twice stays while there is room: one in a million may be the one that matters."""
        short_of_room = len(self.usage) > 0.9 * self.limit or self.size_bytes > 0.75 * self.limit_bytes
        gone = gone_at_review(self.usage, self.labels_seen, short_of_room, self.newcomers.is_wary(self.labels_seen))
        self._forget(gone[: len(self.usage) - 1])  # a model that has learned always has a class

    def _is_flooded(self) -> bool:
        proven = repeated(self.usage)
        return len(self.usage) - proven >= max(_FLOOD, proven)

    def _giving_way_to(self, newcomer: Presence, now: int) -> list[str]:
        """All that it has outdone while they were silent; or else the rarest, if that is far rarer."""
        outdone = [
            name
            for name, usage in self.usage.items()
            if usage.values <= newcomer.values and usage.last_seen < newcomer.first_seen
        ]
        if outdone := outdone or stale(self.usage, now, short_of_room=True):
            return outdone
        gaps = {name: (now - usage.first_seen) / max(usage.values, 1) for name, usage in self.usage.items()}
        own_gap = (now - newcomer.first_seen) / newcomer.values
        if newcomer.values > 1 and max(gaps.values(), default=0) > _FAR_COMMONER * max(own_gap, 1):
            return [max(gaps, key=gaps.__getitem__)]
        return []

    def _forget(self, names: list[str]) -> None:
        self.newcomers.take_back([(name, self.usage.pop(name)) for name in names], len(self.usage))


def positions_in(known: Iterable[str], names: Iterable[str]) -> NDArray[np.intp]:
    """Each name's position among the known ones, or -1."""
    positions = {name: position for position, name in enumerate(known)}
    return np.array([positions.get(name, -1) for name in names], np.intp)


@lru_cache(maxsize=4)
def _codes(names: tuple[str, ...]) -> NDArray[np.float64]:
    return np.array(list(map(_code, names)), np.float64)


@lru_cache(maxsize=4096)
def _code(name: str) -> float:
    """A hash that float32 holds exactly. Unlike an index, it stays the same as other classes come and go."""
    return max(category_code(name) // _CODE_STEP, 1) * _CODE_STEP


def class_cost(name: str) -> int:
    return 28 + 2 * len(name.encode())
