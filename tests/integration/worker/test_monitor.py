"""The monitor role on a real broker."""

import json
import random
from contextlib import ExitStack

from ops.rig.process import wait_for
from streamwood_worker.operations.compare import _fields_in_requests
from streamwood_worker.operations.reading import Opening
from streamwood_worker.roles.monitor.watch import Watch
from tests.integration.worker.support import RECORDS


def counted(worker, **labels):
    return sum(worker.metrics.values("streamwood_monitor_records_total", **labels))


def on_duty(*workers):
    return [worker for worker in workers if worker.metrics.values("streamwood_monitor_records_total")]


def test_on_random_labels_served_accuracy_stays_at_chance(deploy):
    draw = random.Random(1)
    records = [{name: draw.random() for name in "abcdef"} | {"review": draw.random() < 0.5} for _ in range(8000)]
    # These trees split on anything, so they know by heart what they have learned, and any leak would show.
    greedy = {"grace_period": 2, "tie_threshold": 1.0, "split_confidence": 0.99, "refit": False}
    model = deploy(shards=2, model_memory_mb=16, **greedy)
    with model.embedded("train"):
        model.send("train", records[:3000])
        model.caught_up()
        with model.embedded("monitor") as monitor:
            wait_for(lambda: counted(monitor) == 3000, "the monitor to read what has been learned")
            accuracies = monitor.metrics.values("streamwood_accuracy", view="served")
            for end in range(3250, len(records) + 1, 250):
                model.send("train", records[end - 250 : end])
                wait_for(lambda total=end: counted(monitor) == total, "the monitor to read on")
                accuracies += monitor.metrics.values("streamwood_accuracy", view="served")
            scored = counted(monitor, outcome="scored")
        model.caught_up()

    assert all(abs(accuracy - 0.5) < 0.1 for accuracy in accuracies), accuracies
    assert 2500 < scored <= 5000
    learned = model.export().score(records[-1000:])
    assert (learned.predictions.values.argmax(axis=1) == learned.truth).mean() > 0.8


def test_one_monitor_works_at_a_time_and_another_takes_over(deploy):
    model = deploy()
    with ExitStack() as running:
        running.enter_context(model.embedded("train"))
        model.send("train", RECORDS[:1000])
        with model.embedded("monitor") as first:
            wait_for(lambda: on_duty(first), "a monitor to be elected")
            second = running.enter_context(model.embedded("monitor"))
            wait_for(lambda: len(model.cluster.members(model.names.monitor)) == 2, "the second monitor to join")
            model.send("train", RECORDS[1000:2000])
            wait_for(lambda: counted(first) + counted(second) == 2000, "each record to be counted once")
            assert len(on_duty(first, second)) == 1
        wait_for(lambda: on_duty(second), "the second monitor to take over")
        model.send("train", RECORDS[2000:3000])
        wait_for(lambda: second.metrics.values("streamwood_accuracy", view="served"), "it to score")


def test_under_load_it_samples_and_exports_the_share_scored(deploy):
    model = deploy()
    with model.embedded("train"):
        model.send("train", RECORDS[:1000])
        model.caught_up()
    with model.embedded("monitor") as monitor:  # with no trainer, only sampling keeps it from scoring every record
        wait_for(lambda: counted(monitor) == 1000, "the monitor to start")
        model.send("train", RECORDS * 4)
        wait_for(lambda: counted(monitor) == 1000 + 4 * len(RECORDS), "every record to be scored or passed")
        assert 4000 < counted(monitor, outcome="scored") < 3 * len(RECORDS)
        assert 0 < monitor.metrics.values("streamwood_monitor_scored_ratio")[0] < 0.9


def test_neither_the_monitor_nor_compare_counts_a_dry_run(deploy, monkeypatch):
    model, watched = deploy(), []
    monkeypatch.setattr(Watch, "requests", lambda _, values: watched.extend(json.loads(own)["id"] for own in values))
    with model.embedded("train", "predict", "monitor") as worker:
        model.send("train", RECORDS[:1000])
        wait_for(lambda: counted(worker) == 1000, "the monitor to start")
        model.send("requests", [{"id": "dry", "what_if": 1}], partition=0, headers={"streamwood-dry-run": "true"})
        model.send("requests", [{"id": "real"}], partition=0)
        model.answers(["dry", "real"])
        assert wait_for(lambda: watched, "a request to be watched") == ["real"]
    setup = model.manifests("models")[-1].setup
    assert _fields_in_requests(model.cluster, Opening(model.cluster), setup) == ({"id": 1}, 1)
