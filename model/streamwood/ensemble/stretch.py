"""Learning one stretch of rows, and working out what the forest answered on the way."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.boosted.asking import Requests
from streamwood.boosted.boosting import Labelled
from streamwood.ensemble.blending import Blender, blended
from streamwood.members.intervals import running_half_widths
from streamwood.members.voting import combine
from streamwood.online.contents import Contents
from streamwood.online.lateness import judged_rows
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


def learn_stretch(contents: Contents, stretch: Stretch, threads: int) -> tuple[Predictions, list[int]]:
    """The answers, and the rows at which members found drift."""
    examples, settings = stretch.examples, contents.settings
    rows = len(examples.targets)
    moments = np.arange(rows) if stretch.moments is None else stretch.moments
    learning = [
        (member, terms) for member, terms in zip(contents.members, contents.terms(), strict=True) if member.records
    ]
    for member in contents.members:
        if not member.records:
            member.start(examples.targets[0], contents.link)
    if not learning:
        return Predictions.unready(contents.classes.names, len(moments), settings.task), []

    members = [member for member, _ in learning]
    lead, terms = learning[0]
    records, judged, refit = lead.records, lead.track.count, lead.refit
    jobs: list[Callable[[], Any]] = [partial(member.learn, examples, own) for member, own in learning]
    if refit is not None:
        jobs.append(partial(_show_refit, refit, contents, stretch, records))
    results = run_all(jobs, threads if rows >= _WORTH_THREADS else 1)
    refitted = results.pop() if refit is not None else None
    votes = [both.own if stretch.moments is None else both.asked for both, _ in results]
    mean = sum(votes, np.zeros((len(moments), contents.outputs + 1))) / len(members)

    values, widths = mean[:, :-1], np.full(len(moments), np.nan)
    if terms.track_length and len(members) == len(contents.members):
        counts = judged + judged_rows(records, rows, terms.delay).searchsorted(moments)
        _blend(Blender(contents), counts, votes, refitted, mean, widths)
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
        member.trim_tracks(terms.track_length)
    if refit is not None:
        refit.advance(lead.records, lead.track.count, contents.vocabulary.categorical, contents.refit_terms)
    ready, intervals = np.ones(len(moments), np.bool_), widths if settings.task == "regression" else None
    predictions = Predictions(contents.classes.names, combine(values, contents.link), ready, intervals)
    return predictions, [row for _, drift_rows in results for row in drift_rows]


def _show_refit(refit: Refit, contents: Contents, stretch: Stretch, records: int) -> NDArray[np.float64] | None:
    """Teach the refitted trees the examples, and add those to the sample. Returns the trees' answers."""
    examples, terms = stretch.examples, contents.refit_terms
    given = Labelled(examples.matrix, examples.targets, examples.weights)
    refit.fit_in(records, terms)
    votes = None
    if refit.chain is not None:
        asked = Requests(examples.asked, np.empty(0, np.intp) if stretch.moments is None else stretch.moments)
        own, answers = refit.learn(given, asked, records, terms)
        votes = own if stretch.moments is None else answers
    refit.remember(given, records, terms, stretch.owners)
    return votes


def _blend(
    blender: Blender,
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
        rows, blend = slice(start, start := int(counts.searchsorted(blender.span(count).stop))), blender.at(count)
        chain_and_votes = None if refitted is None or blender.refitted is None else (blender.refitted, refitted[rows])
        mean[rows, :-1] = blended(blend, np.array([own[rows] for own in votes]), chain_and_votes)
        if blend.spread is not None:
            widths[rows] = blend.spread.half_widths(mean[rows, 1])
