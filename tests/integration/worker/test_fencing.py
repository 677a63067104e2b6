"""A former owner can neither snapshot nor publish."""

from contextlib import closing

import pytest

from ops.rig.process import wait_for
from ops.rig.traffic import check_never_backwards
from streamwood_worker.kafka.failures import Fenced
from streamwood_worker.kafka.ownership import holding_every_shard
from streamwood_worker.kafka.transactions import FencedProducer, Record
from tests.integration.worker.support import RECORDS, assert_learned_exactly, tripwire


def owner(model):
    producer = FencedProducer(model.cluster, model.names.training, 0, model.cluster.deadline())
    producer.take_over()
    return closing(producer)


def write(model, producer, value, membership):
    return producer.commit([Record(model.names.snapshots, 0, b"key", value)], membership)


def stored(model):
    return [message.value() for message in model.messages("snapshots")]


def test_a_zombie_can_neither_snapshot_nor_publish(deploy):
    model = deploy(snapshot_seconds=0.3)
    zombie = model.start("train", program=tripwire("frozen_before_a_commit")).ready()
    model.caught_up()
    model.send("train", RECORDS[:1000])
    zombie.logged("freezing")

    with model.embedded("train"):
        model.send("train", RECORDS[1000:3000])
        assert model.caught_up() == [3000]
        wait_for(lambda: model.manifests("models")[-1].records_learned == 3000, "the new owner's model")
        before = model.manifests("snapshots"), model.manifests("models")
        zombie.resume()
        zombie.logged("tried to commit")
        assert (model.manifests("snapshots"), model.manifests("models")) == before

    model.send("train", RECORDS[3000:4000])  # it is a sound worker again, and gets the shard back
    assert_learned_exactly(model, RECORDS[:4000])
    check_never_backwards(model)
    assert "restored 3000 records" in zombie.log


def test_taking_over_stops_the_earlier_owner_even_while_it_is_a_member(deploy):
    model = deploy()
    model.create_topics("snapshots")
    with (
        holding_every_shard(model.cluster, model.names.training) as membership,
        owner(model) as earlier,
        owner(model) as later,
    ):
        with pytest.raises(Fenced):
            write(model, earlier, b"earlier", membership)
        assert write(model, later, b"later", membership)
    assert wait_for(lambda: stored(model), "the commit") == [b"later"]


def test_a_late_zombie_that_took_the_transactional_id_is_stopped_by_the_group(deploy):
    model = deploy()
    model.create_topics("snapshots")
    with holding_every_shard(model.cluster, model.names.training) as former_membership:
        pass
    with holding_every_shard(model.cluster, model.names.training) as membership, owner(model) as zombie:
        assert not write(model, zombie, b"zombie", former_membership)
        assert write(model, zombie, b"member", membership)
    assert wait_for(lambda: stored(model), "the commit") == [b"member"]


def test_an_owner_that_is_fenced_by_a_late_zombie_restores_and_goes_on(deploy, caplog):
    model = deploy()
    with model.embedded("train"):
        model.send("train", RECORDS[:1000])
        model.caught_up()
        with owner(model):
            model.send("train", RECORDS[1000:2000])
            assert_learned_exactly(model, RECORDS[:2000])
    assert "fenced" in caplog.text
