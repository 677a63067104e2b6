"""Side tables and second streams on Kafka: a history gives what `evaluate` gives, and a live model can gain them."""

import gzip
import json
import tomllib

import pytest

from ops.rig.events import check_same_join
from ops.rig.process import wait_for
from streamwood.ensemble import Ensemble
from streamwood_worker.kernels import load_kernels
from streamwood_worker.snapshots.join import JoinNotes, stored_join
from streamwood_worker.snapshots.status import join_status
from tests.datasets import data_file
from tests.integration.worker.test_join import joined_by, make_topics
from tests.worker.cli.running import run_cli

INVOICES = 18_536
AS_READ = {"true": 1, "false": 0}  # by the forest, and so in the file of features


@pytest.fixture(autouse=True)
def kernels():
    load_kernels(joins=True)


def succeed(*arguments):
    run = run_cli(*arguments)
    assert run.code == 0, run.err
    return run


def taught(model):
    return {record["id"]: record for record in (json.loads(message.value()) for message in model.messages("train"))}


def test_the_invoices_give_the_features_and_the_model_of_evaluate_through_three_kills(deploy, tmp_path):
    import duckdb

    job = data_file("jobs/invoices")
    given = tomllib.loads((job / "job.toml").read_text())
    files = {name: job / own["file"] for kind in ("tables", "streams") for name, own in given[kind].items()}
    for kind in ("tables", "streams"):
        given[kind] = {name: own | {"file": str(files[name])} for name, own in given[kind].items()}
    # A label after the last event shows a worker what the end of a file shows `evaluate`.
    events, labels = job / "events.jsonl.gz", tmp_path / "labels.csv"
    labels.write_bytes(gzip.decompress((job / "labels.csv.gz").read_bytes()) + b"581587,2011-12-09T13:00:00Z,true\n")
    model = deploy(**given, trees=5, model_memory_mb=8)
    make_topics(model, requests=1, labels=1)
    for to, file in {"requests": events, "labels": labels, **files}.items():
        succeed("produce", file, "--to", to, "--config", model.config())

    for _ in range(3):
        worker = model.start("train", "predict")
        worker.until(lambda worker=worker: joined_by(worker) > 2_000, "it had joined some")
        worker.kill()
    assert 0 < join_status(model.cluster).events_joined < INVOICES
    model.start("train", "predict")

    outputs = ("--model-out", tmp_path / "model", "--features-out", tmp_path / "features.parquet", "--keep-records")
    succeed("evaluate", events, "--labels", labels, *outputs, "--config", model.config())
    probes = [json.loads(line) for line in gzip.decompress(events.read_bytes()).splitlines()[-100:]]
    check_same_join(model, reference := Ensemble.load(tmp_path / "model"), probes)

    served, sent = duckdb.read_parquet(str(tmp_path / "features.parquet")), taught(model)
    names = [name for name in served.columns if "." in name]
    assert {"products", "cancellations", "items", "customer"} <= {name.split(".")[0] for name in names}
    rows = [dict(zip(served.columns, row, strict=True)) for row in served.fetchall()]
    rows = [row for row in rows if str(row["id"]) in sent]
    assert len(rows) == len(sent) == reference.records_learned > INVOICES / 2
    for row in rows:
        ours = (sent[str(row["id"])].get(name) for name in names)
        assert [AS_READ.get(value, value) for value in ours] == [row[name] for name in names]
    assert all(isinstance(record["items"], list) for record in sent.values())
    assert not any("The field 'items'" in process.log for process in model.processes)


def test_a_live_model_gains_a_table_and_an_entity_and_goes_on_without_a_missing_stream(deploy, tmp_path, caplog):
    streams = {"refunds": {"key": "customer"}}
    given = {"target": "y", "task": "regression", "label_wait": "1h", "entities": ["customer"], "streams": streams}
    model = deploy(**given, requests_from="earliest")
    model.create_topics()
    shops = {"shops": {"key": "shop", "topic": f"{model.settings.name}-shops"}}
    wider, widest = (model.config(tables=shops | more) for more in ({}, {"towns": {"key": "town", "on": "shops.town"}}))
    (tmp_path / "shops.csv").write_text("shop,size,town\ns1,10,Ayr\ns2,20,Ayr\n")
    (tmp_path / "towns.csv").write_text("town,people\nAyr,46000\n")
    sent = []

    def features(*shops):
        """Those of new events, as they are learned."""
        ids = range(len(sent), len(sent) + len(shops))
        sent.extend(ids)
        events = [
            {"id": id, "customer": "c", "shop": shop, "till": "t", "parts": [1]}
            for id, shop in zip(ids, shops, strict=True)
        ]
        model.send("requests", events, partition=0)
        model.answers(ids)
        model.send("labels", [{"id": id, "y": id} for id in ids])
        return wait_for(lambda: (found := taught(model)).keys() >= set(ids) and [found[id] for id in ids], "records")

    with model.embedded("train", "predict", create_topics=False):
        assert not any(name.startswith(("shops.", "till.")) for name in features("s1")[0])
        assert "refunds cannot be read" in caplog.text
        assert "no topic" in JoinNotes.of(stored_join(model.cluster)).sources["refunds"].trouble

        succeed("change", "--config", wider, "--entities", "till")
        succeed("produce", tmp_path / "shops.csv", "--to", "shops", "--config", model.config())
        for value, key in ((None, b"s2"), (b'{"size": 30}', b'{"shop": "s3"}'), (b"{}", b'{"name": "s4"}')):
            model.producer.produce(shops["shops"]["topic"], value, key)
        wait_for(lambda: model.messages("errors"), "the row without a key to be refused")
        records = features("s1", "s2", "s3")
        assert [record.get("shops.size") for record in records] == [10, None, 30]
        assert any(name.startswith("till.") for name in records[-1]) and "parts.sum" in records[-1]

        succeed("produce", tmp_path / "towns.csv", "--to", "towns", "--config", widest)
        succeed("change", "--config", widest, "--ignore", "parts")

    with model.embedded("train", "predict"):  # with the file from before the changes
        records = features("s1", "s2")
        assert [(record.get("shops.size"), record.get("towns.people")) for record in records] == [
            (10, 46000),
            (None,) * 2,
        ]
        assert "parts.sum" not in records[0]
    assert {json.loads(message.value())["code"] for message in model.messages("errors")} == {"no_key"}
    assert len(model.messages("train")) == len(sent)
