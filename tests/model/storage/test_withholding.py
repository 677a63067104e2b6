"""A model file and a published model predict as the whole model does, and tell of no single record."""

import stat

import numpy as np
import pytest

from streamwood import Forest
from streamwood.ensemble import Ensemble
from streamwood.members.track import MARK
from streamwood.online.refit import base_of
from streamwood.records.features import Feature
from tests.model.streams import KINDS, TASKS, forest, table, untidy_stream
from tests.salaries import EMAILS, assert_holds_no_record, numbers_in, staff

STAFF = staff()


def saved(model, folder, **options):
    model.save(folder / "model", **options)
    return (folder / "model").read_bytes()


def names_in(data, field):
    return set(Ensemble.from_bytes(data).vocabulary.usage[Feature(field, True, field)].names.values())


@pytest.mark.parametrize("given", [{}, {"refit": False}, {"ensemble": "bagging", "trees": 5}, {"label_delay": 300}])
def test_the_training_values_are_not_there(given, tmp_path):
    model = forest("regression", target="bonus", **given)
    model.learn(STAFF)
    assert len(numbers_in(model.to_bytes(), [each["salary"] for each in STAFF])) > 500  # the search does find them
    for data in (saved(model, tmp_path), model.to_bytes(published=True)):
        assert_holds_no_record(data, model, STAFF)
        assert Ensemble.from_bytes(data).answers(STAFF[:50], explain=True) == model.answers(STAFF[:50], explain=True)


def test_the_latest_targets_cannot_be_worked_out_from_the_errors(tmp_path):
    model = forest("regression", target="bonus")
    since = 150  # records, with no fit among them
    model.learn(STAFF[:-since])
    assert model.state.members[0].refit.next_event > len(STAFF)
    model.learn(STAFF[-since:])
    refit = Ensemble.from_bytes(saved(model, tmp_path)).state.members[0].refit
    track = refit.tracks[1].last
    misses = base_of(refit.chain)[0] - track[-since:, 0] - [each["bonus"] for each in STAFF[-since:]]
    assert np.mean(np.abs(misses) < 0.01) < 0.02
    assert len(np.unique(track[:, MARK])) < 10


def test_an_entitys_name_is_in_no_file(tmp_path):
    events = [each | {"time": 1_700_000_000 + 60 * row} for row, each in enumerate(STAFF)]
    labels = [{"id": each["id"], "time": each["time"] + 600, "bonus": each.pop("bonus")} for each in events]
    join = {"label_wait": "1d", "time_field": "time", "entities": ["email", "team"], "categorical": ["team"]}
    model = Forest("bonus", "regression", trees=10, **join)
    model.replay(events, labels)
    data = saved(model, tmp_path)
    assert b"@example" not in data and b"row-" not in data and b"research" not in data
    assert len(numbers_in(data, [each["salary"] for each in STAFF])) < 0.1 * len(STAFF)


@pytest.mark.parametrize(
    ("values", "named"),
    [
        (["sunny", "overcast", "rain"] * 5, True),
        ([f"state {number}" for number in range(50)] * 60, True),
        ([f"person {number}" for number in range(40)] * 2, False),
        (sorted([f"person {number}" for number in range(70)] * 80), False),
        (["Ann", "Bo", "Cy"], False),
        (EMAILS[:3] * 100, False),
    ],
)
def test_only_categories_that_describe_groups_keep_their_names(values, named, tmp_path):
    model = forest(trees=5)
    model.learn(table(kind=values, y=np.arange(len(values)) % 2))
    assert names_in(saved(model, tmp_path), "kind") == (set(values) if named else set())
    assert not names_in(model.to_bytes(published=True), "kind")


def test_a_text_that_is_known_among_numbers_gets_no_warning_without_its_name(tmp_path):
    model, asked = forest(trees=5), [{"size": "ann@example.com"}, {"size": "large"}]
    model.learn([{"size": row if row % 5 else "ann@example.com", "y": row % 2} for row in range(200)])
    assert ["warnings" in answer for answer in model.answers(asked)] == [False, True]
    for data in (saved(model, tmp_path), model.to_bytes(published=True)):
        assert b"ann@" not in data and Ensemble.from_bytes(data).answers(asked) == model.answers(asked)


def test_names_that_were_withheld_stay_so_after_a_few_more_records(tmp_path):
    people = [f"person {number}" for number in range(70)]
    model = forest(trees=5)
    model.learn(table(who=sorted(people * 80), y=np.arange(5_600) % 2))
    model = Ensemble.from_bytes(saved(model, tmp_path))
    model.learn(table(who=people[:3], y=[0, 1, 0]))
    assert b"person" not in saved(model, tmp_path)


@pytest.mark.parametrize(("task", "ensemble"), KINDS)
def test_a_warm_start_goes_on_and_one_with_the_records_goes_on_exactly(task, ensemble, tmp_path):
    records, model = untidy_stream(1_500, task), forest(task, ensemble=ensemble, trees=10)
    model.learn(records[:1_000])
    plain, whole = (Ensemble.from_bytes(saved(model, tmp_path, keep_records=keep)) for keep in (False, True))
    assert plain.fields() == model.fields()
    for each in (model, plain, whole):
        each.learn(records[1_000:])
    assert whole.to_bytes() == model.to_bytes()
    assert Ensemble.from_bytes(plain.to_bytes()).records_learned == model.records_learned


@pytest.mark.parametrize("task", TASKS)
def test_refitted_trees_are_not_replaced_by_ones_from_a_few_records(task, tmp_path):
    a = np.random.default_rng(0).random(6_000)
    records, model = table(a=a, y=a if task == "regression" else a > 0.5), forest(task, trees=5)
    model.learn(records[:3_000])

    def rows_fitted():
        return model.state.members[0].refit.chain.nodes[0, 0]["weight"]

    before = rows_fitted()
    for start in range(3_000, 5_000, 500):  # as a job does that loads, learns and saves
        model = Ensemble.from_bytes(saved(model, tmp_path))
        model.learn(records[start : start + 500])
    assert rows_fitted() == before
    model.learn(records[:2_000])
    assert rows_fitted() != before


def test_only_its_owner_can_read_a_file_with_records(tmp_path):
    model = Forest("bonus", "regression", trees=5)
    model.learn(STAFF[:300])
    saved(model, tmp_path)
    data = saved(model, tmp_path, keep_records=True)  # in the place of one that others could read
    assert stat.S_IMODE((tmp_path / "model").stat().st_mode) == 0o600
    assert len(numbers_in(data, [each["salary"] for each in STAFF[:300]])) > 290
