"""Telling junk from what is merely rare, among the names of features and of classes.

One name that came once may be either. A crowd of names that came a few times, and then no more, is junk. Times are
counted in records.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from statistics import median_low
from typing import TypeVar
from zlib import crc32

SCARCE = 8  # records; a name that has had no more has not proved itself
STALE_AFTER = 50_000  # of silence, after which a name goes if it came only once, or if room is short
WAITING_BYTES = 16  # of one name on the waiting list
_QUIET = 2_048  # the least silence that a review holds against a name
_MISSED_TURNS = 16  # times a name's own usual gap; chance does not explain so long a silence
_SMALLEST_CROWD = 5
_WARY_FOR = 16_384  # after the last sign of junk
_MOST_WAITING = 4_096

Name = TypeVar("Name")


@dataclass(kw_only=True)
class Presence:
    """When a name has come."""

    values: int = 0  # records that had it
    first_seen: int = 0
    last_seen: int = 0

    def has_stopped(self, now: int, quiet: int) -> bool:
        lifetime = self.last_seen - self.first_seen
        return now - self.last_seen > max(quiet, lifetime, _MISSED_TURNS * lifetime // max(self.values - 1, 1))


@dataclass
class Newcomers:
    """The names that were turned away or forgotten lately, so that one is known when it comes again.

    While junk keeps coming the model is wary: it takes a new name only at its second record.
    """

    limit: int
    waiting: dict[int, tuple[int, int]] = field(default_factory=dict)  # by hash, oldest first: records, first seen
    wary_until: int = 0

    @classmethod
    def within(cls, limit_bytes: int) -> "Newcomers":
        return cls(min(limit_bytes // WAITING_BYTES, _MOST_WAITING))

    @property
    def size_bytes(self) -> int:
        return len(self.waiting) * WAITING_BYTES

    def __contains__(self, name: str) -> bool:
        return _hash(name) in self.waiting

    def is_wary(self, now: int) -> bool:
        return now < self.wary_until

    def beware(self, now: int) -> None:
        self.wary_until = max(self.wary_until, now + _WARY_FOR)

    def call(self, name: str, now: int) -> Presence:
        """Take a name off the list. Returns its records before this one, which may be none."""
        values, first_seen = self.waiting.pop(_hash(name), (0, now))
        return Presence(values=values, first_seen=first_seen, last_seen=now)

    def put_back(self, name: str, values: int, first_seen: int) -> None:
        self.waiting[_hash(name)] = values, first_seen
        if len(self.waiting) > self.limit:
            del self.waiting[next(iter(self.waiting))]

    def take_back(self, gone: Collection[tuple[str, Presence]], staying: int) -> None:
        """Note forgotten names. If they were a crowd, more like them are to be expected."""
        for name, presence in gone:
            self.put_back(name, presence.values, presence.first_seen)
        if len(gone) >= max(_SMALLEST_CROWD, staying // 4):
            self.beware(max(presence.last_seen for _, presence in gone))


def stopped(names: Mapping[Name, Presence], now: int, quiet: int, scarce: int = SCARCE) -> list[Name]:
    return [name for name, own in names.items() if own.values <= scarce and own.has_stopped(now, quiet)]


def stale(names: Mapping[Name, Presence], now: int, short_of_room: bool) -> list[Name]:
    return [
        name for name, own in names.items() if now - own.last_seen >= STALE_AFTER and (short_of_room or own.values <= 1)
    ]


def repeated(names: Mapping[Name, Presence]) -> int:
    return sum(own.values > 1 for own in names.values())


def gone_at_review(names: Mapping[Name, Presence], now: int, short_of_room: bool, wary: bool) -> list[Name]:
    """The stale names, and the scarce ones that have stopped if they are a crowd, or the stragglers of one."""
    proven = sum(own.values > SCARCE for own in names.values())
    # Among many names, each has to wait longer for its turn.
    counts = {name: names[name].values for name in stopped(names, now, max(_QUIET, 4 * repeated(names)))}
    stragglers = [name for name, count in counts.items() if wary and count <= 1]
    junk = crowd(counts, max(_SMALLEST_CROWD, proven // 4))
    return list(dict.fromkeys(stale(names, now, short_of_room) + junk + stragglers))


def crowd(counts: Mapping[Name, int], smallest: int) -> list[Name]:
    """Those of the scarce names that are many and alike. One that has come twice as often as most stands out."""
    found: list[Name] = []
    while len(counts) >= smallest:
        stands_out = max(2 * median_low(counts.values()), 1)
        found += [name for name, count in counts.items() if count < stands_out]
        counts = {name: count for name, count in counts.items() if count >= stands_out}
    return found


def _hash(name: str) -> int:
    return crc32(name.encode(errors="replace"))
