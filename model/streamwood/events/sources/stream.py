"""A second stream: rows that happen to a key. Each of their fields is a series for that key."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from streamwood.events.arrays import Flags, Keys, Numbers, Records
from streamwood.events.erased import Erased
from streamwood.events.keyed.fields import FieldPart
from streamwood.events.keyed.offers import FIRST, SECOND, THIRD, Offer, Offers, days_before, spread
from streamwood.events.keyed.scales import Life, Scales
from streamwood.events.keyed.series import (
    Reads,
    SeriesValues,
    Writes,
    halves_of,
    joined_reads,
    joined_writes,
    keys_for,
    new_series,
    paired,
    stored_series,
    write_and_read,
)
from streamwood.events.keyed.shares import Shares
from streamwood.events.keyed.slots import Slots
from streamwood.events.source_fields import paired_fields
from streamwood.events.sources.rows import TimedRows
from streamwood.events.sources.source import LookupResult, Lookups, SourceStore
from streamwood.events.stored_arrays import Packed
from streamwood.records.columns import Columns
from streamwood.records.keys import NO_KEY, SOURCE_KEY, tags_of

_SILENCES = 4  # times the longest so far, after which a stream has stopped
_LEAST_ROWS = 64  # that show its pace


class Stream(SourceStore[dict[str, SeriesValues]]):
    room = {"number": 24, "date": 4, "category": 8, "length": 4}  # noqa: RUF012

    def read_again(self) -> None:
        super().read_again()
        self.about.counted_through = self.about.latest

    def _new_slots(self, stored: Packed | None) -> Slots:
        return new_series(stored)

    def _stored_slots(self) -> Packed:
        return stored_series(self.slots)

    def _needs_time(self, columns: Columns) -> bool:
        return True

    def _kept(self, rows: TimedRows, usable: Flags) -> Flags:
        kept = usable & ~rows.deleted & (rows.times > self.about.counted_through)
        self.about.rows["outdated"] += int(np.count_nonzero(usable & ~kept))
        return kept

    def _values(self, rows: TimedRows, columns: Columns, parts: Mapping[FieldPart, Records]) -> dict[str, Records]:
        about, values = self.about, {part.name: own for part, own in parts.items()}
        for part in (part for part in parts if part.holds == "category"):
            shares, naming = about.shares.setdefault(part.name, Shares()), partial(about.fields.named, part.field)
            for category, ones in shares.indicators(parts[part], naming, learning=True).items():
                values[name := f"{part.name}={category}"] = np.where(ones == 1, 1.0, np.nan)
                about.common_since.setdefault(name, int(rows.times[(ones == 1).argmax()]))
        for name, field in self._pairs.items():
            if field in columns.values:
                values[name] = paired(rows.keys, self.decoder.ids(columns, field, SOURCE_KEY))
        return values

    @property
    def _pairs(self) -> dict[str, str]:
        fields = paired_fields(self.decoder.settings, self.name)
        return {f"{self.name}+{entity}": f"{self.name}.{field}" for entity, field in fields.items()}

    def _series(self) -> dict[str, int]:
        """Each with the kind of look-up that reads it. The stream's own name counts the rows."""
        plain = [self.name, *sorted([*(part.name for part in self.about.fields.parts), *self.about.common_since])]
        return dict.fromkeys(plain, 0) | {name: place + 1 for place, name in enumerate(self._pairs)}

    def _slots_of(self, erased: Erased, keys: Keys) -> Numbers:
        rows = [self.slots.find(keys_for(keys, name)) for name, kind in self._series().items() if not kind]
        for entity in paired_fields(self.decoder.settings, self.name):
            one, other = halves_of(keys_for(self.slots.keys, f"{self.name}+{entity}"))
            others = erased.hashes_of(entity, "source_key")
            rows.append((np.isin(one, tags_of(keys)) | np.isin(other, tags_of(others))).nonzero()[0])
        return np.concatenate(rows)

    def _slot_keys(self, asked: Lookups) -> Keys:
        return np.concatenate([own.keys for own in self._reads(asked).values()])

    def _reads(self, asked: Lookups) -> dict[str, Reads]:
        kinds = [asked.of_rows((asked.pairs == kind).nonzero()[0]) for kind in range(len(self._pairs) + 1)]
        series = ((name, kinds[kind]) for name, kind in self._series().items())
        return {name: Reads(own.events, keys_for(own.keys, name), own.moments) for name, own in series}

    def _run(
        self, slots: Slots, rows: TimedRows, before: Numbers, asked: Lookups
    ) -> tuple[dict[str, SeriesValues], dict[str, int]]:
        writes, places, zeros = [], [before[:0]], np.zeros(len(rows.keys))
        for name, kind in self._series().items() if len(zeros) else ():
            if (given := zeros if name == self.name else rows.values.get(name)) is not None:
                keys, values = (given, zeros) if kind else (rows.keys, given)
                places.append(at := ((keys != NO_KEY) & ~np.isnan(values)).nonzero()[0])
                writes.append(Writes(before[at], keys_for(keys[at], name), rows.times[at], values[at], zeros[at] + 1))
        in_order, reads = (
            joined_writes(writes).of_rows(np.concatenate(places).argsort(kind="stable")),
            self._reads(asked),
        )
        found, start = write_and_read(slots, in_order, joined_reads(list(reads.values())), self.decoder.slack), 0
        by_name = {name: found.of_reads(slice(start, start := start + len(own.keys))) for name, own in reads.items()}
        return by_name, {"taken": len(rows.keys)}

    def _answer(
        self, results: list[dict[str, SeriesValues]], asked: Lookups, scales: Scales, learning: bool
    ) -> LookupResult:
        def series(name: str) -> SeriesValues:
            parts = [own[name] if name in own else SeriesValues.nothing(len(own[self.name].lasts)) for own in results]
            return parts[0] if len(parts) == 1 else SeriesValues(*map(np.concatenate, zip(*parts, strict=True)))

        offers, size = Offers(), len(asked.keys)
        for kind, name in enumerate((self.name, *self._pairs)):
            found, rows = series(name), (asked.pairs == kind).nonzero()[0]
            if learning:
                scales.note(name, found.gaps)
            if kind and not scales.is_known(name):  # as a rule, the stream has no such field
                continue
            own = {f"{name}.seconds_since_row": Offer(found.seconds_since, FIRST)}
            for life in scales.lives(name):
                own[f"{name}.count_{life.text}"] = Offer(found.counts[:, life.rung], FIRST, life)
            if not kind:
                own |= self._of_fields(series, asked.moments[rows], scales.lives(name))
            offers |= spread(own, rows, size)
        return LookupResult(~np.isnan(offers[f"{self.name}.seconds_since_row"].values), offers, {}, {})

    def _of_fields(self, series: Callable[[str], SeriesValues], moments: Numbers, lives: Sequence[Life]) -> Offers:
        about, offers, (_, short, _, long) = self.about, Offers(), lives
        for part in about.fields.parts:
            found = series(part.name)
            if part.holds == "date":
                offers[part.name] = Offer(days_before(found.lasts, moments), FIRST)
                continue
            naming = partial(about.fields.named, part.field) if part.holds == "category" else None
            offers[f"{part.name}.last"] = Offer(found.lasts, FIRST, None, True, naming)
            if naming is None:
                offers |= _of_number(part.name, found, lives)
            for category in about.shares[part.name].common.values() if naming else ():
                counts, all_rows = series(name := f"{part.name}={category}").counts, found.counts[:, long.rung]
                held = np.where((all_rows > 1e-30) & (moments > about.common_since[name]), 1.0, np.nan)
                offers[f"{name}.share_{long.text}"] = Offer(counts[:, long.rung] / (all_rows * held), SECOND, long)
                offers[f"{name}.count_{short.text}"] = Offer(counts[:, short.rung] * held, THIRD, short)
        return offers

    def _has_stopped(self, watermark: int) -> bool:
        about = self.about
        longest = max(_SILENCES * about.longest_silence, self.decoder.slack)
        return about.rows["taken"] >= _LEAST_ROWS and not len(self.buffer) and watermark - about.latest > longest


def _of_number(name: str, found: SeriesValues, lives: Sequence[Life]) -> Offers:
    offers, held = {}, np.where(np.isnan(found.lasts), np.nan, 0.0)
    for life, rank in ((lives[1], SECOND), (lives[3], THIRD)):
        offers[f"{name}.mean_{life.text}"] = Offer(found.means(life.rung), rank, life)
        offers[f"{name}.sum_{life.text}"] = Offer(held + found.sums[:, life.rung], rank, life)
    change = (found.lasts - offers[f"{name}.mean_{lives[1].text}"].values).astype(np.float32)
    change[abs(change) < 1e-6 * abs(found.lasts)] = 0  # what float32 has lost of the mean
    return offers | {f"{name}.change_{lives[1].text}": Offer(change.astype(np.float64), THIRD, lives[1])}
