"""What was said of a batch of events, kept as a page; and later, set beside the labels. No Kafka call is made here."""

from collections.abc import Sequence

import numpy as np

from streamwood.ensemble.answers import Answer
from streamwood.events.join import Taken
from streamwood.records.rules import VERSIONS
from streamwood.results import Label, Outcomes, Predictions, joined_predictions
from streamwood.scoring.losses import losses_of
from streamwood.settings import ModelSettings, Task
from streamwood_worker.roles.joiner.examples import is_shadowed
from streamwood_worker.roles.joiner.pages import Page

LOSSES_HEADER, LOSSES_KIND = "streamwood-losses", "<f4"  # on a training record: how wrong its event's answer was


def losses_by_row(outcomes: Outcomes, settings: ModelSettings) -> dict[int, list[tuple[str, bytes]]]:
    """As headers, for `streamwood compare`."""
    marks = losses_of(outcomes, settings).astype(LOSSES_KIND).view("V8")[:, 0].tolist()
    return {row: [(LOSSES_HEADER, mark)] for row, mark in zip(outcomes.rows.tolist(), marks, strict=True)}


def predictions_in(answers: Sequence[Answer], rows: Sequence[int], size: int, task: Task) -> Predictions:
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
    return whole


def page_of(
    payloads: list[bytes | None], sent: tuple[str, ...], taken: Taken, answers: Predictions, target: str
) -> Page | None:
    """Of the events that were joined, if any was. `sent` names the fields that the batch came with."""
    rows = (taken.numbers >= 0).nonzero()[0]
    if not len(rows):
        return None
    numeric = {name: values for name, values in taken.added.items() if isinstance(values, np.ndarray)}
    numbers = np.array(list(numeric.values()), np.float64).reshape(len(numeric), len(payloads)).T
    texts = {name: list(values) for name, values in taken.added.items() if name not in numeric}
    if len(rows) < len(payloads):
        payloads, numbers, answers = [payloads[row] for row in rows], numbers[rows], answers.of_rows(rows)
        texts = {name: [values[row] for row in rows] for name, values in texts.items()}
    shadowed = is_shadowed(sent, (*taken.added, target))
    return Page(int(taken.numbers[rows[0]]), payloads, shadowed, tuple(numeric), numbers, texts, answers)


def outcomes_of(answers: Predictions, labels: Sequence[Label | None], settings: ModelSettings, rules: int) -> Outcomes:
    """Of the events that were both answered and settled with a label."""
    rows = (answers.ready & np.array([label is not None for label in labels])).nonzero()[0]
    answers, truth = answers.of_rows(rows), [labels[row] for row in rows.tolist()]
    if settings.task == "regression":
        return Outcomes(rows, answers, np.array(truth, np.float64))
    canonical = VERSIONS[rules].canonical
    spelled = [(type(label), label) for label in truth]  # to a dict, True and 1 are one key
    names = {each: canonical(each[1])[0] for each in dict.fromkeys(spelled) if each[1] is not None}
    classes = tuple(dict.fromkeys((*answers.classes, *names.values())))  # one that is new had probability 0
    columns = {each: classes.index(name) for each, name in names.items()}
    answers = joined_predictions([answers], classes, settings.task)
    return Outcomes(rows, answers, np.array([columns[each] for each in spelled], np.float64))


def _is_ok(answer: Answer) -> bool:
    return bool(answer["status"] == "ok")
