"""Model files and pickles of every format open, answer as they did, and go on learning as they would have."""

import json
import pickle

import pytest
from sklearn.base import clone

from streamwood import Forest
from streamwood.ensemble import Ensemble
from streamwood.records.values import CODE_RANGE
from streamwood.storage.envelope import FORMAT
from tests.formats import write
from tests.formats.fixtures import FORMATS, assert_same, expected, stored

MODELS = {
    **{name: (task, classes) for name, (task, classes, _) in write.STREAMED.items()},
    "classification-exact": ("classification", 3),
    "regression-exact": ("regression", None),
    "classification-refitted": ("classification", 3),
    "regression-refitted": ("regression", None),
    "export": ("classification", 3),
}

every_format = pytest.mark.parametrize("version", FORMATS)
every_file = pytest.mark.parametrize(
    ("version", "name"),
    [(version, name) for version in FORMATS for name in MODELS if version > 1 or "refit" not in name],
)


@every_file
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_model_file(version, name, saved_again, tmp_path):
    path = tmp_path / "model"
    path.write_bytes(stored(version, f"{name}.model"))
    if saved_again:
        Forest.load(path).save(path, keep_records=True)
    found, wanted = write.answers_before_and_after(Forest.load(path), *MODELS[name]), expected(version, f"{name}.model")
    if version == 2 and "refitted" in name:  # its release refitted in another way, so these are today's answers
        wanted["after"] = json.loads(stored(version, "refitted-today.json"))[name]
    assert_same(found, wanted)


@every_file
def test_a_model_that_is_saved_again_without_its_records_answers_as_it_did(version, name, tmp_path):
    (path := tmp_path / "model").write_bytes(stored(version, f"{name}.model"))
    Forest.load(path).save(path)
    found = write.answers_before_and_after(Forest.load(path), *MODELS[name])
    assert_same(found["before"], expected(version, f"{name}.model")["before"])


@pytest.mark.parametrize("version", FORMATS[2:])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_model_file_without_records(version, task, tmp_path):
    (path := tmp_path / "model").write_bytes(stored(version, name := f"{task}-without-records.model"))
    assert_same(write.answers_before_and_after(Forest.load(path), task), expected(version, name))


@every_format
@pytest.mark.parametrize(
    ("name", "answers_of"),
    [
        ("forest", write.refitted_answers),
        ("stream-estimator", write.stream_estimator_answers),
        ("exact-estimator", write.exact_estimator_answers),
    ],
)
def test_a_pickle(version, name, answers_of):
    assert_same(answers_of(pickle.loads(stored(version, f"{name}.pickle"))), expected(version, f"{name}.pickle"))


@every_format
@pytest.mark.parametrize("name", ["stream-estimator", "exact-estimator"])
def test_a_pickled_estimator_has_every_parameter(version, name):
    estimator = pickle.loads(stored(version, f"{name}.pickle"))
    assert clone(estimator).get_params() == estimator.get_params()


@pytest.mark.parametrize("name", [name for name in MODELS if name != "export"])
def test_the_current_formats_fixtures_are_up_to_date(name):
    data = stored(FORMAT, f"{name}.model")
    assert Ensemble.from_bytes(data).to_bytes() == data


@every_format
@pytest.mark.parametrize("name", ["classification", "regression"])
def test_the_fixtures_are_mature_enough_to_catch_a_break(version, name):
    model = Ensemble.from_bytes(stored(version, f"{name}.model"))
    room, members = model.state.member_configs()[0].room, model.state.members
    assert model.replacements
    assert any(member.state.spare for member in members)
    assert any(tree.nodes["threshold"][0] == CODE_RANGE / 2 for tree in model.trees)  # a lookup tree
    assert max(len(tree.nodes) for tree in model.trees) > 0.75 * room.nodes  # pruning leaves 80% of the room
    assert max(member.state.main.growth.slots_used.max() for member in members) == room.slots


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_the_refitted_fixtures_hold_every_part(task):
    first, second = Ensemble.from_bytes(stored(FORMAT, f"{task}-refitted.model")).state.members
    assert first.refit.sample.size and first.refit.chain and first.refit.tracks and second.earlier
