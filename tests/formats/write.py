"""Write one format's fixtures: mature models, pickles, a cluster's two compacted topics, and their answers.

    python -m tests.formats.write                     this checkout's format
    python -m tests.formats.write --commit 43e21f9    a released one, with that commit's own code

Only the public API and the command line are used, so that any release can run this. It starts a real broker.
"""

import argparse
import inspect
import json
import lzma
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import warnings
from contextlib import closing
from pathlib import Path

import msgpack
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from ops.broker.java import JavaBroker
from ops.rig.process import ROOT, STREAMWOOD, WorkerProcess, wait_for
from streamwood import Forest
from streamwood.sklearn import ExactForestRegressor, StreamForestClassifier
from tests.formats.streams import FURTHER, LEARNED, events_and_labels, matrix, records, requests

SMALL = {"trees": 10, "model_memory_mb": 0.3}  # so that the trees fill it, and the files stay small
STREAMED = {  # name: (task, classes, settings)
    "classification": ("classification", 3, SMALL | {"class_weight": {"0": 2}, "missing": ["NA", "N/A", "?"]}),
    "regression": ("regression", None, SMALL | {"weight_field": "w", "ignore": ["due"]}),
    "classification-bagged": ("classification", 12, {"trees": 3, "model_memory_mb": 0.15, "ensemble": "bagging"}),
    "regression-bagged": ("regression", None, {"trees": 3, "model_memory_mb": 0.1, "ensemble": "bagging"}),
}
CLUSTER = {"name": "old", "target": "y", "task": "classification", "shards": 2, "sharding": "records"} | SMALL
JOINED = {"target": "y", "task": "classification", "label_wait": "100m", "default_label": 0, "time_field": "at"}
JOINED |= {"entities": ["shop", "colour"], "features": ["a"]} | SMALL
JOINED_EVENTS = 2_000
REFITTED_ROWS = 2_300
FIT_ROWS = 1_500
ASKS_FOR_RECORDS = "keep_records" in inspect.signature(Forest.save).parameters  # before format 3, every file had them


def save_whole(forest, path):
    forest.save(path, **{"keep_records": True} if ASKS_FOR_RECORDS else {})


def further(task, classes=3):
    return records(task, classes)[LEARNED:]


def answers_before_and_after(forest, task, classes=3):
    """It learns FURTHER records in between."""
    before = forest.explain(requests(task))
    assert forest.learn(further(task, classes)) == FURTHER
    return {"before": before, "after": forest.explain(requests(task))}


def joined_answers(forest):
    """It goes on with the events after JOINED_EVENTS. The labels of those that were waiting are in it already."""
    events, labels = events_and_labels()
    later = {event["id"] for event in events[JOINED_EVENTS:]}
    before = forest.explain(requests("classification"))
    result = forest.replay(events[JOINED_EVENTS:], [label for label in labels if label["id"] in later])
    return {"before": before, "counts": result.counts, "after": forest.explain(requests("classification"))}


def first_events_and_labels():
    events, labels = events_and_labels()
    first = {event["id"] for event in events[:JOINED_EVENTS]}
    return events[:JOINED_EVENTS], [label for label in labels if label["id"] in first]


def refitted_answers(forest):
    forest.fit(further("regression")[:200])
    return {"trees": repr(forest), "answers": forest.explain(requests("regression"))}


def stream_estimator_answers(estimator):
    rows, targets = matrix("classification")
    before = estimator.predict_proba(rows[-10:]).tolist()
    estimator.partial_fit(rows[3000:4000], targets[3000:4000])
    return {"before": before, "after": estimator.predict_proba(rows[-10:]).tolist()}


def exact_estimator_answers(estimator):
    return {"answers": estimator.predict(matrix("regression")[0][-10:]).tolist(), "report": vars(estimator.report_)}


def model_files(scratch):
    """Each as (file name, bytes, what is expected of it)."""

    def saved(name, forest, task, classes=3):
        save_whole(forest, scratch / "model")
        return f"{name}.model", (scratch / "model").read_bytes(), answers_before_and_after(forest, task, classes)

    for name, (task, classes, settings) in STREAMED.items():
        forest = Forest("y", task, **settings)
        forest.learn(records(task, classes)[:LEARNED])
        yield saved(name, forest, task, classes)
    for task in ("classification", "regression"):
        forest = Forest("y", task, trees=10, model_memory_mb=1, label_delay=400, weight_field="w")
        forest.learn(records(task)[:REFITTED_ROWS])
        yield saved(f"{task}-refitted", forest, task)
        if ASKS_FOR_RECORDS:
            forest.save(path := scratch / "model")
            yield f"{task}-without-records.model", path.read_bytes(), answers_before_and_after(Forest.load(path), task)
    for task in ("classification", "regression"):
        forest = Forest("y", task, trees=3, model_memory_mb=0.3)
        forest.fit(records(task)[LEARNED - FIT_ROWS : LEARNED], min_samples_leaf=5)
        yield saved(f"{task}-exact", forest, task)


def pickles():
    forest = Forest("y", "regression", trees=4, max_depth=4)
    forest.fit(records("regression")[:300], single_tree=True)  # its settings are now not those that it was given
    yield "forest.pickle", pickle.dumps(forest), refitted_answers(forest)

    rows, targets = matrix("classification")
    stream = StreamForestClassifier(5, model_memory_mb=0.1).fit(rows[:3000], targets[:3000])
    yield "stream-estimator.pickle", pickle.dumps(stream), stream_estimator_answers(stream)

    rows, targets = matrix("regression")
    exact = ExactForestRegressor(3, min_samples_leaf=5).fit(rows[:500], targets[:500])
    yield "exact-estimator.pickle", pickle.dumps(exact), exact_estimator_answers(exact)


def settings_file(path, settings):
    path.write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items()))
    return path


def join_files(scratch):
    """A model file with a join; and a joiner's last snapshot, with its journal and the log of its events."""
    forest, (events, labels) = Forest(**JOINED), first_events_and_labels()
    forest.replay(events, labels)
    save_whole(forest, scratch / "model")
    yield "joined.model", (scratch / "model").read_bytes(), joined_answers(Forest.load(scratch / "model"))

    with JavaBroker(scratch / "join-broker") as broker:
        config = settings_file(scratch / "join.toml", JOINED | {"name": "old", "brokers": broker.address})
        for topic, sent in (("labels", labels), ("requests", events)):
            (scratch / "rows").write_text("\n".join(map(json.dumps, sent)))
            line = [sys.executable, *STREAMWOOD, "produce", scratch / "rows", f"--to={topic}", f"--config={config}"]
            subprocess.run(line, check=True)
        worker = WorkerProcess([f"--config={config}", "--role=predict"], scratch / "log", {})
        try:
            worker.until(lambda: sum(worker.metric("streamwood_events_total")) == len(events), "it joined them")
        finally:
            worker.stop()
        client = {"bootstrap.servers": broker.address, "log_level": 0}
        topics = {"join": last_generation(client, "old.join", 0), "waiting": all_records(client, "old.waiting", 0)}
        if "old.journal" in AdminClient(client).list_topics().topics:  # it came with format 3
            topics["journal"] = all_records(client, "old.journal", 0)
    yield "join-topics.msgpack", msgpack.packb(topics), {}


def found_answers(forest):
    from tests.model.events.shop import shop  # an earlier release cannot import it

    whole = shop(1, 400)
    before = forest.explain(whole.events[-5:])
    with warnings.catch_warnings(action="ignore"):  # the sources' later rows are in it already
        result = forest.replay(whole.events[300:], [each for each in whole.labels if each["id"] >= 300])
    return {"before": before, "counts": result.counts, "after": forest.explain(whole.events[-5:])}


def found_files(scratch):
    """A model file whose join has tables, streams, arrays and text. They came with format 3."""
    from tests.model.events.shop import SETTINGS, shop

    whole, forest = shop(1, 400), Forest("y", time_field="time", **SETTINGS | SMALL)
    rows = {name: [row for row in own if "deleted" not in row] for name, own in whole.rows.items()}
    forest.replay(whole.events[:300], [each for each in whole.labels if each["id"] < 300], sources=rows)
    save_whole(forest, scratch / "model")
    yield "found.model", (scratch / "model").read_bytes(), found_answers(Forest.load(scratch / "model"))


def cluster_files(scratch):
    """Two shards learn a partition each. Their topics are kept from each shard's last generation on."""
    with JavaBroker(scratch / "broker") as broker:
        config = settings_file(scratch / "settings.toml", CLUSTER | {"brokers": broker.address})
        client = {"bootstrap.servers": broker.address, "log_level": 0}
        admin, producer = AdminClient(client), Producer(client | {"enable.idempotence": True})
        admin.create_topics([NewTopic("old.train", 2)])["old.train"].result()
        for row, record in enumerate(records("classification")[:LEARNED]):
            producer.produce("old.train", json.dumps(record).encode(), partition=int(row % 3 == 0))
        assert producer.flush(60) == 0

        worker = WorkerProcess([f"--config={config}", "--role=train"], scratch / "log", {})
        try:
            worker.until(lambda: sum(worker.metric("streamwood_records_learned_total")) == LEARNED, "it learned")
        finally:
            worker.stop()
        export = scratch / "export"
        flags = [f"--config={config}", *["--keep-records"] * ASKS_FOR_RECORDS]
        subprocess.run([sys.executable, *STREAMWOOD, "export", str(export), *flags], check=True)
        topics = {
            kind: [last_generation(client, f"old.{kind}", shard) for shard in range(2)]
            for kind in ("snapshots", "models")
        }
    expected = answers_before_and_after(Forest.load(export), "classification")
    yield "export.model", export.read_bytes(), expected
    yield "topics.msgpack", msgpack.packb(topics), expected


def all_records(client, topic, shard):
    """Each as [key, value, headers]."""
    with closing(Consumer(client | {"group.id": "fixtures", "enable.partition.eof": True})) as consumer:
        consumer.assign([TopicPartition(topic, shard, OFFSET_BEGINNING)])
        found = []
        while not (message := wait_for(lambda: consumer.consume(1, 1), topic)[0]).error():
            found.append([message.key(), message.value(), message.headers()])
    return found


def last_generation(client, topic, shard):
    found = all_records(client, topic, shard)
    manifests = [index for index, (key, _, _) in enumerate(found) if key.endswith(b"manifest")]
    return found[manifests[-2] + 1 :]


def write_refitted_today():
    """What format 2's models answer once today's code has refitted them."""
    folder, answers = Path(__file__).parent / "format-2", {}
    for task in ("classification", "regression"):
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(lzma.decompress((folder / f"{task}-refitted.model.xz").read_bytes()))
            answers[f"{task}-refitted"] = answers_before_and_after(Forest.load(file.name), task)["after"]
    (folder / "refitted-today.json.xz").write_bytes(lzma.compress(json.dumps(answers).encode()))


def write():
    with tempfile.TemporaryDirectory() as scratch:
        files = [*model_files(Path(scratch)), *pickles(), *cluster_files(Path(scratch)), *join_files(Path(scratch))]
        files += found_files(Path(scratch)) if "sources" in inspect.signature(Forest.replay).parameters else ()
    version = int.from_bytes(files[0][1][8:12], "little")
    folder = Path(__file__).parent / f"format-{version}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, data, _ in files:
        (folder / f"{name}.xz").write_bytes(lzma.compress(data))
    expected = json.dumps({name: answers for name, _, answers in files})
    (folder / "answers.json.xz").write_bytes(lzma.compress(expected.encode()))
    if version > 2:
        write_refitted_today()
    print(f"Wrote {folder} with {sys.modules['streamwood'].__file__}")


def write_with(commit):
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", commit, "model", "worker"], capture_output=True, check=True).stdout
        subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
        release = {"PYTHONPATH": f"{folder}/model{os.pathsep}{folder}/worker"}
        subprocess.run([sys.executable, "-m", "tests.formats.write"], cwd=ROOT, env=os.environ | release, check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--commit")
    if commit := parser.parse_args().commit:
        write_with(commit)
    else:
        write()
