"""What became of each event and each label. docs/events.md has the table of these cases."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Each event is counted once as it comes,
EVENTS = ("joined", "repeated", "no_id", "unusable")
# and also here, if it is joined and its time cannot be taken as it stands.
ODD_TIMES = ("missing", "out_of_order", "future")
# Each joined event is counted once more when it stops waiting. It is "dropped" if too many wait.
SETTLED = ("labelled", "default", "unlabelled", "dropped")
# Each label is counted once. The first four are those that found their event in time.
LABELS = ("matched", "early", "repeated", "corrected", "late", "no_event", "unusable")
LABELS_IN_TIME = LABELS[:4]
LATENESS_BOUNDS = (0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 1.0, 1.1, 1.25, 1.5, 2.0)  # as shares of label_wait


class Counts(NamedTuple):
    """Since the join began. They are stored with it."""

    events: dict[str, int]
    odd_times: dict[str, int]
    settled: dict[str, int]
    labels: dict[str, int]
    labels_without_time: int
    lateness: NDArray[np.int64]  # of first and late labels: up to each of LATENESS_BOUNDS, then over the last
    lateness_seconds: float  # their sum
    waiting: int
    overdue: int  # of those, how many are past their wait, and held since labels are behind or have stopped
    labels_stopped: bool  # silent for far longer than ever before, so `default_label` is not given
    clock: float | None  # the events' time, in seconds since 1970
    entities: int
    entities_forgotten: int
    entity_bytes: int
    labels_unclaimed: int = 0  # they wait for their event, and will be counted as "early" or "no_event"
