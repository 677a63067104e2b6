"""Short ways to drive a join. Times are in seconds."""

import random
from typing import NamedTuple

from streamwood.events.counts import Counts
from streamwood.events.join import Join, Supply
from streamwood.records.decoder import to_columns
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
    labels: list  # of the settled events, in order
    features: list[dict]  # of every event
    counts: Counts


class Driver:
    def __init__(self, labels=(), label_batch=4096, **settings):
        self.join, self.supply = Join(settings_with(**settings)), Supply.ENDED
        self.unread, self._label_batch = list(labels), label_batch
        self._settled, self._features = [], []

    def take(self, events):
        for columns in to_columns(events):
            added = self.join.take(columns, self._supply).added
            rows = zip(*added.values(), strict=True)
            self._features += [
                {n: v for n, v in zip(added, row, strict=True) if v == v and v is not None} for row in rows
            ]
        return self.so_far()

    def catch_up(self):
        self.join.catch_up(self._supply)
        return self.so_far()

    def restart(self):
        self.join = Join.from_bytes(self.join.to_bytes(), self.join.settings)

    def so_far(self):
        self._settled += self.join.release(10**9).labels
        return Joined(list(self._settled), list(self._features), self.join.counts())

    def _supply(self):
        if not self.unread:
            return self.supply
        batch, self.unread = self.unread[: self._label_batch], self.unread[self._label_batch :]
        for columns in to_columns(batch):
            self.join.add_labels(columns)
        return Supply.MORE


def joined(events, labels=(), **settings):
    return Driver(labels, **settings).take(events)


def happened(cases):
    return {case: count for case, count in cases.items() if count}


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
