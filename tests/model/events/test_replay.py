"""A forest with a join: what it answers, what it learns, and what it cannot know."""

import itertools

import numpy as np
import pandas as pd
import pytest

from streamwood import Forest, SettingsError
from streamwood.ensemble import Ensemble
from streamwood.events import pages
from streamwood.events.join import Join, Supply
from streamwood.events.replay import Replay, Replayed
from streamwood.records.decoder import to_columns
from streamwood_worker.demo.payments import SETTINGS, payments_and_chargebacks
from tests.model.events.joins import Driver, random_streams, settings_with

SMALL = {"trees": 10, "model_memory_mb": 2, "entities": ["who", "where"]}


def replayed(events, labels, size=4096, **settings):
    forest = Ensemble(settings_with(**SMALL | settings))
    batches = [events[start : start + size] for start in range(0, len(events), size)]
    parts = [step.predictions for step in Replay(forest).run(batches, [labels]) if isinstance(step, Replayed)]
    return forest, [
        dict(zip(part.classes or ["y"], row, strict=True)) if ready else None
        for part in parts
        for row, ready in zip(part.values.tolist(), part.ready, strict=True)
    ]


def without_zeros(answers):
    """A class that comes later in a batch has probability 0 until then."""
    return [answer and {name: value for name, value in answer.items() if value} for answer in answers]


def payments(count, seed=1):
    stream = list(itertools.islice(payments_and_chargebacks(seed), count))
    events = [each for each in stream if each.topic == "requests"]
    labels = [each.record for each in stream if each.topic == "labels"]
    return [each.record for each in events], labels, np.array([each.fraud for each in events])


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_replay_is_a_loop_that_learns_what_has_settled_and_then_answers(task):
    events, labels = random_streams(1, size=900, numbers=task == "regression")
    forest, answers = replayed(events, labels, task=task)

    twin, driver = Ensemble(forest.settings), Driver(labels, **SMALL, task=task)
    logged, expected, learned = [], [], 0
    for each in events:
        result = driver.take([each])
        logged.append(each | dict.fromkeys(driver.join.peek(next(to_columns([each]))).values.keys() - each))
        logged[-1] |= result.features[-1]
        twin.learn([logged[row] | {"y": result.labels[row]} for row in range(learned, len(result.labels))])
        learned, said = len(result.labels), twin.predict(logged[-1:])
        expected.append(dict(zip(said.classes or ["y"], said.values[0], strict=True)) if said.ready[0] else None)

    assert without_zeros(answers) == [each and pytest.approx(each) for each in without_zeros(expected)]
    assert forest.answers(logged) == twin.answers(logged)


def test_neither_batches_nor_waiting_on_the_disk_change_anything(monkeypatch):
    events, labels = random_streams(2, size=3000)
    events[40], events[900] = "not a record", events[899]
    whole, answers = replayed(events, labels, default_label=False)
    monkeypatch.setattr(pages, "HELD_BYTES", 5000)
    monkeypatch.setattr(pages, "_FILE_BYTES", 10_000)
    cut, others = replayed(events, labels, size=7, default_label=False)
    assert without_zeros(others) == [each and pytest.approx(each) for each in without_zeros(answers)]
    assert cut.to_bytes() == whole.to_bytes()


@pytest.mark.parametrize("seed", range(3))
def test_changing_the_future_changes_no_earlier_answer(seed):
    (events, labels), (others, other_labels) = random_streams(seed, size=2000), random_streams(seed + 10, size=2000)
    now = events[1499]["time"]
    future = [
        each | {"time": mine["time"], "extra": 1} for each, mine in zip(others[1500:], events[1500:], strict=True)
    ]
    changed = [each if each["time"] <= now else each | {"y": not each["y"]} for each in labels]
    changed += [each | {"time": now + 1} for each in other_labels]

    _, answers = replayed(events, labels, default_label=False)
    _, after_change = replayed(events[:1500] + future, changed, default_label=False)
    assert after_change[:1500] == answers[:1500]
    assert after_change[1510:] != answers[1510:]


def test_entities_find_the_fraud_that_raw_fields_do_not_show(tmp_path):
    from sklearn.metrics import average_precision_score

    events, labels, fraud = payments(20_000)
    forest, raw = Forest(**SETTINGS, trees=10), Forest(**SETTINGS | {"entities": ()}, trees=10, ignore=["*er*"])
    result, plain = forest.replay(pd.DataFrame(events), pd.DataFrame(labels)), raw.replay(iter(events), labels)
    scores = [average_precision_score(fraud[12_000:], each.probabilities[12_000:, 1]) for each in (result, plain)]
    assert scores[0] > 0.5 > scores[1]
    settled = sum(result.counts["settled"].values())
    assert result.labels[:settled].tolist() == fraud[:settled].tolist()
    assert set(result.labels[settled:]) == {None}
    assert "terminal.fraud_rate_3d" in forest.importances()

    forest.save(tmp_path / "model")
    request = events[-1] | {"id": "next"}
    (answer,) = Forest.load(tmp_path / "model").explain([request])
    assert [answer] == forest.explain([request])
    assert "customer.amount_vs_usual_24d" in answer["explanation"]["contributions"]


def test_a_second_replay_goes_on_with_the_entities_and_learns_nothing_twice():
    events, labels = random_streams(3, size=2000)
    cut = events[999]["time"]
    forest = Forest(**{"target": "y", "task": "classification", "label_wait": "100s", "time_field": "time"}, **SMALL)
    forest.replay(events[:1000], [each for each in labels if each["time"] <= cut])
    rest = [each for each in labels if each["time"] > cut]

    join, twin = Join.of(forest._ensemble), Driver(labels, **SMALL)
    join.add_labels(next(to_columns(rest)))
    added = join.take(next(to_columns(events[1000:])), lambda: Supply.ENDED).added
    whole = twin.take(events)
    assert added["where.y_rate_2m"].tolist() == [each["where.y_rate_2m"] for each in whole.features[1000:]]

    second = forest.replay(events[1000:], rest)
    assert second.labels.tolist()[: len(whole.labels) - 1000] == whole.labels[1000:]


def test_weights_come_from_the_events():
    events, labels = random_streams(4)
    weighted = [each | {"w": "heavy" if each["id"] == 7 else each["id"] % 2} for each in events]
    forest, _ = replayed(weighted, labels, default_label=False, weight_field="w")
    assert forest.records_learned == len(Driver(labels).take(events).labels) // 2 - 1


def test_rows_with_their_own_labels_cannot_give_entities_a_history():
    with pytest.raises(SettingsError, match="Call replay"):
        Forest(**SETTINGS).learn([{"fraud": True}])
    with pytest.raises(SettingsError, match="label_wait and time_field"):
        Forest(target="y", task="regression").replay([], [])
