"""A side table: the latest row for each key, as of the event's time."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import kernel
from streamwood.events.arrays import NONE, Flags, Keys, Numbers, Records
from streamwood.events.erased import Erased
from streamwood.events.keyed.fields import FieldPart
from streamwood.events.keyed.offers import FIRST, Offer, days_before
from streamwood.events.keyed.scales import Scales
from streamwood.events.keyed.series import entity_keys_of_codes
from streamwood.events.keyed.slots import WRITE, Slots, in_turn
from streamwood.events.sources.rows import TimedRows, blank_of
from streamwood.events.sources.source import LookupResult, Lookups, SourceStore
from streamwood.events.stored_arrays import Packed
from streamwood.records.columns import Columns
from streamwood.records.keys import NO_KEY, SOURCE_KEY
from streamwood.records.values import number_codes
from streamwood.source_settings import table_of

_CASES = ("taken", "deleted", "repeated", "outdated")
_TAKEN, _DELETED, _REPEATED, _OUTDATED = range(len(_CASES))
_GONE = -(2**63)  # the time of a row that was deleted
_LINK = ":"  # begins the name of an array of keys. No field of a source does
_HELD = -2  # no row of this run has replaced it
_ROW = np.dtype([("time", "<i8"), ("writer", "<i4")])

Found = tuple[Flags, dict[str, Records]]


class Table(SourceStore[Found]):
    room = {"number": 128, "date": 16, "category": 64, "length": 16, "words": 2}  # noqa: RUF012

    def read_again(self) -> None:
        super().read_again()
        times = self.slots.arrays["rows"]["time"]
        times[times != _GONE] -= 1  # so that no row is taken for a repeat of itself

    def _new_slots(self, stored: Packed | None) -> Slots:
        slots = Slots({"rows": np.zeros(0, _ROW)}, stored)
        slots.arrays["rows"]["writer"] = _HELD
        return slots

    def _needs_time(self, columns: Columns) -> Flags:
        """A row whose time cannot be read is not known from the start: that could leak."""
        return self.decoder.has_time(self.name, columns)

    def _kept(self, rows: TimedRows, usable: Flags) -> Flags:
        return usable

    def _values(self, rows: TimedRows, columns: Columns, parts: Mapping[FieldPart, Records]) -> dict[str, Records]:
        links = {_LINK + field: self.decoder.ids(columns, field, SOURCE_KEY) for field in self._links()}
        return {part.name: values for part, values in parts.items()} | links

    def _links(self) -> list[str]:
        """The fields that are keys into other sources."""
        others = (own.event_field for name, own in self.decoder.settings.sources.items() if name != self.name)
        return [field for field in others if table_of(field, (self.name,))]

    def _slots_of(self, erased: Erased, keys: Keys) -> Numbers:
        held = {name: array[: self.slots.size] for name, array in self.slots.arrays.items()}
        naming = (np.isin(codes, erased.hashes_of(entity, "code")) for entity, codes in self._entity_codes(held))
        return np.concatenate([self.slots.find(keys), *(own.nonzero()[0] for own in naming)])

    def _slot_keys(self, asked: Lookups) -> Keys:
        return asked.keys

    def _run(self, slots: Slots, rows: TimedRows, before: Numbers, asked: Lookups) -> tuple[Found, dict[str, int]]:
        for name, values in rows.values.items():
            # Only with its first value, or the table's size would tell how far its rows had been read ahead.
            if name not in slots.arrays and (values.any() if blank_of(values) == 0 else not np.isnan(values).all()):
                slots.add_array(name, np.full((slots.capacity, *values.shape[1:]), blank_of(values), values.dtype))
        order, kinds = in_turn(before, asked.events)
        places, are_new = slots.place(np.concatenate([rows.keys, asked.keys])[order], kinds)
        writers, cases, own = np.empty(len(order), np.int64), np.zeros(len(_CASES), np.int64), slots.arrays["rows"]
        _take_turns(own, order, kinds, places, are_new, rows.times, rows.deleted, writers, cases)

        is_read = kinds != WRITE
        read, writers, written = places[is_read], writers[is_read], np.unique(places[~is_read])
        held, new, found = (writers == _HELD).nonzero()[0], (writers >= 0).nonzero()[0], {}
        replaced = written[own["writer"][written] != _HELD]
        for name, array in slots.arrays.items():
            if array is not own:
                found[name] = values = np.full((len(read), *array.shape[1:]), blank_of(array), array.dtype)
                values[held] = array[read[held]]
                if len(written):
                    given = rows.values.get(name)
                    values[new] = blank_of(array) if given is None else given[writers[new]]
                    array[replaced] = blank_of(array) if given is None else given[own["writer"][replaced]]
        own["writer"][written] = _HELD
        return (writers != NONE, found), dict(zip(_CASES, cases.tolist(), strict=True))

    def _answer(self, results: list[Found], asked: Lookups, scales: Scales, learning: bool) -> LookupResult:
        def column(name: str) -> Records:
            like = results[-1][1][name]
            blank = partial(np.full, fill_value=blank_of(like), dtype=like.dtype)
            return np.concatenate(
                [own[name] if name in own else blank((len(at), *like.shape[1:])) for at, own in results]
            )

        fields, held, entities = self.about.fields, results[-1][1], self.decoder.settings.entities
        links = {(field, SOURCE_KEY): column(_LINK + field) for field in self._links() if _LINK + field in held}
        answer = LookupResult(np.concatenate([matched for matched, _ in results]), {}, {}, links)
        for part in (part for part in fields.parts if part.name in held):
            values = column(part.name)
            if part.field in entities and part.holds in ("number", "category"):
                codes = number_codes(values) if part.holds == "number" else values
                link, keys = (part.field, entities.index(part.field) + 1), entity_keys_of_codes(codes, part.field)
                links[link] = np.where(keys == NO_KEY, links.get(link, keys), keys)
            if part.holds == "words":
                answer.words[part.name] = values
            else:
                values = days_before(values, asked.moments) if part.holds == "date" else values
                naming = partial(fields.named, part.field) if part.holds == "category" else None
                answer.offers[part.name] = Offer(values, FIRST, None, part.holds != "date", naming)
        return answer


@kernel
def _take_turns(
    table: Records,
    order: Numbers,
    kinds: NDArray[np.uint8],
    places: Numbers,
    are_new: Flags,
    times: Numbers,
    deleted: Flags,
    writers: Numbers,
    cases: Numbers,
) -> None:
    """For each look-up, `writers` gets the row of this run that it finds; or _HELD, or NONE."""
    for turn in range(len(order)):
        writers[turn] = NONE
        if places[turn] == NONE:
            continue
        own, row = table[places[turn]], order[turn]
        if kinds[turn] != WRITE:
            writers[turn] = NONE if own["time"] == _GONE else own["writer"]
        elif deleted[row]:
            own["time"], own["writer"] = _GONE, row
            cases[_DELETED] += 1
        elif not are_new[turn] and times[row] < own["time"]:
            cases[_OUTDATED] += 1
        else:
            cases[_REPEATED if not are_new[turn] and times[row] == own["time"] else _TAKEN] += 1
            own["time"], own["writer"] = times[row], row
