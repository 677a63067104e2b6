"""The join: the decoder, event time, the label join and the feature store, wired in that order.

Its state is a function of the ordered input and of the predictions that were given, however those were batched.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import IO, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamwood.ensemble import Ensemble
from streamwood.errors import RecordError, SettingsError
from streamwood.events.arrays import UPDATE, Events, Flags, Records
from streamwood.events.change_state import ChangeState
from streamwood.events.counting import by_name, counts_of
from streamwood.events.counts import EVENTS, Counts
from streamwood.events.decoder import SourceDecoder, Stamps
from streamwood.events.erased import Erased
from streamwood.events.event_time import NO_FOLLOWERS, EventTime, Times
from streamwood.events.features import loop as roles
from streamwood.events.finding.finder import MoreRows
from streamwood.events.labels.label_join import LabelJoin
from streamwood.events.labels.layout import JoinConfig
from streamwood.events.row_memory import MOST_ROWS
from streamwood.events.serving import Serving
from streamwood.events.storing import StoredJoin, checking, read_checkpoint, read_join, write_checkpoint, write_join
from streamwood.events.times import NO_TIME
from streamwood.records.columns import Columns, Values
from streamwood.records.pseudonyms import Erasure
from streamwood.records.review_budget import ReviewBudget
from streamwood.records.rules import newest_rules
from streamwood.records.threshold import let_through, predicted_positive
from streamwood.results import Label, Predictions
from streamwood.settings import ModelSettings

JOIN_KEY = "join"  # in a model's `extra`
_FEW_CLASSES = 4_096
_ROWS_FOR_A_CLASS = 4_096  # so that looking through all the waiting events costs little for each junk label
_ROLE_OF = {"joined": roles.NEW, "repeated": roles.AGAIN, "unusable": roles.SKIPPED}
_ROLES = np.array([_ROLE_OF.get(kind, roles.ASKED) for kind in EVENTS], np.uint8)

MoreLabels = Callable[[], bool]  # it adds some to the join, or says that there are none for now


def _no_rows(source: str) -> bool:
    return False


class Taken(NamedTuple):
    """Consecutive rows of a batch, to be predicted."""

    rows: slice
    columns: Columns  # without the target, and with `added`
    added: dict[str, Values]  # numbers with NaN where missing, or text with None
    numbers: NDArray[np.int64]  # each row's, among the joined events; -1 for one that will never be learned
    times: NDArray[np.int64]


class Join:
    """It holds no records, only their numbers. Whoever drives it keeps each record from `first_open` on."""

    def __init__(self, settings: ModelSettings, rules: int | None = None, stored: StoredJoin | None = None) -> None:
        if settings.label_wait is None:
            raise SettingsError("Labels are joined to events only if label_wait is set. Set it, such as 7d.")
        stored = stored or StoredJoin.new(settings, rules or newest_rules())
        self.settings, self.decoder = settings, SourceDecoder(settings, stored.known)
        default, self._classifies = self.decoder.default_label(), settings.task == "classification"
        self._time = EventTime(self.decoder.slack, stored.time, stored.labels_ahead)
        self._labels = LabelJoin(_config(self.decoder, default), stored.labels)
        with checking():
            self._features = Serving(self.decoder, stored.features, stored.finder, default, Erased(stored.erased))
        self._without_entity, self._most_classes = stored.without_entity, _FEW_CLASSES
        self._changes, self._budget = stored.changes, stored.budget or ReviewBudget()
        self.on_labels: Callable[[Records], None] | None = None  # hears each label that counts, as an `UPDATE`
        self.follow(settings)

    def follow(self, settings: ModelSettings) -> None:
        """Take the settings that a command can change. It can add entities, at the end, and sources."""
        self.settings, self.decoder = settings, SourceDecoder(settings, self.decoder.known)
        self._labels.config, fields = _config(self.decoder, self._labels.config.default), len(settings.entities)
        self._features.follow(self.decoder, has_new_entities=fields > len(self._without_entity))
        self._labels.widen(fields)
        self._without_entity = np.pad(self._without_entity, (0, fields - len(self._without_entity)))

    # The input

    @property
    def slack(self) -> int:
        return self._labels.config.slack

    @property
    def changes(self) -> ChangeState:
        """For an input that is a table's changes. It begins with the events that were joined in another way."""
        if self._changes is None:
            self._changes = ChangeState.new(*self._labels.waiting.latest(MOST_ROWS), self.decoder.default_mark)
        return self._changes

    def add_labels(self, columns: Columns, stamps: Stamps = None, stand_ins: Stamps = None) -> dict[int, RecordError]:
        """Each takes effect when the events have passed its time. Returns the unusable ones, by row."""
        labels, rejected = self.decoder.labels(columns, stamps, stand_ins)
        self._labels.note_refused(len(rejected), int((labels["timeless"] & ~labels["unusable"]).sum()))
        self._time.add_labels(labels)
        return rejected

    def note_missed_labels(self) -> None:
        self._labels.note_missed_labels()

    def source_times(self, name: str, columns: Columns, stamps: Stamps = None) -> NDArray[np.int64]:
        return self.decoder.source_times(name, columns, stamps)

    def add_rows(
        self, name: str, columns: Columns, stamps: Stamps = None, deleted: Flags | None = None
    ) -> dict[int, RecordError]:
        """Of a table or a stream. Like labels, they wait for their time. A row that is `deleted` needs only its key."""
        columns = self.decoder.source_pseudonyms[name].in_columns(columns)  # a source keeps the names of categories
        return self._features.sources[name].add(columns, stamps, deleted, self.erased)

    def reread_sources(self, names: Collection[str] | None = None) -> None:
        """These, or all, will be given again from their start. No row is counted twice."""
        for name, source in self._features.sources.items():
            if names is None or name in names:
                source.read_again()

    def take(
        self,
        columns: Columns,
        more_labels: MoreLabels,
        stamps: Stamps = None,
        following: Times = NO_FOLLOWERS,
        more_rows: MoreRows = _no_rows,
    ) -> Iterator[Taken]:
        """Give each part's predictions to `note_predictions` before the next part is asked for."""
        self._forget_unused_classes()
        events, calendar = self.decoder.events(columns, stamps, learning=True)
        ordered, features = self._time.order(events.times, events.usable, more_labels, following), self._features
        for part, found in features.gather(columns, events, ordered.moments, more_rows):
            own, first = events.of_rows(part)._replace(entity_keys=found.entity_keys), part.start
            self._without_entity += found.without_entity(self.settings.entities, own.usable)
            for stretch, kinds, numbers, updates in self._labels.take(own, ordered.of_rows(part), first):
                updates.changes["row"] -= stretch.start
                self._tell_of(updates.changes)
                rows, within = (
                    slice(first + stretch.start, first + stretch.stop),
                    found.between(stretch.start, stretch.stop),
                )
                asked = roles.EventRows(_ROLES[kinds], ordered.moments[rows], within.entity_keys, events.amounts[rows])
                added = {name: values[rows] for name, values in calendar.items()}
                added |= features.take(asked, within, updates, numbers, self.next_number)
                features.follow_delay(self._labels.usual_delay)
                served = self.with_features(columns.between(rows.start, rows.stop), added)
                yield Taken(rows, served, added, numbers, events.times[rows])
            features.tidy(self._labels.first_unretired)

    def note_predictions(self, taken: Taken, predictions: Predictions) -> None:
        """One for each of its rows. What was predicted for an event tells whether its caller blocked it."""
        config, joined = self._labels.config, taken.numbers >= 0
        predictions = self._budget.decide(predictions, self.settings)
        if not self._classifies or not (joined & predictions.ready).any():
            return
        risks, weights = np.zeros(len(joined)), np.ones(len(joined))
        if config.watches_blocking and (name := self.decoder.known.classes[config.default][0]) in predictions.classes:
            risks = (1 - predictions.values[:, predictions.classes.index(name)]).clip(0, 1) * predictions.ready
        if config.caller_blocks:
            weights[predicted_positive(predictions, self.settings)] = 0.0
        if share := self.settings.let_through:
            weights[let_through(predictions, taken.columns.values[self.settings.id_field], self.settings)] = 1 / share
        self._labels.note_predictions(taken.numbers[joined], risks[joined], weights[joined])

    @property
    def budget(self) -> ReviewBudget | None:
        """A copy to decide the next predictions by. Only those that are noted count."""
        return self._budget.copy() if self.settings.budget else None

    def catch_up(
        self, more_labels: MoreLabels, now: int = NO_TIME, ended: bool = False, more_rows: MoreRows = _no_rows
    ) -> None:
        """While no event comes: take the labels that are due, and settle what had to wait for them.

        `now` is the wall's time, if the stream is live. After `ended`, no more labels are expected.
        """
        moment = max(self._time.moment, now)
        labels, ahead = self._time.labels_before(moment, more_labels), self._time.ahead
        next_label = int(ahead["earliest"].min()) if len(ahead) and now == NO_TIME else NO_TIME
        for updates in self._labels.catch_up(labels, moment, next_label, ended):
            self._tell_of(updates.changes)
            self._features.hear(updates, self.next_number)
            self._features.follow_delay(self._labels.usual_delay)
        self._features.advance(moment, more_rows)

    def features_for(self, columns: Columns, stamps: Stamps = None) -> dict[str, Values]:
        """What would be added to each event if it came next. Nothing changes."""
        events, calendar = self.decoder.events(columns, stamps, learning=False)
        return calendar | self._features.peek(columns, events, self._as_next(events))

    def peek(self, columns: Columns, stamps: Stamps = None) -> Columns:
        """Each event with the features that it would have if it came next, unless it holds its own. Nothing changes."""
        events, added = self.decoder.events(columns, stamps, learning=False)
        features = self._features.peek(columns, events, self._as_next(events))
        given = {name: columns.values[name] for name in features if name in columns.values}
        if given:
            logged = np.logical_or.reduce([_present(values) for values in given.values()]).tolist()
            for name, made in features.items():
                pairs = zip(logged, given.get(name, [None] * columns.size), made, strict=True)
                features[name] = [own if is_logged else new for is_logged, own, new in pairs]
        return self.with_features(columns, added | features)

    def revise(self, learned: Columns, told: NDArray[np.int64], counted: bool) -> None:
        """Take the labels of learned events out of their entities' sums; or, if they are to be `counted`, put them in.

        `told` is when the entities heard of each.
        """
        labels, changes = self.decoder.label_values(learned, {}), np.zeros(learned.size, UPDATE)
        times = self.decoder.event_times(learned)
        changes["told"] = np.where(told == NO_TIME, times + self.settings.wait_ms, told)
        changes["event_time"] = np.where(times == NO_TIME, changes["told"], times)
        changes["old"], changes["new"] = (np.nan, labels) if counted else (labels, np.nan)
        rows = np.isfinite(labels) & ((told != NO_TIME) | (times != NO_TIME))
        changes["old"][~rows] = changes["new"][~rows] = np.nan
        self._features.revise(learned, self.decoder.events(learned, None, learning=False)[0], changes)

    def forget(self, erasures: Sequence[Erasure]) -> None:
        """From now on each is as new. Its events that still wait are settled as usual, and tell it nothing."""
        self._features.forget(erasures, self.next_number, self._time.moment)

    @property
    def erased(self) -> Erased:
        return self._features.erased

    def _tell_of(self, changes: Records) -> None:
        if self.on_labels and len(changes):
            self.on_labels(changes)

    # The outcomes

    @property
    def outcomes(self) -> Records:
        """Of the events that are to be learned and have not been released, in that order. See `layout.OUTCOME`."""
        return self._labels.outcomes

    def labels_of(self, outcomes: Records) -> list[Label]:
        return self.labels_for(outcomes["label"].tolist())

    def labels_for(self, values: list[float]) -> list[Label]:
        """From the numbers or codes that the join holds."""
        classes = self.decoder.known.classes
        return [classes[code][1] for code in values] if self._classifies else list(values)

    def release(self, count: int, lost: int = 0) -> None:
        """So many outcomes have been dealt with. Of those, `lost` had no record to be learned from."""
        self._labels.release(count, lost)

    @property
    def first_open(self) -> int:
        return self._labels.first_open

    def open_numbers(self) -> NDArray[np.int64]:
        """Of the events that may yet be learned."""
        return self.open_events()["number"]

    def open_events(self) -> Records:
        """Their `number` and `key`, in order."""
        return self._labels.open_events()

    @property
    def next_number(self) -> int:
        return self._labels.next_number

    @property
    def feature_names(self) -> Collection[str]:
        """Of those that the join adds at present."""
        return self._features.names

    def origin_of(self, feature: str) -> str | None:
        """The source, entity, pair or field that the join makes a feature from. None for an event's own field."""
        return self._features.origin_of(feature)

    def counts(self, ended: bool = False) -> Counts:
        """If the events have `ended`, a label that is dated after the last of them may already be known to be late."""
        without_entity = by_name(self.settings.entities, self._without_entity)
        not_as_inserted = int(self._changes.state["not_as_inserted"]) if self._changes else 0
        return counts_of(self._time, self._labels, self._features, without_entity, not_as_inserted, ended)

    # Storing

    def to_bytes(self, keep_records: bool = True) -> bytes:
        """Without records, it holds no name that may be a person's, and nothing of a waiting event's words or items."""
        return write_join(self._stored(keep_records))

    def _stored(self, keep_records: bool) -> StoredJoin:
        store, finder = self._features.stored(keep_records)
        parts = self._time.state, self._time.ahead, self._labels.stored(), store
        return StoredJoin(
            self.decoder.known, *parts, self._without_entity, self._changes, finder, self.budget, self.erased.done
        )

    @classmethod
    def from_bytes(cls, data: bytes, settings: ModelSettings) -> Self:
        return cls(settings, stored=read_join(data, settings))

    # Checkpoints. The waiting events' entries are stored apart from the rest, and only as they change.

    def cut(self, least: int = 1) -> bytes | None:
        """The next segment, if at least so many entries have changed since they were last in one."""
        return self._labels.segments.cut(least)

    def cut_anew(self) -> None:
        """Every entry counts as changed, and the segments are numbered from 0."""
        self._labels.segments.start_anew()

    @property
    def segments(self) -> range:
        """The numbers of those that hold its entries."""
        return self._labels.segments.needed

    def write(self, file: IO[bytes]) -> None:
        """All but the entries, which must have been cut. It may run in a forked process."""
        write_checkpoint(file, self._stored(keep_records=True))

    @classmethod
    def read(cls, file: IO[bytes], settings: ModelSettings, segments: Iterable[bytes] | None = ()) -> Self:
        """What `write` wrote, with its segments in order; or what `to_bytes` gave. With None, no event waits in it."""
        return cls(settings, stored=read_checkpoint(file, settings, segments))

    def close(self) -> None:
        """Free its files at once. It cannot be used again."""
        self._labels.close()

    def store_in(self, forest: Ensemble) -> None:
        forest.state.extra[JOIN_KEY] = self.to_bytes()

    @classmethod
    def of(cls, forest: Ensemble) -> Self:
        """The join of a model file, or a new one."""
        if (data := forest.state.extra.get(JOIN_KEY)) is not None:
            return cls.from_bytes(data, forest.settings)
        join = cls(forest.settings, forest.state.record_rules)
        join.decoder.known.notations.update(forest.state.field_notations)
        return join

    def _as_next(self, events: Events) -> roles.EventRows:
        kinds, moment = self._labels.kinds_of(events), self._time.moment
        afterwards = moment + (self._features.store.state["pending"] > 0)
        moments = np.where(events.times == NO_TIME, afterwards, np.maximum(events.times, moment))
        return roles.EventRows(_ROLES[kinds], moments, events.entity_keys, events.amounts)

    def with_features(self, columns: Columns, added: dict[str, Values]) -> Columns:
        """An event's own value for the target is left out: only a label gives that."""
        values = {name: column for name, column in columns.values.items() if name != self.settings.target}
        sparse = {name: mentions for name, mentions in columns.sparse.items() if name in values}
        sparse |= {name: partial(_present, column) for name, column in added.items()}
        return replace(columns, values=values | added, sparse=sparse)

    def _forget_unused_classes(self) -> None:
        """So that a flood of junk labels leaves nothing behind."""
        known = self.decoder.known
        if len(known.classes) > self._most_classes + len(self._labels.waiting) // _ROWS_FOR_A_CLASS:
            held = chain(self._labels.labels_held(), (self._time.ahead["value"], self._features.labels_held()))
            used = {self._labels.config.default}.union(*(np.unique(each).tolist() for each in held))
            known.classes = {code: both for code, both in known.classes.items() if code in used}
            self._most_classes = 2 * len(known.classes) + _FEW_CLASSES


def _config(decoder: SourceDecoder, default: float) -> JoinConfig:
    settings = decoder.settings
    wait, share = settings.wait_ms, settings.let_through
    watches = bool(settings.task == "classification" and np.isfinite(default) and share != 1)
    return JoinConfig(wait, decoder.slack, settings.max_waiting_events, default, share not in (None, 1), watches)


def _present(values: Values) -> NDArray[np.bool_]:
    if isinstance(values, np.ndarray) and values.dtype.kind == "f":
        return ~np.isnan(values)
    return np.array([value is not None and value == value for value in values], np.bool_)
