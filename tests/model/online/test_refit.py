"""The sample of past records, and the trees that are fitted to it."""

import numpy as np
import pytest

from streamwood import Forest, ModelFileError
from streamwood.boosted.boosting import Labelled
from streamwood.ensemble import Ensemble
from streamwood.online.sample import Sample
from streamwood.records.columnar import ColumnarRecords
from streamwood.storage.envelope import seal, unseal
from tests.model.streams import TASKS, forest, table, untidy_stream

each_task = pytest.mark.parametrize("task", TASKS)


def smooth(rows, task="regression", seed=0):
    random = np.random.default_rng(seed)
    x = random.random((6, rows))
    y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4] + random.normal(size=rows)
    return dict(zip("abcdef", x, strict=True), y=y if task == "regression" else y > 14)


def part(columns, start, stop):
    return ColumnarRecords({name: column[start:stop] for name, column in columns.items()})


def refit_of(model):
    return model.state.members[0].refit


def test_refitting_lowers_the_error_on_a_steady_stream():
    def rmse(**given):
        outcomes = forest("regression", **given).learn(ColumnarRecords(smooth(6_000))).outcomes
        return np.std((outcomes.predictions.values[:, 0] - outcomes.truth)[3_000:])

    assert rmse() < 0.95 * rmse(refit=False)


@each_task
def test_a_large_fit_is_spread_over_records_and_survives_saving_half_way(task):
    columns, model = smooth(12_000, task), forest(task, trees=5, label_delay=300)
    done = 0
    while not refit_of(model).schedule.end:
        model.learn(part(columns, done, done := done + 40))
    model.learn(part(columns, done, done := done + 20))
    before, restored = refit_of(model).chain, Ensemble.from_bytes(model.to_bytes())
    assert 0 < refit_of(model).boosting.grown < refit_of(model).boosting.wanted

    whole = forest(task, trees=5, label_delay=300)
    whole.learn(ColumnarRecords(columns))
    for each in (model, restored):
        each.learn(part(columns, done, None))
    assert refit_of(model).chain.nodes is not before.nodes
    assert model.to_bytes() == restored.to_bytes() == whole.to_bytes()


@each_task
def test_records_are_in_the_snapshot_only_and_one_setting_keeps_them_out(task):
    columns = smooth(1_000, task)
    values = [value.tobytes() for value in columns["a"][1:]]

    def share_in(data):
        body = str(unseal("model", data)[1]).encode()  # whatever the envelope does to bytes is undone
        return np.mean([repr(value)[2:-1].encode() in body for value in values[::10]])

    kept, unkept = forest(task, trees=1), forest(task, trees=1, refit=False)
    kept.learn(ColumnarRecords(columns)), unkept.learn(ColumnarRecords(columns))
    published = Ensemble.from_bytes(kept.to_bytes(published=True))
    assert refit_of(published).sample.size == 0 and refit_of(unkept) is None
    # A Hoeffding tree takes a few values as its cut points.
    assert share_in(kept.to_bytes()) > 0.8 and share_in(kept.to_bytes(published=True)) < 0.2


@each_task
@pytest.mark.parametrize("label_delay", [0, 500])
def test_every_shard_stays_within_its_limit(task, label_delay):
    records = untidy_stream(5_000, task)
    shards = forest(task, trees=10, model_memory_mb=1, label_delay=label_delay).split(2)
    for start in range(0, len(records), 250):
        for shard in shards:
            shard.learn(records[start : start + 250])
            assert shard.size_bytes <= shard.limit_bytes
    assert sum(shard.limit_bytes for shard in shards) <= 2**20
    assert 0 < refit_of(shards[0]).sample.size < 2_500 and refit_of(shards[1]) is None


@each_task
@pytest.mark.parametrize("label_delay", [0, 100])
def test_explanations_add_up_and_importances_leave_out_noise(task, label_delay):
    model = forest(task, label_delay=label_delay)
    model.learn(ColumnarRecords(smooth(3_000, task)))
    for answer in model.answers([*table(**smooth(30, task, seed=1)), {"a": 0.3}, {}], explain=True):
        total = answer["explanation"]["baseline"] + sum(answer["explanation"]["contributions"].values())
        assert total == pytest.approx(max(answer["probabilities"].values()) if model.classes else answer["prediction"])
    shares = model.importances()
    assert sum(shares.values()) == pytest.approx(1) and min(shares, key=shares.get) == "f"


def test_thinning_keeps_a_rare_class_whole_and_at_its_true_share():
    random, sample = np.random.default_rng(0), Sample.empty()
    sample.widen(np.zeros(1))
    for turn in range(12):
        given = Labelled(np.zeros((2_000, 1)), (random.random(2_000) < 0.01) * 1.0, np.ones(2_000))
        sample.add(given, np.zeros((2_000, 0), np.uint32), room=8_000)
        sample.thin(6_000, classifies=True, key=turn)
    given = sample.oldest(sample.size, classifies=True)
    assert given.targets.sum() > 200
    assert np.average(given.targets, weights=given.weights) == pytest.approx(0.01, rel=0.25)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda refit: refit["schedule"].update(start=3), "next fit"),
        (lambda refit: refit["schedule"].update(rows=10**6), "next fit"),
        (lambda refit: refit.update(tracks=None), "tracks disagree"),
        (lambda refit: refit.update(sample=(1, 0, np.array([7.0, 1, 1]).tobytes())), "record in its sample"),
        (lambda refit: refit.update(sample=(0, 99, b"")), "feature that is not there"),
        (lambda refit: refit.update(sample=(5, 6, b"")), "wrong size"),
    ],
)
def test_a_damaged_sample_or_schedule_is_refused(change, message):
    model = forest(trees=5)
    model.learn(ColumnarRecords(smooth(300, "classification")))
    _, body = unseal("model", model.to_bytes())
    change(body["members"][0]["refit"])
    with pytest.raises(ModelFileError, match=message):
        Ensemble.from_bytes(seal("model", body))


@each_task
def test_a_fit_is_boosted_scores_itself_fairly_and_learns_on(task):
    def loss(model, columns):
        answers = model.predict(table(**columns))
        return np.std(answers - columns["y"]) if task == "regression" else np.mean(answers != columns["y"])

    columns, new = smooth(5_000, task), smooth(4_000, task, seed=1)
    records = sorted(table(**columns), key=lambda record: record["y"])  # the order of a file must not matter
    boosted, bagged = Forest("y", task), Forest("y", task, ensemble="bagging")
    report, bagged_report = boosted.fit(records), bagged.fit(records)
    fitted = loss(boosted, new)
    assert (report.validation, bagged_report.validation) == ("held_out", "out_of_bag")
    assert fitted < 0.9 * loss(bagged, new)
    assert (report.rmse or 1 - report.accuracy) == pytest.approx(fitted, rel=0.3)

    boosted.learn(table(**smooth(2_000, task, seed=2)))
    assert loss(boosted, new) < 1.05 * fitted


def streamed_sample(targets, room, span):
    """Its one feature is each row's place in the stream."""
    sample, step = Sample.empty(), room // 8
    sample.widen(np.zeros(1))
    for start in range(0, len(targets), step):
        sample.thin(room - step, False, start, min(start, span))
        places = np.arange(start, start + step)
        sample.add(
            Labelled(places[:, np.newaxis] * 1.0, targets[places], np.ones(step)), np.zeros((step, 0), np.uint32), room
        )
    sample.thin(room - step, False, 1, span)
    return sample.oldest(sample.size, False)


def test_a_small_sample_covers_its_span_evenly():
    places = streamed_sample(np.zeros(16_000), 2_000, 16_000).matrix[:, 0]
    assert np.histogram(places, 4, (0, 16_000))[0] / len(places) == pytest.approx([0.25] * 4, abs=0.06)


def test_the_tail_of_a_skewed_target_is_kept_and_weighted_down():
    targets = np.random.default_rng(0).lognormal(size=16_000)
    kept, far = streamed_sample(targets, 2_000, 16_000), np.quantile(targets, 0.98)
    assert np.mean(kept.targets > far) > 0.07
    assert np.average(kept.targets > far, weights=kept.weights) == pytest.approx(0.02, abs=0.004)
    assert np.average(kept.targets, weights=kept.weights) == pytest.approx(targets.mean(), rel=0.05)
