"""From a table to the model that a stream would give, but with trees refitted to all the rows, and no drift to follow.

Some rows are held out at first. They give the score, and the track records from which the blend starts.
"""

from collections.abc import Callable
from copy import deepcopy
from functools import partial

import numpy as np
from numpy.typing import NDArray

from streamwood.boosted.boosting import Boosting, Labelled
from streamwood.ensemble import Ensemble
from streamwood.ensemble.predicting import predict_matrix
from streamwood.ensemble.table import Table, shuffled_order
from streamwood.exact.fitting import FitReport
from streamwood.members.chain import LOGITS, Chain
from streamwood.members.voting import mean_votes
from streamwood.online.contents import Contents
from streamwood.online.refit import Refit
from streamwood.online.workspace import Examples
from streamwood.records.limits import MAX_CELLS
from streamwood.threads import run_all

_HELD_OUT, _MOST_HELD_OUT = 0.2, 2_048
_NEGLIGIBLE = 0.02  # of the rows: fitting again with so few more gains nothing
_STEPS = 10  # of each fit, between which progress is shown and Ctrl-C is heard


def fit_boosted(table: Table, threads: int, progress: Callable[[int, int], None]) -> tuple[Ensemble, FitReport]:
    contents, rows = deepcopy(table.contents), len(table.targets)
    contents.add_members(range(contents.settings.members))
    # In a file that is sorted, Hoeffding trees would learn each run of rows, and forget the one before.
    order = shuffled_order(contents.settings, rows)
    taught, held = np.split(order, [rows - min(int(_HELD_OUT * rows), _MOST_HELD_OUT)])
    done, total = 0, _STEPS * (3 if len(held) > _NEGLIGIBLE * rows else 2)

    def step() -> None:
        nonlocal done
        progress(done := done + 1, total)

    for member in contents.members:
        member.start(table.targets[taught[0]], contents.link)
    refit = contents.members[0].refit
    assert refit is not None
    for part in np.array_split(taught[1:], _STEPS):
        _teach(contents, table, part, threads)
        step()
    chain = _boost(contents, table, np.sort(taught), step)
    refit.adopt(chain, rows, rows, 0, contents.refit_terms)
    report = _judge(contents, refit, chain, _rows_of(table, held), rows)

    _teach(contents, table, held, threads)
    if len(held) > _NEGLIGIBLE * rows:
        refit.chain = _boost(contents, table, np.arange(rows), step)
    refit.remember(Labelled(table.matrix, table.targets, table.weights), 0, contents.refit_terms)
    return Ensemble.of(contents), report


def _rows_of(table: Table, rows: NDArray[np.intp]) -> Labelled:
    return Labelled(table.matrix[rows], table.targets[rows], table.weights[rows])


def _teach(contents: Contents, table: Table, rows: NDArray[np.intp], threads: int) -> None:
    """The members learn, without being judged."""
    size = 1 + MAX_CELLS // (table.matrix.shape[1] + contents.outputs * len(contents.members))
    for start in range(0, len(rows), size):
        examples = Examples.unasked(_rows_of(table, rows[start : start + size]), table.vocabulary.split_by_equality)
        unjudged = (terms._replace(track_length=0, delay=0) for terms in contents.terms())
        jobs = [
            partial(member.learn, examples, terms) for member, terms in zip(contents.members, unjudged, strict=True)
        ]
        for member, (votes, _) in zip(contents.members, run_all(jobs, threads), strict=True):
            if contents.link != LOGITS:
                member.errors.add(examples.targets, votes.own)


def _boost(contents: Contents, table: Table, rows: NDArray[np.intp], step: Callable[[], None]) -> Chain:
    terms = contents.refit_terms
    boosting = Boosting(_rows_of(table, rows), table.categorical, terms.link == LOGITS, terms.max_nodes, terms.seed)
    for done in range(1, _STEPS + 1):
        boosting.grow(done / _STEPS)
        step()
    return boosting.finished(terms.outputs)


def _judge(contents: Contents, refit: Refit, chain: Chain, held: Labelled, rows: int) -> FitReport:
    if not len(held.targets):
        return FitReport(rows, "held_out", None, None, 0.0)
    classifies = contents.link == LOGITS
    values = predict_matrix(contents, held.matrix).values  # with an even blend, which has not seen these rows either
    refit.note(chain, held, None, contents.link)
    for member in contents.members:
        member.track.add(mean_votes([member.chain], contents.link, held.matrix), held.targets, held.weights, classifies)
        member.trim_tracks(contents.budget.track_length(contents.outputs))
    contents.blends.clear()
    if classifies:
        return FitReport(rows, "held_out", float(np.mean(values.argmax(axis=1) == held.targets)), None, 0.0)
    return FitReport(rows, "held_out", None, float(np.sqrt(np.mean((values[:, 0] - held.targets) ** 2))), 0.0)
