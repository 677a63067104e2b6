"""Event time alone: the order of its input, and a watermark that a few records cannot move. Times are in ms."""

import random

import numpy as np
import pytest

from streamwood.events import sorting, spool
from streamwood.events.arrays import LABEL
from streamwood.events.event_time import FEW, EventTime
from streamwood.events.sorting import Unsorted
from streamwood.events.times import NO_TIME, read_times

SLACK, FAR = 2_000, 10**9
EVEN = list(range(0, 100_000, 1000))


def with_labels(times):
    clock, labels = EventTime(SLACK), np.zeros(len(times), LABEL)
    labels["time"] = times
    clock.add_labels(labels)
    return clock


def ordered(clock, times):
    return clock.order(np.array(times, np.int64), np.ones(len(times), np.bool_), lambda: False)


def one_by_one(clock, times):
    """As on a live stream, where no later event is at hand."""
    return [int(ordered(clock, [time]).watermarks[0]) for time in times]


def test_a_label_comes_before_the_events_that_are_later_and_no_others():
    found = ordered(with_labels([3000, 1000, 2000, 2000, 9000]), [1000, 2000, 2000, 2001, 5000])
    assert found.labels_before.tolist() == [0, 1, 1, 3, 4]
    assert found.labels["time"].tolist() == [1000, 2000, 2000, 3000]


@pytest.mark.parametrize("odd", [FAR, -FAR])
@pytest.mark.parametrize("run", [1, FEW])
def test_a_few_records_cannot_move_the_watermark(odd, run):
    watermarks = one_by_one(EventTime(SLACK), EVEN[:50] + [odd] * run + EVEN[50:])
    assert watermarks == EVEN[:50] + [EVEN[49]] * run + EVEN[50:]


@pytest.mark.parametrize("run", [1, FEW])
def test_in_a_backlog_a_misdated_event_lets_no_later_label_in(run):
    times = EVEN[:50] + [FAR] * run + EVEN[50:]
    found = ordered(with_labels(EVEN), times)
    assert found.labels_before.tolist() == [*range(50), *[50] * run, *range(50, 100)]
    assert found.times.tolist() == times


@pytest.mark.parametrize("gap", [SLACK * 50, FAR])
def test_a_sparse_stream_is_followed_at_once(gap):
    times = [gap * number for number in range(100)]
    assert one_by_one(EventTime(SLACK), times) == times


def test_after_a_pause_each_event_has_its_own_moment_and_the_watermark_soon_follows():
    times = EVEN + [FAR + time for time in EVEN]
    found = ordered(EventTime(SLACK), times)
    assert found.moments.tolist() == times
    assert found.watermarks[100 + FEW] >= FAR and found.watermarks[-1] == times[-1]


def test_a_wrong_leap_is_undone_unless_the_labels_have_followed_it():
    times = EVEN[:50] + [FAR] * 40 + EVEN[50:]
    assert one_by_one(EventTime(SLACK), times)[-1] == EVEN[-1]
    assert one_by_one(with_labels([FAR - 1]), times)[-1] == FAR  # so the later ones are a backfill


def test_an_event_without_a_time_gets_the_watermark():
    clock = EventTime(SLACK)
    assert ordered(clock, [900, 1000, NO_TIME, 950, 1100]).times.tolist() == [900, 1000, 1000, 950, 1100]
    assert clock.state[0]["odd_times"].tolist() == [1, 1]


@pytest.mark.parametrize("on_disk", [False, True])
def test_rows_are_sorted_by_time_and_equal_times_keep_their_order(on_disk, monkeypatch):
    if on_disk:
        monkeypatch.setattr(spool, "HELD_BYTES", 1)
        monkeypatch.setattr(spool, "_FILE_BYTES", 10_000)
        monkeypatch.setattr(sorting, "_RUN_BYTES", 100_000)
    draw = random.Random(1)
    rows = [{"row": row, "time": draw.randrange(300)} for row in range(5000)]
    source = Unsorted(
        (rows[at : at + 333] for at in range(0, 5000, 333)), lambda c: read_times(c.values["time"]).starts
    )
    found = [
        pair for columns, places in source.in_time_order() for pair in zip(columns.values["row"], places, strict=True)
    ]
    assert found == [(each["row"], each["row"]) for each in sorted(rows, key=lambda each: each["time"])]
