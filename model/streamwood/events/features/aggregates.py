"""The aggregates. Each has an array, an update and a read. No record is kept: every sum decays.

A read is for an event that its entity has not counted, unless it is `counted`. Its features include the event itself.
"""

import math

import numpy as np

from streamwood.compiled import step
from streamwood.events.arrays import Record
from streamwood.events.features.layout import HABITS, Floats, Sums
from streamwood.events.times import NO_TIME

_PRIOR_WEIGHT = 2.0  # in labels: an entity with fewer is taken to be much like all the others
_RECENT_SHARE = 0.25  # of the newest label
_LEAST_STEP = 1e-4  # of a habit; a smaller one would be lost in rounding
_HABIT_REACH = 3.0  # habits: an amount that is further from one moves it no more than one this far off
_LARGEST_AMOUNT = 1e30


@step
def left(rate: float, age: int) -> float:
    """What a decayed sum keeps."""
    return math.exp(-math.log(2) * rate * max(age, 0))


@step
def seconds_since(then: int, now: int) -> float:
    return math.nan if then == NO_TIME else max(now - then, 0) / 1000


# The last event


@step
def update_last_event(last: Record, now: int) -> None:
    last["gap"], last["time"] = seconds_since(last["time"], now), max(last["time"], now)


@step
def read_gap(last: Record, now: int, counted: bool) -> float:
    return float(last["gap"] if counted else np.float32(seconds_since(last["time"], now)))


# Decayed counts, of all events and of those that have no label yet


@step
def update_counts(counts: Sums, unlabelled: Floats, rates: Sums, age: int) -> None:
    for life in range(len(rates)):
        kept = left(rates[life], age)
        counts[life] = counts[life] * kept + 1.0
        if life < len(unlabelled):
            unlabelled[life] = unlabelled[life] * kept + 1.0


@step
def update_unlabelled(unlabelled: Floats, rates: Sums, age: int, change: float) -> None:
    """An event of this age, as of the last one, has got a label or lost it."""
    for life in range(len(unlabelled)):
        unlabelled[life] = max(unlabelled[life] + change * left(rates[life], age), 0.0)


@step
def read_counts(
    counts: Sums, unlabelled: Floats, rates: Sums, age: int, counted: bool, totals: Sums, shares: Sums
) -> None:
    itself = 0.0 if counted else 1.0
    for life in range(len(rates)):
        kept = left(rates[life], age)
        totals[life] = counts[life] * kept + itself
        if life < len(unlabelled):
            shares[life] = np.rint(np.float32(unlabelled[life] * kept + itself) / totals[life] * 1e4) / 1e4


# Habits: decayed means of the amounts. `counts` include the event


@step
def update_habits(habits: Floats, counts: Sums, amounts: Sums) -> None:
    """Each amount is winsorised, so that a burst of wild ones does not linger."""
    for field in range(len(amounts)):
        if not math.isnan(amounts[field]):
            for life in range(HABITS):
                amount, usual = _bounded(amounts[field]), habits[field, life]
                reach = _HABIT_REACH * abs(usual)
                if reach > 0:
                    amount = min(max(amount, usual - reach), usual + reach)
                habits[field, life] = _moved(usual, amount, counts[len(counts) - HABITS + life])


@step
def read_habits(habits: Floats, counts: Sums, amounts: Sums, counted: bool, against: Sums) -> None:
    """Each amount against each habit, from -1 to 1."""
    for field in range(len(amounts)):
        if not math.isnan(amounts[field]):
            for life in range(HABITS):
                amount, usual = _bounded(amounts[field]), habits[field, life]
                if not counted:
                    usual = np.float32(_moved(usual, amount, counts[len(counts) - HABITS + life]))
                ratio = (amount - usual) / (abs(amount) + abs(usual) + 1e-300)
                against[field * HABITS + life] = np.rint(ratio * 1e5) / 1e5


@step
def _bounded(amount: float) -> float:
    return min(max(amount, -_LARGEST_AMOUNT), _LARGEST_AMOUNT)


@step
def _moved(usual: float, amount: float, count: float) -> float:
    return amount if math.isnan(usual) else usual + max(1 / count, _LEAST_STEP) * (amount - usual)


# Decayed means of the labels


@step
def update_label_means(sums: Sums, counts: Sums, rates: Sums, age: int, value: float, count: float) -> None:
    """`age` is that of the sums at the label's time. It is negative for a label that is earlier than the last."""
    for life in range(len(rates)):
        kept, weight = left(rates[life], age), left(rates[life], -age)
        sums[life], counts[life] = sums[life] * kept + value * weight, counts[life] * kept + count * weight
        if count < 0 and counts[life] < 1e-9:
            sums[life] = counts[life] = 0.0


@step
def read_label_means(sums: Sums, counts: Sums, rates: Sums, age: int, priors: Sums, means: Sums) -> None:
    for life in range(len(rates)):
        kept = left(rates[life], age)
        means[life] = (sums[life] * kept + _PRIOR_WEIGHT * priors[life]) / (counts[life] * kept + _PRIOR_WEIGHT)


@step
def usual_label(sums: Sums, counts: Sums) -> float:
    """At the longest half-life; NaN before the first label."""
    return float(sums[len(sums) - 1] / counts[len(counts) - 1])


# The last label


@step
def update_last_label(last: Record, time: int, label: float, value: float) -> None:
    """`value` is what is averaged: the number, or 1 or 0 for a class."""
    last["recent"] = value if math.isnan(last["recent"]) else last["recent"] + _RECENT_SHARE * (value - last["recent"])
    if not math.isnan(last["label"]) and label != last["label"]:
        last["changed"] = time
    last["time"], last["label"] = max(last["time"], time), label


@step
def correct_last_label(last: Record, time: int, label: float, change: float, usual: float) -> None:
    """The label of that time has become another, or NaN. `usual` is the entity's mean as it is now."""
    if math.isnan(label):
        last["recent"] = usual  # its share in that is not kept
        if last["changed"] == time:
            last["changed"] = NO_TIME
    elif last["time"] == time:
        last["recent"] += _RECENT_SHARE * change
    if last["time"] == time:
        last["label"] = label
