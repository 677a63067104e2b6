"""The snapshot topic as it is after a long life: compacted, crowded or damaged."""

import logging
from contextlib import closing

import pytest
from confluent_kafka import OFFSET_END, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic

from ops.rig.process import wait_for
from streamwood.errors import StreamwoodError
from streamwood.storage.envelope import FORMAT
from streamwood_worker.kafka.ownership import holding_every_shard
from streamwood_worker.kafka.transactions import FencedProducer
from streamwood_worker.snapshots.generations import FORMAT_HEADER, Assembler, Frozen, next_manifest, records_of
from tests.integration.worker.support import RECORDS, assert_learned_exactly


def learn_in_steps(model, *ends):
    """Leave a snapshot at each of these record counts."""
    with model.embedded("train", snapshot_seconds=600):
        for start, end in zip((0, *ends), ends, strict=False):
            model.send("train", RECORDS[start:end])
            assert model.caught_up() == [end]


def rewrite_newest(model, times):
    """Store the newest snapshot again and again, each time in a transaction of its own."""
    manifest = model.manifests("snapshots")[-1]
    frozen = Frozen(model.export().to_bytes(), manifest.positions, manifest.records_learned)
    with (
        holding_every_shard(model.cluster, model.names.training) as membership,
        closing(FencedProducer(model.cluster, model.names.training, 0, model.cluster.deadline())) as producer,
    ):
        producer.take_over()
        for count in times:
            records = []
            for _ in range(count):
                manifest = next_manifest(manifest, manifest.model_version, 0, frozen)
                records += records_of(model.names.snapshots, manifest, frozen.data)
            assert producer.commit(records, membership)
    return manifest


def flip_a_byte(model, generations_back=0):
    """Repeat a generation's records with one byte wrong, which is what compaction then keeps."""
    manifest = [message for message in model.messages("snapshots") if message.key().endswith(b"manifest")]
    manifest = manifest[-1 - generations_back]
    chunk = next(each for each in model.messages("snapshots") if each.offset() == manifest.offset() - 1)
    damaged = bytearray(chunk.value())
    damaged[len(damaged) // 2] ^= 1
    model.send("snapshots", [bytes(damaged)], key=chunk.key())
    model.send("snapshots", [manifest.value()], key=manifest.key(), headers=manifest.headers())


def set_cleanup_policy(model, policy):
    entry = ConfigEntry("cleanup.policy", policy, incremental_operation=AlterConfigOpType.SET)
    admin, topic = model.cluster.admin, ConfigResource("topic", model.names.snapshots, incremental_configs=[entry])
    admin.incremental_alter_configs([topic])[topic].result()
    wait_for(lambda: admin.describe_configs([topic])[topic].result()["cleanup.policy"].value == policy, policy)


def test_the_cleaner_keeps_the_topic_bounded_and_restore_still_works(deploy):
    model = deploy()
    eager = {"cleanup.policy": "compact", "segment.bytes": str(1 << 20), "min.cleanable.dirty.ratio": "0.01"}
    model.cluster.admin.create_topics([NewTopic(model.names.snapshots, 1, config=eager)])[
        model.names.snapshots
    ].result()
    learn_in_steps(model, 5000)

    newest = rewrite_newest(model, [1] * 60)

    held = lambda: sum(map(len, model.messages("snapshots")))  # noqa: E731
    wait_for(lambda: held() < 2 * newest.size + (8 << 20) and len(model.manifests("snapshots")) < 20, "the cleaner")
    assert model.messages("snapshots")[0].offset() > 0
    model.send("train", RECORDS[5000:6000])
    with model.embedded("train"):
        assert_learned_exactly(model, RECORDS[:6000])


def test_a_restore_reads_only_the_newest_of_a_thousand_generations(deploy, monkeypatch):
    model = deploy(trees=1)
    learn_in_steps(model, 100)
    newest = rewrite_newest(model, [999, 1])  # the topic ends in a commit marker
    add, read = Assembler.add, []
    monkeypatch.setattr(Assembler, "add", lambda self, message: read.append(message) or add(self, message))

    with model.embedded("train") as worker:
        assert len(read) == newest.keys + 1
        wait_for(lambda: worker.metrics.values("streamwood_records_learned_total") == [100], "the restored count")


def test_a_corrupt_newest_snapshot_falls_back_a_generation_loudly(deploy, caplog):
    model = deploy()
    learn_in_steps(model, 300, 600)
    flip_a_byte(model)
    caplog.set_level(logging.INFO)

    with model.embedded("train") as worker:
        assert worker.metrics.values("streamwood_restore_fallbacks_total") == [1]
        model.send("train", RECORDS[600:900])
        assert_learned_exactly(model, RECORDS[:900])
    assert any(record.levelname == "ERROR" and "Falling back" in record.message for record in caplog.records)
    assert "restored 600 records" not in caplog.text


def two_corrupt_generations(model):
    flip_a_byte(model)
    flip_a_byte(model, generations_back=2)


def a_later_format(model):
    model.send("snapshots", [b"whatever it is"], key=b"0/0/manifest", headers={FORMAT_HEADER: b"%d" % (FORMAT + 1)})


@pytest.mark.parametrize(
    ("harm", "message"), [(two_corrupt_generations, "no readable snapshot"), (a_later_format, "later release")]
)
def test_an_unreadable_snapshot_never_becomes_an_empty_model(deploy, harm, message):
    model = deploy()
    learn_in_steps(model, 300, 600)
    harm(model)
    before = len(model.messages("snapshots")), len(model.messages("models"))

    with pytest.raises(StreamwoodError, match=message), model.embedded("train"):
        pytest.fail("the worker was ready")
    assert (len(model.messages("snapshots")), len(model.messages("models"))) == before


def test_a_topic_of_foreign_records_is_not_taken_for_a_new_model(deploy):
    model = deploy()
    model.create_topics()
    model.send("snapshots", [b"{}"], key=b"someone else's")

    with pytest.raises(StreamwoodError, match="records but no manifest"), model.embedded("train"):
        pytest.fail("the worker was ready")


def test_a_shard_whose_snapshot_is_gone_does_not_start_again_empty(deploy):
    model = deploy(shards=2)
    with model.embedded("train"):
        model.send("train", RECORDS[:300])
        model.caught_up()
    set_cleanup_policy(model, "compact,delete")  # or the broker refuses the deletion
    gone = TopicPartition(model.names.snapshots, 1, OFFSET_END)
    model.cluster.ask(lambda admin, _: admin.delete_records([gone])[gone].result())
    set_cleanup_policy(model, "compact")

    with pytest.raises(StreamwoodError, match="Shard 1 has published a model"), model.embedded("train"):
        pytest.fail("the worker was ready")
    assert model.messages("snapshots", 1) == []
