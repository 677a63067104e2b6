"""Tables, streams, arrays and text that are not as they should be, and what a join with sources stores."""

import json

import pytest

from streamwood.errors import ModelFileError, SettingsError
from streamwood.events.finding import choice
from streamwood.events.finding.items import MOST_ITEMS
from streamwood.events.join import Join
from streamwood.records.decoder import to_columns
from streamwood.records.values import category_code, hash_text
from streamwood.records.values_3 import code
from streamwood.storage.envelope import seal, unseal
from tests.model.events.joins import START, Driver, event, happened, joined, label, settings_with
from tests.model.events.shop import SETTINGS, shop

TABLE, STREAM = {"tables": {"t": {"key": "who"}}}, {"streams": {"s": {"key": "who"}}}


def looked_up(rows, events, name="t.x", **settings):
    result = joined(events, rows={name[0]: rows}, **(TABLE if name[0] == "t" else STREAM) | settings)
    return [each.get(name) for each in result.features], result.counts.sources[name[0]]


def test_a_key_that_a_source_lacks_gives_missing_values_and_a_count_of_nothing():
    events = [event(1, 5, who="a"), event(2, 5, who="b"), event(3, 5)]
    values, counts = looked_up([{"who": "a", "x": 1}], events)
    assert (values, counts.asked, counts.matched, counts.events_without_key) == ([1, None, None], 2, 1, 1)
    assert looked_up([event(0, 5 - 60, who="a")], events, "s.count_1m")[0] == [0.5, 0, None]


def test_keys_match_as_ids_do():
    rows = [{"who": key, "x": place} for place, key in enumerate((17, "017", "2.0"))]
    assert looked_up(rows, [event(n, 0, who=key) for n, key in enumerate(("17", 17.0, "017", 2))])[0] == [0, 0, 1, 2]


def test_of_a_repeated_key_the_latest_row_counts_and_of_equals_the_last():
    driver = Driver(rows={"t": [event(0, 5, who=1, x=1), event(0, 5, who=1, x=2)]}, **TABLE)
    driver.take([event(1, 6, who=1)])
    driver.unread_rows["t"] = [event(0, 3, who=1, x=3)]
    result = driver.take([event(2, 7, who=1)])
    assert [each["t.x"] for each in result.features] == [2, 2]
    assert happened(result.counts.sources["t"].rows) == {"taken": 1, "repeated": 1, "outdated": 1}


def test_a_tombstone_removes_the_rows_before_it_and_none_after_whatever_their_times():
    rows = [event(0, 9, who=1, x=1), event(0, 2, who=1, deleted=True)]
    rows += [event(0, 8, who=2, deleted=True), event(0, 1, who=2, x=2)]
    assert looked_up(rows, [event(1, 10, who=1), event(2, 10, who=2)])[0] == [None, 2]


def test_a_row_with_only_a_date_is_known_at_the_end_of_its_day():
    events = [
        {"id": n, "time": time, "who": 1} for n, time in enumerate(("2026-03-01", "2026-03-01T23:00Z", "2026-03-02"))
    ]
    assert looked_up([{"time": "2026-03-01", "who": 1, "x": 1}], events)[0] == [None, None, 1]


def test_a_row_without_a_key_or_with_a_time_that_cannot_be_read_is_refused():
    rows = [{"x": 1}, {"who": 1, "time": "soon", "x": 2}, "junk", {"who": 2, "time": None, "x": 3}]
    driver = Driver(rows={"t": rows, "s": rows}, **TABLE, **STREAM)
    result = driver.take([event(1, 0, who=1), event(2, 0, who=2)])
    assert [each.get("t.x") for each in result.features] == [None, 3] and len(driver.refused) == 7
    assert happened(result.counts.sources["t"].rows) == {"taken": 1, "no_key": 1, "no_time": 1, "unusable": 1}
    assert happened(result.counts.sources["s"].rows) == {"no_key": 1, "no_time": 2, "unusable": 1}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"tables": {"a": {"key": "k", "on": "b.x"}, "b": {"key": "k", "on": "a.x"}}}, "form a cycle"),
        ({"tables": {"a": {"on": "k"}}}, r"\[tables.a\] has no key"),
        ({"streams": {"a": {"key": "k", "topics": "t"}}}, "Did you mean 'topic'"),
        ({"streams": {"a.b": {"key": "k"}}}, "Use up to 48 letters"),
        ({"streams": {"who": {"key": "who"}}, "entities": ["who"]}, "Rename it"),
        ({"label_wait": None, "time_field": None, **TABLE}, "Set label_wait too"),
    ],
)
def test_settings_that_cannot_work_are_refused(given, message):
    with pytest.raises(SettingsError, match=message):
        settings_with(**given)


def test_values_are_read_as_in_events():
    rows = [{"who": n, "x": text} for n, text in enumerate(("NA", "$1,200.50", "n/a", "$3.25"))]
    events = [event(n, 0, who=n) for n in range(4)]
    assert looked_up(rows, events)[0] == [None, 1200.5, None, 3.25]
    assert looked_up([{"who": 0, "x": 7}], events[:1], categorical=["t.x"])[0] == ["7"]


def test_what_is_ignored_gives_no_feature():
    names = {
        name for each in shop(1, 60).features(ignore=["note", "items.price", "refunds", "*.stars"]) for name in each
    }
    assert not [name for name in names if any(word in name for word in ("note", "price", "refunds", "stars"))]
    assert {"items.length", "countries.tax"} <= names


def test_a_huge_array_or_text_is_read_in_part_and_keeps_its_length():
    (found,) = joined([event(1, 0, items=[1] * 200_000, text="a few words " * 100_000 + "end")]).features
    assert (found["items.length"], found["items.sum"], found["text.length"]) == (200_000, MOST_ITEMS, 1_200_003)


def test_arrays_of_any_content_are_read_and_so_is_their_json_text():
    arrays = [
        [],
        [1, "a", None, [2, 3], {"x": 4}],
        [{"x": {"y": 1e308}, "z": 1e308}] * 3,
        [{f"k{n}": n} for n in range(900)],
    ]
    events = [event(n, n, items=own) for n, own in enumerate([*arrays, "[not an array", 5])]
    found = joined(events, entities=["items"]).features
    assert [each.get("items.length") for each in found] == [0, 5, 3, 900, None, None]
    as_text = [each | {"items": json.dumps(each["items"])} for each in events[:4]]
    assert joined(as_text, entities=["items"]).features == found[:4]


def test_a_source_that_is_too_wide_or_too_large_says_so():
    wide = {"who": 1} | {f"x{n:03}": n for n in range(130)}
    assert looked_up([wide], [event(1, 0, who=1)])[1].fields_left_out == ("t.x128", "t.x129")
    values, counts = looked_up([{"who": n, "x": n} for n in range(900)], [event(1, 0, who=899)], entity_memory_mb=0.01)
    assert values == [899] and counts.forgotten > 600 and counts.size_bytes < 0.01 * 2**20


def test_a_stream_has_stopped_when_its_silence_is_far_longer_than_any_before():
    rows = [event(0, n, who=1) for n in range(100)]
    stopped = [looked_up(rows, [event(n, n, who=1) for n in range(end)], "s.x")[1].stopped for end in (102, 140)]
    assert stopped == [False, True]


def test_sources_that_are_read_again_count_no_row_twice():
    whole = shop(2, size=120)
    driver = whole.driver()
    driver.take(whole.events[:60])
    driver.join.reread_sources()
    driver.restart()
    driver.unread_rows = whole.driver().unread_rows
    assert driver.take(whole.events[60:]).features == whole.features()


def test_an_entity_and_a_source_can_be_added_to_a_running_join():
    whole, tables = shop(3, size=120), SETTINGS["tables"]
    driver = whole.driver(entities=["customer"], streams={})
    driver.take(whole.events[:60])
    stored, later = driver.join.to_bytes(), settings_with(**SETTINGS | {"tables": tables})
    driver.join.follow(later)
    assert Join.from_bytes(stored, later).to_bytes() == driver.join.to_bytes()
    result, expected = driver.take(whole.events[60:]), whole.features()
    same = [name for each in expected[60:] for name in each if name.startswith(("refunds.count", "customer.count"))]
    assert [each.get(name) for each in result.features[60:] for name in set(same)] == [
        each.get(name) for each in expected[60:] for name in set(same)
    ]
    assert any("sellers.country.last_y" in each for each in result.features) and len(result.learned) > 100


def test_a_source_that_is_added_to_a_full_choice_is_served_at_once(monkeypatch):
    monkeypatch.setattr(choice, "LEAST_SERVED", 2)
    monkeypatch.setattr(choice, "_SERVED_VALUES", 1)
    driver = Driver(rows={"t": [{"who": 1, "a": 1, "b": 2, "c": 3}]}, **TABLE)
    assert "t.c" not in driver.take([event(n, n, who=1) for n in range(300)]).features[-1]
    driver.join.follow(settings_with(**TABLE, **STREAM))
    driver.unread_rows["s"] = [event(0, 290, who=1)]
    assert driver.take([event(300, 300, who=1)]).features[-1]["s.seconds_since_row"] == 10


def test_a_file_without_records_holds_no_names_or_words_and_serves_the_same():
    rows = [{"who": n, "mail": f"person{n}@example.org", "plan": "gold"} for n in range(5)]
    events = [event(n, n, who=n % 5, text=f"some words of number{n}") for n in range(50)]
    driver = Driver([label(1, 2)], rows={"t": rows}, **TABLE)
    driver.take(events)
    whole, kept = driver.join.to_bytes(), driver.join.to_bytes(keep_records=False)
    assert b"person1" in whole and b"person1" not in kept
    assert not unseal("join", kept)[1]["finder"]["waiting"]["entries"][2]
    (asked,) = to_columns([events[1] | {"id": "new", "time": START + 60}])
    before, after = (Join.from_bytes(data, driver.join.settings).peek(asked).values for data in (whole, kept))
    assert all(code(after.pop(name)[0]) == code(before.pop(name)[0]) for name in ("t.mail", "t.plan"))
    assert repr(after) == repr(before)
    assert code(hash_text(category_code("gold"))) == category_code("gold")


@pytest.mark.parametrize(
    "path", [("histories", "events"), ("sources", "refunds", "slots"), ("sources", "sellers", "slots")]
)
def test_a_stored_finder_whose_parts_do_not_fit_is_refused(path):
    whole = shop(4, size=30)
    driver = whole.driver()
    driver.take(whole.events)
    part = body = unseal("join", driver.join.to_bytes())[1]
    for name in ("finder", *path):
        part = part[name]
    part["keys"] = ["<u8", [1], [bytes(8)]]
    with pytest.raises(ModelFileError, match="do not fit"):
        Join.from_bytes(seal("join", body), driver.join.settings)
