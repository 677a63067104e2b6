"""The finder as the join drives it. Like the join, its state is a function of the ordered input."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from streamwood.events.arrays import Events, Flags, Numbers, Updates
from streamwood.events.decoder import SourceDecoder
from streamwood.events.erased import Erased
from streamwood.events.finding.choice import Choice, Chosen
from streamwood.events.finding.gathering import Gathered, Gathering, Shapes
from streamwood.events.finding.histories import Histories, HistoryInputs, label_writes, pairs_of, plain_keys
from streamwood.events.finding.items import Arrays, arrays_in, counts_of, lengths_of
from streamwood.events.finding.pace import Allowance
from streamwood.events.finding.scorers import Means, Scorers
from streamwood.events.finding.targets import MOST_CLASSES, Heard, heard_of, target_names
from streamwood.events.finding.waiting_keys import Listed, WaitingKeys
from streamwood.events.keyed.offers import Offers
from streamwood.events.keyed.scales import Scale, Scales
from streamwood.events.keyed.series import NO_WRITES
from streamwood.events.keyed.slots import Slots
from streamwood.events.memory import ENTITIES, HISTORY, SOURCE, WAITING_KEYS, Allotted, Claim, Memory, MemoryUser
from streamwood.events.sources.source import LookupResult, Lookups, SourceStore
from streamwood.events.sources.stream import Stream
from streamwood.events.sources.table import Table
from streamwood.events.stored_arrays import require
from streamwood.events.times import NO_TIME
from streamwood.records.columns import Columns, Values
from streamwood.records.selection import treatment
from streamwood.storage.formats import Body

MoreRows = Callable[[str], bool]  # it adds some of that source's to the join, or says that there are none for now

_FIRST_REVIEW, _LONGEST_BETWEEN = 256, 131_072  # in events
_ROOM_FOR_FIELDS = 1 / 8  # of a table, in case its rows gain some
_WAITING_SHARE = 1 / 8  # of the memory
_MOST_AT_ONCE = 16_384  # events and items, so that long arrays need no more memory than short ones


class FinderState(msgspec.Struct):
    events: int = 0
    moment: int = NO_TIME  # of the last of them
    next_review: int = _FIRST_REVIEW
    classes: list[float] = []  # the first that came
    in_arrays: list[str] = []  # the entities that have been met there
    shapes: Shapes = msgspec.field(default_factory=Shapes)
    scales: dict[str, Scale] = {}
    chosen: Chosen = msgspec.field(default_factory=Chosen)
    pace: Allowance = msgspec.field(default_factory=Allowance)
    texts: Means = {}
    memory: Allotted = msgspec.field(default_factory=Allotted)


class TakenEvents(NamedTuple):
    """Consecutive events, as the label join has taken them."""

    moments: Numbers
    are_new: Flags
    numbers: Numbers  # -1 for one that does not wait
    next_number: int  # after these
    beside: Mapping[str, Values]  # the feature store's features

    @classmethod
    def empty(cls, next_number: int) -> "TakenEvents":
        return cls(nothing := np.zeros(0, np.int64), nothing > 0, nothing, next_number, {})


class Finder:
    def __init__(self, decoder: SourceDecoder, stored: Body | None, entities: MemoryUser) -> None:
        """`entities` is the feature store, with which it shares the memory."""
        wait, held = decoder.settings.wait_ms, stored or {}
        self._about = about = msgspec.convert(held.get("about", {}), FinderState, str_keys=True)
        require(len(about.classes) <= MOST_CLASSES)
        self._scales, self._histories = Scales(wait, about.scales), Histories(decoder.slack, held.get("histories"))
        self._waiting = WaitingKeys(wait, about.pace, held.get("waiting"))
        self._choice = Choice(about.chosen, wait, held.get("sample"))
        self._scorers = Scorers(about.texts, held.get("scorers", {}))
        self.sources: dict[str, SourceStore[Any]] = {}
        self._entities, self._memory = entities, Memory(about.memory)
        require(held.get("sources", {}).keys() <= decoder.settings.sources.keys())
        self.follow(decoder, held.get("sources"))

    def follow(self, decoder: SourceDecoder, stored: Mapping[str, Body] | None = None) -> None:
        """There may be further entities and sources, another limit, and more to ignore."""
        self._decoder, settings = decoder, decoder.settings
        for name in settings.sources:
            if name not in self.sources:
                kind = Table if name in settings.tables else Stream
                self.sources[name] = kind(name, decoder, self._memory, (stored or {}).get(name))
                if name not in (stored or {}):
                    self.make_room()
            self.sources[name].decoder = decoder
        self._scorers.follow(settings.entities)
        self._claim_memory()
        self._choice.keep_only(self._is_wanted)

    def _claim_memory(self) -> None:
        settings, claims = self._decoder.settings, {"waiting": Claim(self._waiting, WAITING_KEYS, fixed=_WAITING_SHARE)}
        if settings.entities:
            claims["entities"] = Claim(self._entities, ENTITIES)
            claims |= {f"history {place}": Claim(own, HISTORY) for place, own in enumerate(self._histories.slots)}
        for name, source in self.sources.items():
            claims[f"source {name}"] = Claim(source.slots, SOURCE, _ROOM_FOR_FIELDS if name in settings.tables else 0)
        self._memory.follow(int(settings.entity_memory_mb * 2**20), claims, self._scorers.claims)

    def make_room(self) -> None:
        self._choice.make_room()

    def stored(self, keep_records: bool) -> Body:
        about, shapes = self._about, self._about.shapes
        if not keep_records:
            items = {name: fields.without_names() for name, fields in shapes.items.items()}
            about = replace(about, shapes=replace(shapes, own=shapes.own.without_names(), items=items))
        return {
            "about": msgspec.to_builtins(about, str_keys=True, order="deterministic"),
            "histories": self._histories.stored(),
            "waiting": self._waiting.stored(keep_records),
            "sample": self._choice.stored(keep_records),
            "scorers": self._scorers.stored(),
            "sources": {name: self.sources[name].stored(keep_records) for name in sorted(self.sources)},
        }

    # Events

    def parts(
        self, columns: Columns, moments: Numbers | None, more: MoreRows = lambda _: False
    ) -> Iterator[tuple[slice, Arrays]]:
        """Small enough to gather at once. Events that do come have `moments`: take each part before the next."""
        arrays, start = arrays_in(columns, self._about.shapes.arrays, self._reads_array, moments is not None), 0
        reach = sum((counts_of(lengths_of(own)) for own in arrays.values()), np.ones(columns.size, np.int64)).cumsum()
        while start < columns.size:
            stop = max(int(reach.searchsorted((reach[start - 1] if start else 0) + _MOST_AT_ONCE, "right")), start + 1)
            if moments is not None:
                stop = start + self._before_sharing(moments[start:stop], more)
                stop = start + self._before_review(moments[start:stop])
            yield slice(start, stop), {name: own[start:stop] for name, own in arrays.items()}
            start = stop

    def _before_sharing(self, moments: Numbers, more: MoreRows) -> int:
        """How many of these events come before the memory is next shared out. Their sources' rows are fetched."""
        if not (since := self._about.events % self._memory.period):
            self._memory.share_out()
        moments = moments[: self._memory.period - since]
        while True:
            counts = [own.before_sharing(moments, partial(more, name)) for name, own in self.sources.items()]
            if count := min(counts, default=len(moments)):
                return count
            self.advance(int(moments[0]), more)

    def advance(self, moment: int, more: MoreRows) -> None:
        """The sources' rows that are earlier take effect, one source after another."""
        for name in sorted(self.sources):
            self.sources[name].advance(moment, partial(more, name))

    def _before_review(self, moments: Numbers) -> int:
        """How many of these events come before the next. It waits for a new moment, so no event bears on its equals."""
        about, settings = self._about, self._decoder.settings
        if about.events >= about.next_review and moments[0] != about.moment:
            about.next_review = about.events + min(about.events // 2, _LONGEST_BETWEEN)
            self._scales.review()
            unsettled = 0 if settings.default_label is None else settings.wait_ms
            self._choice.review(self._scales, about.moment, unsettled, about.events)
        due = min(max(about.next_review - about.events, 1), len(moments))
        count = due + int(np.append(moments[due:] != moments[due - 1], True).argmax())
        about.events, about.moment = about.events + count, int(moments[count - 1])
        return count

    def gather(self, columns: Columns, arrays: Arrays, events: Events, moments: Numbers) -> Gathered:
        """The sources' rows take effect as the events pass their times."""

        def look_up(name: str, asked: Lookups, keyless: int) -> LookupResult:
            self.sources[name].about.events_without_key += keyless
            return self.sources[name].take(asked, moments, self._scales)

        return Gathering(self._about.shapes, self._decoder, moments, True).gather(columns, arrays, events, look_up)

    def take(self, found: Gathered, stretch: TakenEvents, updates: Updates, covered: range) -> dict[str, Values]:
        """The features that are served. `covered` are the half-lives that the feature store has."""
        heard = self._heard(updates)
        in_arrays = {own.name for own in found.histories if own.in_array and len(own.listed.rows)}
        self._about.in_arrays = sorted(in_arrays.union(self._about.in_arrays))
        models, words = len(self._scorers.models), self._scorers.admit(found.words)
        if len(self._scorers.models) > models:
            self._claim_memory()
        self._waiting.add({**words, **_item_keys(found)}, stretch.numbers, stretch.moments)
        joined = np.append(0, (stretch.numbers >= 0).cumsum())
        groups = [*self._scorers.models, *self._entities_and_pairs]
        told = self._waiting.of(heard.numbers, stretch.next_number - joined[-1] + joined[heard.before], groups)

        offers = found.offers | self._take_histories(found, stretch, heard, told, covered)
        offers |= self._scorers.take(words, found.entity_keys, told, heard, self._targets)
        self._choice.take(offers, self._is_wanted)
        self._choice.sample(offers, stretch.beside, stretch.numbers, stretch.moments, found.entity_keys)
        self._choice.hear(heard)
        return self._choice.serve(offers)

    def hear(self, updates: Updates, next_number: int) -> None:
        """While no event comes."""
        if len(updates.changes):
            keys = updates.entity_keys[:0]
            self.take(Gathered.nothing(keys), TakenEvents.empty(next_number), updates, range(0))

    def tidy(self, first_number: int) -> None:
        """No label can come any more for the events before that number."""
        self._waiting.drop_before(first_number)

    def look(self, columns: Columns, arrays: Arrays, events: Events, moments: Numbers) -> Gathered:
        """As `gather`, for events that do not come. Nothing changes."""
        gathering = Gathering(self._about.shapes, self._decoder, moments, False)
        return gathering.gather(
            columns, arrays, events, lambda name, asked, _: self.sources[name].peek(asked, self._scales)
        )

    def peek(self, found: Gathered, moments: Numbers, covered: range) -> dict[str, Values]:
        offers = found.offers | self._histories.peek(found.histories, moments, self._reading(covered))
        offers |= self._scorers.peek(found.words, found.entity_keys, self._targets)
        return self._choice.serve(offers)

    def revise(self, found: Gathered, updates: Updates, erased: Erased) -> None:
        """`updates` has a change for each of these events."""
        heard = self._heard(updates)
        stretch, nobody = TakenEvents.empty(0), found._replace(histories=[])
        times, pairs = updates.changes["event_time"], pairs_of(self._decoder.settings.entities)
        items = _item_keys(found).items()
        kept = {name: own.only(~erased.had(own.keys, times[own.rows], name in pairs)) for name, own in items}
        self._take_histories(nobody, stretch, heard, kept, range(0))
        self._scorers.take({}, found.entity_keys[:0], found.words, heard, self._targets)

    def forget(self, erased: Erased) -> None:
        """Those that have just been erased."""
        keys, shapes = erased.entity_keys, self._about.shapes
        parts = [part.name for fields in (shapes.own, *shapes.items.values()) for part in fields.parts]
        self._histories.forget(
            keys, [*parts, *(f"{own}.sum" for own in parts), *(f"{own}.length" for own in shapes.arrays)]
        )
        for part in (self._scorers, self._waiting, self._choice):
            part.forget(keys)
        for source in self.sources.values():
            source.forget(erased)

    # Looking

    @property
    def served(self) -> list[str]:
        return self._choice.served

    @property
    def classes(self) -> list[float]:
        return self._about.classes

    @property
    def in_arrays(self) -> list[str]:
        return self._about.in_arrays

    @property
    def origins(self) -> list[str]:
        """The events' own fields that features are made from."""
        shapes = self._about.shapes
        return [*shapes.arrays, *(part.field for part in shapes.own.parts if part.holds not in ("number", "category"))]

    @property
    def size_bytes(self) -> int:
        held: list[Slots] = [*self._histories.slots, *(own.slots for own in self._scorers.models.values())]
        held += (source.slots for source in self.sources.values())
        return self._waiting.size_bytes + sum(slots.size_bytes for slots in held)

    def _take_histories(
        self, found: Gathered, stretch: TakenEvents, heard: Heard, items: Mapping[str, Listed], covered: range
    ) -> Offers:
        if not (entities := self._decoder.settings.entities):
            return {}
        writes = NO_WRITES
        if len(heard.numbers):
            keys = [(name, items[name]) for name in self._entities_and_pairs if name in items]
            writes = label_writes(heard, [*plain_keys(entities, heard.entity_keys).items(), *keys])
        return self._histories.take(found.histories, stretch.moments, stretch.are_new, writes, self._reading(covered))

    def _heard(self, updates: Updates) -> Heard:
        return heard_of(updates, self._about.classes if self._decoder.settings.task == "classification" else None)

    def _reading(self, covered: range) -> HistoryInputs:
        return HistoryInputs(self._scales, self._targets, dict.fromkeys(self._decoder.settings.entities, covered))

    @property
    def _targets(self) -> list[str]:
        return target_names(self._decoder.settings.target, self._about.classes, self._decoder.known)

    @property
    def _entities_and_pairs(self) -> list[str]:
        entities = self._decoder.settings.entities
        return [*entities, *pairs_of(entities)]

    def _is_wanted(self, name: str) -> bool:
        return treatment(name, self._decoder.selection) is not None

    def _reads_array(self, name: str) -> bool:
        """Also one that is left out, if the settings name something in it."""
        settings = self._decoder.settings
        named = (*settings.entities, *settings.features, *(own.event_field for own in settings.sources.values()))
        return self._is_wanted(name) or any(f"{own}.".startswith(f"{name}.") for own in named)


def _item_keys(found: Gathered) -> dict[str, Listed]:
    """A pair may be in two arrays."""
    keys: dict[str, Listed] = {}
    for own in (own for own in found.histories if own.in_array):
        keys[own.name] = keys[own.name].beside(own.listed) if own.name in keys else own.listed
    return keys
