"""All that some events lead to: their own dates and text, their arrays' items, and the sources' rows for both."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec import field as struct_field

from streamwood.events.arrays import Events, Flags, Keys, Numbers, Reals, Records
from streamwood.events.decoder import SourceDecoder
from streamwood.events.finding.histories import EntityHistory, listed, pairs_of, plain_keys
from streamwood.events.finding.items import Arrays, items_of, lengths_of, pooled
from streamwood.events.finding.scorers import CONTEXT
from streamwood.events.finding.tokens import MOST_WORDS, context_of, listed_words
from streamwood.events.finding.waiting_keys import Listed
from streamwood.events.keyed.fields import Fields, Room
from streamwood.events.keyed.offers import FIRST, SECOND, Offer, Offers, days_before
from streamwood.events.keyed.series import paired
from streamwood.events.keyed.shares import Shares
from streamwood.events.source_fields import paired_fields
from streamwood.events.sources.source import WORDS, LookupResult, Lookups, answer_for
from streamwood.records.columns import Columns
from streamwood.records.keys import NO_KEY, SOURCE_KEY
from streamwood.records.selection import treatment, treatments
from streamwood.source_settings import lookup_order

_EVENT_ROOM: Room = {"number": 12, "date": 16, "category": 8, "length": 8, "words": 4}
_ITEM_ROOM: Room = {"number": 16, "date": 4, "category": 8, "length": 4, "words": 2}
_MAIN_NUMBERS = 3  # of an array's items: they are multiplied in pairs, and set against their usual values

LookUp = Callable[[str, Lookups, int], LookupResult]  # also given how many events have no key for that source


class Shapes(Struct):
    """What the events have been found to hold."""

    own: Fields = struct_field(default_factory=Fields)
    arrays: list[str] = []
    items: dict[str, Fields] = {}
    shares: dict[str, Shares] = {}


class Gathered(NamedTuple):
    offers: Offers
    entity_keys: Keys  # with those that tables add
    histories: list[EntityHistory]
    words: dict[str, Listed]

    @classmethod
    def nothing(cls, entity_keys: Keys) -> "Gathered":
        return cls({}, entity_keys, [], {})

    def without_entity(self, entities: Sequence[str], usable: Flags) -> Numbers:
        """How many of the events lack each."""
        lacking = (self.entity_keys == NO_KEY) & usable[:, np.newaxis]
        for own in (own for own in self.histories if own.in_array and own.name in entities):
            lacking[own.listed.rows, entities.index(own.name)] = False
        counts: Numbers = lacking.sum(axis=0)
        return counts

    def between(self, start: int, stop: int) -> "Gathered":
        if stop - start == len(self.entity_keys):
            return self
        offers = {name: offer.of_rows(slice(start, stop)) for name, offer in self.offers.items()}
        words = {name: own.between(start, stop) for name, own in self.words.items()}
        histories = [own.between(start, stop) for own in self.histories]
        return Gathered(offers, self.entity_keys[start:stop], histories, words)


@dataclass
class _Level:
    """The events themselves, or the items of one of their arrays."""

    events: Numbers
    columns: Columns
    numbers: dict[str, Reals] = field(default_factory=dict)
    offers: Offers = field(default_factory=dict)
    links: dict[tuple[str, int], Keys] = field(default_factory=dict)  # the keys that tables have added


class _LookUps(NamedTuple):
    level: _Level
    keys: Keys
    pair: int
    prefix: str  # of the features that they are for


def _of_items(keys: Keys | None, level: _Level) -> Keys:
    return np.zeros(len(level.events), np.uint64) if keys is None else keys[level.events]


class Gathering:
    def __init__(self, shapes: Shapes, decoder: SourceDecoder, moments: Numbers, learning: bool) -> None:
        self._shapes, self._decoder, self._moments, self._learning = shapes, decoder, moments, learning
        self._words: dict[str, Listed] = {}

    def gather(self, columns: Columns, arrays: Arrays, events: Events, look_up: LookUp) -> Gathered:
        settings, shapes, size = self._decoder.settings, self._shapes, columns.size
        plain = dict(columns.values)
        for name, held in arrays.items():
            plain[name] = [value if array is None else None for value, array in zip(plain[name], held, strict=True)]
        top = self._level(np.arange(size), Columns(size, plain), shapes.own, _EVENT_ROOM, MOST_WORDS)
        top.numbers = {name: own for name, own in top.numbers.items() if name not in self._decoder.known.amounts}
        own_categories = {name: top.offers.pop(name) for name in list(top.offers) if top.offers[name].naming}
        levels = [top, *(self._items(name, own, top) for name, own in arrays.items())]
        for name in (*lookup_order(settings.tables), *sorted(settings.streams)):
            self._ask(name, levels, events, look_up)
        if settings.entities:
            categories = {
                name: own.values
                for name, own in (own_categories | top.offers).items()
                if own.naming and self._is_context(name)
            }
            self._words[CONTEXT] = context_of(events.times, categories)
        for level in levels[1:]:
            top.offers |= self._pooled(level.offers, level.events, pools=3)

        entity_keys = events.entity_keys.copy()
        for place, name in enumerate(settings.entities):
            if name in arrays:  # as JSON text, it would be taken for a name
                entity_keys[~np.isnan(lengths_of(arrays[name])), place] = NO_KEY
            if (keys := top.links.get((name, place + 1))) is not None:
                entity_keys[:, place] = np.where(keys == NO_KEY, entity_keys[:, place], keys)
        histories = []
        for name, own in plain_keys(settings.entities, entity_keys).items():
            numbers = top.numbers if name in settings.entities else {}
            histories.append(
                EntityHistory(name, own, {field: values[own.rows] for field, values in numbers.items()}, False)
            )
        histories += (own for level in levels[1:] for own in self._item_histories(level, entity_keys))
        return Gathered(top.offers, entity_keys, [own for own in histories if len(own.listed.rows)], self._words)

    def _is_context(self, category: str) -> bool:
        streams = tuple(f"{name}." for name in self._decoder.settings.streams)
        return treatment(category, self._decoder.selection) is not None and not category.startswith(streams)

    def _level(self, events: Numbers, columns: Columns, fields: Fields, room: Room, words: int) -> _Level:
        level, kinds = _Level(events, columns), treatments(tuple(columns.values), self._decoder.selection)
        for part, values in fields.read(columns, kinds, self._decoder.reading, room, words, self._learning).items():
            if part.holds == "words":
                self._add_words(part.name, events, values)
            elif part.holds == "number":
                level.numbers[part.name] = values
            else:
                values = days_before(values, self._moments[events]) if part.holds == "date" else values
                naming = partial(fields.named, part.field) if part.holds == "category" else None
                level.offers[part.name] = Offer(values, FIRST, None, part.holds != "date", naming)
        return level

    def _items(self, name: str, arrays: list[object], top: _Level) -> _Level:
        """The pools of its own numbers go to the events."""
        settings, known = self._decoder.settings, self._shapes.items
        fields = known.setdefault(name, Fields()) if self._learning else known.get(name, Fields())
        named = (*settings.entities, *(source.event_field for source in settings.sources.values()))
        items = items_of(name, arrays, {*named, *(part.field for part in fields.parts)})
        level = self._level(items.events, items.columns, fields, _ITEM_ROOM, WORDS)
        main = [part.name for part in fields.parts if part.holds == "number"][:_MAIN_NUMBERS]
        main = sorted(own for own in main if own in level.numbers)
        numbers = {own: Offer(values, FIRST) for own, values in level.numbers.items()}
        for one, other in combinations(main, 2):
            both = f"{one}*{other.removeprefix(name + '.')}"
            numbers[both] = Offer(
                level.numbers[one].clip(-1e100, 1e100) * level.numbers[other].clip(-1e100, 1e100), SECOND
            )
        pools = self._pooled(numbers, level.events, pools=4)
        top.offers |= pools | {f"{name}.length": Offer(lengths_of(arrays), FIRST, is_exact=True)}
        top.numbers |= {own: top.offers[own].values for own in (f"{name}.length", *(f"{own}.sum" for own in main))}
        level.numbers = {own: level.numbers[own] for own in main}
        return level

    def _pooled(self, offers: Offers, events: Numbers, pools: int) -> Offers:
        """A category gives the share of the items that have each common value. All its values count as words."""
        size, known, shares = len(self._moments), self._shapes.shares, Offers()
        for name, offer in offers.items():
            if offer.naming is not None:
                self._add_words(f"{name}.words", events, np.nan_to_num(offer.values % 2**32).astype(np.uint32)[:, None])
                own = known.setdefault(name, Shares()) if self._learning else known.get(name, Shares())
                for category, values in own.indicators(offer.values, offer.naming, self._learning).items():
                    shares[f"{name}={category}"] = Offer(values, SECOND)
        means = {name.removesuffix("mean") + "share": own for name, own in pooled(shares, events, size, 1).items()}
        return pooled(offers, events, size, pools) | means

    def _keys(self, level: _Level, name: str, kind: int) -> Keys | None:
        if (name, kind) in level.links:
            return level.links[name, kind]
        return self._decoder.ids(level.columns, name, kind) if name in level.columns.values else None

    def _look_ups(self, source: str, levels: list[_Level]) -> Iterator[_LookUps]:
        settings = self._decoder.settings
        keys = [self._keys(level, settings.sources[source].event_field, SOURCE_KEY) for level in levels]
        for level, plain in zip(levels, keys, strict=True):
            if plain is not None:
                yield _LookUps(level, plain, 0, f"{source}.")
        for pair, entity in enumerate(paired_fields(settings, source), 1):
            others = [self._keys(level, entity, SOURCE_KEY) for level in levels]
            for level, *own in zip(levels, keys, others, strict=True):
                if any(each is not None for each in own):  # an item has its event's keys too
                    one, other = (
                        _of_items(top, level) if each is None else each
                        for each, top in zip(own, (keys[0], others[0]), strict=True)
                    )
                    yield _LookUps(level, paired(one, other), pair, f"{source}+{entity}.")

    def _ask(self, source: str, levels: list[_Level], events: Events, look_up: LookUp) -> None:
        """For the events and their items in one pass, since the source's rows take effect meanwhile."""
        asking = list(self._look_ups(source, levels))
        rows = np.concatenate([levels[0].events[:0], *(own.level.events for own in asking)])
        keys = np.concatenate([events.keys[:0], *(own.keys for own in asking)])
        pairs = np.repeat([own.pair for own in asking], [len(own.keys) for own in asking]).astype(np.int64)
        held = (keys != NO_KEY).nonzero()[0]
        held = held[rows[held].argsort(kind="stable")]
        keyless = int(np.count_nonzero(events.usable)) - len(np.unique(rows[held]))
        answer = look_up(source, Lookups(rows[held], keys[held], self._moments[rows[held]], pairs[held]), keyless)
        places, start = np.full(len(keys), -1), 0
        places[held] = np.arange(len(held))
        for level, own, _, prefix in asking:
            if (at := places[start : (start := start + len(own))]).max(initial=-1) >= 0:
                offers = {name: offer for name, offer in answer.offers.items() if name.startswith(prefix)}
                found = answer_for(answer._replace(offers=offers), at)
                level.offers |= found.offers
                level.links |= found.links
                for name, words in found.words.items():
                    self._add_words(name, level.events, words)

    def _add_words(self, name: str, events: Numbers, words: Records) -> None:
        new = listed_words(events, words)
        self._words[name] = self._words[name].beside(new) if name in self._words else new

    def _item_histories(self, level: _Level, entity_keys: Keys) -> list[EntityHistory]:
        entities, keys, inside, found = self._decoder.settings.entities, entity_keys[level.events], set(), []
        for place, name in enumerate(entities):
            if (own := self._keys(level, name, place + 1)) is not None:
                keys[:, place] = own
                inside.add(place)
                numbers = {field: values[own != NO_KEY] for field, values in level.numbers.items()}
                found.append(EntityHistory(name, listed(own, level.events), numbers, True))
        for name, (one, other) in pairs_of(entities).items():
            if not inside.isdisjoint((one, other)):
                found.append(EntityHistory(name, listed(paired(keys[:, one], keys[:, other]), level.events), {}, True))
        return found
