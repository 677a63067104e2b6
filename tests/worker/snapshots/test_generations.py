import os
import random

import msgspec
import pytest

from streamwood.settings import ModelSettings
from streamwood.storage.envelope import FORMAT, seal
from streamwood_worker.kafka.transactions import Record
from streamwood_worker.snapshots import generations
from streamwood_worker.snapshots.generations import FORMAT_HEADER, Frozen, next_manifest, records_of
from streamwood_worker.snapshots.manifest import LaterFormatError, ModelVersion, Setup
from streamwood_worker.snapshots.search import newest_generation, newest_manifest
from tests.worker.messages import FakePartition, message
from tests.worker.mutations import mutated

SETUP = Setup(shards=1, sharding="trees", settings=ModelSettings(target="y", task="regression"))
EDITION = ModelVersion.new("a", {"train": "t"}, 1, SETUP)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(generations, "CHUNK_BYTES", 10)


def partition_of(*states):
    partition, manifest = FakePartition(), None
    for number, state in enumerate(states):
        manifest = next_manifest(manifest, EDITION, 0, Frozen(state, {"train": {0: number}}, number))
        partition.commit(records_of("topic", manifest, state))
    return partition


def test_only_the_newest_generation_is_read():
    partition = partition_of(*[b"old" * 20] * 100, b"new" * 20)
    generation, damage = newest_generation(partition.log)
    assert (generation.data, generation.manifest.positions["train"], damage) == (b"new" * 20, {0: 100}, None)
    assert partition.messages_read == 6 + 2


def test_compaction_leaves_two_generations_even_after_a_shard_shrinks():
    partition = partition_of(b"a" * 95, b"b" * 95, b"c" * 15, b"d" * 20)
    partition.compact()
    assert [each.key() for each in partition.messages] == [
        *(b"0/0/0", b"0/0/1", b"0/0/manifest"),
        *(b"0/1/0", b"0/1/1", b"0/1/manifest"),
    ]
    assert newest_generation(partition.log).generation.data == b"d" * 20


def test_the_search_passes_aborted_transactions_at_the_end():
    partition = partition_of(b"kept" * 9)
    partition.end += 5000
    assert newest_generation(partition.log).generation.data == b"kept" * 9


def test_nothing_but_an_empty_partition_looks_empty():
    partition = FakePartition()
    partition.end = 7  # an aborted first snapshot
    assert newest_generation(partition.log) == (None, None)
    partition.commit([Record("topic", 0, b"0/0/0", b"a chunk whose manifest is gone")])
    assert newest_generation(partition.log).damage


@pytest.mark.parametrize("lost", [-1, -2, -4])
def test_a_damaged_generation_falls_back_to_the_one_before_and_no_further(lost):
    partition = partition_of(b"a" * 30, b"b" * 30, b"c" * 30)

    def spoil(index):
        spoilt = partition.messages[index]
        partition.messages[index] = message(spoilt.offset(), b"?" * 10, spoilt.key())

    spoil(lost)
    generation, damage = newest_generation(partition.log)
    assert (generation.data, damage.offset) == (b"b" * 30, partition.end - 2)
    assert newest_manifest(partition.log).sequence == (1 if lost == -1 else 2)
    spoil(lost - 4)
    assert newest_generation(partition.log).generation is None


def test_a_later_release_is_refused_and_not_taken_for_damage():
    partition = partition_of(b"a")
    body = msgspec.to_builtins(newest_manifest(partition.log), str_keys=True, builtin_types=[bytes])
    body["setup"]["settings"]["a_new_setting"] = 1
    for value, headers in ((b"?", [(FORMAT_HEADER, b"%d" % (FORMAT + 1))]), (seal("manifest", body), None)):
        partition.commit([Record("topic", 0, b"0/1/manifest", value, headers)])
        with pytest.raises(LaterFormatError, match="Upgrade Streamwood"):
            newest_generation(partition.log)


def test_a_fuzzed_partition_gives_a_state_that_was_written_or_says_that_it_is_damaged():
    draw, outcomes = random.Random(1), set()
    for _ in range(50 * int(os.environ.get("FUZZ_ROUNDS", 20))):
        states = [draw.randbytes(draw.randint(1, 45)) for _ in range(3)]
        partition = partition_of(*states)
        if draw.random() < 0.5:
            partition.compact()
        for _ in range(draw.randint(1, 3)):
            index = draw.randrange(len(partition.messages))
            old = partition.messages[index]
            key, value = old.key(), old.value()
            key, value = draw.choice(
                [(key, mutated(value or b"", draw)), (mutated(key or b"", draw), value), (key, None), (None, value)]
            )
            partition.messages[index] = message(old.offset(), value, key, old.headers())

        generation, damage = newest_generation(partition.log)
        assert generation or damage
        if generation:
            assert generation.data == states[generation.manifest.positions["train"][0]]
        outcomes.add((bool(generation), bool(damage)))
    assert outcomes == {(True, False), (True, True), (False, True)}
