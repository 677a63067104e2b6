"""Answers to requests, in the shape that docs/records.md promises."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamwood.boosted.routes import Routes
from streamwood.ensemble.predicting import matrices, predict_rows
from streamwood.ensemble.stacked_forest import StackedForest
from streamwood.ensemble.warnings import doubts_about
from streamwood.errors import RecordError
from streamwood.members.chain import chain_of, trees_of
from streamwood.members.explaining import Explainable, contributions, explainable
from streamwood.online.model_state import ModelState
from streamwood.records.batch import Batch
from streamwood.records.review_budget import ReviewBudget
from streamwood.records.threshold import answered_classes, check_named_classes, let_through
from streamwood.results import THRESHOLD, Label, Predictions
from streamwood.settings import DECISION_SETTINGS, with_whole_decision

Prediction = dict[str, Any]


def error_answer(error: RecordError, request_id: object = None) -> Prediction:
    return {"id": request_id, "status": "error", "error": {"code": error.code, "message": error.message}}


def class_answer(request_id: object, best: Label, names: Sequence[str], shares: list[float]) -> Prediction:
    probabilities = dict(zip(names, shares, strict=True))
    return {"id": request_id, "status": "ok", "prediction": best, "probabilities": probabilities}


def number_answer(request_id: object, value: float, half_width: float, level: float) -> Prediction:
    interval = {"low": value - half_width, "high": value + half_width, "level": level}
    return {"id": request_id, "status": "ok", "prediction": value, "interval": interval}


def set_decision(state: ModelState, given: Mapping[str, Any]) -> None:
    """Predict by any of DECISION_SETTINGS and `positive_class` that are given, from now on. Learning reads none."""
    names = with_whole_decision(given).intersection((*DECISION_SETTINGS, "positive_class"))
    chosen = {name: given.get(name) for name in names}
    settings = state.settings.parse(msgspec.structs.asdict(state.settings) | chosen)
    check_named_classes(settings)
    state.settings = settings


def decide_batch(state: ModelState, batch: Batch, budget: ReviewBudget | None) -> Predictions:
    """A request that is refused is not ready, and so spends none of the budget."""
    predictions = predict_rows(state, batch, np.arange(batch.size))
    predictions.ready[list(batch.rejected)] = False
    return budget.decide(predictions, state.settings) if budget else predictions


def answer_batch(state: ModelState, batch: Batch, predictions: Predictions) -> list[Prediction]:
    ids = batch.listed_ids()
    if not predictions.ready.any():
        answers: list[Prediction] = [{"id": request_id, "status": "not_ready"} for request_id in ids]
    elif predictions.half_widths is None:
        answers = _class_answers(state, predictions, ids)
    else:
        level, values, widths = state.settings.interval_level, predictions.values[:, 0], predictions.half_widths
        rows = zip(ids, values.tolist(), widths.tolist(), strict=True)
        answers = [number_answer(request_id, value, width, level) for request_id, value, width in rows]
    if predictions.stakes is not None and predictions.ready.any():
        for answer, threshold in zip(answers, predictions.stakes[:, THRESHOLD].tolist(), strict=True):
            answer["threshold"] = threshold
    if state.settings.let_through:
        for row in let_through(predictions, batch.ids, state.settings).nonzero()[0].tolist():
            answers[row]["let_through"] = True
    for doubt in doubts_about(state, batch) if predictions.ready.any() else ():
        for row in doubt.rows.nonzero()[0].tolist():
            answers[row].setdefault("warnings", []).append({"code": doubt.code, "message": doubt.message})
    for row, error in batch.rejected.items():
        answers[row] = error_answer(error, ids[row])
    return answers


class Credits(NamedTuple):
    """What made some predictions. A row adds up to its number, or to its predicted class's probability."""

    fields: list[str]  # of each of the forest's features
    baselines: NDArray[np.float64]
    amounts: NDArray[np.float64]  # [rows, features]

    def explanation(self, row: int) -> Prediction:
        return {"baseline": float(self.baselines[row]), "contributions": by_field(self.fields, self.amounts[row])}


def credits_of(
    state: ModelState, chains: Sequence[Explainable], batch: Batch, rows: NDArray[np.intp], predictions: Predictions
) -> Iterator[Credits]:
    """For those rows, which got these predictions; a bounded number at a time. `chains` are `explainable_chains`."""
    fields = [feature.field for feature in state.vocabulary.features]
    chains, divisors = _with_say(state, chains)
    # The largest value is the one explained, and under a threshold the answer need not be the likeliest class.
    is_answer = np.arange(state.outputs) == answered_classes(predictions, state.settings)[:, None]
    values = np.where(is_answer, predictions.values, 0.0)
    for own, matrix in matrices(state, batch, rows, (len(fields) + 48) * state.outputs):
        yield Credits(fields, *contributions(chains, divisors, state.link, matrix, values[own]))


def explainable_chains(state: ModelState) -> list[Explainable]:
    """The voting members', and then the refitted trees and their base if there are any."""
    voters = [member for member in state.members if member.records]
    chains = [explainable(member.summarised_chain()) for member in voters]
    if voters and (refit := voters[0].refit) and refit.chain:
        chains += [Routes(chain := refit.summarised_chain()), chain_of(trees_of(chain)[:1], like=chain)]
    return chains


def _with_say(state: ModelState, chains: Sequence[Explainable]) -> tuple[list[Explainable], list[float]]:
    """Those that count in the forest's answer, and what each one's vote is divided by."""
    if (blend := StackedForest(state).present()) is None:
        members = sum(member.records > 0 for member in state.members)
        return list(chains[:members]), [members] * members
    weighted = list(zip(chains, [*blend.members.tolist(), blend.refitted, blend.base], strict=False))
    return [chain for chain, weight in weighted if weight > 0], [1 / weight for _, weight in weighted if weight > 0]


def by_field(fields: list[str], amounts: NDArray[np.float64]) -> dict[str, float]:
    """Amounts per feature summed per field, largest first, without the zeros."""
    totals: dict[str, float] = {}
    for column in amounts.nonzero()[0].tolist():
        totals[fields[column]] = totals.get(fields[column], 0.0) + float(amounts[column])
    return dict(sorted(totals.items(), key=lambda total: (-abs(total[1]), total[0])))


def _class_answers(state: ModelState, predictions: Predictions, ids: Sequence[object]) -> list[Prediction]:
    names, spellings = predictions.classes, [usage.spelling for usage in state.classes.usage.values()]
    answered = answered_classes(predictions, state.settings)
    rows = zip(ids, answered.tolist(), predictions.values.tolist(), strict=True)
    return [class_answer(request_id, spellings[best], names, shares) for request_id, best, shares in rows]
