"""What was predicted for a batch of events; and later, that beside the labels. No Kafka call is made here."""

import struct
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamwood.ensemble.answers import Prediction
from streamwood.records.rules import VERSIONS
from streamwood.results import THRESHOLD, Label, Outcomes, Predictions, joined_predictions
from streamwood.scoring.losses import losses_of
from streamwood.settings import ModelSettings, Task

LOSSES_HEADER, LOSSES_KIND = "streamwood-losses", "<f4"  # on a training record: how wrong its event's answer was
TOLD_HEADER, TOLD = "streamwood-told", struct.Struct("<q")  # and when its entities heard of its label


def losses_by_row(outcomes: Outcomes, settings: ModelSettings) -> dict[int, bytes]:
    """For a header, for `streamwood compare`."""
    marks = losses_of(outcomes, settings).astype(LOSSES_KIND).view("V8")[:, 0].tolist()
    return dict(zip(outcomes.rows.tolist(), marks, strict=True))


def predictions_in(answers: Sequence[Prediction], rows: Sequence[int], size: int, task: Task) -> Predictions:
    """Of `size` events, of which those at `rows` were given these answers."""
    given = [answer for answer in answers if answer["status"] == "ok"]
    whole = Predictions.unready(tuple(given[0].get("probabilities", ())) if given else (), size, task)
    if not given:
        return whole
    at = slice(None) if len(given) == size else [row for row, each in zip(rows, answers, strict=True) if _is_ok(each)]
    whole.ready[at] = True
    if whole.half_widths is None:
        whole.values[at] = [list(answer["probabilities"].values()) for answer in given]
    else:
        whole.values[at, 0] = [answer["prediction"] for answer in given]
        whole.half_widths[at] = [answer["interval"]["high"] - answer["prediction"] for answer in given]
    if "threshold" not in given[0]:
        return whole
    (stakes := whole.own_stakes())[at, THRESHOLD] = [answer["threshold"] for answer in given]
    return replace(whole, stakes=stakes)


def outcomes_of(predictions: Predictions, labels: Sequence[Label], settings: ModelSettings, rules: int) -> Outcomes:
    """Of the events that got a prediction."""
    rows = predictions.ready.nonzero()[0]
    predictions, truth = predictions.of_rows(rows), [labels[row] for row in rows.tolist()]
    if settings.task == "regression":
        return Outcomes(rows, predictions, np.array(truth, np.float64))
    canonical = VERSIONS[rules].canonical
    spelled = [(type(label), label) for label in truth]  # to a dict, True and 1 are one key
    names = {each: canonical(each[1])[0] for each in dict.fromkeys(spelled)}
    classes = tuple(dict.fromkeys((*predictions.classes, *names.values())))  # one that is new had probability 0
    columns = {each: classes.index(name) for each, name in names.items()}
    predictions = joined_predictions([predictions], classes, settings.task)
    return Outcomes(rows, predictions, np.array([columns[each] for each in spelled], np.float64))


def _is_ok(answer: Prediction) -> bool:
    return bool(answer["status"] == "ok")
