"""The decoder: named columns become typed arrays of ids, times, numbers and labels. It knows nothing of their use."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from streamwood.durations import HOUR
from streamwood.envelopes import opening
from streamwood.errors import RecordError, SettingsError
from streamwood.events.arrays import LABEL, RETRACTED, UNKNOWN, Events, Flags, Keys, Numbers, Records
from streamwood.events.source_fields import entities_in
from streamwood.events.times import NO_TIME, Times, hours_and_weekdays, read_times, writes_digits
from streamwood.records.batch import usable_rows
from streamwood.records.columns import Columns, Values
from streamwood.records.features import Feature, Features, Reading, distinct
from streamwood.records.keys import NO_KEY, SOURCE_KEY, read_keys
from streamwood.records.labels import read_labels
from streamwood.records.notation import Notation
from streamwood.records.notations import Notations
from streamwood.records.placeholders import settled_labels
from streamwood.records.pseudonyms import Pseudonyms
from streamwood.records.rules import VERSIONS
from streamwood.records.selection import Kind, Selection, treatment, treatments
from streamwood.records.values import Unusable, category_code, plain_number
from streamwood.records.values_3 import is_placeholder
from streamwood.results import Label
from streamwood.settings import ModelSettings

Stamps = NDArray[np.int64] | None  # Kafka's timestamps
AMOUNTS = 4  # numeric fields that are decoded

_SLACK = 50  # this share of the wait is too short to matter
_UNUSABLE_MARK = 0.5  # the code of no class
_NO, _YES = ("false", "0", "no", "n", "f"), ("true", "1", "yes", "y", "t")


@dataclass
class Known:
    """What decoding has found out so far. It is stored with the join."""

    rules: int
    as_spelt: bool = False  # a join of format 2 has keys of ids as they were spelt, and hours in each time's own offset
    amounts: list[str] = field(default_factory=list)
    classes: dict[float, tuple[str, Label]] = field(default_factory=dict)  # by code: the name, and a spelling
    last_label_time: int = NO_TIME
    stamps_agree: bool = False  # with the events' own times, so they can stand in for a label's
    digits: dict[str, bool] = field(default_factory=dict)  # by source: whether it writes dates as 20260131
    notations: dict[str, Notation] = field(default_factory=dict)  # of the amounts, and of a numeric target


class SourceDecoder:
    def __init__(self, settings: ModelSettings, known: Known) -> None:
        self.settings, self.known = settings, known
        self.reading, self.selection = Reading(VERSIONS[known.rules], settings.missing), Selection.of(settings)
        self._default, self.slack = _as_sent(settings.default_label), settings.wait_ms // _SLACK
        self._unknown = self._name(_as_sent(settings.unknown_label), ())

    def default_label(self) -> float:
        """As the join holds labels; NaN without one."""
        if self._default is None:
            return np.nan
        rejected: dict[int, RecordError] = {}
        (label,) = self._values([self._default], rejected)
        if rejected or np.isnan(label):
            cause = rejected[0].message if rejected else "That counts as missing. Give a label, or leave it out."
            raise SettingsError(f"default_label is {self.settings.default_label!r}. {cause}")
        return float(label)

    def means_no(self, code: float) -> bool:
        return self.known.classes[code][0].lower() in _NO

    @cached_property
    def pseudonyms(self) -> Pseudonyms:
        """For events."""
        return self._pseudonyms({name: name for name in self.settings.entities})

    @cached_property
    def source_pseudonyms(self) -> dict[str, Pseudonyms]:
        """A source's key is never read as anything but a key, so it needs no entity to be hidden."""
        settings = self.settings
        return {name: self._pseudonyms(entities_in(settings, name), own.key) for name, own in settings.sources.items()}

    def _pseudonyms(self, entities: dict[str, str], *keys: str) -> Pseudonyms:
        """By field. An entity that is learned as a number cannot be hidden."""
        hidden = {field: name for field, name in entities.items() if treatment(name, self.selection) != "numeric"}
        kinds = {field: self.settings.entities.index(name) + 1 for field, name in hidden.items()}
        return Pseudonyms(kinds | dict.fromkeys(keys, SOURCE_KEY), self.reading, self.known.as_spelt)

    # Events

    def events(self, columns: Columns, stamps: Stamps, learning: bool) -> tuple[Events, dict[str, Values]]:
        """Also the hours and weekdays of their times. Unless `learning`, nothing is found out from them."""
        settings, usable = self.settings, np.ones(columns.size, np.bool_)
        usable[list(columns.rejected)] = False
        times = self._times(columns, "events", settings.time_field, stamps, learning)
        if learning and stamps is not None and len(timed := (times.starts != NO_TIME).nonzero()[0]):
            apart = abs(times.starts[timed[-1]] - stamps[timed[-1]])
            self.known.stamps_agree = bool(apart < min(settings.wait_ms, HOUR))
        keys, amounts = self.ids(columns, settings.id_field), self._amounts(columns, learning)
        events = Events(usable, keys, times.starts, self.entity_keys(columns), amounts)
        if settings.time_field is None:
            return events, {}
        hours, weekdays = hours_and_weekdays(times.starts + times.offsets * self.known.as_spelt)
        return events, {f"{settings.time_field}.hour": hours, f"{settings.time_field}.weekday": weekdays}

    def event_times(self, columns: Columns) -> NDArray[np.int64]:
        return self._times(columns, "events", self.settings.time_field, None).starts

    def ids(self, columns: Columns, name: str, kind: int = 0) -> Keys:
        return read_keys(_column(columns, name), self.reading.missing_keys, kind, self.known.as_spelt)

    def entity_keys(self, columns: Columns) -> Keys:
        keys = np.empty((columns.size, len(self.settings.entities)), np.uint64)
        for place, name in enumerate(self.settings.entities):
            keys[:, place] = self.ids(columns, name, kind=place + 1)
        return keys

    def _amounts(self, columns: Columns, learning: bool) -> NDArray[np.float64]:
        amounts, chosen = np.full((columns.size, AMOUNTS), np.nan), self.known.amounts
        if not self.settings.entities:
            return amounts
        choosing = learning and len(chosen) < AMOUNTS
        kinds = {
            name: kind
            for name, kind in treatments(tuple(columns.values), self.selection).items()
            if name in chosen or (choosing and kind != "categorical" and name not in self.settings.entities)
        }
        found = Features.of(self._plain(columns, kinds, learning), kinds, self.reading).numbers
        numbers = {name: found[feature] for name in kinds if (feature := Feature(name, False, name)) in found}
        if choosing:
            # The first fields to hold a number, so that the choice is the same however the events are batched.
            ranked = sorted(
                (held.argmax(), kinds[name] != "numeric", name)
                for name, column in numbers.items()
                if name not in chosen and (held := ~np.isnan(column)).any()
            )
            chosen += [name for *_, name in ranked[: AMOUNTS - len(chosen)]]
        for place, name in enumerate(chosen):
            amounts[:, place] = numbers.get(name, np.nan)
        return amounts

    # Labels

    def labels(
        self, columns: Columns, stamps: Stamps = None, stand_ins: Stamps = None
    ) -> tuple[Records, dict[int, RecordError]]:
        """Those that tell something, and why any are refused. `stand_ins` are the times of those that have none."""
        settings, rejected = self.settings, dict(columns.rejected)
        labels, id_field = np.zeros(columns.size, LABEL), settings.label_id_field
        labels["key"], labels["value"] = self.ids(columns, id_field), self.label_values(columns, rejected)
        labels["earliest"], labels["time"] = self.label_times(columns, stamps)
        labels["unusable"][list(rejected)] = True
        labels["value"][labels["unusable"]] = UNKNOWN
        no_id, no_value = labels["key"] == NO_KEY, np.isnan(labels["value"])
        for code, name, lacking in (("no_id", id_field, no_id), ("bad_target", settings.target, no_value)):
            for row in lacking.nonzero()[0].tolist():
                message = f"The label has no usable {name!r}. Send both {id_field!r} and {settings.target!r}."
                rejected.setdefault(row, RecordError(code, message))
        labels["timeless"] = timeless = labels["time"] == NO_TIME
        if (stand_ins := stamps if stand_ins is None and self.known.stamps_agree else stand_ins) is not None:
            labels["time"][timeless] = stand_ins[timeless]
        labels = labels[~no_id & ~no_value]
        labels["time"] = carried_on(labels["time"], self.known.last_label_time)
        labels["earliest"] = np.where(labels["timeless"], labels["time"], labels["earliest"])
        if len(labels):
            self.known.last_label_time = int(labels["time"][-1])
        return labels, rejected

    def label_times(self, columns: Columns, stamps: Stamps = None) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The first and the last moment at which each can have become known."""
        return self._no_sooner_than_changed(
            self._times(columns, "labels", self.settings.label_time_field, stamps), columns, stamps
        )

    def _no_sooner_than_changed(self, times: Times, columns: Columns, stamps: Stamps) -> tuple[Numbers, Numbers]:
        changed = np.full(columns.size, NO_TIME)
        if opening.CHANGED_AT in columns.values:
            changed = read_times(columns.values[opening.CHANGED_AT], digits=False).starts
        if opening.UNDATED_CHANGE in columns.values and stamps is not None and self.known.stamps_agree:
            changed = np.where(np.array(columns.values[opening.UNDATED_CHANGE], np.bool_), stamps, changed)
        return np.maximum(times.starts, changed), np.maximum(times.ends, changed)

    def label_values(self, columns: Columns, rejected: dict[int, RecordError]) -> NDArray[np.float64]:
        settings, targets = self.settings, _column(columns, self.settings.target)
        special = np.zeros(columns.size)
        if self._unknown is not None:
            uniques, index = distinct(targets)
            special[np.array([self._name(value, ()) == self._unknown for value in uniques], np.bool_)[index]] = UNKNOWN
        if opening.RETRACTED in columns.values:
            special[np.array(columns.values[opening.RETRACTED], np.bool_)] = RETRACTED
        if special.any():
            targets = [None if own else value for own, value in zip(special.tolist(), targets, strict=True)]
        if settings.task == "regression":
            alone = Columns(columns.size, {settings.target: targets}, rejected=columns.rejected)
            targets = self._plain(alone, {settings.target: "numeric"}, noting=True)[settings.target]
        elif self._default is not None:
            targets = self._in_one_spelling(targets)
        rows = usable_rows(columns.size, columns.rejected)
        targets = settled_labels(targets, settings, self.reading, Notations(self.known.notations), rows)
        return np.where(special, special, self._values(targets, rejected))

    def label_marks(self, targets: Values) -> NDArray[np.float64]:
        """Equal for equal labels, and NaN for none. Nothing is found out from them."""
        uniques, index = distinct(targets)
        return np.array([self._mark(value) for value in uniques], np.float64)[index]

    @property
    def default_mark(self) -> float:
        return self._mark(self._default)

    def _mark(self, value: object) -> float:
        if (name := self._name(value)) is None:
            is_missing = self.reading.rules.scalar(value, self.settings.missing) is Unusable.MISSING
            return np.nan if is_missing else _UNUSABLE_MARK
        truth = None if self._truth(self._default) is None else self._truth(value)
        return float(category_code(name if truth is None else str(truth)))

    def _in_one_spelling(self, targets: Values) -> Values:
        """Beside the default `false`, a label `0` is that class, and `1` and `true` are one class too."""
        if (self._name(self._default) or "").lower() not in (*_NO, *_YES):
            return targets
        uniques, index = distinct(targets)
        met = [self._default, *(spelling for _, spelling in self.known.classes.values())]
        usual: dict[bool | None, object] = {}
        for value in (*met, *map(_as_sent, self.settings.classes), *(uniques[at] for at in dict.fromkeys(index))):
            usual.setdefault(self._truth(value), value)
        spelt = [value if (truth := self._truth(value)) is None else usual[truth] for value in uniques]
        return [spelt[at] for at in index.tolist()]

    def _truth(self, value: object) -> bool | None:
        name = (self._name(value) or "").lower()
        return True if name in _YES else False if name in _NO else None

    def _name(self, value: object, missing: tuple[str, ...] | None = None) -> str | None:
        rules = self.reading.rules
        found = rules.scalar(value, self.settings.missing if missing is None else missing)
        return None if isinstance(found, Unusable) else rules.canonical(found)[0]

    def _values(self, targets: Values, rejected: dict[int, RecordError]) -> NDArray[np.float64]:
        labels = read_labels(targets, None, self.settings, self.reading, rejected)
        if self.settings.task == "regression":
            return labels.targets
        places = np.nan_to_num(labels.targets, nan=-1).astype(np.intp)
        places[list(rejected)] = -1
        codes = [category_code(name) for name, _ in labels.spellings]
        for place in dict.fromkeys(places[places >= 0].tolist()):
            self.known.classes.setdefault(codes[place], labels.spellings[place])
        return np.array([*codes, np.nan])[places]

    # Tables and streams

    def source_times(self, source: str, columns: Columns, stamps: Stamps = None) -> Numbers:
        """When each row is known: at the end of its day, if it has only a date; at its stamp, if it has no time."""
        times = self._times(columns, f"[{source}]", self.settings.source_time_field(source), stamps)
        known = self._no_sooner_than_changed(times, columns, stamps)[1]
        return known if stamps is None else np.where(known == NO_TIME, stamps, known)

    def has_time(self, source: str, columns: Columns) -> Flags:
        """Whether each row holds anything in its time field, be it usable or not."""
        uniques, index = distinct(_column(columns, self.settings.source_time_field(source) or ""))
        scalars = (self.reading.rules.scalar(value, self.settings.missing) for value in uniques)
        return np.array([own is not Unusable.MISSING and not is_placeholder(own) for own in scalars], np.bool_)[index]

    # All

    def _plain(self, columns: Columns, kinds: dict[str, Kind], noting: bool) -> dict[str, Values]:
        rows = usable_rows(columns.size, columns.rejected) if noting else None
        return Notations(self.known.notations).rewritten(columns.values, kinds, self.reading, rows)

    def _times(self, columns: Columns, source: str, name: str | None, stamps: Stamps, learning: bool = True) -> Times:
        if name is None:
            return Times.exact(np.full(columns.size, NO_TIME) if stamps is None else stamps)
        values, missing, digits = _column(columns, name), self.settings.missing, self.known.digits
        if learning and source not in digits and (found := writes_digits(values, missing)) is not None:
            digits[source] = found
        return read_times(values, missing, digits.get(source))


def carried_on(times: NDArray[np.int64], before: int = NO_TIME) -> NDArray[np.int64]:
    """A row without a time keeps its place after the one before it."""
    latest = np.maximum.accumulate(np.arange(1, len(times) + 1) * (times != NO_TIME))
    found: NDArray[np.int64] = np.append(before, times)[latest]
    return found


def _as_sent(setting: str | None) -> Label | None:
    """A label that a setting spells. Not by the rules' own numbers, to which "false" may be 0."""
    if setting is None:
        return None
    number = plain_number(setting)
    return {"true": True, "false": False}.get(setting, setting) if number is None else number


def _column(columns: Columns, name: str) -> Values:
    return columns.values[name] if name in columns.values else [None] * columns.size
