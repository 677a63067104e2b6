"""The feature store as Python drives it."""

from typing import NamedTuple

import numpy as np

from streamwood.events.arrays import NONE, Index, Keys, Records, Updates, widened
from streamwood.events.decoder import AMOUNTS
from streamwood.events.features.layout import BLANK, FIRST_ENTITY, STATE, Aggregates, EntityTable, StoreConfig, Sums
from streamwood.events.features.loop import EventRows, count_pending_of_known, read_events, take_events
from streamwood.events.features.plan import Plan, features_per_entity
from streamwood.events.features.table import find_rows, forget_rows, link_all, list_labels
from streamwood.events.growing import INDEX_BYTES, empty_index, fitted, resized
from streamwood.events.times import NO_TIME
from streamwood.records.keys import NO_KEY


class StoredFeatures(NamedTuple):
    plan: Plan
    state: Records
    rows: Aggregates
    pending_keys: Keys
    pending_amounts: Sums

    @classmethod
    def new(cls, plan: Plan, fields: int) -> "StoredFeatures":
        state = np.zeros(1, STATE)
        state["rows"], state["moment"], state["reference"] = FIRST_ENTITY, NO_TIME, np.nan
        state["lowest"], state["highest"] = np.inf, -np.inf
        pending = np.zeros((0, fields), np.uint64), np.zeros((0, AMOUNTS))
        return cls(plan, state, Aggregates.blank(FIRST_ENTITY, len(plan.half_lives)), *pending)


class FeatureStore:
    def __init__(self, stored: StoredFeatures, classifies: bool, slack: int, most_bytes: int) -> None:
        self.plan, self._classifies, self._slack = stored.plan, classifies, slack
        by_key = empty_index(len(stored.rows.keys))
        self._table = EntityTable(stored.state, stored.rows, by_key, stored.pending_keys, stored.pending_amounts)
        link_all(self._table)
        self.limit(most_bytes)

    def stored(self) -> StoredFeatures:
        table, rows, pending = self._table, self.state["rows"], self.state["pending"]
        used = table.rows.each(lambda array: array[:rows])
        return StoredFeatures(
            self.plan, table.state, used, table.pending_keys[:pending], table.pending_amounts[:pending]
        )

    def take(self, events: EventRows, updates: Updates) -> Sums:
        """Each event's features: [events, entity fields + 1, features]. Updates count their rows from the first."""
        self._make_room(len(events.roles), len(updates.changes))
        features = self._no_features(events)
        take_events(self._table, self._config, events, updates, features)
        return features

    def hear(self, updates: Updates) -> None:
        """While no event comes."""
        if len(updates.changes):
            self.take(self._nobody(), updates)

    def read(self, events: EventRows) -> Sums:
        """As if each came next. Nothing is changed."""
        features, later = self._no_features(events), events.moments > self.state["moment"]
        if not (self.state["pending"] and later.any()):
            read_events(self._table, self._config, events, features)
            return features
        read_events(self._afterwards(events.entity_keys.ravel()), self._config, events, features)
        if not later.all():
            read_events(self._table, self._config, events, at_present := self._no_features(events))
            features[~later] = at_present[~later]
        return features

    def rate_class(self, code: float, inverted: bool) -> None:
        """Rates are about this class; or, if `inverted`, about all the others."""
        self.state["reference"], self.state["inverted"] = code, inverted

    def follow(self, plan: Plan) -> None:
        """The sums stay as they are, and decay at the new rates from here on."""
        self.plan = plan
        self.limit(self._most_bytes)

    def widen(self, fields: int) -> None:
        """There are further entities."""
        self._table = self._table._replace(pending_keys=widened(self._table.pending_keys, fields))

    def limit(self, most_bytes: int) -> None:
        """If more entities are held than fit, those that tell least are forgotten."""
        most = FIRST_ENTITY + max(most_bytes // self._bytes_per_entity, 1)
        self._most_bytes = most_bytes
        self._config = StoreConfig(1 / np.array(self.plan.half_lives), self._slack, most, self._classifies)
        if len(self._table.rows.keys) > most:
            surplus = max(int(self.state["rows"]) - most, 0)
            forget_rows(self._table, self._config, np.full(surplus, NONE, np.int64))
            self.state["forgotten"] += surplus
            self._resize(int(self.state["rows"]), most)

    def forget(self, keys: Keys) -> None:
        find_rows(self._table, keys, rows := np.empty(len(keys), np.int64))
        forget_rows(self._table, self._config, np.unique(rows[rows != NONE])[::-1].copy())
        pending = self._table.pending_keys[: self.state["pending"]]
        pending[np.isin(pending, keys)] = NO_KEY

    @property
    def state(self) -> Records:
        state: Records = self._table.state[0]
        return state

    @property
    def entities(self) -> int:
        return int(self.state["rows"]) - FIRST_ENTITY

    @property
    def size_bytes(self) -> int:
        return self.entities * self._bytes_per_entity

    def labels_held(self) -> Sums:
        held = self._table.rows.last_labels[: self.state["rows"]]
        labels = np.empty(len(held))
        return labels[: list_labels(held, np.full(1 << 14, np.nan), labels)]

    @property
    def _bytes_per_entity(self) -> int:
        return INDEX_BYTES + sum(array[:1].nbytes for array in self._table.rows)

    def _afterwards(self, keys: Keys) -> EntityTable:
        """A copy in which the present moment has passed. It holds only these entities, so that asking stays quick."""
        table, kept = self._table, np.arange(FIRST_ENTITY + len(keys))
        find_rows(table, keys, kept[FIRST_ENTITY:])
        kept[kept == NONE] = BLANK
        rows, state = table.rows.each(lambda array: array.take(kept, axis=0)), table.state.copy()
        rows.keys[FIRST_ENTITY:], state["rows"] = keys, len(kept)
        link_all(copy := table._replace(state=state, rows=rows, by_key=Index.empty(len(kept), len(kept))))
        count_pending_of_known(copy, self._config)
        return copy

    def _nobody(self) -> EventRows:
        keys = np.zeros((0, self._table.pending_keys.shape[1]), np.uint64)
        return EventRows(np.zeros(0, np.uint8), np.zeros(0, np.int64), keys, np.zeros((0, AMOUNTS)))

    def _no_features(self, events: EventRows) -> Sums:
        size, fields = events.entity_keys.shape
        return np.full((size, fields + 1, features_per_entity(self.plan.half_lives)), np.nan)

    def _make_room(self, events: int, updates: int) -> None:
        """In place, since there may be no memory for a second copy. No view of these arrays outlives a call."""
        table, used, pending = self._table, int(self.state["rows"]), int(self.state["pending"]) + events
        if pending > len(table.pending_keys):
            for held in (table.pending_keys, table.pending_amounts):
                held.resize((2 * pending, held.shape[1]), refcheck=False)
        more, most = (pending + updates) * table.pending_keys.shape[1], self._config.most_rows
        if (needed := min(used + more, most)) > len(table.by_key.chain):
            capacity = len(table.rows.keys)
            self._resize(needed, min(needed + needed // 8, most) if needed > capacity else capacity)

    def _resize(self, needed: int, capacity: int) -> None:
        rows = self._table.rows
        if capacity != len(rows.keys):
            rows = rows.each(lambda array: resized(array, capacity))
        self._table = self._table._replace(rows=rows, by_key=fitted(self._table.by_key, rows.keys, needed))
