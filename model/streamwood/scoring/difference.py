"""Which of two models does better on the same records, however often one looks.

The interval is a confidence sequence: the normal mixture of Waudby-Smith et al., "Time-uniform central limit theory and
asymptotic confidence sequences" (2024). It holds at every length of the stream at once.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

LEVEL = 0.95
FEWEST_RECORDS = 1_000
_TIGHTEST_AT = 5_000  # records
_SHORT_RUN = 50  # records
_LONG_RUNS = 10  # in all the records
_LUCK_IN_DRIFT = 0.12  # of the loss: about three standard deviations between seeds, on streams that drift
_NEGLIGIBLE_LUCKS = 1.5

Gaps = NDArray[np.float64]
Verdict = Literal["this", "other", "alike", "too_early"]


class Difference(NamedTuple):
    """Of the other model's losses less this one's: below zero, the other is better."""

    mean: float
    low: float
    high: float
    luck: float = 0.0  # the part of the interval's reach that no number of records takes away

    def verdict(self, negligible: float) -> Verdict:
        if self.low > 0 or self.high < 0:
            return "this" if self.low > 0 else "other"
        is_narrow = max(-self.low, self.high) <= max(negligible, _NEGLIGIBLE_LUCKS * self.luck)
        return "alike" if is_narrow else "too_early"


def difference_of(
    gaps: Gaps, one_miss: float, usual_loss: float, least_luck: float, finer: Gaps | None = None
) -> Difference:
    """`gaps` are by record, in order. `one_miss` is a large loss, by which models that agree so far may differ.

    `least_luck` is the share of `usual_loss` by which another seed alone may move it, on a stream that never drifts.
    `finer` are the same records' gaps in a loss that shows runs better, as log loss does beside right or wrong.
    """
    count, mean = len(gaps), float(gaps.mean()) if len(gaps) else 0.0
    if count < FEWEST_RECORDS:
        return Difference(mean, -math.inf, math.inf)
    variance, share_of_runs = _variance(gaps, one_miss)
    if finer is not None:
        share_of_runs = max(share_of_runs, _variance(finer, one_miss)[1])
    # Where the lead comes in runs, the seed decides how a model meets each drift, and that lasts longer than any run.
    luck = usual_loss * math.sqrt(least_luck**2 + _LUCK_IN_DRIFT**2 * share_of_runs)
    doubt = -2 * math.log(1 - LEVEL)
    spread = count * (doubt + math.log(doubt + 1)) / _TIGHTEST_AT
    reach = math.sqrt(variance / count * (spread + 1) / spread * (math.log(spread + 1) + doubt) + luck**2)
    return Difference(mean, mean - reach, mean + reach, luck)


def _variance(gaps: Gaps, one_miss: float) -> tuple[float, float]:
    """Of one record, and the share of it that is due to runs: mistakes in a run say less than as many apart would."""
    apart = float(gaps.var()) + 2 * one_miss**2 / len(gaps)
    variance = max(apart, *(_variance_by_runs(gaps, length) for length in (_SHORT_RUN, len(gaps) // _LONG_RUNS)))
    return variance, 1 - apart / variance if variance else 0.0


def _variance_by_runs(gaps: Gaps, length: int) -> float:
    """Of one record, as the means of runs imply it."""
    means = gaps[: len(gaps) // length * length].reshape(-1, length).mean(axis=1)
    return length * float(means.var(ddof=1))
