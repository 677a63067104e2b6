"""A forest under other settings keeps what it has learned, can be stored, and goes on learning."""

import msgspec
import numpy as np
import pytest

from streamwood import Forest
from streamwood.ensemble import Ensemble
from streamwood.errors import SettingsError
from streamwood.online.changing import changed
from tests.model.streams import KINDS, forest, table, threshold_stream, untidy_stream

RECORDS, UNSEEN = threshold_stream(4_000), threshold_stream(1_000, seed=1)


def under(model, shards=1, **changes):
    """As the trainers would restore it."""
    settings = msgspec.structs.replace(model.settings, **changes)
    parts = Ensemble.of(changed(model.state, settings, shards)).split(shards)
    return [Ensemble.from_bytes(part.to_bytes()) for part in parts]


def accuracy(model, records=UNSEEN):
    return np.mean(
        [answer["prediction"] == record["y"] for answer, record in zip(model.answers(records), records, strict=True)]
    )


@pytest.mark.parametrize(("task", "ensemble"), KINDS)
@pytest.mark.parametrize(
    "changes",
    [{"trees": 20, "model_memory_mb": 8}, {"trees": 5}, {"model_memory_mb": 0.4}, {"ignore": ("a",)}],
    ids=str,
)
def test_any_forest_stays_whole_and_within_its_limit(task, ensemble, changes):
    records = untidy_stream(1_500, task)
    model = forest(task, ensemble=ensemble, trees=10, model_memory_mb=2, label_delay=100)
    model.learn(records[:1_000])
    before = model.to_bytes()
    (new,) = under(model, **changes)
    assert (new.records_learned, len(new.trees), model.to_bytes()) == (
        model.records_learned,
        new.settings.trees,
        before,
    )
    assert new.size_bytes <= new.limit_bytes
    new.learn(records[1_000:])
    (back,) = under(new, trees=10, model_memory_mb=2, ignore=())
    back.learn(records)
    for own in (new, back):
        assert own.size_bytes <= own.limit_bytes
        assert Ensemble.from_bytes(own.to_bytes(published=True)).answers(records[:5]) == own.answers(records[:5])


@pytest.mark.parametrize(("trees", "wanted"), [(30, 60), (30, 10), (12, 60)])
def test_other_trees_answer_as_well_at_once_and_grow_apart(trees, wanted):
    model = forest(trees=trees)
    model.learn(RECORDS[:3_000])
    parts = under(model, shards=2, trees=wanted, model_memory_mb=128)
    assert accuracy(Ensemble.merge(parts)) >= accuracy(model) - 0.005 > 0.98
    for part in parts:
        part.learn(threshold_stream(2_000, seed=2, noise=0.1))
    members = Ensemble.merge(parts).state.members
    assert len({member.chain.values.tobytes() for member in members}) == len(members) == wanted // 5


def test_a_model_recovers_from_a_leak_within_a_thousand_records():
    model, honest, records = forest(), forest(), threshold_stream(4_000, noise=0.1)
    leaky = [record | {"refunded": record["y"]} for record in records]
    model.learn(leaky[:3_000])
    honest.learn(records)
    (new,) = under(model, ignore=("refunded",))
    not_yet = [record | {"refunded": False} for record in UNSEEN]
    assert accuracy(model, not_yet) < 0.8 < 0.95 < accuracy(new, not_yet)
    new.learn(leaky[3_000:])
    assert (accuracy(new) > accuracy(honest) - 0.01, "refunded" in new.importances()) == (True, False)


def test_new_class_weights_soon_show_in_the_answers():
    random = np.random.default_rng(0)
    records, model = table(a=random.random(6_000), y=random.random(6_000) < 0.1), forest()
    model.learn(records[:3_000])
    (new,) = under(model, class_weight={"true": 9.0})
    new.learn(records[3_000:])
    assert np.mean([own["probabilities"]["true"] for own in new.answers(records[:200])]) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("options", [{}, {"min_samples_leaf": 5}])
def test_a_fitted_forest_can_be_changed(options):
    fitted = Forest("y", "classification", trees=10)
    fitted.fit(RECORDS[:1_000], **options)
    (new,) = under(fitted._ensemble, trees=20, ignore=("b",))
    new.learn(RECORDS[1_000:1_500])
    assert accuracy(new) > 0.97


@pytest.mark.parametrize(
    ("changes", "told"),
    [({"trees": 12}, "multiple of 5"), ({"ignore": ("*",)}, "no field"), ({"model_memory_mb": 0.2}, "no room for")],
)
def test_what_cannot_be_done_is_refused(changes, told):
    model = forest(trees=10)
    model.learn([record | {f"field {number}": 1 for number in range(500)} for record in RECORDS[:50]])
    with pytest.raises(SettingsError, match=told):
        under(model, **changes)
