import itertools
import subprocess
import time

import numpy as np
import pytest
from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from ops.stack.local import PROMETHEUS_REMEDY
from streamwood.ensemble import Ensemble
from streamwood.records.review_budget import ReviewBudget
from streamwood.records.wire import encode_json
from streamwood.settings import ModelSettings
from streamwood_worker.demo.stream import TARGETS, drifting_records
from streamwood_worker.observability.catalog import CATALOG, PREFIX
from streamwood_worker.observability.histogram import BOUNDS
from streamwood_worker.observability.metrics import Metrics
from streamwood_worker.roles.monitor.watch import Watch
from streamwood_worker.roles.served import Served
from tests.tools import require
from tests.worker.observability.joins import busy_join

SETTINGS = ModelSettings(target="review", task="classification", trees=5)
RECORDS = list(itertools.islice(drifting_records(), 2000))


def scrape(metrics):
    return generate_latest(metrics.registry).decode()


def after_learning(records, settings=SETTINGS):
    metrics, forest = Metrics("m", settings, shards=1), Ensemble(settings)
    shard = metrics.shard(0)
    shard.restored(forest, 0.1, None)
    lesson = forest.learn(records)
    shard.learned(lesson, forest, 0.01)
    return metrics, shard, forest, lesson


def busy_worker(task):
    """The metrics of a worker to which everything has happened."""
    settings = ModelSettings(
        target=TARGETS[task], task=task, trees=5, threshold=0.4 if task == "classification" else None
    )
    records = list(itertools.islice(drifting_records(task), 3000))
    metrics, shard, forest, _ = after_learning(records[:1000], settings)
    shard.read(1001, 0, ["undecodable"])
    shard.lag(5)
    shard.snapshot_written(1000, 12_345, 0.2)
    metrics.intake.registry_waits = list
    metrics.intake.passed("requests", ["deleted"])
    predictor = metrics.predictor()
    predictor.serving(1, time.time())
    predictor.answered(["ok"], 0.001)
    (budgeted := Ensemble(ModelSettings(target="y", task="classification", trees=1, budget=0.1))).learn(
        [{"x": n % 2, "y": n % 2 == 1} for n in range(50)]
    )
    predictor.note(budgeted.answers([{"x": 1}], budget=ReviewBudget()), budgeted)
    metrics.http().replied(200, 0.001)
    watch = Watch(metrics.monitor(settings), Served(forest, None, "version", {0: {0: 1000}}, 1, 0.0))
    values = list(map(encode_json, records[1000:]))
    watch.training(values, [(0, offset) for offset in range(1000, 3000)])
    watch.requests(values)
    return metrics


def test_every_series_can_be_selected_by_its_name():
    registry = busy_worker("classification").registry
    for name in {each.name for family in registry.collect() for each in family.samples}:
        selected = registry.restricted_registry([name]).collect()
        assert {each.name for family in selected for each in family.samples} == {name}


def test_the_catalog_lists_exactly_what_is_exported():
    exported, priced = {}, ModelSettings(target="review", task="classification", miss_cost=9, false_alarm_cost=1)
    for metrics in (*map(busy_worker, TARGETS), busy_join()[0], after_learning(RECORDS, priced)[0]):
        for family in metrics.collect():
            name = family.name + ("_total" if family.type == "counter" else "")
            labels = {label for each in family.samples for label in each.labels}
            labels |= exported[name][1] if name in exported else set()  # only some views have a shard
            exported[name] = (family.type, labels - {"le"})
    assert exported == {PREFIX + own.name: (own.kind, {"model", *own.labels}) for own in CATALOG}


@pytest.mark.parametrize("task", [*TARGETS, "join"])
def test_promtool_finds_no_fault_in_the_metrics(task):
    require("promtool", PROMETHEUS_REMEDY)
    text = scrape(busy_join()[0] if task == "join" else busy_worker(task))
    done = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_accuracy_is_that_of_the_latest_thousand_records():
    metrics, _, _, lesson = after_learning(RECORDS)
    right = lesson.outcomes.predictions.values.argmax(axis=1) == lesson.outcomes.truth
    assert metrics.values("streamwood_accuracy", view="shard", shard="0") == [pytest.approx(right[-1000:].mean())]


def test_a_shards_series_leave_with_it_and_an_old_owner_cannot_take_a_new_ones():
    metrics, old, _, _ = after_learning(RECORDS)
    assert 'shard="0"' in scrape(metrics)
    old.close()
    assert 'shard="0"' not in scrape(metrics)
    metrics.shard(0).lag(7)
    old.close()
    assert metrics.values("streamwood_lag_records") == [7]


@pytest.mark.parametrize("caught_up", [lambda shard: shard.lag(0), lambda shard: shard.published()])
def test_restored_totals_wait_for_the_replay_so_that_they_never_seem_to_fall(caught_up):
    metrics, _, forest, _ = after_learning(RECORDS)
    shard = metrics.shard(0)
    shard.restored(forest, 0.1, snapshot_time=time.time() - 500)
    shard.lag(300)
    assert metrics.values("streamwood_records_learned_total") == []
    assert metrics.values("streamwood_snapshot_age_seconds")[0] >= 500
    caught_up(shard)
    assert metrics.values("streamwood_records_learned_total") == [len(RECORDS)]
    assert metrics.values("streamwood_unsaved_records") == [0]


def test_class_names_stay_text_and_their_series_are_bounded():
    awkward = ['a"} 1\nstreamwood_forged{x="\\', "größe", "x" * 120 + "1", "x" * 120 + "2"]
    names = awkward * 5 + [f"class {number}" for number in range(40)]
    metrics, _, _, _ = after_learning(
        [record | {"review": name} for record, name in zip(RECORDS, names * 10, strict=False)]
    )
    families = {family.name: family for family in text_string_to_metric_families(scrape(metrics))}
    classes = {each.labels["class"] for each in families["streamwood_class_recall"].samples}
    assert "streamwood_forged" not in families
    assert len(classes) == 20
    assert set(awkward[:2]) < classes
    assert sum(len(name) == 100 for name in classes) == 2


def test_latencies_fall_in_the_buckets_that_prometheus_client_would_choose():
    latencies = [*np.random.default_rng(1).lognormal(-4, 3, 500), *BOUNDS[:-1]]
    metrics = Metrics("m", SETTINGS, shards=1)
    metrics.predictor().delivered(latencies)
    twin = Histogram("streamwood_prediction_latency_seconds", "", buckets=BOUNDS, registry=CollectorRegistry())
    for latency in latencies:
        twin.observe(latency)
    for each in twin.collect()[0].samples:
        if not each.name.endswith("_created"):
            assert metrics.values(each.name, **each.labels) == [pytest.approx(each.value)]
