"""The decoder alone: times, ids and labels as people write them."""

from datetime import date, datetime
from uuid import UUID

import numpy as np
import pytest

from streamwood.durations import DAY
from streamwood.envelopes.opening import opener_of
from streamwood.errors import SettingsError
from streamwood.events.arrays import RETRACTED, UNKNOWN
from streamwood.events.decoder import Known, SourceDecoder
from streamwood.events.times import NO_TIME, read_times
from streamwood.records.decoder import to_columns
from streamwood.records.keys import read_keys
from streamwood.records.values_2 import calendar_parts
from tests.model.events.joins import START, Driver, event, label, settings_with

GUID = "0f8fad5b-d9cb-469f-a165-70867728950e"


def decoded(labels, /, **settings):
    """Each label's class, or what stands in for one; and the arrays."""
    decoder = SourceDecoder(settings_with(**settings), Known(2))
    decoder.default_label()
    found, _ = decoder.labels(next(to_columns(labels)))
    return [decoder.known.classes.get(value, (value, value))[1] for value in found["value"].tolist()], found


@pytest.mark.parametrize(
    "time",
    [
        *("2023-11-14T22:13:20Z", "2023-11-14 23:13:20+01:00", "2023-11-14T22:13:20", "2023-11-14 22:13:20 UTC"),
        *("2023-11-15T07:13:20+09:00[Asia/Tokyo]", "2023-11-15T07:13:20[Asia/Tokyo]", "2023-11-14T22:13:20Z[UTC]"),
        *("2023-11-14 17:13:20 America/New_York", "2023-11-14T22:13:20.000000000Z", "Tue, 14 Nov 2023 22:13:20 GMT"),
        *(str(START), START, START * 1000, START * 10**9, datetime(2023, 11, 14, 22, 13, 20)),
        *(20231114221320, "20231114221320", 20231114221320.0, 20231114221320000, "20231114T221320Z"),
    ],
)
def test_a_moment_in_any_spelling(time):
    found = read_times([time])
    assert (found.starts.tolist(), found.ends.tolist()) == ([START * 1000], [START * 1000])


@pytest.mark.parametrize("day", ["2023-11-14", 20231114, "20231114", date(2023, 11, 14), "Nov 14, 2023", "14.11.2023"])
def test_a_date_alone_is_its_whole_day(day):
    found, midnight = read_times([day]), START * 1000 // DAY * DAY
    assert (found.starts.tolist(), found.ends.tolist()) == ([midnight], [midnight + DAY - 1])


def test_seconds_that_count_from_zero_are_not_taken_for_dates_on_their_way():
    driver = Driver()
    driver.take([{"id": 1, "time": 20_231_099}])
    assert driver.take([{"id": 2, "time": 20_231_114}]).counts.watermark == 20_231_114


@pytest.mark.parametrize("time", ["soon", "2023-11-14T22:13:20[Mars/Olympus]", "12:30", True, [1], "x" * 10_000])
def test_what_is_no_time(time):
    assert read_times([time]).starts.tolist() == [NO_TIME]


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
    assert read_times([time]).starts.tolist() == read_times([time, None]).starts.tolist()[:1]


@pytest.mark.parametrize("time", ["2026-01-31T23:30:00-05:00", "2026-02-01T04:30:00Z"])
def test_an_events_hour_is_the_one_that_the_record_rules_give(time):
    (features,), parts = Driver().take([{"id": 1, "time": time}]).features, calendar_parts(time)
    assert (features["time.hour"], features["time.weekday"]) == (parts["hour"], parts["weekday"]) == (4.5, 6)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        *((17, "17", True), ("17", 17.0, True), (17, "17.0", True), (17, "017", False), (2**60, 2**60 + 1, False)),
        *((GUID, spelt, True) for spelt in (GUID.upper(), f"{{{GUID}}}", GUID.replace("-", ""), UUID(GUID))),
        *(("507f1f77bcf86cd799439011", "507F1F77BCF86CD799439011", True), ("ab", "AB", False)),
        ("ch_3MmlLrLkdIwHu7ix", "ch_3mmllrlkdiwhu7ix", False),
    ],
)
def test_the_spellings_of_an_id(one, other, same):
    assert (read_keys([one], ()) == read_keys([other], ())).item() == same


def test_a_float_that_has_lost_digits_names_an_entity_but_no_event():
    floats = [1234567890123456789.0, 1234568890123456789.0]
    assert (read_keys(floats, ()).tolist(), len(set(read_keys(floats, (), kind=1).tolist()) - {0})) == ([0, 0], 2)


@pytest.mark.parametrize(
    ("default", "sent", "read"),
    [
        (False, [0, 1, "0", True, "No", "FALSE"], [False, 1, False, 1, False, False]),
        (0, [False, True, 1, 2], [0, True, True, 2]),
        ("fine", [0, False], [0, False]),
    ],
)
def test_the_spellings_of_yes_and_no_are_two_classes(default, sent, read):
    assert repr(decoded([label(1, 0, each) for each in sent], default_label=default)[0]) == repr(read)


@pytest.mark.parametrize(
    ("settings", "known"),
    [({}, True), ({"classes": [True, False]}, True), ({"task": "regression"}, 2.5), ({"unknown_label": -1}, True)],
)
def test_the_unknown_label_is_no_class_and_no_number(settings, known):
    settings = {"unknown_label": "blocked"} | settings
    assert decoded([label(1, 0, settings["unknown_label"]), label(2, 0, known)], **settings)[0] == [UNKNOWN, known]


def test_labels_with_their_own_field_names():
    _, found = decoded([{"payment": 7, "at": START, "y": 1}], labels={"id_field": "payment", "time_field": "at"})
    assert (found["key"].tolist(), found["time"].tolist()) == (read_keys([7], ()).tolist(), [START * 1000])


def test_a_change_to_a_label_is_known_when_it_was_made():
    row, later = label(1, 0), (START + 60) * 1000
    changes = [
        {"op": "c", "before": None, "after": row, "ts_ms": later},
        {"op": "u", "before": row, "after": row | {"y": False}, "ts_ms": later},
        {"op": "u", "before": row, "after": row | {"y": None}, "source": {"ts_ms": later}},
        {"op": "d", "before": {"id": 1}, "after": None, "ts_ms": later},
        row | {"__deleted": "true", "__source_ts_ms": later},
    ]
    opener = opener_of(settings_with(envelope="debezium"), "labels")
    values, found = decoded(list(map(opener.open, changes)))
    assert values == [True, False, RETRACTED, RETRACTED, RETRACTED]
    assert np.array_equal(found["time"], [START * 1000, *[later] * 4])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"task": "regression", "default_label": "none at all"}, "default_label"),
        ({"classes": ["a", "b"], "default_label": "c"}, "classes does not list"),
        ({"label_wait": "7"}, "s, m, h or d"),
        ({"label_wait": None}, "Set label_wait too"),
        ({"entities": ["id"]}, "named twice"),
        ({"unknown_label": False, "default_label": False}, "Change either"),
        ({"task": "regression", "let_through": 0.1}, "for classification"),
        ({"labels": {"target": "z"}}, "under .labels."),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, cause):
    with pytest.raises(SettingsError, match=cause):
        Driver(**settings).take([event(1, 0)])
