"""Records that release 0.1 wrote to the two compacted topics. A new format gets a fixture of its own."""

from pathlib import Path

import msgpack
import pytest

from streamwood_worker.kafka.transactions import Record
from streamwood_worker.snapshots.restore import restore
from tests.worker.messages import FakePartition

FIXTURE = msgpack.unpackb(Path(__file__).with_name("format_1.msgpack").read_bytes())


def restored(topic):
    partition = FakePartition()
    partition.commit(
        Record(topic, 0, key, value, list(map(tuple, headers or []))) for key, value, headers in FIXTURE[topic]
    )
    return restore(topic, 0, lambda *_: partition.log)


@pytest.mark.parametrize("topic", ["snapshots", "models"])
def test_it_opens_and_answers_as_it_did(topic):
    forest, manifest, fell_back = restored(topic)
    assert (manifest.position, manifest.records_learned, forest.records_learned, fell_back) == (
        {0: 300},
        300,
        300,
        False,
    )
    assert manifest.identity.settings == forest.settings
    shares = [answer["probabilities"]["true"] for answer in forest.answers(FIXTURE["requests"])]
    assert shares == pytest.approx(FIXTURE["shares"])


def test_the_snapshot_goes_on_learning():
    forest = restored("snapshots").forest
    forest.learn(FIXTURE["requests"])
    assert forest.records_learned == 300 + len(FIXTURE["requests"])
