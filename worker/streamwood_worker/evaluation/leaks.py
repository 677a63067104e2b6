"""A field that is filled in only after the outcome, such as `refunded`, makes any model look perfect."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from streamwood.events.contributions import kind_of
from streamwood.events.join import Join
from streamwood.records.batch import Batch
from streamwood.records.features import Feature

MOST_ROWS = 50_000  # the first that are learned
_LEAST_ROWS, _LEAST_OTHERS = 200, 20  # the second is of rows that have another label than the commonest
_BINS = 64
_TELLING = 0.9  # of the squared error of the best constant, which one field alone takes away
# What the join makes of a field of an item or a table, such as `items.state=returned.share`.
_MADE = re.compile(r"(=.*\.share|\*.*|(\.(mean|max|min|sum|days_before|length|words))+)$")

Numbers = NDArray[np.float64]


class LeakWatch:
    def __init__(self, join: Join) -> None:
        self._join, self._classifies, self._rows = join, join.settings.task == "classification", 0
        self._targets: list[Numbers] = []
        self._classes: dict[str, int] = {}
        self._columns: dict[Feature, list[tuple[int, Numbers]]] = defaultdict(list)  # each part with its first row

    def add(self, batch: Batch) -> None:
        """The features of entities and streams are passed over: they know only the past."""
        if self._rows >= MOST_ROWS or batch.labels is None:
            return
        rows = batch.labelled_rows()
        targets = batch.labels.targets[rows]
        if self._classifies:
            codes = [self._classes.setdefault(name, len(self._classes)) for name, _ in batch.labels.spellings]
            targets = np.array(codes, np.float64)[targets.astype(np.intp)]
        self._targets.append(targets)
        for column, feature in enumerate(batch.features):
            origin = self._join.origin_of(feature.field)
            if origin is None or kind_of(origin, self._join.settings) in ("table", "field"):
                self._columns[feature].append((self._rows, batch.matrix[rows, column]))
        self._rows += len(rows)

    def telling_fields(self) -> Iterator[str]:
        """Those that all but give the target alone."""
        if self._rows < _LEAST_ROWS:
            return
        targets = np.concatenate(self._targets)
        labels, counts = np.unique(targets, return_counts=True)
        if self._rows - counts.max() < _LEAST_OTHERS:
            return
        commonest = labels[np.argsort(-counts)[:_BINS]]
        truth = (targets[:, None] == commonest).astype(np.float64) if self._classifies else targets[:, None]
        best = {feature: max(_explained(bins, truth) for bins in self._binnings(feature)) for feature in self._columns}
        names = (feature.field for feature, share in best.items() if share >= _TELLING)
        yield from dict.fromkeys(_MADE.sub("", name) if self._join.origin_of(name) else name for name in names)

    def _binnings(self, feature: Feature) -> Iterator[NDArray[np.intp]]:
        """By whether it has a value at all; and by that value."""
        values = np.full(self._rows, np.nan)
        for first, part in self._columns[feature]:
            values[first : first + len(part)] = part
        yield np.isnan(values).astype(np.intp)
        present = values[~np.isnan(values)]
        edges = np.unique(present)
        if not feature.categorical and len(edges) > _BINS:
            edges = np.unique(np.quantile(present, np.linspace(0, 1, _BINS)))
        yield edges.searchsorted(values)


def _explained(bins: NDArray[np.intp], truth: Numbers) -> float:
    """Each row is guessed from the others in its bin."""
    sizes, usual = np.bincount(bins)[bins, None], truth.mean(axis=0)
    others = np.column_stack([np.bincount(bins, column)[bins] for column in truth.T]) - truth
    guesses = np.where(sizes > 1, others / np.maximum(sizes - 1, 1), usual)
    return float(1 - ((truth - guesses) ** 2).sum() / ((truth - usual) ** 2).sum())
