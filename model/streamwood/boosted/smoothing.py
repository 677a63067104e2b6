"""What a feature's curve is taken to look like before any target is seen: mostly a line, and a little bent.

The line runs half by the values' ranks and half by their sizes. The bends are a random walk along it. Each category has
a value of its own, and so has absence.
"""

import numpy as np
from numpy.typing import NDArray

from streamwood.boosted.bins import Binned

Table = NDArray[np.float64]  # [features, bins]

_BENDS, _CATEGORIES = 0.3, 3.0  # their variances, where that of the line is one


class Smoother:
    def __init__(self, binned: Binned, weights: Table) -> None:
        """`weights` are those of the rows in each bin."""
        bins, counts = np.arange(weights.shape[1]), binned.counts[:, np.newaxis]
        self._ordered = (bins < counts) & ~binned.categorical[:, np.newaxis]
        self._shares, known = weights / by_feature(weights), weights * self._ordered
        self._known_shares = known / np.maximum(by_feature(known), 1e-30)
        ranks = np.cumsum(self._known_shares, axis=1) - self._known_shares / 2
        # The outer bins stand at their inner ends, so no outlier has a say.
        ends = (np.take_along_axis(binned.edges, at.clip(0, np.maximum(counts - 2, 0)), 1) for at in (bins, bins - 1))
        sizes = np.where(self._ordered & (counts > 1), next(ends) / 2 + next(ends) / 2, 0.0)
        sizes /= np.maximum(np.abs(sizes).max(axis=1, keepdims=True), 1e-300)
        self._line = self._standardised(self._standardised(ranks) + self._standardised(sizes))
        self._gaps = np.diff(self._line, axis=1, prepend=self._line[:, :1]) * self._ordered

    def smoothed(self, slopes: Table) -> Table:
        """The slopes of the loss by bin, times the prior's covariance. Each curve has a mean of zero."""
        slopes = slopes - self._shares * by_feature(slopes)
        known = slopes * self._ordered
        beyond = np.cumsum((known - self._known_shares * by_feature(known))[:, ::-1], axis=1)[:, ::-1]
        bends = self._centred(np.cumsum(self._gaps * beyond, axis=1))
        lines = self._line * by_feature(self._line * known)
        curves = np.where(self._ordered, lines + _BENDS * bends, _CATEGORIES * slopes)
        return curves - by_feature(curves * self._shares)

    def _centred(self, table: Table) -> Table:
        centred: Table = (table - by_feature(table * self._known_shares)) * self._ordered
        return centred

    def _standardised(self, table: Table) -> Table:
        centred = self._centred(table)
        spread: Table = np.sqrt(np.maximum(by_feature(centred * centred * self._known_shares), 1e-30))
        return centred / spread


def by_feature(table: Table) -> Table:
    """[features, 1]: summed in order, so that every machine gives the same bits."""
    return np.cumsum(table, axis=1)[:, -1:]
