"""What a table and a stream have in common: rows come in, wait for their time, and are looked up by key."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar, Generic, NamedTuple, TypeVar

import msgspec
import numpy as np

from streamwood.errors import RecordError
from streamwood.events.arrays import Flags, Keys, Numbers, Records
from streamwood.events.counts import SOURCE_ROWS, SourceCounts
from streamwood.events.decoder import SourceDecoder, Stamps
from streamwood.events.erased import Erased
from streamwood.events.keyed.fields import FieldPart, Fields, Room
from streamwood.events.keyed.offers import Offers
from streamwood.events.keyed.scales import Scales
from streamwood.events.keyed.series import NO_READS
from streamwood.events.keyed.shares import Shares
from streamwood.events.keyed.slots import Slots
from streamwood.events.memory import Memory
from streamwood.events.source_fields import entities_in, paired_fields
from streamwood.events.sources.rows import FROM_THE_START, Buffer, More, TimedRows, blank_of
from streamwood.events.stored_arrays import Packed
from streamwood.events.times import NO_TIME
from streamwood.records.columns import Columns
from streamwood.records.keys import NO_KEY, SOURCE_KEY
from streamwood.records.selection import treatments
from streamwood.records.values import number_codes
from streamwood.storage.formats import Body

WORDS = 16  # that are kept of a text in a table or an item

Result = TypeVar("Result")


class Lookups(NamedTuple):
    """Look-ups, in the order of their events."""

    events: Numbers
    keys: Keys
    moments: Numbers
    pairs: Numbers  # 0 for a plain key; else the key is paired with that one of `paired_fields`, counted from 1

    def of_rows(self, rows: slice | Numbers) -> "Lookups":
        return Lookups._make(array[rows] for array in self)


class LookupResult(NamedTuple):
    """For each look-up."""

    matched: Flags
    offers: Offers
    words: dict[str, Records]
    links: dict[tuple[str, int], Keys]  # by field and kind of key


class SourceFacts(msgspec.Struct):
    fields: Fields = msgspec.field(default_factory=Fields)
    shares: dict[str, Shares] = {}
    common_since: dict[str, int] = {}  # the time from which each of those categories is counted
    rows: dict[str, int] = msgspec.field(default_factory=lambda: dict.fromkeys(SOURCE_ROWS, 0))
    asked: int = 0
    matched: int = 0
    events_without_key: int = 0
    latest: int = NO_TIME  # of the rows that have taken effect
    longest_silence: int = 0
    counted_through: int = NO_TIME  # rows up to this time are being read for the second time
    applied: int = 0  # rows that have left the buffer
    starts_again: bool = False  # with the next rows


class SourceStore(ABC, Generic[Result]):
    room: ClassVar[Room]

    def __init__(self, name: str, decoder: SourceDecoder, memory: Memory, stored: Body | None) -> None:
        self.name, self.decoder, self._memory = name, decoder, memory
        self.about = msgspec.convert(stored["about"], SourceFacts, str_keys=True) if stored else SourceFacts()
        self.slots, self.buffer = self._new_slots(stored and stored["slots"]), Buffer(stored and stored["ahead"])

    def stored(self, keep_records: bool) -> Body:
        about = self.about
        if not keep_records:
            about = msgspec.structs.replace(about, fields=about.fields.without_names())
        notes = msgspec.to_builtins(about, str_keys=True, order="deterministic")
        return {"about": notes, "slots": self._stored_slots(), "ahead": self.buffer.stored()}

    # Rows

    def add(self, columns: Columns, stamps: Stamps, deleted: Flags | None, erased: Erased) -> dict[int, RecordError]:
        settings, rejected = self.decoder.settings, dict(columns.rejected)
        key, time_field = settings.sources[self.name].key, settings.source_time_field(self.name)
        keys, times = self.decoder.ids(columns, key, SOURCE_KEY), self.decoder.source_times(self.name, columns, stamps)
        for error in rejected.values():
            self.about.rows["no_key" if error.code == "no_key" else "unusable"] += 1
        no_time = (times == NO_TIME) & self._needs_time(columns) if (times == NO_TIME).any() else times == NO_TIME
        when = f"a usable {time_field!r}" if time_field else "a time_field"
        for code, lacking, what in (("no_key", keys == NO_KEY, f"a usable {key!r}"), ("no_time", no_time, when)):
            for row in set(lacking.nonzero()[0].tolist()) - rejected.keys():
                rejected[row] = RecordError(code, f"The row of {self.name} is not used. Give it {what}.")
                self.about.rows[code] += 1
        usable = np.ones(columns.size, np.bool_)
        usable[list(rejected)] = False
        if self.about.starts_again and usable.any():
            self.about.starts_again = False
            self.buffer.drop_from(int(times[usable].min()))
        times = np.where(times == NO_TIME, FROM_THE_START, times)
        rows = TimedRows(times, keys, np.zeros(columns.size, np.bool_) if deleted is None else deleted, {})
        kept = self._kept(rows, usable).nonzero()[0]
        own = _own_columns(self.name, columns, kept)
        skipped = {f"{self.name}.{name}" for name in (key, time_field, settings.id_field)}
        # A field that is an entity is read, though its name is no feature.
        selection = self.decoder.selection._replace(entities=())
        kinds = dict(treatments(tuple(name for name in own.values if name not in skipped), selection))
        for field in paired_fields(settings, self.name).values():
            if (name := f"{self.name}.{field}") in kinds:
                kinds[name] = "categorical"  # though it may be a number, it has no sum
        parts = self.about.fields.read(own, kinds, self.decoder.reading, self.room, WORDS, learning=True)
        rows = rows.of_rows(kept)
        rows = rows._replace(values=self._values(rows, own, parts))
        if erased.done and (theirs := self._rows_of(erased, rows, rows.times)).any():
            self.about.rows["outdated"] += int(theirs.sum())
            rows = rows.of_rows(~theirs)
        self.buffer.add(rows)
        return rejected

    def forget(self, erased: Erased) -> None:
        """Their rows: those that have taken effect, and those that wait for their time."""
        waiting = self.buffer.rows
        self.buffer.keep(~self._rows_of(erased, waiting, np.full(len(waiting.times), FROM_THE_START)))
        self.slots.remove(self._slots_of(erased, erased.hashes_of(self._event_field, "source_key")))

    def _rows_of(self, erased: Erased, rows: TimedRows, times: Numbers) -> Flags:
        theirs = erased.in_source(self._event_field, "source_key", rows.keys, times)
        for entity, codes in self._entity_codes(rows.values):
            theirs |= erased.in_source(entity, "code", codes, times)
        return theirs

    def _entity_codes(self, values: Mapping[str, Records]) -> Iterator[tuple[str, Records]]:
        """Of the entities that some rows name beside their key."""
        entities = entities_in(self.decoder.settings, self.name)
        for part in (part for part in self.about.fields.parts if part.name in values):
            entity = entities.get(part.field.removeprefix(f"{self.name}."))
            if entity and part.holds in ("number", "category"):
                yield entity, number_codes(values[part.name]) if part.holds == "number" else values[part.name]

    @property
    def _event_field(self) -> str:
        return self.decoder.settings.sources[self.name].event_field

    def read_again(self) -> None:
        self.about.starts_again = True

    # Look-ups

    def before_sharing(self, moments: Numbers, more: More) -> int:
        """Fetch these events' rows. How many of the events come before the row at which memory is next shared out?"""
        reached = np.maximum.accumulate(moments)
        return int(reached.searchsorted(self.buffer.time_of(self._to_sharing, int(reached[-1]), more), side="right"))

    def take(self, asked: Lookups, moments: Numbers, scales: Scales) -> LookupResult:
        """`moments` are those of all the events. Each row takes effect before the first of them that is later."""
        answer = self._answer(self._take(asked, moments), asked, scales, learning=True)
        self.about.asked += int(np.count_nonzero(asked.pairs == 0))
        self.about.matched += int(np.count_nonzero(answer.matched))
        return answer

    def advance(self, moment: int, more: More) -> None:
        """Between events. Only here can a source get more memory, so that it matters not how they are batched."""
        nobody = Lookups(*NO_READS, NO_READS.events)
        for rows, _ in self.buffer.before(moment, more):
            while len(rows.times):
                if not self._to_sharing:
                    self._memory.share_out()
                part = rows.of_rows(slice(self._to_sharing or self._memory.period))
                self._apply(part, np.zeros(len(part.times), np.int64), nobody)
                rows = rows.of_rows(slice(len(part.times), None))

    @property
    def _to_sharing(self) -> int:
        """In rows."""
        return (-self.about.applied - 1) % self._memory.period

    def _take(self, asked: Lookups, moments: Numbers) -> list[Result]:
        reached, results, start = np.maximum.accumulate(moments), [], 0
        for rows, whole_before in self.buffer.before(int(reached[-1]), lambda: False):
            stop = int(asked.events.searchsorted(reached.searchsorted(whole_before, side="right")))
            before = reached.searchsorted(rows.times, side="right")
            results.append(self._apply(rows, before, asked.of_rows(slice(start, start := max(start, stop)))))
        return results

    def _apply(self, rows: TimedRows, before: Numbers, asked: Lookups) -> Result:
        self._note_times(rows.times)
        result, cases = self._run(self.slots, rows, before, asked)
        self.about.applied += len(rows.times)
        for case, count in cases.items():
            self.about.rows[case] += count
        return result

    def peek(self, asked: Lookups, scales: Scales) -> LookupResult:
        """As if each came next. Nothing changes."""
        order = asked.moments.argsort(kind="stable")
        in_turn = asked.of_rows(order)._replace(events=np.arange(len(order)))
        rows = self.buffer.rows
        rows = rows.of_rows(slice(rows.times.searchsorted(asked.moments.max(initial=NO_TIME))))
        rows = rows.of_rows(np.isin(rows.keys, asked.keys, kind="sort"))
        before = in_turn.moments.searchsorted(rows.times, side="right")
        result, _ = self._run(self.slots.part(self._slot_keys(asked)), rows, before, in_turn)
        return answer_for(self._answer([result], in_turn, scales, learning=False), order.argsort())

    def counts(self, watermark: int) -> SourceCounts:
        about = self.about
        return SourceCounts(
            *(dict(about.rows), about.asked, about.matched, about.events_without_key, self.slots.forgotten),
            ahead=len(self.buffer),
            size_bytes=self.slots.size_bytes,
            latest=about.latest / 1000 if about.latest > NO_TIME else None,
            stopped=self._has_stopped(watermark),
            fields_left_out=tuple(about.fields.left_out),
        )

    def _note_times(self, times: Numbers) -> None:
        about = self.about
        if len(later := times[times > about.latest]):
            gaps = np.diff(later, prepend=later[0] if about.latest == NO_TIME else about.latest)
            about.latest, about.longest_silence = int(later[-1]), max(about.longest_silence, int(gaps.max()))

    def _stored_slots(self) -> Packed:
        return self.slots.stored()

    def _has_stopped(self, watermark: int) -> bool:
        return False

    @abstractmethod
    def _new_slots(self, stored: Packed | None) -> Slots: ...

    @abstractmethod
    def _needs_time(self, columns: Columns) -> Flags | bool: ...

    @abstractmethod
    def _kept(self, rows: TimedRows, usable: Flags) -> Flags: ...

    @abstractmethod
    def _values(self, rows: TimedRows, columns: Columns, parts: Mapping[FieldPart, Records]) -> dict[str, Records]: ...

    @abstractmethod
    def _slots_of(self, erased: Erased, keys: Keys) -> Numbers:
        """The rows of `slots` that are theirs. `keys` are those of them that the source is found by."""

    @abstractmethod
    def _slot_keys(self, asked: Lookups) -> Keys: ...

    @abstractmethod
    def _run(self, slots: Slots, rows: TimedRows, before: Numbers, asked: Lookups) -> tuple[Result, dict[str, int]]:
        """Apply the rows and make the look-ups, in turn. Also returns what became of the rows."""

    @abstractmethod
    def _answer(self, results: list[Result], asked: Lookups, scales: Scales, learning: bool) -> LookupResult: ...


def answer_for(answer: LookupResult, rows: Numbers) -> LookupResult:
    """Where a row is -1, there is nothing."""
    if len(rows) == len(answer.matched) and (rows == np.arange(len(rows))).all():
        return answer

    def cut(array: Records) -> Records:
        (own := array[rows])[rows < 0] = blank_of(array)
        return own

    offers = {name: offer._replace(values=cut(offer.values)) for name, offer in answer.offers.items()}
    words, links = {name: cut(own) for name, own in answer.words.items()}, answer.links.items()
    return LookupResult(answer.matched[rows] & (rows >= 0), offers, words, {link: cut(own) for link, own in links})


def _own_columns(source: str, columns: Columns, rows: Numbers) -> Columns:
    """Under the source's name. What an envelope has added is no field."""
    listed = rows.tolist()
    values = {
        f"{source}.{name}": own if len(rows) == columns.size else [own[row] for row in listed]
        for name, own in columns.values.items()
        if not name.startswith("__")
    }
    return Columns(len(rows), values)
