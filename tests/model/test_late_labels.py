"""Labels that come late: what is answered meanwhile, and what the forest makes of knowing the delay."""

import numpy as np
import pytest

from streamwood.online.lateness import judged_rows, period_at
from streamwood.results import joined_outcomes
from streamwood_worker.evaluation.prequential import Evaluation
from tests.model.streams import TASKS, forest, table, untidy_stream


def late_outcomes(model, records, delay, size=4_096):
    batches = (records[start : start + size] for start in range(0, len(records), size))
    steps = list(Evaluation(model, model.settings, delay).run(batches))
    return joined_outcomes([step.outcomes for step in steps], model.classes, model.settings.task)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("delay", "size"), [(1, 1_000), (40, 170), (230, 100)])
def test_answers_are_those_of_a_forest_that_is_asked_and_taught_row_by_row(task, delay, size):
    records = untidy_stream(650, task)
    quick, naive = (forest(task, trees=10, label_delay=delay) for _ in range(2))
    outcomes, parts = late_outcomes(quick, records, delay, size), []
    for row, record in enumerate(records):
        parts.append(naive.score([record]))
        naive.learn(records[row - delay : row - delay + 1] if row >= delay else [])
    naive.learn(records[-delay:])
    expected = joined_outcomes(parts, naive.classes, task)

    assert quick.to_bytes() == naive.to_bytes()
    assert np.array_equal(outcomes.truth, expected.truth)
    for name in ("values", "ready", "half_widths"):
        assert np.array_equal(getattr(outcomes.predictions, name), getattr(expected.predictions, name))


@pytest.mark.parametrize("delay", [16, 200, 5_000])
def test_judged_votes_are_about_as_old_as_the_delay(delay):
    records = 20 * max(delay, 100)
    judged = records + judged_rows(records, records, delay)
    ages = [row - period_at(row, delay).start for row in judged.tolist()]
    assert delay // 2 <= min(ages) and max(ages) < max(1.5 * delay, 96)
    in_two = [records + judged_rows(records, 77, delay), records + 77 + judged_rows(records + 77, records - 77, delay)]
    assert np.array_equal(np.concatenate(in_two), judged)


def passing_runs(task, rows=12_000):
    """`a` matters for good. A mood that no field shows matters more, but lasts only 60 records."""
    random = np.random.default_rng(0)
    a, mood = random.normal(size=rows), np.repeat(random.normal(size=rows // 60), 60)
    y = a + 2 * mood + 0.3 * random.normal(size=rows)
    return table(a=a, b=random.random(rows), y=y if task == "regression" else y > 0)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("refit", [False, True])
def test_a_forest_that_knows_the_delay_does_not_chase_runs_that_are_over_by_then(task, refit):
    def loss(label_delay):
        outcomes = late_outcomes(forest(task, label_delay=label_delay, refit=refit), passing_runs(task), delay=300)
        values, truth = outcomes.predictions.values[4_000:], outcomes.truth[4_000:]
        if task == "regression":
            return np.std(values[:, 0] - truth)
        return -np.log(values[np.arange(len(truth)), truth.astype(int)]).mean()

    assert loss(300) < 0.9 * loss(0)


def test_intervals_hold_for_the_answers_that_were_really_given():
    outcomes = late_outcomes(forest("regression", label_delay=300), passing_runs("regression"), delay=300)
    held = np.abs(outcomes.predictions.values[:, 0] - outcomes.truth) <= outcomes.predictions.half_widths
    assert 0.82 <= held[3_000:].mean() <= 0.95
