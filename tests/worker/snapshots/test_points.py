"""Which snapshots are kept, and which of them a rewind may use."""

from types import SimpleNamespace

from streamwood_worker.snapshots.history import Point
from streamwood_worker.snapshots.manifest import Setup, Skip
from streamwood_worker.snapshots.points import DAY, HOUR, is_untouched, slot_due, whole_models
from tests.model.streams import settings_for


def point(slot, shard, offset, written_at, shards=2, **setup):
    setup = Setup(shards=shards, sharding="trees", settings=settings_for(), **setup)
    return Point(
        slot, SimpleNamespace(shard=shard, positions={"train": {0: offset}}, written_at=written_at, setup=setup)
    )


def test_a_month_of_snapshots_leaves_one_an_hour_for_a_day_one_a_day_for_a_week_and_the_first():
    slots, last, end = {}, None, 30 * DAY + 5 * HOUR + 600
    for now in range(600, end + 1, 600):
        if slot := slot_due(last, now):
            slots[slot] = last = now
    hourly, daily = (
        {end // span * span - back * span for back in range(kept)} for span, kept in ((HOUR, 24), (DAY, 7))
    )
    assert set(slots.values()) == {600} | hourly | daily


def test_a_model_takes_a_point_of_every_shard_under_one_setup():
    first, hour = (
        [point(slot, shard, offset + shard, offset + shard) for shard in (0, 1)]
        for slot, offset in (("first", 0), ("hour/1", 50))
    )
    half_changed = point("hour/2", 0, 90, 90, revision=1)
    assert whole_models([half_changed, *hour, *first]) == [first, hour]
    assert whole_models([*first, *hour], lambda own: own.position[0] <= 50)[-1] == [hour[0], first[1]]


def test_a_point_that_learned_what_is_to_be_skipped_or_skipped_what_is_to_be_learned_is_of_no_use():
    skip = Skip(1, 2, starts={0: 100}, ends={0: 300})
    before, after, after_skipping = point("a", 0, 100, 0), point("b", 0, 101, 0), point("c", 0, 400, 0, skips=(skip,))
    assert [is_untouched(own, [skip]) for own in (before, after, after_skipping)] == [True, False, True]
    assert [is_untouched(own, []) for own in (before, after, after_skipping)] == [True, True, False]
