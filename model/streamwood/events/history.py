"""What is remembered of one entity, and the features that it gives. No record is kept: every sum fades."""

import math

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import step, subroutine
from streamwood.events.layout import AMOUNTS, BACKLOGS, HABITS, HALF_LIVES, Record
from streamwood.events.times import NO_TIME

# Where each feature stands among an entity's.
COUNTS, LABEL_MEANS, UNLABELLED_SHARES = 0, HALF_LIVES, 2 * HALF_LIVES
AGAINST_HABITS = UNLABELLED_SHARES + BACKLOGS
LAST_LABEL, RECENT, SINCE_EVENT, SINCE_LABEL, SINCE_CHANGE, FEATURES = range(
    AGAINST_HABITS + AMOUNTS * HABITS, AGAINST_HABITS + AMOUNTS * HABITS + 6
)

_PRIOR_WEIGHT = 2.0  # in labels: an entity with fewer is taken to be much like all the others
_RECENT_SHARE = 0.25  # of the newest label
_LEAST_STEP = 1e-4  # of a habit; a smaller one would be lost in rounding
_LARGEST_AMOUNT = 1e30

Numbers = NDArray[np.float64]


@subroutine
def clear(row: Record) -> None:
    row["seen"], row["labelled"], row["changed"] = NO_TIME, NO_TIME, NO_TIME
    for life in range(BACKLOGS):
        row["backlogs"][life] = 0.0
    row["last_label"], row["recent"], row["gap"] = np.nan, np.nan, np.nan
    for life in range(HALF_LIVES):
        row["counts"][life], row["label_sums"][life], row["label_counts"][life] = 0.0, 0.0, 0.0
    for habit in range(AMOUNTS * HABITS):
        row["habits"][habit] = np.nan


@subroutine
def note_event(row: Record, rates: Numbers, now: int, amounts: Numbers) -> None:
    for life in range(HALF_LIVES):
        left = _left(rates[life], now - row["seen"])
        row["counts"][life] = row["counts"][life] * left + 1.0
        if life < BACKLOGS:
            row["backlogs"][life] = row["backlogs"][life] * left + 1.0
    if row["seen"] != NO_TIME:
        row["gap"] = max(now - row["seen"], 0) / 1000
    row["seen"] = now
    for field in range(AMOUNTS):
        if not math.isnan(amounts[field]):
            amount = min(max(amounts[field], -_LARGEST_AMOUNT), _LARGEST_AMOUNT)
            for life in range(HABITS):
                usual = row["habits"][field * HABITS + life]
                share = max(1 / row["counts"][HALF_LIVES - HABITS + life], _LEAST_STEP)
                row["habits"][field * HABITS + life] = amount if math.isnan(usual) else usual + share * (amount - usual)


@subroutine
def note_label(row: Record, rates: Numbers, now: int, event_time: int, label: float, value: float) -> None:
    """`value` is what is averaged: the number, or 1 or 0 for a class."""
    for life in range(HALF_LIVES):
        left = _left(rates[life], now - row["labelled"])
        row["label_sums"][life] = row["label_sums"][life] * left + value
        row["label_counts"][life] = row["label_counts"][life] * left + 1.0
    row["recent"] = value if math.isnan(row["recent"]) else row["recent"] + _RECENT_SHARE * (value - row["recent"])
    if not math.isnan(row["last_label"]) and label != row["last_label"]:
        row["changed"] = now
    row["labelled"], row["last_label"] = now, label
    for life in range(BACKLOGS):
        row["backlogs"][life] -= _left(rates[life], row["seen"] - event_time)


@subroutine
def correct_label(row: Record, rates: Numbers, then: int, label: float, change: float) -> None:
    for life in range(HALF_LIVES):
        row["label_sums"][life] += change * _left(rates[life], row["labelled"] - then)
    if row["labelled"] - then < 1000:  # it was the last one, as nearly as its time is kept
        row["recent"] += _RECENT_SHARE * change
        row["last_label"] = label


@subroutine
def describe(row: Record, rates: Numbers, now: int, amounts: Numbers, priors: Numbers, features: Numbers) -> None:
    """The row has noted the event already, so asking again gives the same. `priors` has one for each half-life."""
    for life in range(HALF_LIVES):
        features[COUNTS + life] = row["counts"][life] * _left(rates[life], now - row["seen"])
        left = _left(rates[life], now - row["labelled"])
        total, count = row["label_sums"][life] * left, row["label_counts"][life] * left
        features[LABEL_MEANS + life] = (total + _PRIOR_WEIGHT * priors[life]) / (count + _PRIOR_WEIGHT)
    for life in range(BACKLOGS):
        features[UNLABELLED_SHARES + life] = np.rint(row["backlogs"][life] / row["counts"][life] * 1e4) / 1e4
    features[SINCE_CHANGE] = np.nan if row["changed"] == NO_TIME else max(now - row["changed"], 0) / 1000
    for field in range(AMOUNTS):
        amount = min(max(amounts[field], -_LARGEST_AMOUNT), _LARGEST_AMOUNT)
        for habit in range(field * HABITS, (field + 1) * HABITS):
            usual = row["habits"][habit]
            against = (amount - usual) / (abs(amount) + abs(usual) + 1e-300)
            features[AGAINST_HABITS + habit] = np.nan if math.isnan(amounts[field]) else np.rint(against * 1e5) / 1e5
    features[LAST_LABEL], features[RECENT] = row["last_label"], row["recent"]
    features[SINCE_EVENT] = row["gap"]
    features[SINCE_LABEL] = np.nan if row["labelled"] == NO_TIME else max(now - row["labelled"], 0) / 1000


@step
def usual_label(row: Record) -> float:
    """At the longest half-life; NaN before the first label."""
    return float(row["label_sums"][HALF_LIVES - 1] / row["label_counts"][HALF_LIVES - 1])


@step
def _left(rate: float, age: int) -> float:
    return math.exp(-math.log(2) * rate * max(age, 0))
