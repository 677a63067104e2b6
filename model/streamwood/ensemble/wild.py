"""Refusing the rows whose targets lie outside the fence, in a stream and in a whole file."""

import numpy as np
from numpy.typing import NDArray

from streamwood.errors import RecordError
from streamwood.online.contents import Contents
from streamwood.online.fence import fence_around, screen
from streamwood.records.batch import Batch
from streamwood.records.labels import Labels


def _refusal(contents: Contents) -> RecordError:
    low, high = float(contents.fence["low"][0]), float(contents.fence["high"][0])
    return RecordError(
        "wild_target",
        f"The target {contents.settings.target!r} lies far outside the usual range of {low:g} to {high:g}, so it was "
        "not learned. Correct it; or, if such values are real, raise target_reach.",
    )


def within_fence(
    contents: Contents, labels: Labels, rows: NDArray[np.intp], refused: dict[int, RecordError]
) -> tuple[int, NDArray[np.intp], bool]:
    """How many of the rows are dealt with; those that are to be learned; and whether the trees then start again."""
    if not contents.settings.target_reach:
        return len(rows), rows, False
    wild = np.zeros(len(rows), np.bool_)
    taken, starts_over = screen(contents.fence, labels.targets[rows], float(contents.settings.target_reach), wild)
    rows, wild = rows[:taken], wild[:taken]
    if wild.any():
        refused.update(dict.fromkeys(rows[wild].tolist(), _refusal(contents)))
    return taken, rows[~wild], starts_over


def without_wild_targets(
    contents: Contents, batches: list[Batch], chosen_rows: list[NDArray[np.intp]]
) -> tuple[list[NDArray[np.intp]], dict[int, RecordError]]:
    """Set the fence from all the rows. Returns those inside it, and the others by index among all the records."""
    targets = [batch.labels.targets[rows] for batch, rows in zip(batches, chosen_rows, strict=True) if batch.labels]
    if (fence := fence_around(np.concatenate([np.empty(0), *targets]), contents.settings.target_reach)) is None:
        return chosen_rows, {}
    contents.fence, kept, refused, offset = fence, [], {}, 0
    for batch, rows, own in zip(batches, chosen_rows, targets, strict=True):
        wild = (own < fence["low"]) | (own > fence["high"])
        kept.append(rows[~wild])
        refused.update(dict.fromkeys((offset + rows[wild]).tolist(), _refusal(contents)))
        offset += batch.size
    return kept, refused
