"""Snapshots, published models and exports of every format. `test_upgrade.py` puts them on a real broker."""

import pytest

from streamwood.ensemble import Ensemble
from streamwood_worker.roles.served import PublishedShard, Served
from tests.formats.fixtures import FORMATS, assert_same, expected, generations, restored, stored
from tests.formats.streams import requests
from tests.formats.write import CLUSTER, further

pytestmark = pytest.mark.parametrize("version", FORMATS)


def shards_of(version, kind):
    return [restored(records, shard) for shard, records in enumerate(generations(version, kind))]


@pytest.mark.parametrize("kind", ["snapshots", "models"])
def test_a_manifest_says_what_it_said(version, kind):
    shards = shards_of(version, kind)
    assert [shard.manifest.positions for shard in shards] == [{"train": {0: 6000}}, {"train": {1: 3000}}]
    assert shards[0].manifest.model_version == shards[1].manifest.model_version
    for forest, manifest, fell_back in shards:
        identity, setup = manifest.model_version
        assert (identity.target, identity.task) == (CLUSTER["target"], CLUSTER["task"])
        assert (setup.shards, setup.sharding) == (CLUSTER["shards"], CLUSTER["sharding"])
        assert (setup.settings, identity.record_rules) == (forest.settings, forest.state.record_rules)
        assert (manifest.records_learned, fell_back) == (forest.records_learned, False)


def test_published_models_answer_as_they_did(version):
    parts = {
        number: PublishedShard(shard.manifest, shard.state) for number, shard in enumerate(shards_of(version, "models"))
    }
    answers = Served.of(parts).forest.answers(requests("classification"), explain=True)
    assert_same(answers, expected(version, "topics.msgpack")["before"])


def test_snapshots_answer_and_go_on_learning_as_they_did(version):
    forest = Ensemble.merge([shard.state for shard in shards_of(version, "snapshots")])
    before = forest.answers(requests("classification"), explain=True)
    forest.learn(further("classification"))
    after = forest.answers(requests("classification"), explain=True)
    assert_same({"before": before, "after": after}, expected(version, "topics.msgpack"))


def test_an_export_keeps_its_positions_but_does_not_pass_them_on(version):
    export = Ensemble.from_bytes(stored(version, "export.model"))
    topic_id = shards_of(version, "snapshots")[0].manifest.identity.topic_ids["train"]
    assert export.origin == {"train_topic_id": topic_id, "sharding": "records", "positions": [{"0": 6000}, {"1": 3000}]}
    saved_again = Ensemble.from_bytes(export.to_bytes())
    assert (saved_again.origin, saved_again.state.extra) == (None, {})
