"""The format can grow, and an old model keeps what it was trained with."""

import pickle
from dataclasses import asdict, dataclass, replace

import msgspec
import numpy as np
import pytest

from streamwood import Forest, ModelFileError, StreamwoodError
from streamwood.ensemble import Ensemble
from streamwood.online.learner import Timeline
from streamwood.records import rules
from streamwood.settings import ModelSettings
from streamwood.storage import envelope, reading
from streamwood.storage.envelope import FORMAT, format_of, seal, unseal
from streamwood.storage.formats import FORMATS
from streamwood_worker.snapshots.manifest import Manifest
from tests.formats import fixtures
from tests.formats.fixtures import assert_same, expected, generations, stored
from tests.formats.streams import requests
from tests.formats.write import answers_before_and_after
from tests.model.streams import forest

every_format = pytest.mark.parametrize("version", fixtures.FORMATS)


def test_the_current_format_describes_what_is_stored_today():
    """If this fails, stored state has changed: see "Changing the format" in docs/model-format.md."""
    current = FORMATS[FORMAT]
    in_use = {name.lower(): value for name, value in vars(reading).items() if isinstance(value, np.dtype)}
    assert current.dtypes == in_use
    assert {"target", "task", *current.settings} == set(ModelSettings.__struct_fields__)
    assert current.timeline.keys() == asdict(Timeline()).keys()


@pytest.fixture
def add_format(monkeypatch):
    def add(**changes):
        newer = replace(FORMATS[FORMAT], **{"convert": lambda body: None, **changes})
        monkeypatch.setitem(FORMATS, FORMAT + 1, newer)
        monkeypatch.setattr(envelope, "FORMAT", FORMAT + 1)

    return add


def arrays_of(model, dtype):
    """Every array of that dtype, the replacements' too."""
    for member in model.state.members:
        watch = member.state.watch
        yield from {"window": [watch.overall, watch.by_class], "tolerance": [watch.tolerance]}.get(dtype, [])
        for chain, growth in ((grower.chain, grower.growth) for grower in member.state.growers):
            yield from {
                "node": [tree[:size] for tree, size in zip(chain.nodes, chain.sizes, strict=True)],
                "calibration": [chain.calibration],
                "slot": [tree[:used] for tree, used in zip(growth.slots, growth.slots_used, strict=True)],
                "candidate": [tree[:used] for tree, used in zip(growth.candidates, growth.slots_used, strict=True)],
                "pace": [growth.pace],
            }.get(dtype, [])


@every_format
@pytest.mark.parametrize("dtype", FORMATS[FORMAT].dtypes)
def test_a_field_is_added_to_a_stored_array(version, dtype, add_format, monkeypatch):
    data, dtypes = stored(version, "regression.model"), FORMATS[FORMAT].dtypes
    before = list(arrays_of(Ensemble.from_bytes(data), dtype))

    wider = np.dtype([("age", "<f8"), *dtypes[dtype].descr])  # first, so that every other field moves
    add_format(dtypes=dtypes | {dtype: wider}, new_fields={(dtype, "age"): 0.25})
    monkeypatch.setattr(reading, dtype.upper(), wider)
    migrated = Ensemble.from_bytes(data)
    saved = migrated.to_bytes()

    assert format_of(saved) == FORMAT + 1
    for model in (migrated, Ensemble.from_bytes(saved)):
        for old, new in zip(before, arrays_of(model, dtype), strict=True):
            assert (new["age"] == 0.25).all()
            assert all(np.array_equal(old[name], new[name]) for name in old.dtype.names)
    assert sum(map(len, before))


@every_format
def test_a_model_with_added_state_answers_and_learns_as_before(version, add_format, monkeypatch, tmp_path):
    @dataclass
    class Longer(Timeline):
        refits: int = 0

    add_format(
        timeline=FORMATS[FORMAT].timeline | {"refits": -1}, convert=lambda body: body["extra"].update(sample=b"")
    )
    monkeypatch.setattr(reading, "Timeline", Longer)
    path = tmp_path / "model"
    path.write_bytes(stored(version, "regression.model"))
    Forest.load(path).save(path, keep_records=True)

    state = Ensemble.load(path).state
    assert ({member.timeline.refits for member in state.members}, state.extra) == ({-1}, {"sample": b""})
    assert_same(answers_before_and_after(Forest.load(path), "regression"), expected(version, "regression.model"))


def without(name, data, kind="model"):
    """As if it were stored before that setting existed."""
    _, body = unseal(kind, data)
    del body.get("setup", body)["settings"][name]
    return seal(kind, body)


def test_an_old_model_does_not_take_a_new_settings_default(add_format, monkeypatch):
    earlier = {name: value for name, value in FORMATS[FORMAT].settings.items() if name != "grace_period"}
    monkeypatch.setitem(FORMATS, FORMAT, replace(FORMATS[FORMAT], settings=earlier))
    model = without("grace_period", stored(FORMAT, "regression.model"))
    manifest = without("grace_period", generations(FORMAT, "models")[0][-1][1], "manifest")
    pickled = pickle.loads(stored(FORMAT, "forest.pickle")).__getstate__()
    del pickled["settings"]["grace_period"]

    add_format(settings=earlier | {"grace_period": 77})
    unpickled = Forest.__new__(Forest)
    unpickled.__setstate__(pickled)

    assert Ensemble.from_bytes(model).settings.grace_period == 77
    assert Manifest.from_bytes(manifest).setup.settings.grace_period == 77
    assert unpickled.__getstate__()["settings"]["grace_period"] == 77
    assert forest("regression").settings.grace_period != 77


@pytest.fixture
def later_rules(monkeypatch):
    """A version under which no text is a date."""
    newest = rules.newest_rules()
    monkeypatch.setitem(rules.VERSIONS, newest + 1, replace(rules.VERSIONS[newest], calendar_parts=lambda value: None))


def kinds_of(model):
    model.learn([{"seen": "2026-01-31", "y": 1}])
    return [report.kind for report in model.fields() if report.name == "seen"]


@every_format
@pytest.mark.usefixtures("later_rules")
def test_an_old_model_keeps_its_record_rules_through_saving_splitting_and_merging(version):
    old = Ensemble.from_bytes(stored(version, "regression.model"))
    old = Ensemble.from_bytes(Ensemble.merge(old.split(2)).to_bytes())
    assert_same(old.answers(requests("regression"), explain=True), expected(version, "regression.model")["before"])
    assert (kinds_of(old), kinds_of(forest("regression"))) == (["date"], ["categorical"])


def test_rules_that_this_release_lacks_are_refused_and_two_versions_never_merge(later_rules, monkeypatch):
    settings = forest("regression", trees=10).settings
    old, new = Ensemble(settings, 0, 2, record_rules=1), Ensemble(settings, 1, 2)
    with pytest.raises(StreamwoodError, match="different rules"):
        Ensemble.merge([old, new])
    monkeypatch.undo()
    with pytest.raises(ModelFileError, match="rules of a later release"):
        Ensemble.from_bytes(new.to_bytes())


def test_another_setup_is_the_same_model():
    manifest = Manifest.from_bytes(generations(FORMAT, "models")[0][-1][1])
    identity, setup = manifest.model_version
    changed = msgspec.structs.replace(setup, shards=1, settings=msgspec.structs.replace(setup.settings, trees=60))
    model_version = manifest.model_version.new(identity.lineage, identity.topic_ids, identity.record_rules, changed)
    assert (model_version.identity == identity, model_version == manifest.model_version) == (True, False)
