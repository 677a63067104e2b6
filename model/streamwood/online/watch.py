"""What a member watches for drift: whether it was wrong, overall and on each rare class."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import step
from streamwood.members.chain import Chain
from streamwood.online.adwin import DRIFT, IMPROVED, STEADY, WINDOW, clear, observe
from streamwood.online.rules import HoeffdingRules
from streamwood.threads import apart

_BLOCK, _RARE_BLOCK = 32, 4
_RARE = 0.2  # of an even share
_SETTLING = 64  # records over which a typical error is measured

TOLERANCE = np.dtype([("error", "<f8"), ("records", "<i8")])


class DriftDetectors(NamedTuple):
    overall: NDArray[np.void]  # [1] of WINDOW
    by_class: NDArray[np.void]  # [outputs] of WINDOW
    tolerance: NDArray[np.void]  # [1] of TOLERANCE; regression: a miss by more than this counts as wrong


def new_watch(outputs: int) -> DriftDetectors:
    return DriftDetectors(apart(np.zeros(1, WINDOW)), np.zeros(outputs, WINDOW), np.zeros(1, TOLERANCE))


@step
def watch_class(
    watch: DriftDetectors, chain: Chain, label: int, wrong: bool, all_counts: float, rules: HoeffdingRules
) -> int:
    signal = observe(watch.overall[0], wrong, _BLOCK, rules.warning_level, rules.drift_level) % IMPROVED
    if chain.class_counts[label] * len(chain.class_counts) < _RARE * all_counts:
        # A rare class can be lost entirely without a dent in the overall error.
        own = observe(watch.by_class[label], wrong, _RARE_BLOCK, rules.warning_level, rules.drift_level)
        signal = max(signal, own % IMPROVED)
    return signal


@step
def watch_number(watch: DriftDetectors, miss: float, rules: HoeffdingRules) -> int:
    """The tolerance comes from the errors themselves, so the target's scale does not matter.

    It holds still until a change is found: a moving one would make a steady error look like a changing one.
    """
    tolerance = watch.tolerance[0]
    if tolerance["records"] < _SETTLING:
        tolerance["error"] += 1.5 * miss / _SETTLING
        tolerance["records"] += 1
        return STEADY
    signal = observe(watch.overall[0], miss > tolerance["error"], _BLOCK, rules.warning_level, rules.drift_level)
    if signal >= DRIFT:
        tolerance["error"], tolerance["records"] = 0.0, 0
        clear(watch.overall[0])
    return signal % IMPROVED
