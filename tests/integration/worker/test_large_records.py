"""A backlog of large records is read a few at a time. `make bench ONLY=kafka_backlog` measures the memory."""

import json
import threading

import pytest
from confluent_kafka import Producer

from ops.rig.process import wait_for
from streamwood.records import decoder
from streamwood.records.wire import MAX_RECORD_BYTES, decode_all
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.receiving import BATCH_BYTES
from streamwood_worker.kafka.tail import TopicTail
from tests.integration.worker.support import RECORDS, assert_learned_exactly

LARGE = [record | {"note": "x" * 900_000} for record in RECORDS[:40]]


@pytest.fixture
def model(deploy):
    """Its producer compresses, so that one fetch brings dozens of these records."""
    model = deploy(requests_from="earliest", ignore=["note"])
    model.create_topics()
    model.producer = Producer({"bootstrap.servers": model.settings.brokers, "compression.type": "lz4"})
    return model


def test_no_role_decodes_more_than_a_few_megabytes_at_once(model, monkeypatch):
    batches = {"shard 0": [], "predict": [], "monitor": []}  # by thread

    def measured(values):
        batches[threading.current_thread().name].append(sum(map(len, filter(None, values))))
        return decode_all(values)

    monkeypatch.setattr(decoder, "decode_all", measured)
    backlog = RECORDS[100:200] + LARGE  # small ones first, which must not raise false hopes
    model.send("train", backlog)
    model.send("requests", backlog, partition=0)

    with model.embedded("train", "predict", "monitor"):
        assert_learned_exactly(model, backlog)
        model.answers(record["id"] for record in backlog)
        wait_for(lambda: sum(batches["monitor"]) > 70e6, "the monitor to read both topics")

    for sizes in batches.values():
        assert MAX_RECORD_BYTES < max(sizes) <= BATCH_BYTES + MAX_RECORD_BYTES


@pytest.mark.parametrize("kafka", [{}, {"fetch.max.bytes": 4096}], ids=["default", "fetches smaller than a record"])
def test_tail_takes_a_few_at_a_time_and_misses_none(model, kafka):
    model.send("predictions", LARGE)
    cluster = Cluster(WorkerSettings.parse(model.given | {"kafka": kafka}))
    tail, reads = TopicTail(cluster, model.names.predictions, "earliest"), []
    wait_for(lambda: reads.append(tail.read(0.2)) or sum(map(len, reads)) == len(LARGE), "every record")
    tail.close()

    assert max(sum(map(len, read)) for read in reads) <= BATCH_BYTES + MAX_RECORD_BYTES
    assert [json.loads(message.value()) for read in reads for message in read] == LARGE
