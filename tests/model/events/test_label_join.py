"""The label join, with no entities and no forest: the rules of docs/events.md, and its tables of cases."""

import random

import numpy as np
import pytest

from streamwood.events.arrays import LABEL, Events, Ordered
from streamwood.events.labels import matching
from streamwood.events.labels.label_join import LabelJoin, StoredLabels
from streamwood.events.labels.layout import JoinConfig
from streamwood.events.losses import losses
from tests.model.events.joins import (
    START,
    WAIT,
    Driver,
    event,
    happened,
    joined,
    label,
    random_streams,
    settings_with,
    steady,
)

DAY = 86_400
SILENCE_IS_FALSE = {"default_label": False}


def beside_others(events, labels, **settings):
    """Among the events of a steady stream, whose labels show that the feed is whole."""
    others, theirs = steady(400, share=0.5, delays=(5, 5))
    in_order = sorted(others + events, key=lambda each: each["time"])
    result, usual = joined(in_order, theirs + labels, **settings), joined(others, theirs, **settings)
    return result, result.counts.since(usual.counts)


def none_is_wrong(result, labels):
    frauds = {each["id"] for each in labels}
    return all(value == (name in frauds) for name, value in result.learned.items())


def test_it_can_be_driven_with_arrays_alone():
    join = LabelJoin(JoinConfig(100, 2, 10, np.nan, False, False), StoredLabels.new(1))
    times, keys, labels = np.array([0, 10, 20]), np.array([7, 8, 9], np.uint64), np.zeros(1, LABEL)
    labels[["key", "time", "earliest", "value"]] = (7, 15, 15, 2.5)
    events = Events(np.ones(3, np.bool_), keys, times, keys[:, None] * 10, np.zeros((3, 0)))
    stretches = list(join.take(events, Ordered(times, times, times, np.array([0, 0, 1]), labels)))
    ((changes, entities),) = [each.updates for each in stretches if len(each.updates.changes)]
    assert (changes[["row", "told", "new"]].tolist(), entities.tolist()) == ([(2, 15, 2.5)], [[70]])
    assert join.outcomes[["number", "label", "row"]].tolist() == [(0, 2.5, 2)]


@pytest.mark.parametrize("seed", range(6))
def test_with_a_default_each_event_gets_its_last_label_within_the_wait_in_the_events_order(seed):
    events, labels = random_streams(seed)
    result = joined(events, labels, **SILENCE_IS_FALSE)
    last = {each["id"]: each["y"] for each in labels if each["time"] <= events[each["id"]]["time"] + WAIT}
    settled = [each["id"] for each in events if each["time"] + WAIT < events[-1]["time"]]
    assert list(result.learned.items()) == [(name, last.get(name, False)) for name in settled]
    due = sum(each["time"] < events[-1]["time"] for each in labels)
    assert sum(result.counts.labels.values()) + result.counts.labels_unclaimed == due


def test_without_a_default_an_event_is_learned_as_soon_as_its_label_is_known():
    driver = Driver([label("b", 2, "B"), label("a", 5, "A"), label("a", 7, "corrected")])
    assert driver.take([event("a", 0), event("b", 1), event("c", 2)]).learned == {}
    assert driver.take([event("d", 3)]).learned == {"b": "B"}
    result = driver.take([event("e", 8)])
    assert (list(result.learned.items()), result.counts.waiting) == ([("b", "B"), ("a", "A")], 3)
    assert happened(result.counts.labels) == {"matched": 2, "corrected": 1}


def test_on_a_live_stream_a_label_does_not_wait_for_the_next_event():
    driver = Driver([label("a", 5)])
    driver.take([event("a", 0)])
    assert (driver.catch_up().learned, driver.catch_up(now=(START + 6) * 1000).learned) == ({}, {"a": True})


@pytest.mark.parametrize(
    ("labels", "learned", "cases"),
    [
        ([], False, {}),
        ([label("a", 110 + WAIT)], True, {"matched": 1}),
        ([label("a", 110 + WAIT + 0.001)], False, {"late": 1}),
        ([label("a", 105)], True, {"early": 1}),
        ([label("nobody", 105)], False, {"no_event": 1}),
        ([label("a", 120), label("a", 130)], True, {"matched": 1, "repeated": 1}),
        ([label("a", 120), label("a", 130, False)], False, {"matched": 1, "corrected": 1}),
        ([label("a", 102, False), label("a", 105)], True, {"early": 1, "corrected": 1}),
        ([label("a", 120), label("a", 120 + WAIT, False)], True, {"matched": 1, "late": 1}),
        ([label("a", 365 * DAY), label("a", 120)], True, {"matched": 1}),
        ([label("a", 120), label("a", 130) | {"__retracted": True}], False, {"matched": 1, "corrected": 1}),
        ([label(None, 120), label("a", 120, None)], False, {"unusable": 2}),
        # Its outcome is unknown:
        ([label("a", 120, "blocked")], None, {"matched": 1}),
        ([label("a", 120), label("a", 130, "blocked")], None, {"matched": 1, "corrected": 1}),
        ([label("a", 120, [1])], None, {"unusable": 1}),
        ([label("a", 1)], None, {"no_event": 1}),
        ([label("a", 120, "blocked"), label("a", 130)], True, {"matched": 1, "corrected": 1}),
    ],
)
def test_labels(labels, learned, cases):
    result, counts = beside_others([event("a", 110)], labels, unknown_label="blocked", **SILENCE_IS_FALSE)
    assert (result.learned.get("a"), happened(counts.labels)) == (learned, cases)
    assert counts.settled["unknown"] == (learned is None)


def test_without_a_default_silence_is_counted_and_not_learned():
    result, counts = beside_others([event("a", 110)], [])
    assert ("a" in result.learned, happened(counts.settled)) == (False, {"unlabelled": 1})


@pytest.mark.parametrize(("day", "learned"), [("2023-11-16", True), ("2023-11-17", False)])
def test_a_label_with_a_date_alone_is_in_time_if_its_day_began_within_the_wait(day, learned):
    events = [event(n, 600 * n) for n in range(1000)]  # the first is on the 14th, at 22:13
    labels = [label(n, 600 * n + 60) for n in range(1, 1000, 2)] + [{"id": 0, "time": day, "y": True}]
    labels += [{"id": 2, "time": "2023-11-14", "y": True}]
    assert joined(events, labels, label_wait="2d", **SILENCE_IS_FALSE).learned[0] == learned


def test_events_that_are_not_learned():
    events = [event("a", 110), event("a", 111), event(None, 112)]
    result, counts = beside_others(events, [], **SILENCE_IS_FALSE)
    assert (result.learned["a"], happened(counts.events)) == (False, {"joined": 1, "repeated": 1, "no_id": 1})


def test_an_id_may_be_used_again_after_its_wait():
    driver = Driver([label("a", 5, "x"), label("a", WAIT + 20, "z")])
    assert driver.take([event("a", 0), event("b", 50)]).learned == {"a": "x"}
    assert driver.take([event("a", WAIT + 10), event("c", WAIT + 50)]).learned == {"a": "z"}


def test_an_events_own_value_for_the_target_is_not_a_label():
    assert beside_others([event("a", 110, y=True)], [], **SILENCE_IS_FALSE)[0].learned["a"] is False


@pytest.mark.parametrize("default", [False, True, 0, "fine"])
def test_the_default_label_keeps_its_kind(default):
    others, labels = steady(300)
    result = joined(others, [each | {"y": "other"} for each in labels], default_label=default)
    assert set(map(repr, result.learned.values())) == {repr(default), "'other'"}


# Misdated events


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(("every", "run"), [(1000, 1), (50, 1), (700, 10), (1500, 25)])
@pytest.mark.parametrize("ahead", [WAIT / 3, 1.5 * WAIT, 1000 * DAY])
@pytest.mark.many_cases
def test_events_dated_ahead_are_left_out_and_harm_no_other(live, every, run, ahead):
    events, labels = steady(2000)
    odd = {n for n in range(2000) if 500 <= n < 1800 and (n - 500) % every < run}
    sent = [each | {"time": each["time"] + ahead * (each["id"] in odd), "arrives": each["time"]} for each in events]
    driver = Driver(() if live else labels, **SILENCE_IS_FALSE)
    result = driver.live(sent, labels) if live else driver.take(sent)
    assert none_is_wrong(result, labels)
    assert set(range(1850)) - odd - set(result.learned) <= set(range(500 + run, 517 + run) if run > 16 else ())
    if ahead > WAIT:
        assert odd.isdisjoint(result.learned) and result.counts.unknown["misdated"] == len(odd)


def test_a_first_event_far_in_the_future_stops_nothing():
    events, labels = steady(600)
    result = Driver(**SILENCE_IS_FALSE).live([event("odd", 1000 * DAY, arrives=0), *events], labels)
    assert none_is_wrong(result, labels) and set(result.learned) >= set(range(5, 450))


def test_an_event_dated_long_before_all_the_labels_gets_no_default():
    events, labels = steady(600)
    result = joined([event("odd", -START), *events], [*labels, label("odd", 300)], **SILENCE_IS_FALSE)
    assert set(result.learned) == set(range(499))


@pytest.mark.parametrize("labels_too", [False, True])
def test_a_backfill_is_neither_learned_nor_moves_the_watermark(labels_too):
    events, labels = steady(4000)
    driver = Driver(**SILENCE_IS_FALSE)
    driver.live(events[3000:3500], [each for each in labels if each["id"] >= 3000])
    driver.unread += [each for each in labels if each["id"] < 3000 and labels_too]
    result = driver.take(events[:3000])
    assert (result.counts.events["backfill"], result.counts.watermark) == (3000, START + 3499)
    result = driver.live(events[3500:], [each for each in labels if each["time"] > START + 3499])
    assert none_is_wrong(result, labels) and set(range(3000, 3850)) <= set(result.learned) <= set(range(3000, 4000))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("labels_first", [False, True])
def test_a_snapshot_in_the_order_of_its_keys_teaches_no_wrong_label(seed, labels_first):
    draw, (events, labels) = random.Random(seed), steady(2600, seed=seed)
    draw.shuffle(events), draw.shuffle(labels)
    driver = Driver(labels if labels_first else (), **SILENCE_IS_FALSE)
    for start in range(0, 2600, 200):
        driver.take(events[start : start + 200])
        driver.unread += [] if labels_first else labels[start // 5 : start // 5 + 40]
    result = driver.catch_up()
    assert none_is_wrong(result, labels)
    assert "`import`" in " ".join(each.message for each in losses(result.counts, driver.join.settings))


# The label feed


@pytest.mark.parametrize("delays", [(10, 90), (WAIT, WAIT), (1, 5)])
@pytest.mark.parametrize("resent", ["never", "in order", "afterwards", "dated anew"])
@pytest.mark.many_cases
def test_an_outage_of_the_labels_teaches_no_wrong_label_and_learning_goes_on(delays, resent):
    events, labels = steady(3000, share=0.5, delays=delays)
    during = [each for each in labels if 1000 <= each["time"] - START < 1400]
    again = {
        "never": [],
        "in order": [each | {"arrives": START + 1400} for each in during],
        "afterwards": [each | {"arrives": START + 1450} for each in during],
        "dated anew": [each | {"time": START + 1400} for each in during],
    }[resent]
    driver, sent = Driver(**SILENCE_IS_FALSE), again + [each for each in labels if each not in during]
    held = driver.live(events[:1400], sent).counts
    assert held.labels_stopped and held.overdue > 350
    result = driver.live(events[1400:], [each for each in sent if each.get("arrives", each["time"]) > START + 1399])
    assert none_is_wrong(result, labels) and not result.counts.labels_stopped and not result.counts.overdue
    left_out = set(range(2850)) - set(result.learned)
    assert left_out <= (set() if resent == "in order" else set(range(890, 1410)))
    assert len(left_out) == result.counts.unknown["outage"]


@pytest.mark.parametrize("with_history", [False, True])
def test_a_labels_topic_that_is_connected_late(with_history):
    events, labels = steady(2000)
    sent = [each | {"arrives": max(each["time"], START + 700)} for each in labels]
    result = Driver(**SILENCE_IS_FALSE).live(events, [e for e in sent if with_history or e["time"] >= START + 700])
    assert none_is_wrong(result, labels) and set(result.learned) >= set(range(0 if with_history else 720, 1850))


def test_labels_that_never_find_their_events_are_no_evidence():
    events, labels = steady(1000)
    result = joined(events, [each | {"id": f"x{each['id']}"} for each in labels], **SILENCE_IS_FALSE)
    assert (result.learned, result.counts.overdue) == ({}, 899)


def test_labels_that_are_written_late_hold_the_events_back():
    events, labels = steady(2000)
    result = Driver(**SILENCE_IS_FALSE).live(events, labels, lag=3 * WAIT)
    assert none_is_wrong(result, labels) and set(result.learned) >= set(range(1550))


def test_labels_that_come_out_of_order_are_waited_for():
    draw, (events, labels) = random.Random(1), steady(3000, delays=(50, WAIT))
    sent = [each | {"arrives": each["time"] + draw.uniform(0, 60)} for each in labels]
    result = Driver(**SILENCE_IS_FALSE).live(events, sent)
    wrong = {each["id"] for each in labels if result.learned.get(each["id"]) is False}
    assert len(result.learned) > 2700 and wrong <= set(range(30))  # the first labels cannot show how far out others are


def test_labels_that_kafka_deleted_are_an_outage_however_few():
    events, labels = steady(1000)
    driver = Driver(**SILENCE_IS_FALSE)
    driver.live(events[:500], labels)
    driver.join.note_missed_labels()
    result = driver.live(events[500:], [each for each in labels if each["time"] > START + 499][2:])
    assert none_is_wrong(result, labels) and 90 < result.counts.unknown["outage"] < 150


def test_a_feed_that_is_silent_every_night_is_not_faulty():
    events, labels = steady(3000, share=0.5, delays=(1, 50))
    by_day = [each | {"time": max(each["time"], each["time"] // 40 * 40 + 30)} for each in labels]
    result = joined(events, by_day, **SILENCE_IS_FALSE)
    assert none_is_wrong(result, labels) and set(result.learned) >= set(range(200, 2850))


# Blocking


def risky(size, blocks_from, seed=1):
    """Each event's `risk` is its true chance. From then on, the caller blocks those with 0.3 or more."""
    draw = random.Random(seed)
    events = [
        event(n, n / 10, risk=draw.choice([0.002] * 12 + [0.05, 0.15, 0.25, 0.32, 0.6, 0.95])) for n in range(size)
    ]
    frauds = [label(each["id"], each["id"] / 10 + WAIT) for each in events if draw.random() < each["risk"]]
    blocked = {each["id"] for each in events if each["id"] >= blocks_from and each["risk"] >= 0.3}
    return events, frauds, blocked


@pytest.mark.parametrize("seed", range(3))
def test_a_caller_who_blocks_and_does_not_say_so(seed):
    events, frauds, blocked = risky(20_000, 8_000, seed)
    result = joined(events, [each for each in frauds if each["id"] not in blocked], **SILENCE_IS_FALSE)
    assert len(blocked & set(result.learned)) <= 2 < len(blocked) / 500
    others = set(range(10_000, 18_000)) - blocked - set(result.learned)
    assert {events[name]["risk"] for name in others} <= {0.25} and len(others) < 100  # of 500, just under the caller's
    assert result.counts.blocked_from == 0.3


def test_once_blocking_is_found_the_entities_hear_of_a_risky_silence_only_if_it_is_believed():
    events, frauds, blocked = risky(20_000, 8_000)
    # These are so rare that it takes most of a wait to find that they are blocked too.
    events = [each | {"who": str(each["risk"])} for each in events if each["risk"] != 0.32 or each["id"] % 3 == 0]
    sent = [each for each in frauds if each["id"] not in blocked]
    features = joined(events, sent, entities=["who"], **SILENCE_IS_FALSE).features
    rare, free = (
        [(each["time"] - START, own) for each, own in zip(events, features, strict=True) if each["risk"] == risk]
        for risk in (0.32, 0.25)
    )
    last_heard = max(time - own["who.seconds_since_label"] for time, own in rare if time > 900)
    assert last_heard < 1000  # the first blocked events settle at 900, and blocking is found within a wait
    assert free[-1][1]["who.y_rate_13m"] == pytest.approx(0.25, abs=0.08)


@pytest.mark.parametrize("seed", range(3))
def test_a_caller_who_blocks_nothing_loses_nothing(seed):
    events, frauds, _ = risky(20_000, 20_000, seed)
    result = joined(events, frauds, **SILENCE_IS_FALSE)
    assert none_is_wrong(result, frauds) and list(result.learned) == list(range(18_999))


def test_with_everything_let_through_silence_is_always_believed():
    events, frauds, blocked = risky(10_000, 0)
    sent = [each for each in frauds if each["id"] not in blocked]
    assert len(joined(events, sent, let_through=1, **SILENCE_IS_FALSE).learned) == 8999


@pytest.mark.parametrize("default", [None, False])
def test_those_that_are_let_through_stand_for_the_blocked(default):
    events, frauds, flagged = risky(30_000, 0)
    result = joined(events, frauds, let_through=0.25, threshold=0.3, default_label=default)
    assert {(name in flagged, weight) for name, weight in result.weights.items()} == {(False, 1), (True, 4)}
    weighed = sum(result.weights[name] for name, value in result.learned.items() if value)
    assert weighed == pytest.approx(sum(each["id"] < 29_000 for each in frauds), rel=0.08)


# Limits


@pytest.mark.parametrize("share", [0.88, 0.3, 0.05])
def test_a_limit_thins_the_events_evenly(share):
    events, labels = steady(60_000, delays=(10, 9_000))
    limit = int(share * 10_000)
    driver = Driver(labels, label_wait="10000s", max_waiting_events=limit, **SILENCE_IS_FALSE)
    for start in range(0, 60_000, 3000):
        result = driver.take(events[start : start + 3000])
        assert result.counts.waiting <= limit
    kept = np.bincount(np.array(list(result.learned)) // 5000)[:9] / 5000
    assert kept == pytest.approx(np.full(9, 0.97 * share), rel=0.05 if share > 0.5 else 0.2)
    assert none_is_wrong(result, labels) and np.mean(list(result.learned.values())) == pytest.approx(0.2, abs=0.03)
    assert [each.code for each in losses(result.counts, driver.join.settings)] == ["dropped"]
    assert sum(result.counts.settled.values()) + result.counts.waiting == 60_000


def test_sparse_labels_that_start_a_little_late_do_not_hold_up_learning_for_long():
    events = [event(n, n) for n in range(300)]
    labels = [label(n, n + 20) for n in (60, 65, 70, 75, 110, 150, 190, 230)]
    assert set(Driver(labels, **SILENCE_IS_FALSE).take(events).learned) >= set(range(100))


def test_events_that_are_learned_already_do_not_count_against_the_limit():
    events, labels = steady(3000, share=1, delays=(1, 5))
    assert len(joined(events, labels, label_wait="1d", max_waiting_events=50).learned) > 2990


def test_a_limit_can_be_raised_while_events_wait():
    events, labels = steady(1500)
    driver = Driver(labels, max_waiting_events=50, **SILENCE_IS_FALSE)
    driver.take(events[:500])
    driver.join.follow(settings_with(max_waiting_events=500, **SILENCE_IS_FALSE))
    assert set(driver.take(events[500:]).learned) >= set(range(500, 1350))


def test_a_flood_of_junk_labels_leaves_nothing_behind():
    def stored_after(floods):
        driver, size = Driver(), matching.EXPIRED_KEPT // 4
        for flood in range(floods):
            driver.unread = [label(f"x{flood}-{n}", 1000 * flood, f"junk-{flood}-{n % 2000}") for n in range(size)]
            driver.take([event(flood, 1000 * flood + 500)])
        return len(driver.join.to_bytes())

    assert stored_after(12) < 1.2 * stored_after(6)
