"""The training topic changes under a shard, or is not as plain as one partition of good records."""

import json
import time

import msgpack
import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic

from ops.rig.process import wait_for
from streamwood.errors import StreamwoodError
from streamwood_worker.kafka import feed
from tests.integration.worker.support import RECORDS, assert_learned_exactly, failure_of


def create_training_topic(model, partitions):
    model.cluster.admin.create_topics([NewTopic(model.names.train, partitions)])[model.names.train].result()


def test_bad_records_become_dead_letters_and_learning_goes_on(deploy):
    model = deploy(shards=2)
    deep, wide = b'{"a":' * 100_000, {f"field{number}": 1 for number in range(50_000)} | {"review": True}
    bad = [b"{", b"\xff", None, b"[]", deep, wide]
    unlabelled, not_finite = {"amount": 1}, RECORDS[2] | {"amount": float("nan")}
    with model.embedded("train") as worker:
        model.send("train", [RECORDS[0], *bad, unlabelled, msgpack.packb(RECORDS[1]), not_finite])
        assert_learned_exactly(model, [*RECORDS[:2], not_finite])
        assert sum(worker.metrics.values("streamwood_dead_letters_total")) == len(bad)
        assert sum(worker.metrics.values("streamwood_records_skipped_total", reason="unlabelled")) == 1

    letters = [json.loads(message.value()) for message in model.messages("errors")]
    assert [letter["offset"] for letter in letters] == [1, 2, 3, 4, 5, 6]  # once each, though both shards met them
    assert [letter["payload"] for letter in letters[:4]] == ["{", "\\xff", "", "[]"]
    assert all(letter["code"] and letter["message"] and len(letter["payload"]) <= 1024 for letter in letters)
    assert {(letter["topic"], letter["partition"]) for letter in letters} == {(model.names.train, 0)}


def test_dead_letters_can_leave_the_payload_out(deploy):
    model = deploy(errors_payload=False, task="regression", target="risk")
    with model.embedded("train"):
        model.send("train", [b'{"card": "4111-private"', {"risk": "4111-private"}])
        letters = wait_for(lambda: len(found := model.messages("errors")) == 2 and found, "two dead letters")
    assert not any(b"private" in letter.value() for letter in letters)


def test_retention_overtakes_a_shard(deploy, caplog):
    model = deploy()
    with model.embedded("train"):
        model.send("train", RECORDS[:1000])
        model.caught_up()
    model.send("train", RECORDS[1000:3000])
    for deletion in model.cluster.admin.delete_records([TopicPartition(model.names.train, 0, 2500)]).values():
        deletion.result()

    with model.embedded("train") as worker:
        assert_learned_exactly(model, RECORDS[:1000] + RECORDS[2500:3000])
        assert worker.metrics.values("streamwood_gap_records_total") == [1500]
    assert "deleted 1500 records" in caplog.text


@pytest.mark.parametrize(("sharding", "expected"), [("trees", [700, 700]), ("records", [500, 200])])
def test_an_added_partition_is_read_from_its_start(deploy, sharding, expected):
    model = deploy(shards=2, sharding=sharding, train_from="latest")
    create_training_topic(model, 2)
    with model.embedded("train"):
        model.send("train", RECORDS[:100], partition=0)
        model.send("train", RECORDS[100:300], partition=1)
        model.cluster.admin.create_partitions([NewPartitions(model.names.train, 3)])[model.names.train].result()
        wait_for(
            lambda: len(model.producer.list_topics(model.names.train).topics[model.names.train].partitions) == 3, "3"
        )
        model.send("train", RECORDS[300:700], partition=2)
        assert model.caught_up() == expected


def test_a_re_created_topic_stops_the_worker_and_is_refused_afterwards(deploy):
    model = deploy()
    with pytest.raises(StreamwoodError, match=r"deleted|re-created"), model.embedded("train") as worker:
        model.send("train", RECORDS[:100])
        model.caught_up()
        model.cluster.admin.delete_topics([model.names.train])[model.names.train].result()
        wait_for(lambda: model.cluster.describe(model.names.train) is None, "the deletion")
        model.create_topics("train")
        producer = Producer({"bootstrap.servers": model.settings.brokers})
        for record in RECORDS[:500]:  # past the shard's position, so that its offset is valid again
            producer.produce(model.names.train, json.dumps(record))
        producer.flush(60)
        failure_of(worker)

    assert model.manifests("snapshots")[-1].records_learned == 100
    with pytest.raises(StreamwoodError, match="re-created"), model.embedded("train"):
        pass


def test_a_log_that_lost_its_end_is_refused(deploy, private_broker):
    broker = private_broker()
    model = deploy(broker.address)
    folder = broker.storage / f"{model.names.train}-0"
    with model.embedded("train"):
        model.send("train", RECORDS[:100])
        (segment,) = folder.glob("*.log")
        kept = segment.read_bytes()
        model.send("train", RECORDS[100:300])
        model.caught_up()
    broker.kill()
    segment.write_bytes(kept)  # as when a power cut takes what was not yet on disk
    broker.start()

    worker = model.start("train")
    assert worker.ended() == 2
    assert "ends at offset 100, but was read up to 300" in worker.log


def test_aborted_records_of_a_transactional_producer_are_never_learned(deploy):
    model = deploy()
    upstream = Producer({"bootstrap.servers": model.settings.brokers, "transactional.id": model.settings.name})
    upstream.init_transactions(60)
    with model.embedded("train"):
        for start, end in [(0, upstream.commit_transaction), (500, upstream.abort_transaction)] * 2:
            upstream.begin_transaction()
            for record in RECORDS[start : start + 500]:
                upstream.produce(model.names.train, json.dumps(record))
            upstream.flush(60)
            end(60)
        assert_learned_exactly(model, RECORDS[:500] * 2)  # and the lag is 0, though the topic ends in aborted records


def test_a_backlog_on_many_partitions_is_learned_in_time_order_while_one_is_idle(deploy, monkeypatch):
    model = deploy()
    create_training_topic(model, 6)
    monkeypatch.setattr(feed, "LEAST_HELD_BYTES", 0)
    monkeypatch.setattr(feed, "HELD_BYTES", 3_000_000)  # so that partitions are paused and fetched again
    start = int(time.time() * 1000) - 1_000_000
    for number, record in enumerate(RECORDS):
        partition = 4 if number >= 24_000 else number * 7919 % 11 % 4  # 4 runs far ahead in time, and 5 stays empty
        model.producer.produce(model.names.train, json.dumps(record), partition=partition, timestamp=start + number)
    assert model.producer.flush(60) == 0

    with model.embedded("train", kafka={"max.partition.fetch.bytes": 100_000}):
        assert_learned_exactly(model, RECORDS)


def test_train_from_latest_and_from_a_time(deploy):
    latest, timed = deploy(train_from="latest"), deploy()
    for model in (latest, timed):
        model.create_topics("train")
        model.send("train", RECORDS[:100])
    with latest.embedded("train"):
        latest.caught_up()
    latest.send("train", RECORDS[100:300])  # "latest" was settled by the first start
    with latest.embedded("train"):
        assert_learned_exactly(latest, RECORDS[100:300])

    later = int(time.time() * 1000) + 60_000
    timed.send("train", RECORDS[100:400], timestamp=later)
    with timed.embedded("train", train_from=str(later)):
        assert_learned_exactly(timed, RECORDS[100:400])
