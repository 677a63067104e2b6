"""Asking a forest, without changing it."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from streamwood.boosted.predicting import boosted_votes
from streamwood.ensemble.stacked_forest import StackedForest, blended
from streamwood.members.intervals import half_widths
from streamwood.members.voting import combine, mean_votes, votes_apart
from streamwood.online.model_state import ModelState
from streamwood.records.batch import Batch
from streamwood.records.classes import positions_in
from streamwood.records.limits import MAX_CELLS
from streamwood.results import Outcomes, Predictions, joined_predictions
from streamwood.settings import Task


def predict_rows(state: ModelState, batch: Batch, rows: NDArray[np.intp]) -> Predictions:
    return joined_predictions(list(predict_parts(state, batch, rows)), state.classes.names, state.settings.task)


def predict_parts(state: ModelState, batch: Batch, rows: NDArray[np.intp]) -> Iterator[Predictions]:
    cells = state.outputs * (len(state.members) if state.budget.track_length(state.outputs) else 1)
    for own, matrix in matrices(state, batch, rows, cells):
        yield batch.with_stakes(predict_matrix(state, matrix), rows[own])


def matrices(
    state: ModelState, batch: Batch, rows: NDArray[np.intp], cells_per_row: int
) -> Iterator[tuple[slice, NDArray[np.float64]]]:
    """The rows in the forest's columns, a bounded number at a time, each time with their places among `rows`."""
    size = 1 + MAX_CELLS // (len(state.vocabulary.features) + cells_per_row + 1)
    for start in range(0, len(rows), size):
        yield (own := slice(start, start + size)), state.vocabulary.encode(batch, rows[own])


def predict_matrix(state: ModelState, matrix: NDArray[np.float64]) -> Predictions:
    settings, classes = state.settings, state.classes.names
    voters = [member for member in state.members if member.records]
    if not voters:
        return Predictions.unready(classes, len(matrix), settings.task)
    stacked, link = StackedForest(state), state.link
    if (blend := stacked.present()) is None:
        total = mean_votes([member.chain for member in voters], link, matrix)
        values, claimed = total[:, :-1], total[:, -1]
    else:
        votes, chain = votes_apart([member.chain for member in voters], link, matrix), stacked.refitted
        values = blended(blend, votes, None if chain is None else (chain, boosted_votes(chain, link, matrix)))
        claimed = np.zeros(len(matrix))
        if settings.task == "regression":
            claimed = sum(votes[:, :, -1], claimed) / len(votes)
    widths = None
    if blend is not None and blend.spread is not None:
        widths = blend.spread.half_widths(claimed)
    elif settings.task == "regression":
        widths = half_widths([member.errors for member in voters], claimed, settings.interval_level)
    return Predictions(classes, combine(values, link), np.ones(len(matrix), np.bool_), widths)


def score_batch(state: ModelState, batch: Batch, offset: int) -> Outcomes:
    return beside_truth(predict_rows(state, batch, batch.labelled_rows()), batch, offset, state.settings.task)


def beside_truth(predictions: Predictions, batch: Batch, offset: int, task: Task) -> Outcomes:
    """The predictions are for the batch's labelled rows. A class that the forest has not met has probability 0."""
    assert batch.labels is not None
    rows = batch.labelled_rows()
    truth = batch.labels.targets[rows]
    if task == "classification":
        names = [name for name, _ in batch.labels.spellings]
        spellings = truth.astype(np.intp)
        met = dict.fromkeys(predictions.classes + tuple(names[spelling] for spelling in np.unique(spellings)))
        predictions = joined_predictions([predictions], tuple(met), task)
        truth = positions_in(met, names)[spellings].astype(np.float64)
    return Outcomes(rows + offset, predictions, truth)
