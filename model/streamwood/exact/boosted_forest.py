"""From a table to the model that a stream would give, but with trees refitted to all the rows, and no drift to follow.

The blend and the intervals start from the track records of a trial on the latest rows. Some rows are also held out at
random at first. They give a second score, and the track records where there was no trial.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
from numpy.typing import NDArray

from streamwood.boosted.boosting import Boosting, Labelled
from streamwood.ensemble import Ensemble
from streamwood.ensemble.predicting import predict_matrix
from streamwood.ensemble.table import TrainingTable, shuffled_order
from streamwood.exact.fitting import FitReport
from streamwood.exact.order import RowOrder
from streamwood.exact.trial import Trial
from streamwood.members.chain import LOGITS
from streamwood.members.track import Track
from streamwood.members.voting import mean_votes
from streamwood.online.model_state import ModelState
from streamwood.online.refit import Refit
from streamwood.online.workspace import Examples
from streamwood.records.limits import MAX_CELLS
from streamwood.threads import run_all

_HELD_OUT, _MOST_HELD_OUT = 0.2, 2_048
_NEGLIGIBLE = 0.02  # of the rows: fitting again with so few more gains nothing
_STEPS = 10  # of each fit, between which progress is shown and Ctrl-C is heard


def fit_boosted(
    table: TrainingTable,
    threads: int,
    progress: Callable[[int, int], None],
    trial: Trial | None,
    by_date: RowOrder | None,
) -> tuple[Ensemble, FitReport]:
    """The report is of the rows that were held out at random."""
    rows, classifies = len(table.targets), table.state.link == LOGITS
    # In a file that is sorted, Hoeffding trees would learn each run of rows, and forget the one before.
    order = shuffled_order(table.state.settings, rows)
    taught, held = np.split(order, [rows - min(int(_HELD_OUT * rows), _MOST_HELD_OUT)])
    step = _stepper(progress, _STEPS * (3 if len(held) > _NEGLIGIBLE * rows else 2))
    state, refit = _fitted(table, taught, threads, step)
    report = FitReport(rows, "held_out", None, None, 0.0)
    if len(held):
        scored = _ask(state, refit, _rows_of(table, held), np.arange(len(held)))
        report = replace(report, accuracy=scored.accuracy) if classifies else replace(report, rmse=scored.rmse)
        _start_blend(state, refit, (trial if trial and trial.tracks[0].count else scored).tracks)

    _teach(state, table, held, threads)
    if len(held) > _NEGLIGIBLE * rows:
        refit.adopt(_boost(state, table, np.arange(rows), step), rows, rows, 0, state.refit_config)
    # The sample keeps most of the rows that it is given last.
    whole = _rows_of(table, by_date.rows) if by_date else Labelled(table.matrix, table.targets, table.weights)
    refit.remember(whole, 0, state.refit_config)
    return Ensemble.of(state), report


def try_boosted(table: TrainingTable, asked: Labelled, threads: int, progress: Callable[[int, int], None]) -> Trial:
    settings = table.state.settings
    order = shuffled_order(settings, len(table.targets))
    state, refit = _fitted(table, order, threads, _stepper(progress, 2 * _STEPS))
    # A track is short and favours its end, so it is drawn from all these rows alike.
    tracked = shuffled_order(settings, len(asked.targets))
    if state.link == LOGITS:  # a class that no voter has met says nothing of which one to trust
        tracked = tracked[np.isin(asked.targets[tracked], table.targets)]
    return _ask(state, refit, asked, tracked[:_MOST_HELD_OUT])


def _stepper(progress: Callable[[int, int], None], total: int) -> Callable[[], None]:
    done = count(1)
    return lambda: progress(next(done), total)


def _fitted(
    table: TrainingTable, taught: NDArray[np.intp], threads: int, step: Callable[[], None]
) -> tuple[ModelState, Refit]:
    state, rows = deepcopy(table.state), len(table.targets)
    state.add_members(range(state.settings.members))
    for member in state.members:
        member.start(table.targets[taught[0]], state.link)
    refit = state.members[0].refit
    assert refit is not None
    for part in np.array_split(taught[1:], _STEPS):
        _teach(state, table, part, threads)
        step()
    refit.adopt(_boost(state, table, np.sort(taught), step), rows, rows, 0, state.refit_config)
    return state, refit


def _rows_of(table: TrainingTable, rows: NDArray[np.intp]) -> Labelled:
    return Labelled(table.matrix[rows], table.targets[rows], table.weights[rows])


def _teach(state: ModelState, table: TrainingTable, rows: NDArray[np.intp], threads: int) -> None:
    """The members learn, without being judged."""
    size = 1 + MAX_CELLS // (table.matrix.shape[1] + state.outputs * len(state.members))
    for start in range(0, len(rows), size):
        examples = Examples.unasked(_rows_of(table, rows[start : start + size]), table.vocabulary.split_by_equality)
        unjudged = (config._replace(track_length=0, delay=0) for config in state.member_configs())
        jobs = [partial(member.learn, examples, config) for member, config in zip(state.members, unjudged, strict=True)]
        for member, (votes, _) in zip(state.members, run_all(jobs, threads), strict=True):
            if state.link != LOGITS:
                member.errors.add(examples.targets, votes.own)


def _boost(state: ModelState, table: TrainingTable, rows: NDArray[np.intp], step: Callable[[], None]) -> Boosting:
    config = state.refit_config
    boosting = Boosting(_rows_of(table, rows), table.categorical, config.link == LOGITS, config.max_nodes, config.seed)
    for done in range(1, _STEPS + 1):
        boosting.grow(done / _STEPS)
        step()
    return boosting


def _ask(state: ModelState, refit: Refit, asked: Labelled, tracked: NDArray[np.intp]) -> Trial:
    """The answers are those of an even blend, which has not seen these rows either."""
    classifies, size = state.link == LOGITS, 1 + MAX_CELLS // (state.outputs * len(state.members))
    parts = (predict_matrix(state, asked.matrix[at : at + size]).values for at in range(0, len(asked.matrix), size))
    predictions = np.concatenate([values.argmax(axis=1) if classifies else values[:, 0] for values in parts])

    own = Labelled(*(array[tracked] for array in asked))
    assert refit.chain is not None
    refit.note(refit.chain, own, None, state.link)
    for member in state.members:
        member.track.add(mean_votes([member.chain], state.link, own.matrix), own.targets, own.weights, classifies)
    tracks = (*(member.track for member in state.members), *refit.tracks)
    return Trial(asked.targets, predictions.astype(np.float64), tracks)


def _start_blend(state: ModelState, refit: Refit, tracks: Sequence[Track]) -> None:
    *own, refitted, base = tracks
    refit.tracks = refitted, base
    for member, track in zip(state.members, own, strict=True):
        member.track = track
        member.trim_tracks(state.budget.track_length(state.outputs))
    state.blends.clear()
