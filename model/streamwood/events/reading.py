"""Events and labels, from named columns to the arrays that the join works on; and its features back to columns."""

import re
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from streamwood.durations import HOUR
from streamwood.errors import RecordError, SettingsError
from streamwood.events.history import FEATURES, LAST_LABEL
from streamwood.events.keys import NO_KEY, read_keys
from streamwood.events.layout import AMOUNTS, ENTITY, LABEL, Events, Records
from streamwood.events.naming import feature_names
from streamwood.events.times import NO_TIME, hours_and_weekdays, times_and_offsets
from streamwood.records.batch import usable_rows
from streamwood.records.columns import Columns, Values
from streamwood.records.features import Feature, Features, Reading
from streamwood.records.labels import read_labels
from streamwood.records.notation import Notation
from streamwood.records.notations import Notations
from streamwood.records.rules import VERSIONS
from streamwood.records.selection import Kind, Selection, treatments
from streamwood.records.values import category_code, plain_number
from streamwood.results import Label
from streamwood.settings import ModelSettings

Stamps = NDArray[np.int64] | None  # Kafka's timestamps

_AMOUNT = re.compile(r"amount|amt|price|total|value|cost|quantity|qty", re.IGNORECASE)


@dataclass
class Known:
    """What reading has found out so far. It is stored with the join."""

    rules: int
    amounts: list[str] = field(default_factory=list)
    classes: dict[float, tuple[str, Label]] = field(default_factory=dict)  # by code: the name, and a spelling
    last_label_time: int = NO_TIME
    stamps_agree: bool = False  # with the events' own times, so they can stand in for a label's
    notations: dict[str, Notation] = field(default_factory=dict)  # of the amounts, and of a numeric target


class Reader:
    def __init__(self, settings: ModelSettings, known: Known) -> None:
        self._settings, self.known = settings, known
        self._reading, self._selection = Reading(VERSIONS[known.rules], settings.missing), Selection.of(settings)
        self._names = feature_names(settings, known.amounts)

    def default_label(self) -> float:
        """As the join holds labels; NaN without one."""
        if (given := self._settings.default_label) is None:
            return np.nan
        spelling = {"true": True, "false": False}.get(given, given)
        number = plain_number(given)  # not the rules' own, to which "false" may be 0
        rejected: dict[int, RecordError] = {}
        (label,) = self._labels([spelling if number is None else number], rejected)
        if rejected or np.isnan(label):
            cause = rejected[0].message if rejected else "That counts as missing. Give a label, or leave it out."
            raise SettingsError(f"default_label is {given!r}. {cause}")
        return float(label)

    def labels(self, columns: Columns, stamps: Stamps) -> tuple[Records, dict[int, RecordError]]:
        """The usable ones, and why the others are not."""
        settings, rejected = self._settings, dict(columns.rejected)
        labels = np.zeros(columns.size, LABEL)
        labels["key"] = read_keys(_column(columns, settings.id_field), settings.missing)
        targets = _column(columns, settings.target)
        if settings.task == "regression" and settings.target in columns.values:
            targets = self._plain(columns, {settings.target: "numeric"}, noting=True)[settings.target]
        labels["label"] = self._labels(targets, rejected)
        labels["time"] = self._times(columns, stamps)[0]
        for code, name, lacking in (
            ("no_id", settings.id_field, labels["key"] == NO_KEY),
            ("bad_target", settings.target, np.isnan(labels["label"])),
        ):
            for row in lacking.nonzero()[0].tolist():
                message = f"The label has no usable {name!r}. Send both {settings.id_field!r} and {settings.target!r}."
                rejected.setdefault(row, RecordError(code, message))
        if stamps is not None and self.known.stamps_agree:
            labels["time"] = np.where((labels["time"] == NO_TIME) & (stamps >= 0), stamps, labels["time"])
        labels = np.delete(labels, list(rejected))
        labels["timeless"] = labels["time"] == NO_TIME
        # A label without a time keeps its place after the one before it.
        times = np.append(self.known.last_label_time, labels["time"])
        labels["time"] = times[np.maximum.accumulate(np.arange(1, len(times)) * ~labels["timeless"])]
        if len(labels):
            self.known.last_label_time = int(labels["time"][-1])
        return labels, rejected

    def events(self, columns: Columns, stamps: Stamps, learning: bool) -> tuple[Events, dict[str, Values]]:
        """Also the features of their times. Unless `learning`, nothing is found out from them."""
        settings, size = self._settings, columns.size
        usable = np.ones(size, np.bool_)
        usable[list(columns.rejected)] = False
        times, offsets = self._times(columns, stamps)
        if learning and stamps is not None and len(timed := (times != NO_TIME).nonzero()[0]):
            self.known.stamps_agree = bool(abs(times[timed[-1]] - stamps[timed[-1]]) < min(settings.wait_ms, HOUR))
        entity_keys = np.empty((size, len(settings.entities)), np.uint64)
        for place, name in enumerate(settings.entities):
            entity_keys[:, place] = read_keys(_column(columns, name), settings.missing, kind=place + 1)
        events = Events(
            usable,
            read_keys(_column(columns, settings.id_field), settings.missing),
            times,
            entity_keys,
            self._amounts(columns, learning),
            np.full((size, len(settings.entities) + 1, FEATURES), np.nan),
            np.full(size, -1),
            np.zeros(size, np.int64),
            np.zeros(1, ENTITY),
        )
        if settings.time_field is None:
            return events, {}
        hours, weekdays = hours_and_weekdays(times + offsets)
        return events, {f"{settings.time_field}.hour": hours, f"{settings.time_field}.weekday": weekdays}

    def features(self, events: Events) -> dict[str, Values]:
        by_feature, found = events.features.transpose(1, 2, 0).copy(), dict[str, Values]()
        for name, (entity, place) in self._names.items():
            found[name] = by_feature[entity, place]
            if place == LAST_LABEL and self._settings.task == "classification":
                classes = map(self.known.classes.get, by_feature[entity, place].tolist())
                found[name] = [known and known[0] for known in classes]
        return found

    def with_features(self, columns: Columns, added: dict[str, Values]) -> Columns:
        """An event's own value for the target is left out: only a label gives that."""
        values = {name: column for name, column in columns.values.items() if name != self._settings.target}
        sparse = {name: mentions for name, mentions in columns.sparse.items() if name in values}
        sparse |= {name: partial(_present, column) for name, column in added.items()}
        return Columns(columns.size, values | added, sparse, columns.rejected)

    def _plain(self, columns: Columns, kinds: dict[str, Kind], noting: bool) -> dict[str, Values]:
        rows = usable_rows(columns.size, columns.rejected) if noting else None
        return Notations(self.known.notations).rewritten(columns.values, kinds, self._reading, rows)

    def _labels(self, values: Values, rejected: dict[int, RecordError]) -> NDArray[np.float64]:
        labels = read_labels(values, None, self._settings, self._reading, rejected)
        if self._settings.task == "regression":
            return labels.targets
        places = np.nan_to_num(labels.targets, nan=-1).astype(np.intp)
        places[list(rejected)] = -1
        codes = [category_code(name) for name, _ in labels.spellings]
        for place in dict.fromkeys(places[places >= 0].tolist()):
            self.known.classes.setdefault(codes[place], labels.spellings[place])
        return np.array([*codes, np.nan])[places]

    def _times(self, columns: Columns, stamps: Stamps) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        if self._settings.time_field is not None:
            return times_and_offsets(_column(columns, self._settings.time_field), self._settings.missing)
        zeros = np.zeros(columns.size, np.int64)
        return (zeros + NO_TIME if stamps is None else np.where(stamps < 0, NO_TIME, stamps)), zeros

    def _amounts(self, columns: Columns, learning: bool) -> NDArray[np.float64]:
        amounts, chosen = np.full((columns.size, AMOUNTS), np.nan), self.known.amounts
        if not self._settings.entities:
            return amounts
        choosing = learning and len(chosen) < AMOUNTS
        kinds = {
            name: kind
            for name, kind in treatments(tuple(columns.values), self._selection).items()
            if name in chosen or (choosing and kind != "categorical" and name not in self._settings.entities)
        }
        found = Features.of(self._plain(columns, kinds, learning), kinds, self._reading).numbers
        numbers = {name: found[feature] for name in kinds if (feature := Feature(name, False, name)) in found}
        if choosing:
            self._choose_amounts(numbers, {name for name, kind in kinds.items() if kind == "numeric"})
        for place, name in enumerate(chosen):
            amounts[:, place] = numbers.get(name, np.nan)
        return amounts

    def _choose_amounts(self, numbers: dict[str, NDArray[np.float64]], declared: set[str]) -> None:
        """The first fields to hold a number, so that the choice is the same however the events are batched."""
        chosen = self.known.amounts
        ranked = sorted(
            (held.argmax(), name not in declared, not _AMOUNT.search(name), name)
            for name, column in numbers.items()
            if name not in chosen and (held := ~np.isnan(column)).any()
        )
        if ranked:
            chosen += [name for *_, name in ranked[: AMOUNTS - len(chosen)]]
            self._names = feature_names(self._settings, chosen)


def _column(columns: Columns, name: str) -> Values:
    return columns.values[name] if name in columns.values else [None] * columns.size


def _present(values: Values) -> NDArray[np.bool_]:
    return ~np.isnan(values) if isinstance(values, np.ndarray) else np.array([v is not None for v in values], np.bool_)
