"""A series is the values that one thing takes for one key: a customer's refunds, or a product's labels.

No value is kept. A series has a decayed count and a decayed sum at every half-life of one ladder, so the time scale
that is in use can change without any history being read again.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import kernel, step
from streamwood.durations import DAY, HOUR, MINUTE
from streamwood.events.arrays import NONE, Flags, Keys, Numbers, Reals, Record, Records
from streamwood.events.freezing import give_back
from streamwood.events.growing import zeros
from streamwood.events.keyed.slots import WRITE, Slots, in_turn
from streamwood.events.stored_arrays import Packed, packed_in_parts, require, stretches, unread_rows
from streamwood.events.times import NO_TIME
from streamwood.records.keys import NO_KEY, tags_of

HALF_LIVES = (MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY, 180 * DAY, 1000 * DAY)
_RUNGS = len(HALF_LIVES)
_RATES = np.log(2) / np.array(HALF_LIVES)
SPREAD = np.uint64(0x9E3779B97F4A7C15)  # odd, so that multiplying by it mixes a key and loses nothing
_UNSPREAD, _HALF = np.uint64(pow(int(SPREAD), -1, 2**64)), np.uint64(32)
NO_COUNT = 1e-30  # a count that has decayed to this gives no mean
_LARGEST = 1e25  # so that a sum fits in float32

# The values of the latest time are held apart from the others, so that an event of that very time need not see them.
_EARLIER = np.dtype([("counts", "<f4", (_RUNGS,)), ("sums", "<f4", (_RUNGS,)), ("time", "<i8"), ("last", "<f8")])
_LATEST = np.dtype([("latest_time", "<i8"), ("latest_last", "<f8"), ("latest_count", "<f4"), ("latest_sum", "<f4")])
_SERIES = np.dtype(_EARLIER.descr + _LATEST.descr)


class Writes(NamedTuple):
    before: Numbers  # the event that it comes just before
    keys: Keys
    times: Numbers
    values: Reals
    weights: Reals  # 1 for a new value; 0 for a change of one; -1 to take one away

    def of_rows(self, rows: Numbers) -> "Writes":
        return Writes._make(array[rows] for array in self)


class Reads(NamedTuple):
    events: Numbers
    keys: Keys
    moments: Numbers


class SeriesValues(NamedTuple):
    """For each read. Where a series has nothing, the counts and sums are 0, and the rest is NaN."""

    counts: Reals  # [reads, half-lives]
    sums: Reals
    lasts: Reals
    seconds_since: Reals
    gaps: Reals  # that; or the seconds between its last two times, if those are more

    @classmethod
    def nothing(cls, size: int) -> "SeriesValues":
        zeros, blanks = np.zeros((2, size, _RUNGS)), np.full((3, size), np.nan)
        return cls(zeros[0], zeros[1], blanks[0], blanks[1], blanks[2])

    def of_reads(self, reads: slice) -> "SeriesValues":
        return SeriesValues(
            self.counts[reads], self.sums[reads], self.lasts[reads], self.seconds_since[reads], self.gaps[reads]
        )

    def means(self, rung: int) -> Reals:
        counts = self.counts[:, rung]
        return self.sums[:, rung] / np.where(counts > NO_COUNT, counts, np.nan)


NO_WRITES = Writes._make(np.zeros(0, kind) for kind in (np.int64, np.uint64, np.int64, np.float64, np.float64))
NO_READS = Reads(*NO_WRITES[:3])


def new_series(stored: Packed | None = None) -> Slots:
    if stored is None:
        return Slots({"series": np.zeros(0, _SERIES)})
    (size, latest), (_, earlier) = (
        unread_rows(stored.pop("latest"), _LATEST),
        unread_rows(stored.pop("earlier"), _EARLIER),
    )
    slots = Slots({"has_earlier": np.zeros(0, np.bool_)}, stored)
    require(size == slots.size)
    series = zeros((size,), _SERIES)
    for rows in stretches(size):
        part, has_earlier = series[rows], slots.arrays["has_earlier"][rows]
        part["time"], part["last"] = NO_TIME, np.nan
        for name, values in _fields_of(latest.fill(np.empty(len(part), _LATEST))):
            part[name] = values
        for name, values in _fields_of(earlier.fill(np.empty(np.count_nonzero(has_earlier), _EARLIER))):
            part[name][has_earlier] = values
    require(not earlier.size)
    slots.arrays = {"series": series}
    return slots


def stored_series(slots: Slots) -> Packed:
    """Most pairs have met only once, and so have nothing but their latest values."""
    series = slots.arrays["series"][: slots.size]
    has_earlier = series["time"] != NO_TIME  # a frozen child has wiped it by the time `earlier` runs

    def earlier() -> Iterator[Records]:
        for rows in stretches(len(series)):
            yield _narrowed(series[rows][series[rows]["time"] != NO_TIME], _EARLIER)
            give_back(series[rows].view(np.uint8).data)  # so this array must be the last that is written

    latest = (_narrowed(series[rows], _LATEST) for rows in stretches(len(series)))
    return slots.stored({"has_earlier": has_earlier}) | {
        "latest": packed_in_parts(_LATEST, len(series), latest),
        "earlier": packed_in_parts(_EARLIER, int(np.count_nonzero(has_earlier)), earlier()),
    }


def _narrowed(series: Records, dtype: np.dtype[np.void]) -> Records:
    narrow = np.empty(len(series), dtype)
    for name, values in _fields_of(narrow):
        values[:] = series[name]
    return narrow


def _fields_of(records: Records) -> list[tuple[str, Records]]:
    return [(name, records[name]) for name in records.dtype.names or ()]


def keys_for(keys: Keys, what: str) -> Keys:
    """Of the series that these keys have for one thing."""
    return keys ^ hashed(what)


@lru_cache(maxsize=1 << 16)
def hashed(text: str) -> np.uint64:
    return np.uint64(int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little"))


def paired(one: Keys, other: Keys) -> Keys:
    """Their tags, mixed in a way that can be undone. So the pairs of an entity that is to be forgotten can be found."""
    both = (one << _HALF | tags_of(other)) * SPREAD
    pairs: Keys = (both ^ both >> _HALF) * np.logical_and(one, other)  # NO_KEY is 0
    return pairs


def halves_of(pairs: Keys) -> tuple[Keys, Keys]:
    """The tags of what was `paired`. Of any other key, they are noise."""
    both = (pairs ^ pairs >> _HALF) * _UNSPREAD
    return both >> _HALF, tags_of(both)


def pairs_with(pairs: Keys, keys: Keys) -> Flags:
    one, other = halves_of(pairs)
    return np.isin(one, tags_of(keys)) | np.isin(other, tags_of(keys))


def entity_keys_of_codes(codes: Reals, entity: str) -> Keys:
    """From what a table holds anyway, so that any of its fields can be made an entity later on."""
    bits = codes.view(np.uint64)
    keys = keys_for((bits ^ bits >> _HALF) * SPREAD, entity)
    return np.where(np.isnan(codes), np.uint64(NO_KEY), keys ^ keys >> _HALF)


def joined_writes(parts: list[Writes]) -> Writes:
    return Writes(*map(np.concatenate, zip(NO_WRITES, *parts, strict=True)))


def joined_reads(parts: list[Reads]) -> Reads:
    return Reads(*map(np.concatenate, zip(NO_READS, *parts, strict=True)))


def write_and_read(slots: Slots, writes: Writes, reads: Reads, slack: int) -> SeriesValues:
    """In the order of their events. A series that is over `slack` ahead of a read was put there by a misdated event."""
    order, kinds = in_turn(writes.before, reads.events)
    rows, are_new = slots.place(np.concatenate([writes.keys, reads.keys])[order], kinds)
    return _run(slots, _Turns(order, kinds, rows, are_new), writes, reads, slack)


def only_read(slots: Slots, reads: Reads) -> SeriesValues:
    size = len(reads.keys)
    turns = _Turns(np.arange(size), np.zeros(size, np.uint8), slots.find(reads.keys), np.zeros(size, np.bool_))
    return _run(slots, turns, NO_WRITES, reads, -NO_TIME)


class _Turns(NamedTuple):
    places: Numbers  # among the writes and then the reads
    kinds: NDArray[np.uint8]
    rows: Numbers
    are_new: Flags


def _run(slots: Slots, turns: _Turns, writes: Writes, reads: Reads, slack: int) -> SeriesValues:
    found = SeriesValues.nothing(len(reads.keys))
    _take_turns(slots.arrays["series"], turns, writes, reads.moments, slack, found)
    return found


@kernel
def _take_turns(
    all_series: Records, turns: _Turns, writes: Writes, moments: Numbers, slack: int, found: SeriesValues
) -> None:
    for turn in range(len(turns.places)):
        if turns.rows[turn] == NONE:
            continue
        series, place = all_series[turns.rows[turn]], turns.places[turn]
        if turns.kinds[turn] == WRITE:
            if turns.are_new[turn]:
                _clear(series)
            _write(series, writes.times[place], writes.values[place], writes.weights[place])
        else:
            place -= len(writes.keys)
            now = moments[place]
            if series["latest_time"] - slack > now:
                series["time"], series["latest_time"] = min(series["time"], now), now
            _read(series, now, found, place)


@step
def _clear(series: Record) -> None:
    for rung in range(_RUNGS):
        series["counts"][rung] = series["sums"][rung] = 0.0
    series["time"] = series["latest_time"] = NO_TIME
    series["last"] = series["latest_last"] = math.nan
    series["latest_count"] = series["latest_sum"] = 0.0


@step
def _write(series: Record, time: int, value: float, weight: float) -> None:
    count, total, last = weight, min(max(value, -_LARGEST), _LARGEST), value if weight > 0 else math.nan
    if time == series["latest_time"]:
        series["latest_count"] += count
        series["latest_sum"] += total
        series["latest_last"] = last
        return
    if time > series["latest_time"]:  # the values that were the latest join the others
        time, series["latest_time"] = series["latest_time"], time
        count, series["latest_count"] = series["latest_count"], count
        total, series["latest_sum"] = series["latest_sum"], total
        last, series["latest_last"] = series["latest_last"], last
    if time == NO_TIME:
        return
    age = time - series["time"]
    for rung in range(_RUNGS):
        left = _left(rung, abs(age))
        kept, share = (left, 1.0) if age >= 0 else (1.0, left)
        series["counts"][rung] = series["counts"][rung] * kept + count * share
        series["sums"][rung] = series["sums"][rung] * kept + total * share
    if age >= 0:
        series["time"], series["last"] = time, last


@step
def _read(series: Record, now: int, found: SeriesValues, place: int) -> None:
    has_passed = series["latest_time"] < now
    time = series["latest_time"] if has_passed else series["time"]
    if time == NO_TIME:
        return
    found.lasts[place] = series["latest_last"] if has_passed else series["last"]
    found.seconds_since[place] = max(now - time, 0) / 1000
    found.gaps[place] = max(now - time, 0 if series["time"] == NO_TIME else time - series["time"]) / 1000
    for rung in range(_RUNGS):
        kept = _left(rung, max(now - series["time"], 0))
        share = _left(rung, now - time) if has_passed else 0.0
        found.counts[place, rung] = max(series["counts"][rung] * kept + series["latest_count"] * share, 0.0)
        found.sums[place, rung] = series["sums"][rung] * kept + series["latest_sum"] * share


@step
def _left(rung: int, age: int) -> float:
    exponent = _RATES[rung] * age
    return math.exp(-exponent) if exponent < 60 else 0.0
