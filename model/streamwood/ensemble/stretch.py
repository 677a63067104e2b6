"""Learning one stretch of rows, and working out what the forest answered on the way."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.boosted.boosting import Labelled
from streamwood.boosted.predicting import AskedRows
from streamwood.ensemble.stacked_forest import StackedForest, blended
from streamwood.members.intervals import running_half_widths
from streamwood.members.voting import combine
from streamwood.online.lateness import judged_rows
from streamwood.online.model_state import ModelState
from streamwood.online.refit import Refit
from streamwood.online.workspace import Examples
from streamwood.results import Predictions
from streamwood.threads import run_all

_WORTH_THREADS = 32  # rows


class Stretch(NamedTuple):
    examples: Examples
    # How many of the examples are learned before each asked row is answered. If None, they are answered themselves.
    moments: NDArray[np.intp] | None
    owners: NDArray[np.uint32] | None = None  # of the examples, for the sample


def learn_stretch(state: ModelState, stretch: Stretch, threads: int) -> tuple[Predictions, list[int]]:
    """The answers, and the rows at which members found drift."""
    examples, settings = stretch.examples, state.settings
    rows = len(examples.targets)
    moments = np.arange(rows) if stretch.moments is None else stretch.moments
    learning = [
        (member, config) for member, config in zip(state.members, state.member_configs(), strict=True) if member.records
    ]
    for member in state.members:
        if not member.records:
            member.start(examples.targets[0], state.link)
    if not learning:
        return Predictions.unready(state.classes.names, len(moments), settings.task), []

    members = [member for member, _ in learning]
    lead, config = learning[0]
    records, judged, refit = lead.records, lead.track.count, lead.refit
    jobs: list[Callable[[], Any]] = [partial(member.learn, examples, own) for member, own in learning]
    if refit is not None:
        jobs.append(partial(_show_refit, refit, state, stretch, records))
    results = run_all(jobs, threads if rows >= _WORTH_THREADS else 1)
    refitted = results.pop() if refit is not None else None
    votes = [both.own if stretch.moments is None else both.asked for both, _ in results]
    mean = sum(votes, np.zeros((len(moments), state.outputs + 1))) / len(members)

    values, widths = mean[:, :-1], np.full(len(moments), np.nan)
    if config.track_length and len(members) == len(state.members):
        counts = judged + judged_rows(records, rows, config.delay).searchsorted(moments)
        _blend(StackedForest(state), counts, votes, refitted, mean, widths)
    if settings.task == "regression":
        histories = [
            member.errors.add(examples.targets, both.own) for member, (both, _) in zip(members, results, strict=True)
        ]
        if (lacking := np.isnan(widths)).any():
            count, level = lead.errors.count, settings.interval_level
            widths[lacking] = running_half_widths(
                histories, count, count - rows + moments[lacking], mean[lacking, 1], level
            )
    for member in members:
        member.trim_tracks(config.track_length)
    if refit is not None:
        refit.advance(lead.records, lead.track.count, state.vocabulary.categorical, state.refit_config)
    ready, intervals = np.ones(len(moments), np.bool_), widths if settings.task == "regression" else None
    predictions = Predictions(state.classes.names, combine(values, state.link), ready, intervals)
    return predictions, [row for _, drift_rows in results for row in drift_rows]


def _show_refit(refit: Refit, state: ModelState, stretch: Stretch, records: int) -> NDArray[np.float64] | None:
    """Teach the refitted trees the examples, and add those to the sample. Returns the trees' answers."""
    examples, config = stretch.examples, state.refit_config
    given = Labelled(examples.matrix, examples.targets, examples.weights)
    refit.fit_in(records, config)
    votes = None
    if refit.chain is not None:
        asked = AskedRows(examples.asked, np.empty(0, np.intp) if stretch.moments is None else stretch.moments)
        own, answers = refit.learn(given, asked, records, config)
        votes = own if stretch.moments is None else answers
    refit.remember(given, records, config, stretch.owners)
    return votes


def _blend(
    stacked: StackedForest,
    counts: NDArray[np.intp],
    votes: list[NDArray[np.float64]],
    refitted: NDArray[np.float64] | None,
    mean: NDArray[np.float64],
    widths: NDArray[np.float64],
) -> None:
    """Write over the `mean` vote on each row, with the blend of the time when `counts` records had been judged."""
    start = 0
    while start < len(counts):
        count = int(counts[start])
        rows, blend = slice(start, start := int(counts.searchsorted(stacked.span(count).stop))), stacked.at(count)
        chain_and_votes = None if refitted is None or stacked.refitted is None else (stacked.refitted, refitted[rows])
        mean[rows, :-1] = blended(blend, np.array([own[rows] for own in votes]), chain_and_votes)
        if blend.spread is not None:
            widths[rows] = blend.spread.half_widths(mean[rows, 1])
