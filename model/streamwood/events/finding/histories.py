"""The histories of entities, of pairs of them, and of those inside arrays: their events, numbers and labels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from streamwood.compiled import kernel
from streamwood.events.arrays import Flags, Keys, Numbers, Reals
from streamwood.events.finding.items import pooled
from streamwood.events.finding.targets import MOST_CLASSES, Heard
from streamwood.events.finding.waiting_keys import Listed
from streamwood.events.keyed.offers import FIRST, SECOND, THIRD, Offer, Offers, spread
from streamwood.events.keyed.scales import LONGEST, Life, Scales
from streamwood.events.keyed.series import (
    HALF_LIVES,
    NO_COUNT,
    Reads,
    SeriesValues,
    Writes,
    joined_reads,
    joined_writes,
    keys_for,
    new_series,
    only_read,
    paired,
    pairs_with,
    stored_series,
    write_and_read,
)
from streamwood.events.keyed.slots import Slots
from streamwood.records.selection import OVERALL_FIELD
from streamwood.storage.formats import Body

_MOST_PAIRS = 10
_PRIOR_WEIGHT = 4.0  # in labels: a key with fewer is taken to be much like all the others


class EntityHistory(NamedTuple):
    """What some events have of one entity or pair."""

    name: str
    listed: Listed
    numbers: dict[str, Reals]  # that are set against their usual values; one for each key
    in_array: bool

    def between(self, start: int, stop: int) -> "EntityHistory":
        own = self.listed.span(start, stop)
        numbers = {name: values[own] for name, values in self.numbers.items()}
        return EntityHistory(self.name, self.listed.between(start, stop), numbers, self.in_array)


def pairs_of(entities: Sequence[str]) -> dict[str, tuple[int, int]]:
    """An entity that is added at the end takes no pair away."""
    pairs = sorted(combinations(range(len(entities)), 2), key=lambda pair: pair[::-1])
    return {f"{entities[one]}+{entities[other]}": (one, other) for one, other in islice(pairs, _MOST_PAIRS)}


def listed(keys: Keys, rows: Numbers | None = None) -> Listed:
    held = keys.nonzero()[0]  # NO_KEY is 0
    return Listed(held if rows is None else rows[held], keys[held])


def plain_keys(entities: Sequence[str], keys: Keys) -> dict[str, Listed]:
    """Of the entities that are not inside arrays, and of their pairs."""
    found = {name: listed(keys[:, place]) for place, name in enumerate(entities)}
    return found | {name: listed(paired(keys[:, a], keys[:, b])) for name, (a, b) in pairs_of(entities).items()}


class HistoryInputs(NamedTuple):
    """What the features of a history are made from."""

    scales: Scales
    targets: list[str]
    covered: Mapping[str, range]  # by entity: the half-lives at which the feature store serves it already


class Histories:
    def __init__(self, slack: int, stored: Body | None) -> None:
        self._slack = slack
        self.events, self.labels = new_series(stored and stored["events"]), new_series(stored and stored["labels"])

    def stored(self) -> Body:
        return {"events": stored_series(self.events), "labels": stored_series(self.labels)}

    def take(
        self, asked: list[EntityHistory], moments: Numbers, are_new: Flags, told: Writes, reading: HistoryInputs
    ) -> Offers:
        """Each event is read for, and then counted if it is new."""
        parts = []
        for own in asked:
            rows, is_new = own.listed.rows, are_new[own.listed.rows]
            for name, values in sorted({"": np.zeros(len(rows)), **own.numbers}.items()):
                at = (is_new & ~np.isnan(values)).nonzero()[0]
                keys = keys_for(own.listed.keys[at], name)
                parts.append(Writes(rows[at] + 1, keys, moments[rows[at]], values[at], np.ones(len(at))))
        events = write_and_read(self.events, joined_writes(parts), _event_reads(asked, moments), self._slack)
        labels = write_and_read(self.labels, told, _label_reads(asked, moments, reading.targets), self._slack)
        return _offers(asked, len(moments), events, labels, reading, learning=True)

    def peek(self, asked: list[EntityHistory], moments: Numbers, reading: HistoryInputs) -> Offers:
        events = only_read(self.events, _event_reads(asked, moments))
        labels = only_read(self.labels, _label_reads(asked, moments, reading.targets))
        return _offers(asked, len(moments), events, labels, reading, learning=False)

    def forget(self, keys: Keys, numbers: Iterable[str]) -> None:
        """These entities, and their pairs. `numbers` names all that may have been set against their usual values."""
        for slots, series in ((self.events, ["", *numbers]), (self.labels, [*map(str, range(1 + MOST_CLASSES))])):
            own = slots.find(np.concatenate([keys_for(keys, name) for name in series]))
            slots.remove(np.append(own, pairs_with(keys_for(slots.keys, series[0]), keys).nonzero()[0]))

    @property
    def slots(self) -> tuple[Slots, Slots]:
        return self.events, self.labels


def label_writes(heard: Heard, keys: Sequence[tuple[str, Listed]]) -> Writes:
    """For the keys of each label's event, by entity or pair, and for all events together."""
    parts, places = [], [heard.before[:0]]
    for target in range(heard.old.shape[1]):
        (values, weights), is_told = heard.changes(target), heard.tells_of(target)
        for rows, own in (_everyone(len(values)), *(own for name, own in keys if _has_target(name, target))):
            own_keys, rows = keys_for(own[is_told[rows]], str(target)), rows[is_told[rows]]
            parts.append(Writes(heard.before[rows], own_keys, heard.times[rows], values[rows], weights[rows]))
            places.append(rows)
    return joined_writes(parts).of_rows(np.concatenate(places).argsort(kind="stable"))


def _has_target(history: str, target: int) -> bool:
    """A pair has too few labels to tell of each of many classes."""
    return not target or "+" not in history


def _everyone(size: int) -> Listed:
    return Listed(np.arange(size), keys_for(np.zeros(size, np.uint64), OVERALL_FIELD))


def _event_reads(asked: list[EntityHistory], moments: Numbers) -> Reads:
    series = ((own.listed, name) for own in asked for name in ("", *sorted(own.numbers)))
    return joined_reads([_reads(*both, moments, held) for both, held in zip(series, _held(asked), strict=True)])


def _held(asked: list[EntityHistory]) -> Iterator[Flags | slice]:
    """A number's usual value is read only for the events that have that number."""
    for own in asked:
        yield slice(None)
        yield from (~np.isnan(own.numbers[name]) for name in sorted(own.numbers))


def _label_reads(asked: list[EntityHistory], moments: Numbers, targets: list[str]) -> Reads:
    reads: list[Reads] = []
    for target in range(len(targets)):
        everyone = (_everyone(len(moments)), *(own.listed for own in asked if _has_target(own.name, target)))
        reads += (_reads(own, str(target), moments, slice(None)) for own in everyone)
    return joined_reads(reads)


def _reads(own: Listed, what: str, moments: Numbers, at: Flags | slice) -> Reads:
    return Reads(own.rows[at], keys_for(own.keys[at], what), moments[own.rows[at]])


class _InTurn:
    """Hands out what was found, in the order in which it was asked for."""

    def __init__(self, found: SeriesValues) -> None:
        self._found, self._start = found, 0

    def next(self, count: int) -> SeriesValues:
        self._start += count
        return self._found.of_reads(slice(self._start - count, self._start))


def _offers(
    asked: list[EntityHistory],
    size: int,
    events: SeriesValues,
    labels: SeriesValues,
    reading: HistoryInputs,
    learning: bool,
) -> Offers:
    by_key, event_series, label_series = [Offers() for _ in asked], _InTurn(events), _InTurn(labels)
    for own, offers in zip(asked, by_key, strict=True):
        found = event_series.next(len(own.listed.rows))
        if learning:
            reading.scales.note(own.name, found.gaps)
        offers |= _of_events(own, found, reading)
        for name in sorted(own.numbers):
            offers |= _against_usual(own, name, event_series, reading.scales)
    for place, target in enumerate(reading.targets):
        overall = label_series.next(size)
        for own, offers in zip(asked, by_key, strict=True):
            if _has_target(own.name, place):
                found = label_series.next(len(own.listed.rows))
                if learning and not place:
                    reading.scales.note(f"{own.name}.{target}", found.gaps)
                offers |= _of_labels(own, target, found, overall, reading)
    result = Offers()
    for own, offers in zip(asked, by_key, strict=True):
        result |= pooled(offers, own.listed.rows, size) if own.in_array else spread(offers, own.listed.rows, size)
    return result


def _lives(own: EntityHistory, scale: str, steps: Sequence[int], reading: HistoryInputs) -> list[Life]:
    """None until the gaps are known: a forest would keep room for half-lives that are soon given up."""
    if not reading.scales.is_known(scale):
        return []
    lives, covered = reading.scales.lives(scale), () if own.in_array else reading.covered.get(own.name, ())
    return [lives[step] for step in steps if HALF_LIVES[lives[step].rung] not in covered]


def _is_in_store(own: EntityHistory, reading: HistoryInputs) -> bool:
    return not own.in_array and own.name in reading.covered


def _of_events(own: EntityHistory, found: SeriesValues, reading: HistoryInputs) -> Offers:
    steps, rank = (range(4), FIRST) if _is_in_store(own, reading) else ((1, 3), SECOND)
    lives = _lives(own, own.name, steps, reading)
    offers = {f"{own.name}.count_{life.text}": Offer(found.counts[:, life.rung], rank, life) for life in lives}
    if not _is_in_store(own, reading):
        offers[f"{own.name}.seconds_since_event"] = Offer(found.seconds_since, SECOND)
    return offers


def _against_usual(own: EntityHistory, name: str, series: _InTurn, scales: Scales) -> Offers:
    """From -1 to 1."""
    values, life = own.numbers[name].clip(-1e25, 1e25), scales.lives(own.name)[-1]
    usual, held = np.full(len(values), np.nan), ~np.isnan(values)
    usual[held] = series.next(int(np.count_nonzero(held))).means(life.rung)
    offer = Offer(np.round((values - usual) / (abs(values) + abs(usual) + 1e-300), 4), SECOND, life)
    return {f"{own.name}.{name}_vs_usual_{life.text}": offer} if scales.is_known(own.name) else {}


def _of_labels(
    own: EntityHistory, target: str, found: SeriesValues, overall: SeriesValues, reading: HistoryInputs
) -> Offers:
    family, offers, is_in_store = f"{own.name}.{target}", Offers(), _is_in_store(own, reading)
    is_first, scale = target == reading.targets[0], f"{own.name}.{reading.targets[0]}"
    lives = _lives(own, scale, range(4) if is_in_store else (1, 3), reading) if is_first else []
    # Unlike a count, a lift does not grow with the stream's age, and keys that come in bursts need the longest.
    lives.append(LONGEST)
    rungs, lifts = np.array([life.rung for life in lives]), np.empty((len(lives), len(own.listed.rows)))
    _lifts(found.counts, found.sums, overall.counts, overall.sums, own.listed.rows, rungs, lifts)
    for life, lift in zip(lives, lifts, strict=True):
        offers[f"{family}_lift_{life.text}"] = Offer(lift, FIRST if is_in_store else SECOND, life)
    if is_first and not own.in_array:
        # Nothing is mixed into these. Where labels are steady, as in demand, the last few are most of the prediction.
        for life in _lives(own, scale, (0, 1), reading):
            offers[f"{family}_mean_{life.text}"] = Offer(found.means(life.rung), THIRD, life)
        if not is_in_store:
            offers[f"{own.name}.last_{target}"] = Offer(found.lasts, SECOND)
    return offers


@kernel
def _lifts(
    counts: Reals, sums: Reals, all_counts: Reals, all_sums: Reals, events: Numbers, rungs: Numbers, lifts: Reals
) -> None:
    """How far each key's labels are from those of all, as its event finds them. `lifts` is [rungs, keys]."""
    for place, rung in enumerate(rungs):
        for key, event in enumerate(events):
            usual = all_sums[event, rung] / (all_counts[event, rung] if all_counts[event, rung] > NO_COUNT else np.nan)
            lift = (sums[key, rung] - counts[key, rung] * usual) / (counts[key, rung] + _PRIOR_WEIGHT)
            lifts[place, key] = 0.0 if abs(lift) < 1e-6 * abs(usual) else lift  # what float32 has lost of the sums
