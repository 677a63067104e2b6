"""Pacing, adopting settings, resuming an import, and choosing what to serve."""

from types import SimpleNamespace

import pytest

from streamwood.errors import SettingsError
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.owned.pacing import BYTES_PER_SECOND, Pace, has_passed
from streamwood_worker.roles.served import PublishedShard, parts_to_serve
from streamwood_worker.snapshots.adoption import adopt
from streamwood_worker.snapshots.manifest import ModelVersion
from streamwood_worker.snapshots.transfer import Origin, resume_positions


def test_a_busy_shard_writes_by_the_interval_and_an_idle_one_sooner():
    pace = Pace(30, now=0)
    assert [pace.due(now, idle_for=0) for now in (29, 30)] == [False, True]
    assert [pace.due(now, idle_for=0.5) for now in (0.5, 1)] == [False, True]


@pytest.mark.parametrize(("size", "cpu_seconds"), [(50 * BYTES_PER_SECOND, 0), (0, 1)])
def test_a_large_or_costly_write_puts_off_the_next(size, cpu_seconds):
    pace = Pace(2, now=0)
    pace.wrote(100, size, cpu_seconds)
    assert [pace.due(now, idle_for=9) for now in (149, 150)] == [False, True]


def test_a_position_has_passed_only_if_it_is_behind_nowhere():
    written = {"a": {0: 5, 1: 2}}
    assert has_passed({"a": {0: 5, 1: 3}}, written)
    assert has_passed({"a": {0: 5, 1: 2, 2: 1}}, written)
    assert has_passed(written | {"b": {0: 1}}, written)
    assert not has_passed({"a": {0: 5, 1: 2}}, written)
    assert not has_passed({"a": {0: 900, 1: 1}}, written)
    assert not has_passed({"a": {0: 900, 1: 2}, "b": {0: 1}}, written | {"b": {0: 2}})


def test_settings_are_adopted_unless_given_and_given_ones_must_agree():
    given = {"name": "m", "target": "y", "task": "classification", "positive_class": "b", "seed": 3}
    settings = WorkerSettings.parse(given)
    adopted = adopt(settings, given, {"trees": 50, "positive_class": "a", "seed": 3}, "topic")
    assert (adopted.trees, adopted.positive_class) == (50, "b")
    with pytest.raises(SettingsError, match="seed: stored 4, given 3"):
        adopt(settings, given, {"seed": 4}, "topic")


def test_an_import_keeps_each_shards_position_unless_the_shards_change():
    origin = Origin("id", "trees", [{0: 10, 1: 7}, {0: 8, 1: 9}])
    assert resume_positions(origin, SimpleNamespace(shards=2, sharding="trees")) == origin.positions
    assert resume_positions(origin, SimpleNamespace(shards=3, sharding="trees")) == [{0: 10, 1: 9}] * 3


def part(lineage, shards):
    return PublishedShard(
        SimpleNamespace(model_version=ModelVersion(lineage, SimpleNamespace(shards=shards))), object()
    )


def test_lineages_are_never_mixed_and_a_new_one_is_served_only_when_complete():
    old, new = {shard: part("old", 3) for shard in range(3)}, {shard: part("new", 2) for shard in range(2)}
    assert parts_to_serve({1: old[1]}, {}) == {1: old[1]}  # with nothing to serve, any shard will do
    assert parts_to_serve(old | {1: new[1]}, old) == old
    assert parts_to_serve(old | {0: new[0]}, old) == old
    assert parts_to_serve(old | new, old) == new
