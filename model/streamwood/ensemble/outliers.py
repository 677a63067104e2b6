"""Refusing the rows whose targets lie outside the outlier filter, in a stream and in a whole file."""

import numpy as np
from numpy.typing import NDArray

from streamwood.errors import RecordError
from streamwood.online.model_state import ModelState
from streamwood.online.outlier_filter import filter_around, screen
from streamwood.records.batch import Batch
from streamwood.records.labels import Labels


def _refusal(state: ModelState) -> RecordError:
    low, high = float(state.outlier_filter["low"][0]), float(state.outlier_filter["high"][0])
    return RecordError(
        "wild_target",
        f"The target {state.settings.target!r} lies far outside the usual range of {low:g} to {high:g}, so it was "
        "not learned. Correct it; or, if such values are real, raise target_reach.",
    )


def within_fence(
    state: ModelState, labels: Labels, rows: NDArray[np.intp], refused: dict[int, RecordError]
) -> tuple[int, NDArray[np.intp], bool]:
    """How many of the rows are dealt with; those that are to be learned; and whether the trees then start again."""
    if not state.settings.target_reach:
        return len(rows), rows, False
    outlying = np.zeros(len(rows), np.bool_)
    taken, starts_over = screen(
        state.outlier_filter, labels.targets[rows], float(state.settings.target_reach), outlying
    )
    rows, outlying = rows[:taken], outlying[:taken]
    if outlying.any():
        refused.update(dict.fromkeys(rows[outlying].tolist(), _refusal(state)))
    return taken, rows[~outlying], starts_over


def without_outlying_targets(
    state: ModelState, batches: list[Batch], chosen_rows: list[NDArray[np.intp]]
) -> tuple[list[NDArray[np.intp]], dict[int, RecordError]]:
    """Set the filter from all the rows. Returns those inside it, and the others by index among all the records."""
    targets = [batch.labels.targets[rows] for batch, rows in zip(batches, chosen_rows, strict=True) if batch.labels]
    if (bounds := filter_around(np.concatenate([np.empty(0), *targets]), state.settings.target_reach)) is None:
        return chosen_rows, {}
    state.outlier_filter, kept, refused, offset = bounds, [], {}, 0
    for batch, rows, own in zip(batches, chosen_rows, targets, strict=True):
        outlying = (own < bounds["low"]) | (own > bounds["high"])
        kept.append(rows[~outlying])
        refused.update(dict.fromkeys((offset + rows[outlying]).tolist(), _refusal(state)))
        offset += batch.size
    return kept, refused
