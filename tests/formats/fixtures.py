"""What `write.py` left, by format."""

import json
import lzma
import platform
from pathlib import Path

import msgpack
import pytest

from streamwood.ensemble import Ensemble
from streamwood.storage.envelope import FORMAT
from streamwood_worker.kafka.names import TaskNames
from streamwood_worker.kafka.transactions import Record
from streamwood_worker.snapshots.restore import restore
from tests.worker.messages import FakePartition

FORMATS = range(1, FORMAT + 1)
# Where the fixtures were written. Another system's exp() may round differently.
TO_THE_LAST_BIT = (platform.system(), platform.machine()) == ("Linux", "x86_64")


def stored(version, name):
    return lzma.decompress((Path(__file__).parent / f"format-{version}" / f"{name}.xz").read_bytes())


def expected(version, name):
    return json.loads(stored(version, "answers.json"))[name]


def generations(version, kind):
    """For each shard, its last generation's records as (key, value, headers)."""
    shards = msgpack.unpackb(stored(version, "topics.msgpack"))[kind]
    return [[(key, value, list(map(tuple, headers or []))) for key, value, headers in shard] for shard in shards]


def restored(generation, shard, decode=Ensemble.from_bytes):
    partition = FakePartition()
    partition.commit(
        Record("topic", shard, key, value, list(map(tuple, tags or []))) for key, value, tags in generation
    )
    names = TaskNames("Shard", "trainers", "group", "topic", "prefix")
    return restore(names, shard, lambda *_: partition.log, decode)


def assert_same(found, wanted):
    """An answer may have gained `warnings`, which the first release did not give. Nothing else may differ."""
    found, wanted = dict(_leaves(found)), dict(_leaves(wanted))
    found = {path: value for path, value in found.items() if path in wanted or "/warnings/" not in path}
    assert found == (wanted if TO_THE_LAST_BIT else pytest.approx(wanted, rel=1e-9, abs=1e-12))


def _leaves(value, path=""):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, f"{path}/{key}")
    else:
        yield path, value
