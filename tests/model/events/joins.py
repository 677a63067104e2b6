"""Short ways to drive a join. Times are in seconds."""

import random
from typing import NamedTuple

import numpy as np

from streamwood.events.counts import Counts
from streamwood.events.join import Join
from streamwood.events.times import read_times
from streamwood.records.decoder import to_columns
from streamwood.results import Predictions
from streamwood.settings import ModelSettings

WAIT = 100
START = 1_700_000_000


def settings_with(**given):
    usual = {"target": "y", "task": "classification", "label_wait": f"{WAIT}s", "time_field": "time"}
    return ModelSettings.parse(usual | given)


def event(name, time, **fields):
    return {"id": name, "time": None if time is None else START + time, **fields}


def label(name, time, value=True):
    return event(name, time, y=value)


class Joined(NamedTuple):
    learned: dict  # each label by its event's id, in the order of learning
    weights: dict
    features: list[dict]  # of every event
    counts: Counts


class Driver:
    """As a worker drives it: labels are read as they are wanted. An event's field `risk` is its prediction."""

    def __init__(self, labels=(), /, label_batch=4096, rows=None, **settings):
        """`rows` are those of the tables and streams, by name. One that holds `deleted` is a tombstone."""
        self.join = Join(settings_with(**settings))
        self.unread_rows, self.refused = {name: list(own) for name, own in (rows or {}).items()}, []
        self.unread, self._label_batch = list(labels), label_batch
        self._ids, self._learned, self._weights, self._features = [], [], {}, []

    def take(self, events, following=()):
        later = read_times([each["time"] for each in following]).starts
        for columns in to_columns(events):
            for taken in self.join.take(columns, self._more_labels, following=later, more_rows=self._more_rows):
                self._serve(taken)
        return self.so_far()

    def live(self, events, labels, lag=0):
        """One event at a time, each after the labels that have arrived by then. They arrive `lag` after their time."""
        labels = sorted(labels, key=lambda each: each.get("arrives", each["time"] + lag), reverse=True)
        for each in events:
            now = each.get("arrives", each["time"])
            while labels and labels[-1].get("arrives", labels[-1]["time"] + lag) <= now:
                self.unread.append(labels.pop())
            for taken in self.join.take(next(to_columns([each])), self._more_labels):
                self._serve(taken)
        return self.so_far()

    def catch_up(self, **given):
        self.join.catch_up(self._more_labels, more_rows=self._more_rows, **given)
        return self.so_far()

    def restart(self):
        self.join = Join.from_bytes(self.join.to_bytes(), self.join.settings)

    def so_far(self):
        outcomes = self.join.outcomes
        ids = [self._ids[number] for number in outcomes["number"]]
        self._learned += zip(ids, self.join.labels_of(outcomes), strict=True)
        self._weights |= zip(ids, outcomes["weight"].tolist(), strict=True)
        self.join.release(len(outcomes))
        return Joined(dict(self._learned), dict(self._weights), list(self._features), self.join.counts())

    def _serve(self, taken):
        values, added = taken.columns.values, taken.added
        self._ids += [values["id"][row] for row in (taken.numbers >= 0).nonzero()[0]]
        rows = zip(*added.values(), strict=True)
        self._features += [{n: v for n, v in zip(added, row, strict=True) if v == v and v is not None} for row in rows]
        if "risk" in values:
            risks = np.array(values["risk"], float)
            predictions = Predictions(("false", "true"), np.column_stack([1 - risks, risks]), ~np.isnan(risks))
            self.join.note_predictions(taken, predictions)

    def _more_labels(self):
        batch, self.unread = self.unread[: self._label_batch], self.unread[self._label_batch :]
        for columns in to_columns(batch):
            self.join.add_labels(columns)
        return bool(batch)

    def _more_rows(self, name):
        unread = self.unread_rows.get(name, [])
        batch, unread[:] = unread[: self._label_batch], unread[self._label_batch :]
        for columns in to_columns(batch):
            deleted = np.array([bool(each) for each in columns.values.pop("deleted", [False] * columns.size)])
            self.refused += (error.code for error in self.join.add_rows(name, columns, deleted=deleted).values())
        return bool(batch)


def joined(events, labels=(), **settings):
    """To the end, as from files that are in order."""
    driver = Driver(labels, **settings)
    driver.take(events)
    return driver.catch_up(ended=True)


def happened(cases):
    return {case: count for case, count in cases.items() if count}


def steady(size, share=0.2, delays=(10, 90), seed=1):
    """An event a second, and the labels of those that are fraud."""
    draw = random.Random(seed)
    labels = [label(n, n + draw.uniform(*delays)) for n in range(size) if draw.random() < share]
    return [event(n, n) for n in range(size)], sorted(labels, key=lambda each: each["time"])


def random_streams(seed, size=600, numbers=False):
    """Events in order, of a few entities. Their labels are on time, late, early, repeated, corrected or absent."""
    draw, events, labels, time = random.Random(seed), [], [], 0
    for number in range(size):
        time += draw.choice((0, 1, 1, 2, 9))
        who, amount = draw.choice([None, *range(12)]), draw.choice([None, *range(1, 50)])
        events.append(event(number, time, who=who, where=f"w{draw.randrange(4)}", amount=amount))
        for _ in range(draw.choice((0, 1, 1, 1, 2))):
            value = float(draw.randrange(5)) if numbers else draw.random() < (0.8 if who in (1, 2) else 0.1)
            labels.append(label(number, time + draw.choice((-20, 0, 3, 30, 60, WAIT, WAIT + 1)), value))
    return events, sorted(labels, key=lambda each: each["time"])
