"""A forest with a join: what it answers, what it learns, and what it cannot know."""

import itertools
import random
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from streamwood import Forest, SettingsError
from streamwood.ensemble import Ensemble
from streamwood.events import spool
from streamwood.events.replay import Replay, Replayed, Taught
from streamwood.records.decoder import to_columns
from streamwood_worker.demo.payments import SETTINGS, payments_and_chargebacks
from tests.model.events.joins import START, Driver, joined, random_streams, settings_with
from tests.model.events.test_entities import twin_features

pytestmark = pytest.mark.filterwarnings("ignore:.*(labels|events) ")  # these streams have every odd case
DAY = 86_400
SMALL = {"trees": 10, "model_memory_mb": 2, "entities": ["who", "where"]}
USUAL = {"target": "y", "task": "classification", "label_wait": "100s", "time_field": "time"}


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


@pytest.mark.parametrize("given", [{}, {"task": "regression"}, {"default_label": False, "let_through": 1}])
@pytest.mark.many_cases
def test_a_replay_is_a_loop_that_learns_what_is_known_and_then_predicts(given):
    events, labels = random_streams(1, size=900, numbers="task" in given)
    given = given | {"label_delay": 40}  # the loop tells of none
    forest, answers = replayed(events, labels, **given)

    twin, driver = Ensemble(forest.settings), Driver(labels, **SMALL, **given)
    logged, expected = [], []

    def learn(result):
        twin.learn([logged[row] | {"y": y} for row, y in list(result.learned.items())[twin.records_learned :]])

    for each in events:
        result = driver.take([each])
        logged.append(each | dict.fromkeys(driver.join.peek(next(to_columns([each]))).values.keys() - each))
        logged[-1] |= result.features[-1]
        learn(result)
        said = twin.predict(logged[-1:])
        expected.append(dict(zip(said.classes or ["y"], said.values[0], strict=True)) if said.ready[0] else None)
    learn(driver.catch_up(ended=True))

    assert without_zeros(answers) == [each and pytest.approx(each) for each in without_zeros(expected)]
    assert forest.answers(logged) == twin.answers(logged)


@pytest.mark.parametrize("default", [None, False])
def test_neither_batches_nor_waiting_on_the_disk_change_anything(default, monkeypatch):
    events, labels = random_streams(2, size=3000)
    events[40], events[900] = "not a record", events[899]
    whole, answers = replayed(events, labels, default_label=default)
    monkeypatch.setattr(spool, "HELD_BYTES", 5000)
    monkeypatch.setattr(spool, "_FILE_BYTES", 10_000)
    cut, others = replayed(events, labels, size=7, default_label=default)
    assert without_zeros(others) == [each and pytest.approx(each) for each in without_zeros(answers)]
    assert cut.to_bytes() == whole.to_bytes()


def untidy(seed, dates_alone):
    """Twelve days with many equal times, a few misdated records, and both files in no order."""
    draw, (events, labels) = random.Random(seed), random_streams(seed, size=1200)
    events, labels = ([e | {"time": START + 300 * (e["time"] - START)} for e in own] for own in (events, labels))
    for records in (events, labels):
        for each in draw.sample(records, 6):
            each["time"] += draw.choice((-400, -2, 2, 10, 4000)) * DAY
        draw.shuffle(records)
    for each in (events if "events" in dates_alone else []) + (labels if "labels" in dates_alone else []):
        each["time"] -= each["time"] % DAY
        each["date"] = True
    return events, labels


def as_written(records):
    def written(each):
        moment = datetime.fromtimestamp(each["time"], UTC)
        return moment.date().isoformat() if "date" in each else moment.isoformat()

    return [{name: v for name, v in each.items() if name != "date"} | {"time": written(each)} for each in records]


def known_at(label):
    return label["time"] + (DAY - 0.001) * ("date" in label)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("default", [None, False])
@pytest.mark.parametrize("dates_alone", [(), ("labels",), ("events", "labels")])
@pytest.mark.many_cases
def test_no_record_at_or_after_a_time_changes_a_prediction_up_to_it(seed, default, dates_alone):
    draw, (events, labels) = random.Random(seed), untidy(seed, dates_alone)
    settings = USUAL | SMALL | {"label_wait": "8h", "default_label": default, "trees": 5}

    def predictions(events, labels):
        result = Forest(**settings).replay(as_written(events), as_written(labels))
        return {each["id"]: row.max(initial=0) for each, row in zip(events, result.probabilities, strict=True)}

    whole, asked = predictions(events, labels), sorted(events, key=lambda each: each["time"])[draw.randrange(600, 1000)]
    now = asked["time"]
    past = [each for each in events if each["time"] < now or each is asked]
    known = [each for each in labels if known_at(each) < now]
    changed = [each if each in past else each | {"who": 1, "amount": 10**6, "extra": 1} for each in events]
    flipped = [each if each in known else each | {"y": not each["y"]} for each in labels]
    flipped += [{"id": each["id"], "time": now, "y": True} for each in events]

    expected = pytest.approx([whole[each["id"]] for each in past], nan_ok=True, abs=0)
    for found in (predictions(past, known), others := predictions(changed, flipped)):
        assert [found[each["id"]] for each in past] == expected
    assert not np.isnan(whole[asked["id"]]) and others != whole


@pytest.mark.parametrize("dates_alone", [(), ("labels",), ("events", "labels")])
def test_the_features_that_are_learned_from_untidy_files_are_the_twins(dates_alone):
    events, labels = untidy(3, dates_alone)
    times, lives = {e["id"]: e["time"] for e in events}, {"1h": 3600, "5h": 18_000, "1d": DAY, "8d": 8 * DAY}
    once = {
        e["id"]: e | {"y": e["id"] % 5}
        for e in labels
        if times[e["id"]] <= known_at(e) and e["time"] <= times[e["id"]] + DAY
    }
    labels = list(once.values())
    forest = Ensemble(settings_with(task="regression", label_wait="1d", **SMALL))
    steps = [s for s in Replay(forest).run([as_written(events)], [as_written(labels)]) if isinstance(s, Taught)]

    in_order, checked = sorted(events, key=lambda each: each["time"]), 0
    known = sorted((each | {"time": known_at(each)} for each in labels), key=lambda each: each["time"])
    for step in steps:
        names = [feature.name for feature in step.batch.features]
        for row, served in list(zip(step.source_rows, step.batch.matrix, strict=True))[::10]:
            expected = twin_features(in_order, known, in_order.index(events[row]), "where", lives)
            assert {name: served[names.index(name)] for name in expected} == pytest.approx(expected, abs=2e-4, rel=1e-6)
            checked += 1
    assert checked > 50


@pytest.mark.parametrize("default", [None, False])
def test_files_give_the_same_in_any_order(default):
    events, labels = random_streams(5, size=1500)
    events, labels = ([e | {"time": e["time"] + n / 10_000} for n, e in enumerate(own)] for own in (events, labels))
    labels = [
        each | {"time": None} if n % 50 == 0 else each for n, each in enumerate({e["id"]: e for e in labels}.values())
    ]
    events = [each | {"time": START + n} for n, each in enumerate(events)]
    labels = [e | {"time": e["time"] and START + e["id"] + 0.5 + e["id"] % 90 + e["id"] // 90 / 500} for e in labels]
    order, settings = np.random.default_rng(1).permutation(1500), USUAL | SMALL | {"default_label": default}
    sorted_, shuffled = (
        Forest(**settings).replay(events, labels),
        Forest(**settings).replay(pd.DataFrame(events).iloc[order], labels[::-1]),
    )
    assert np.array_equal(shuffled.probabilities, sorted_.probabilities[order], equal_nan=True)
    assert shuffled.labels.tolist() == sorted_.labels[order].tolist() and shuffled.counts == sorted_.counts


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


@pytest.mark.parametrize("default", [None, False])
@pytest.mark.parametrize("kept", ["in memory", "in the file", None])
def test_a_warm_start_learns_the_events_that_were_waiting_if_it_has_their_records(default, kept, tmp_path):
    events, labels = random_streams(3, size=2000)
    events = [each | {"note": f"secret{each['id']}", "day": pd.Timestamp("2026-01-31")} for each in events]
    settings, cut = USUAL | SMALL | {"default_label": default, "ignore": ["note"]}, events[999]["time"]
    whole, forest = Forest(**settings), Forest(**settings)
    whole.replay(events, labels)
    first = forest.replay(events[:1000], [each for each in labels if each["time"] <= cut])
    if kept != "in memory":
        forest.save(path := tmp_path / "model", keep_records=bool(kept))
        assert (b"secret999" in path.read_bytes(), b"secret900" in path.read_bytes()) == (bool(kept), False)
        assert not kept or path.stat().st_mode & 0o077 == 0
        forest = Forest.load(path)
        forest.save(path)
        assert b"secret" not in path.read_bytes()
    second = forest.replay(events[1000:], [each for each in labels if each["time"] > cut])

    lost = whole._ensemble.records_learned - forest._ensemble.records_learned
    assert second.counts["lost"] == lost and (lost == 0 if kept else 0 < lost <= first.counts["waiting"])
    if kept:
        assert forest.explain(events[-50:]) == whole.explain(events[-50:])


def test_a_record_that_holds_its_logged_features_is_predicted_by_them():
    events, labels = random_streams(6, size=1500)
    forest = Forest(**USUAL | SMALL)
    forest.replay(events, labels)
    logged = [each | own for each, own in zip(events, joined(events, labels, **SMALL).features, strict=True)][500:600]
    expected = forest._ensemble.predict(logged)
    assert np.array_equal(
        forest.predict_proba(logged + events[:5])[:100, 1], expected.values[:, expected.classes.index("true")]
    )
    assert not np.array_equal(forest.predict_proba(logged), forest.predict_proba(events[500:600]))


def test_predicted_positives_that_are_let_through_say_so_and_weigh_more():
    events, labels, _ = payments(16_000)
    forest = Forest(**SETTINGS, trees=5, threshold=0.2, let_through=0.25)
    replay = Replay(forest._ensemble).run([events], [labels])
    weights = np.concatenate([step.batch.labels.weights for step in replay if isinstance(step, Taught)])
    assert set(weights.tolist()) == {1, 4} and "__weight" not in forest.importances()
    answers = forest.explain([events[-1] | {"id": n, "amount": (20, 5000)[n % 2]} for n in range(800)])
    assert not any("let_through" in each for each in answers if not each["prediction"])
    assert np.mean([each.get("let_through", False) for each in answers if each["prediction"]]) == pytest.approx(
        0.25, abs=0.07
    )


def test_late_labels_are_named_though_they_are_dated_after_the_last_event_and_only_once():
    events = [{"id": n, "time": START + n} for n in range(1000)]
    labels = [{"id": n, "time": START + n + (5000 if n % 50 == 0 else 20), "y": True} for n in range(0, 1000, 5)]
    forest = Forest(**USUAL, default_label=False, trees=2)
    with pytest.warns(UserWarning, match="20 of 19. labels came after label_wait .* A label_wait of 2h would"):
        assert forest.replay(events, labels).counts["labels"]["late"] == 20
    later = [{"id": n, "time": START + n} for n in range(1000, 7000)]
    assert forest.replay(later, []).counts["labels"]["late"] == 0


def test_weights_come_from_the_events():
    events, labels = random_streams(4)
    weighted = [each | {"w": "heavy" if each["id"] == 7 else each["id"] % 2} for each in events]
    forest, _ = replayed(weighted, labels, default_label=False, weight_field="w")
    assert forest.records_learned == len(joined(events, labels, default_label=False).learned) // 2 - 1


def test_rows_with_their_own_labels_cannot_give_entities_a_history():
    with pytest.raises(SettingsError, match="Call replay"):
        Forest(**SETTINGS).learn([{"fraud": True}])
    with pytest.raises(SettingsError, match="label_wait and time_field"):
        Forest(target="y", task="regression").replay([], [])
