"""The use of each candidate: the share of the labels' variance that it explains beyond the better ones.

A feature stands for the mean label of its bin. Those means come from the other half of the sample, in time, so a
feature that only tells the date earns nothing. Then comes forward selection by least squares.
"""

from collections.abc import Mapping

import numpy as np

from streamwood.events.arrays import Reals, Records

BINS = 8
_PRIOR_WEIGHT = 16  # labels, of the usual value, in each bin's mean
_STEPS = 1024  # means are rounded to whole numbers up to this, so their sums are exact in any order, on any machine
_RIDGE = 0.005
_CHANCE = 3.0  # a feature that says nothing seldom explains more than this many labels' variance


def uses_of(columns: Mapping[str, Records], labels: Records, favour: Mapping[str, float]) -> dict[str, float]:
    """The rows are in the order of their times. A column that `favour` does not name is served in any case.

    Of two that say the same, the more favoured is taken first, and leaves little for the other.
    """
    halves = np.array_split(labels.astype(np.float64), 2)
    centred, names = np.concatenate([own - own.mean() for own in halves]), sorted(columns)
    table = np.array([_whole(own) for own in (*(_bin_means(columns[name], centred) for name in names), centred)])
    products = table @ table.T
    scale = np.sqrt(np.maximum(products.diagonal(), 1.0))
    left = products / scale / scale[:, np.newaxis] + _RIDGE * np.eye(len(table))
    weights, uses = np.array([favour.get(name, 0.0) for name in names]), dict.fromkeys(favour, 0.0)
    for place in (weights == 0).nonzero()[0].tolist():
        _take(left, place)
    while True:
        gains = np.maximum(left[-1, :-1], 0) ** 2 / np.maximum(left.diagonal()[:-1], _RIDGE) - _CHANCE / len(labels)
        if (gains * weights)[place := int((gains * weights).argmax())] <= 0:
            return uses
        uses[names[place]] = round(float(gains[place]), 6)
        _take(left, place)


def _take(left: Reals, place: int) -> None:
    """What that column explains is taken out of all the others."""
    left -= np.multiply.outer(left[place] / left[place, place], left[place])


def _bin_means(values: Records, centred: Reals) -> Reals:
    """A missing value has a bin of its own, and so has a value that is very common."""
    values = values.astype(np.float32)
    held = np.sort(values[~np.isnan(values)])
    edges = np.unique(held[np.arange(1, BINS) * len(held) // BINS]) if len(held) else held
    bins = np.where(np.isnan(values), 2 * BINS, edges.searchsorted(values) + edges.searchsorted(values, side="right"))
    halves, found = list(zip(np.array_split(bins, 2), np.array_split(centred, 2), strict=True)), []
    for (own, _), (other, labels) in (halves, halves[::-1]):
        means = np.bincount(other, labels, 2 * BINS + 1) / (np.bincount(other, minlength=2 * BINS + 1) + _PRIOR_WEIGHT)
        found.append(means[own] - means[own].mean())
    return np.concatenate(found)


def _whole(values: Reals) -> Reals:
    whole: Reals = np.rint(values * _STEPS / max(float(abs(values).max()), 1e-300))
    return whole
