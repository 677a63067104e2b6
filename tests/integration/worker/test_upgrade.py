"""A worker takes over the topics that each format left, on a real broker."""

import pytest

from ops.rig.process import wait_for
from streamwood.ensemble import Ensemble
from streamwood.storage import envelope
from tests.formats.fixtures import FORMATS, assert_same, expected, generations, restored
from tests.formats.streams import LEARNED, records, requests
from tests.formats.write import CLUSTER, further
from tests.integration.worker.support import without_id


def for_this_cluster(manifest, model, monkeypatch):
    """Its format's own bytes, but for the id of the training topic, which no second topic can be given."""
    version, body = envelope.unseal("manifest", manifest)
    topic_id = model.cluster.existing(model.names.train).id
    body["identity"] |= {"train_topic_id": topic_id} if version == 1 else {"topic_ids": {"train": topic_id}}
    with monkeypatch.context() as older:
        older.setattr(envelope, "FORMAT", version)
        return envelope.seal("manifest", body)


@pytest.mark.parametrize("version", FORMATS)
def test_it_answers_at_once_and_goes_on_from_the_stored_positions(deploy, version, monkeypatch):
    model = deploy(**{name: value for name, value in CLUSTER.items() if name != "name"})
    model.create_topics()
    learned = records("classification")[:LEARNED]
    model.send("train", learned[:6000], partition=0)  # these only fill the offsets that the shards have passed
    model.send("train", learned[6000:], partition=1)
    for kind in ("snapshots", "models"):
        for shard, generation in enumerate(generations(version, kind)):
            for key, value, headers in generation:
                value = for_this_cluster(value, model, monkeypatch) if key.endswith(b"manifest") else value
                model.send(kind, [value], key=key, headers=headers, partition=shard)
    twins = [restored(each, shard).state for shard, each in enumerate(generations(version, "snapshots"))]
    twins[0].learn(further("classification"))

    def served():
        return [without_id(answer) for answer in model.ask(*requests("classification"))]

    with model.embedded("train", "predict", explain=True):
        assert_same(served(), list(map(without_id, expected(version, "topics.msgpack")["before"])))
        model.send("train", further("classification"), partition=0)  # the other shard stays in its old format
        assert model.caught_up() == [twin.records_learned for twin in twins]
        exported = model.export()
        del exported.state.extra["delay_meter"]  # the requests above
        exported.state.shard_extras.clear()
        assert exported.to_bytes() == Ensemble.merge(twins).to_bytes()
        newest = list(map(without_id, Ensemble.merge(twins).answers(requests("classification"), explain=True)))
        wait_for(lambda: served() == newest, "the two shards to answer together")
