"""The table of odd cases in docs/events.md, row by row."""

import pytest

from streamwood.errors import SettingsError
from streamwood.events.join import Supply
from streamwood.events.times import read_times
from tests.model.events.joins import START, WAIT, Driver, event, happened, joined, label

LATER = event("later", 2 * WAIT + 50)
YEAR = 365 * 86_400


def test_an_event_is_settled_once_a_later_one_has_passed_its_wait():
    driver = Driver([label("a", 10)])
    assert driver.take([event("a", 0), event("b", WAIT)]).labels == []
    result = driver.take([event("c", WAIT + 1)])
    assert (result.labels, result.counts.waiting) == ([True], 2)


def test_events_settle_in_their_own_order_not_in_that_of_their_labels():
    result = joined([event("a", 0), event("b", 1), LATER], [label("b", 2, "B"), label("a", 90, "A")])
    assert result.labels == ["A", "B"]


@pytest.mark.parametrize(("default", "settled", "case"), [(None, None, "unlabelled"), (False, False, "default")])
def test_silence(default, settled, case):
    result = joined([event("a", 0), LATER], default_label=default)
    assert (result.labels, happened(result.counts.settled)) == ([settled], {case: 1})


@pytest.mark.parametrize(
    ("labels", "settled", "cases"),
    [
        ([label("a", 10 + WAIT)], True, {"matched": 1}),
        ([label("a", 10 + WAIT + 0.001)], False, {"late": 1}),
        ([label("a", 5)], True, {"early": 1}),
        ([label("nobody", 5)], False, {"no_event": 1}),
        ([label("a", 20), label("a", 30)], True, {"matched": 1, "repeated": 1}),
        ([label("a", 20), label("a", 30, False)], False, {"matched": 1, "corrected": 1}),
        ([label("a", 2, False), label("a", 5)], True, {"early": 1, "corrected": 1}),
        ([label("a", 20), label("a", 20 + WAIT, False)], True, {"matched": 1, "late": 1}),
        ([label("a", 20), label("first", 15, False)], True, {"matched": 2}),
        ([label("first", 15, False), label("a", None)], True, {"matched": 2}),
        ([label("a", YEAR), label("a", 20)], True, {"matched": 1}),
        ([label(None, 20), label("a", 20, None), label("a", 20, [1])], False, {"unusable": 3}),
    ],
)
def test_labels(labels, settled, cases):
    events = [event("first", 0), event("second", 6), event("a", 10), event("next", 40), LATER]
    result = joined(events, labels, default_label=False)
    assert (result.labels[2], happened(result.counts.labels)) == (settled, cases)
    assert result.counts.labels_without_time == sum(each["time"] is None for each in labels)


def test_a_label_after_its_event_was_settled_is_late():
    driver = Driver(default_label=False)
    driver.take([event("a", 0), LATER])
    driver.unread.append(label("a", 2 * WAIT))
    result = driver.catch_up()
    assert (result.labels, happened(result.counts.labels)) == ([False], {"late": 1})


@pytest.mark.parametrize(
    ("sent", "named", "matches"),
    [(17, "17", True), ("17", 17.0, True), (17, "17.0", True), (17, "017", False), (2**60, 2**60 + 1, False)],
)
def test_an_id_is_the_same_as_a_number_and_as_text(sent, named, matches):
    assert joined([event(sent, 0), LATER], [label(named, 5)]).labels == [True if matches else None]


def test_an_event_without_an_id_is_described_but_not_remembered():
    events = [event("a", 0, who=1), event(None, 0, who=1), event("b", 0, who=1), LATER]
    result = joined(events, default_label=False, entities=["who"])
    assert [each["who.count_2m"] for each in result.features[:3]] == [1, 2, 2]
    assert (len(result.labels), happened(result.counts.events)) == (2, {"joined": 3, "no_id": 1})


def test_asking_twice_about_an_event_does_not_count_it_twice():
    first, second = event("a", 0, who=1, amount=5), event("b", 1, who=1, amount=9)
    once = joined([first, second, LATER], [label("a", 50)], entities=["who"])
    twice = joined([first, first, second, LATER], [label("a", 50)], entities=["who"])
    assert twice.features == [once.features[0], *once.features]
    assert (twice.labels, twice.counts.events["repeated"]) == (once.labels, 1)


def test_an_id_may_be_used_again_after_its_wait():
    events = [event("a", 0), event("a", WAIT + 10), LATER]
    assert joined(events, [label("a", 5, "x"), label("a", WAIT + 20, "z")]).labels == ["x", "z"]


@pytest.mark.parametrize(
    ("time", "case"), [(None, "missing"), ("soon", "missing"), (START + 20, "out_of_order"), (START + YEAR, "future")]
)
def test_an_odd_time_is_replaced_by_the_clock(time, case):
    driver = Driver(default_label=False)
    result = driver.take([event("a", 50), {"id": "odd", "time": time}, event("b", 50 + WAIT)])
    assert (result.labels, happened(result.counts.odd_times)) == ([], {case: 1})
    assert driver.take([event("c", 51 + WAIT)]).labels == [False, False]


def test_a_pause_in_the_stream_is_believed_once_enough_events_agree():
    result = joined([event("a", 0), *(event(n, YEAR + n) for n in range(20))], [label(0, YEAR + 18)], default_label=0)
    assert (result.labels, result.counts.clock) == ([0], START + YEAR + 19)
    assert happened(result.counts.labels) == {"matched": 1}


def test_a_first_event_far_in_the_future_does_not_stop_the_clock():
    events = [event("odd", YEAR), *(event(n, 10 * n) for n in range(40))]
    result = joined(events, [label(n, 10 * n + 50) for n in range(40)])
    assert result.labels == [None, *[True] * 29]


def test_nothing_is_settled_while_the_labels_cannot_be_read():
    driver = Driver(default_label=False)
    driver.supply = Supply.UNAVAILABLE
    result = driver.take([event(n, 10 * n) for n in range(100)])
    assert (result.labels, result.counts.overdue) == ([], 89)
    driver.unread, driver.supply = [label(n, 10 * n + 50) for n in range(0, 100, 2)], Supply.ENDED
    assert driver.catch_up().labels == [n % 2 == 0 for n in range(89)]


def test_labels_that_stop_do_not_become_a_flood_of_defaults():
    labels = [label(n, n + 50) for n in range(0, 6000, 5)]
    driver = Driver(labels[:200], default_label=False)
    result = driver.take([event(n, n) for n in range(6000)])
    assert result.counts.labels_stopped
    wrongly_settled = len(result.labels) - 1000
    assert wrongly_settled < 1000  # the least silence that can be told from chance

    driver.unread = labels[200:]
    result = driver.catch_up()
    assert not result.counts.labels_stopped
    assert result.labels[2000:] == [n % 5 == 0 for n in range(2000, 5899)]


def test_labels_that_lag_hold_the_events_back():
    labels = [label(n, n + 50) for n in range(0, 3000, 5)]
    driver = Driver(default_label=False)
    for now in range(0, 3000, 10):  # whatever writes the labels is three waits behind
        driver.unread = [each for each in labels if now - 10 < each["time"] - START + 3 * WAIT <= now]
        result = driver.take([event(n, n) for n in range(now, now + 10)])
    assert result.labels[300:2500] == [n % 5 == 0 for n in range(300, 2500)]


def test_the_oldest_events_are_dropped_if_too_many_wait():
    result = joined([event(n, n) for n in range(5)] + [LATER], [label(0, 1), label(4, 9)], max_waiting_events=3)
    assert (result.labels, result.counts.settled["dropped"]) == ([None, None, None, None, True], 2)


def test_an_events_own_value_for_the_target_is_not_a_label():
    assert joined([event("a", 0, y=True), LATER], default_label=False).labels == [False]


@pytest.mark.parametrize(
    "time", ["2023-11-14T22:13:20Z", "2023-11-14 23:13:20+01:00", "2023-11-14T22:13:20", str(START), START * 1000]
)
def test_times_are_iso_or_epoch(time):
    assert joined([{"id": 1, "time": time}]).counts.clock == START


@pytest.mark.parametrize(
    "time",
    [
        "2024-02-29T23:59:59.9999Z",
        "1969-12-31T23:59:59.0005Z",
        "2023-02-29T00:00:00Z",
        "2023-01-01T24:00:00Z",
        "2023-01-01T00:00:60Z",
        "2023-01-01T00:00:00Z,2023-01-01T00:00:00Z",
    ],
)
def test_a_time_is_read_the_same_in_any_batch(time):
    assert read_times([time]).tolist() == read_times([time, None]).tolist()[:1]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"task": "regression", "default_label": "none at all"}, "default_label"),
        ({"classes": ["a", "b"], "default_label": "c"}, "classes does not list"),
        ({"label_wait": "7"}, "s, m, h or d"),
        ({"label_wait": None}, "Set label_wait too"),
        ({"entities": ["id"]}, "named twice"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, cause):
    with pytest.raises(SettingsError, match=cause):
        Driver(**settings)


@pytest.mark.parametrize("default", [False, True, 0, "fine"])
def test_the_default_label_keeps_its_kind(default):
    assert repr(joined([event("a", 0), LATER], default_label=default).labels[0]) == repr(default)
