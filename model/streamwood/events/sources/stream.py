"""A second stream: rows that happen to a key. Each of their fields is a series for that key."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from streamwood.events.arrays import Flags, Keys, Numbers, Records
from streamwood.events.keyed.fields import Part
from streamwood.events.keyed.offers import FIRST, SECOND, THIRD, Offer, Offers, days_before
from streamwood.events.keyed.scales import Life, Scales
from streamwood.events.keyed.series import (
    Found,
    Reads,
    Writes,
    joined_reads,
    joined_writes,
    keys_for,
    new_series,
    stored_series,
    write_and_read,
)
from streamwood.events.keyed.shares import Shares
from streamwood.events.keyed.slots import Slots
from streamwood.events.sources.rows import Rows
from streamwood.events.sources.source import Answer, Asked, Source
from streamwood.events.stored_arrays import Packed
from streamwood.records.columns import Columns

_SILENCES = 4  # times the longest so far, after which a stream has stopped
_LEAST_ROWS = 64  # that show its pace


class Stream(Source[dict[str, Found]]):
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

    def _kept(self, rows: Rows, usable: Flags) -> Flags:
        kept = usable & ~rows.deleted & (rows.times > self.about.counted_through)
        self.about.rows["outdated"] += int(np.count_nonzero(usable & ~kept))
        return kept

    def _values(self, columns: Columns, parts: Mapping[Part, Records]) -> dict[str, Records]:
        values = {part.name: own for part, own in parts.items()}
        for part in (part for part in parts if part.holds == "category"):
            shares, naming = (
                self.about.shares.setdefault(part.name, Shares()),
                partial(self.about.fields.named, part.field),
            )
            values |= {f"{part.name}={name}": own for name, own in shares.indicators(parts[part], naming, True).items()}
        return values

    def _series(self) -> list[str]:
        """The first counts the rows."""
        shares = (f"{field}={name}" for field, own in self.about.shares.items() for name in own.common.values())
        return [self.name, *sorted([*(part.name for part in self.about.fields.parts), *shares])]

    def _slot_keys(self, keys: Keys) -> Keys:
        return np.concatenate([keys_for(keys, name) for name in self._series()])

    def _run(self, slots: Slots, rows: Rows, before: Numbers, asked: Asked) -> tuple[dict[str, Found], dict[str, int]]:
        names, size, writes, places = self._series(), len(asked.keys), [], []
        for name in names if len(rows.keys) else ():
            if (values := np.zeros(len(rows.keys)) if name == self.name else rows.values.get(name)) is not None:
                places.append(at := (~np.isnan(values)).nonzero()[0])
                keys = keys_for(rows.keys[at], name)
                writes.append(Writes(before[at], keys, rows.times[at], values[at], np.ones(len(at))))
        by_row = np.concatenate([before[:0], *places]).argsort(kind="stable")
        reads = joined_reads([Reads(asked.events, keys_for(asked.keys, name), asked.moments) for name in names])
        found = write_and_read(slots, joined_writes(writes).of_rows(by_row), reads, self.decoder.slack)
        by_name = {name: found.of_reads(slice(place * size, (place + 1) * size)) for place, name in enumerate(names)}
        return by_name, {"taken": len(rows.keys)}

    def _answer(self, results: list[dict[str, Found]], asked: Asked, scales: Scales, learning: bool) -> Answer:
        def series(name: str) -> Found:
            parts = [own[name] if name in own else Found.nothing(len(own[self.name].lasts)) for own in results]
            return parts[0] if len(parts) == 1 else Found(*map(np.concatenate, zip(*parts, strict=True)))

        name, rows, lives, fields = self.name, series(self.name), scales.lives(self.name), self.about.fields
        if learning:
            scales.note(name, rows.seconds_since)
        offers = {f"{name}.count_{life.text}": Offer(rows.counts[:, life.rung], FIRST, name, life) for life in lives}
        offers[f"{name}.seconds_since_row"] = Offer(rows.seconds_since, FIRST, name)
        for part in (part for part in fields.parts if part.name in results[-1]):
            found = series(part.name)
            if part.holds == "date":
                offers[part.name] = Offer(days_before(found.lasts, asked.moments), FIRST, part.name)
                continue
            naming = partial(fields.named, part.field) if part.holds == "category" else None
            offers[f"{part.name}.last"] = Offer(found.lasts, FIRST, part.name, None, True, naming)
            if naming is None:
                offers |= _of_number(part.name, found, lives)
        for field, shares in self.about.shares.items():
            for own in (own for category in shares.common.values() if (own := f"{field}={category}") in results[-1]):
                offers |= _of_category(own, series(own), lives)
        return Answer(~np.isnan(rows.seconds_since), offers, {}, {})

    def _has_stopped(self, watermark: int) -> bool:
        about = self.about
        longest = max(_SILENCES * about.longest_silence, self.decoder.slack)
        return about.rows["taken"] >= _LEAST_ROWS and not len(self.buffer) and watermark - about.latest > longest


def _of_number(name: str, found: Found, lives: list[Life]) -> Offers:
    offers, held = {}, np.where(np.isnan(found.lasts), np.nan, 0.0)
    for life, rank in ((lives[1], SECOND), (lives[3], THIRD)):
        offers[f"{name}.mean_{life.text}"] = Offer(found.means(life.rung), rank, name, life)
        offers[f"{name}.sum_{life.text}"] = Offer(held + found.sums[:, life.rung], rank, name, life)
    change = (found.lasts - offers[f"{name}.mean_{lives[1].text}"].values).astype(np.float32)
    change[abs(change) < 1e-6 * abs(found.lasts)] = 0  # what float32 has lost of the mean
    return offers | {f"{name}.change_{lives[1].text}": Offer(change.astype(np.float64), THIRD, name, lives[1])}


def _of_category(name: str, found: Found, lives: list[Life]) -> Offers:
    held, (_, short, _, long) = np.where(np.isnan(found.lasts), np.nan, 0.0), lives
    return {
        f"{name}.share_{long.text}": Offer(found.means(long.rung), SECOND, name, long),
        f"{name}.count_{short.text}": Offer(held + found.sums[:, short.rung], THIRD, name, short),
    }
