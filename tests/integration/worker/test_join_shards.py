"""Several shards of the join: each event is predicted, and is learned once, with the features of the whole stream."""

import json

import pytest

from ops.rig.events import payments, settled_and_learned
from ops.rig.process import wait_for
from streamwood.events.join import Join
from streamwood.records.decoder import to_columns
from streamwood_worker.demo.payments import SETTINGS
from streamwood_worker.kernels import load_kernels
from streamwood_worker.snapshots.status import join_status
from tests.integration.worker.support import refusal
from tests.worker.cli.running import run_cli

EVENTS, LABELS = payments(9_000)
FRAUDS = {label["id"] for label in LABELS}
QUICK = SETTINGS | {"requests_from": "earliest", "trees": 5, "let_through": 1}


@pytest.fixture(autouse=True)
def kernels():
    load_kernels(joins=True)


def owners(model):
    status = join_status(model.cluster)
    return {shard.owner for shard in status.shards} - {None} if status else set()


def check_learned_once(model, events, as_sent=None):
    """With the label and the features that one join gives, if it takes the same events and repeats."""
    join, served = Join(model.settings.model_settings()), []
    for columns in to_columns(LABELS):
        join.add_labels(columns)
    for columns in to_columns(as_sent or events):
        for taken in join.take(columns, lambda: False):
            served += taken.added["terminal.seconds_since_event"][taken.numbers >= 0].tolist()
    join.catch_up(lambda: False)
    settled = join.outcomes["number"].tolist()
    settled_and_learned(model, len(events), len(settled))

    messages = model.messages("train")
    taught = [json.loads(message.value()) for message in messages]
    found = sorted((each["id"], each["fraud"], each.get("terminal.seconds_since_event")) for each in taught)
    gaps = [None if gap != gap else gap for gap in served]
    assert found == sorted((events[at]["id"], events[at]["id"] in FRAUDS, gaps[at]) for at in settled)
    assert len(found) > len(events) // 3
    return messages


def test_two_shards_on_two_workers_learn_every_event_once_through_a_kill(deploy):
    model = deploy(**QUICK, join_shards=2)
    model.create_topics()
    model.send("labels", [b"no label", *LABELS])
    workers = [model.start("train", "predict") for _ in range(2)]
    wait_for(lambda: len(owners(model)) == 2, "each worker to own a shard")

    model.send("requests", EVENTS[:5000], partition=0)
    model.answers(event["id"] for event in EVENTS[:5000])
    settled_and_learned(model, 5000, 1)
    assert len(model.messages("errors")) == 1
    assert [each.metric("streamwood_events_total", outcome="joined") for each in workers].count([]) == 1
    for worker in workers:
        assert sum(worker.metric("streamwood_predictions_total")) > 1000
        assert not sum(worker.metric("streamwood_labels_total", outcome="no_event"))

    model.send("requests", EVENTS[4990:5000], partition=1)  # the same ids, on another partition
    model.send("requests", EVENTS[5000:6000], partition=1)
    workers[0].kill()
    model.send("requests", EVENTS[6000:], partition=1)
    model.answers(event["id"] for event in EVENTS)
    messages = check_learned_once(model, EVENTS, EVENTS[:5000] + EVENTS[4990:])
    assert len({message.key() for message in messages}) == len(messages)

    assert "join_shards is 3, and the join" in refusal(model, "predict", join_shards=3)
    shown = run_cli("status", "--config", model.config()).out
    assert "shard 0: " in shown and "shard 1: " in shown


def test_an_export_and_an_import_change_the_number_of_shards_and_lose_no_event(deploy, tmp_path):
    model = deploy(**QUICK)
    model.create_topics()
    model.send("labels", LABELS)

    def command(*arguments):
        run = run_cli(*arguments, "--config", model.config())
        assert run.code == 0, run.err

    for shards, start, stop in ((1, 0, 5000), (3, 5000, 6000), (2, 6000, 8500)):
        if start:
            command("export", tmp_path / "model", "--keep-records")
            command("import", tmp_path / "model", "--replace", "--join-shards", shards)
        model.send("requests", EVENTS[start:stop], partition=0)
        with model.embedded("train", "predict"):
            wait_for(lambda: owners(model), "a joiner")
            check_learned_once(model, EVENTS[:stop])
        status = join_status(model.cluster)
        assert len(status.shards) == shards
        assert "lost" not in {loss["code"] for loss in status.losses}
