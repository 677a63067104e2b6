"""The feature store, against a twin that keeps every record and looks through them all."""

import random

import numpy as np
import pytest

from streamwood.events.arrays import UPDATE, Updates
from streamwood.events.features.loop import NEW, EventRows
from streamwood.events.features.plan import COUNTS, Plan
from streamwood.events.features.store import FeatureStore, StoredFeatures
from streamwood.events.times import NO_TIME
from streamwood.records.decoder import to_columns
from tests.model.events.joins import START, WAIT, Driver, event, joined, label, random_streams, settings_with, steady

LIVES = {"4s": 4, "20s": 20, "2m": 120, "13m": 780}
SMALL = 0.011  # MiB, of which the table of entities gets 0.01
ENTITIES = {"entities": ["who", "where"]}


def twin_features(events, labels, row, entity, lives=LIVES):
    """For labels that come once, after their events and in time. Only what is earlier than the event counts."""
    now, name, by_id = events[row]["time"], events[row][entity], {each["id"]: each for each in events}
    earlier = [each for each in events if each[entity] == name and each["time"] < now]
    own, known = [*earlier, events[row]], [each for each in labels if each["time"] < now]
    own_known = [each for each in known if by_id[each["id"]][entity] == name]
    (longest, _), (second, _) = list(lives.items())[-1], list(lives.items())[1]

    def weight(records, life, field=None):
        return sum(0.5 ** ((now - each["time"]) / life) * (each[field] if field else 1) for each in records)

    features = {f"{entity}.count_{written}": weight(own, life) for written, life in lives.items() if written != longest}
    lacking = [each for each in own if each["id"] not in {one["id"] for one in own_known}]
    features[f"{entity}.unlabelled_share_{second}"] = weight(lacking, lives[second]) / weight(own, lives[second])
    for written, life in lives.items() if known else ():
        usual = weight(known, lives[longest], "y") / weight(known, lives[longest])
        overall = (weight(known, life, "y") + 2 * usual) / (weight(known, life) + 2)
        features |= {f"overall.y_mean_{written}": overall} if written != longest else {}
        mean = (weight(own_known, life, "y") + 2 * overall) / (weight(own_known, life) + 2)
        features[f"{entity}.y_mean_{written}"] = mean
    if own_known:
        features[f"{entity}.last_y"] = own_known[-1]["y"]
        features[f"{entity}.seconds_since_label"] = now - own_known[-1]["time"]
    if earlier:
        features[f"{entity}.seconds_since_event"] = now - earlier[-1]["time"]
    return features


def test_it_can_be_driven_with_arrays_alone():
    store = FeatureStore(StoredFeatures.new(Plan((1000, 2000, 4000, 8000)), 1), False, 100, 2**20)
    keys, moments = np.array([[7], [7], [7], [8]], np.uint64), np.array([0, 0, 1000, 1000])
    events = EventRows(np.full(4, NEW, np.uint8), moments, keys, np.full((4, 4), np.nan))
    features = store.take(events, Updates(np.zeros(0, UPDATE), keys[:0]))
    assert features[:, 0, COUNTS].tolist() == [1, 1, 2, 1]


@pytest.mark.parametrize("seed", range(3))
def test_the_features_are_the_twins(seed):
    events, labels = random_streams(seed, size=200, numbers=True)
    in_time = {each["id"]: each for each in labels if 0 <= each["time"] - events[each["id"]]["time"] <= WAIT}
    labels = sorted(in_time.values(), key=lambda each: each["time"])
    found = joined(events, labels, task="regression", **ENTITIES).features
    for row, each in enumerate(events):
        if each["who"] is None:
            assert not any(name.startswith("who.") for name in found[row])
        for entity in filter(lambda entity: each[entity] is not None, ENTITIES["entities"]):
            expected = twin_features(events, labels, row, entity)
            assert {name: found[row][name] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_an_amount_is_set_against_the_entitys_own_habit():
    events = [event(n, n, who=n % 2, amount=(10, 1000)[n % 2]) for n in range(100)]
    events += [event("a", 100, who=0, amount=100), event("b", 100, who=1, amount=100)]
    *_, usual, high, low = [each["who.amount_vs_usual_13m"] for each in joined(events, entities=["who"]).features]
    assert (usual, round(high, 1), round(low, 1)) == (0, 0.8, -0.8)


@pytest.mark.parametrize("wild", [1000, 1e12, -1e12])
def test_a_burst_of_wild_amounts_does_not_linger_and_a_new_level_is_followed(wild):
    def last_against_habit(amounts):
        events = [event(n, 5 * n, who=1, amount=amount) for n, amount in enumerate(amounts)]
        return joined(events, entities=["who"]).features[-1]["who.amount_vs_usual_13m"]

    assert abs(last_against_habit([10] * 300 + [wild] * 5 + [10])) < 0.06
    assert abs(last_against_habit([10] * 300 + [1000] * 900)) < 0.06


def test_a_rate_is_of_the_class_that_is_not_the_default_and_a_correction_takes_it_back():
    events = [event("a", 0, who=1), event("b", 20, who=1), event("c", 40, who=1)]
    labels = [label("a", 10, "bad"), label("a", 30, "fine")]
    _, told, corrected = joined(events, labels, default_label="fine", entities=["who"]).features
    assert (told["who.y_rate_2m"], told["who.last_y"]) == (pytest.approx(1), "bad")
    assert (corrected["who.y_rate_2m"], corrected["who.last_y"]) == (pytest.approx(0), "fine")


def rates(features):
    return {name: pytest.approx(value) for name, value in features.items() if "rate" in name and "recent" not in name}


@pytest.mark.parametrize("undoing", [{"y": "blocked"}, {"__retracted": True}])
def test_entities_do_not_count_an_outcome_that_is_unknown_or_taken_back(undoing):
    events = [event(n, n, who=1) for n in range(50)]
    labels, settings = (
        [label(n, n + 2, n % 2 == 0) for n in range(10)],
        {"entities": ["who"], "unknown_label": "blocked"},
    )
    undone = joined(events, [*labels, label(20, 25), label(20, 30) | undoing], **settings).features[-1]
    assert rates(undone) == rates(joined(events, labels, **settings).features[-1])
    assert "who.last_y" not in undone


def test_learned_labels_can_be_taken_out_of_the_sums_and_put_back():
    events = [event(n, n, who=n % 3) for n in range(60)]
    labels, bad = [label(n, n + 2.5, n % 2 == 0) for n in range(50)], range(20, 30)
    driver = Driver(labels, entities=["who"])
    driver.take(events)
    (learned,) = to_columns([events[n] | {"y": labels[n]["y"]} for n in bad])
    (probe,), told = to_columns([event("next", 60, who=1)]), np.array([1000 * labels[n]["time"] for n in bad], np.int64)

    def peeked(join):
        return rates({name: values[0] for name, values in join.peek(probe).values.items()})

    twin, before = Driver([each for each in labels if each["id"] not in bad], entities=["who"]), peeked(driver.join)
    twin.take(events)
    driver.join.revise(learned, told, counted=False)
    assert peeked(driver.join) == peeked(twin.join) != before
    driver.join.revise(learned, told, counted=True)
    assert peeked(driver.join) == before
    driver.join.revise(learned, np.full(10, NO_TIME), counted=False)  # a record of format 2 does not say when
    assert all(0 <= value.expected <= 1.01 for value in peeked(driver.join).values())


def test_the_time_since_an_entitys_label_changed():
    events = [event(n, 10 * n, who=1) for n in range(6)]
    labels = [label(n, 10 * n + 1, n >= 2) for n in range(6)]
    found = joined(events, labels, entities=["who"]).features
    assert [each.get("who.seconds_since_label_changed") for each in found] == [None, None, None, 9, 19, 29]


def test_no_event_of_a_moment_is_told_an_early_label_of_that_moment():
    events = [event("first", 0, who=2), event("a", 10, who=1), event("b", 10, who=1), event("c", 11, who=1)]
    found = joined(events, [label("a", 5)], **ENTITIES).features
    assert found[:3] == joined(events, **ENTITIES).features[:3] and found[3]["who.last_y"] == "true"


def test_an_event_without_an_id_is_described_but_not_remembered():
    events = [event("a", 0, who=1), event(None, 0.001, who=1), event("b", 0.002, who=1)]
    assert [round(each["who.count_2m"]) for each in joined(events, entities=["who"]).features] == [1, 2, 2]


def test_asking_twice_about_an_event_does_not_count_it_twice():
    first, second, third = (event(n, n, who=1, amount=5 + n) for n in range(3))
    once = joined([first, second, third], entities=["who"]).features
    assert joined([first, second, second, third], entities=["who"]).features == [*once[:2], *once[1:]]


@pytest.mark.parametrize("run", [1, 5])
def test_misdated_events_do_not_stop_an_entitys_sums_from_decaying(run):
    events = [event(n, n, who=1) for n in range(300)]
    odd = [event(f"odd{n}", 10**8 + n, who=1, arrives=START) for n in range(run)]
    found = Driver(entities=["who"]).live(events[:100] + odd + events[100:], []).features[-1]
    assert found["who.count_20s"] == pytest.approx(joined(events, entities=["who"]).features[-1]["who.count_20s"], 0.01)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("settings", [{"default_label": False}, {"max_waiting_events": 20}, {"label_wait": "3d"}])
def test_batches_and_restarts_change_nothing(seed, settings):
    draw, (events, labels) = random.Random(seed), random_streams(seed, size=2500)
    for row in draw.sample(range(len(events)), 60):
        odd = draw.choice([{"time": None}, {"time": 4e9}, {"time": 1e9}, {"id": None}, {"id": row - 1}])
        events[row] = events[row] | odd
    settings = {"entity_memory_mb": 0.01, **ENTITIES, **settings}
    whole, driver, start = Driver(labels, **settings), Driver(labels, label_batch=7, **settings), 0
    expected = whole.take(events)
    while start < len(events):
        cut = driver.take(events[start : (start := start + draw.choice((1, 5, 300)))], events[start : start + 64])
        driver.restart()
    assert (cut.learned, cut.features, repr(cut.counts)) == (expected.learned, expected.features, repr(expected.counts))
    assert driver.join.to_bytes() == whole.join.to_bytes()


def test_a_full_table_keeps_the_busy_entities_and_those_with_telling_labels():
    who = [f"once{n}" if n % 2 else f"busy{n % 10}" for n in range(4000)]
    who[3801] = who[3999] = "rare"
    events = [event(n, n / 10, who=name) for n, name in enumerate(who)]
    labels = [label(n, n / 10 + 0.05, n == 3801) for n in range(4000)]
    small, whole = (joined(events, labels, entities=["who"], entity_memory_mb=size) for size in (SMALL, 2))
    assert 0.78 * SMALL * 2**20 < small.counts.entity_bytes <= SMALL * 2**20  # the rest is for words and items
    assert small.counts.entities + small.counts.entities_forgotten == whole.counts.entities
    for cut, full in zip(small.features, whole.features, strict=True):  # the finder forgets by a rule of its own
        assert all(cut[name] == full[name] for name in full if name.endswith((*LIVES, "_y", "_event", "_label")))
    assert small.features[-1]["who.last_y"] == "true"


def test_a_table_that_holds_two_thirds_of_the_entities_knows_about_as_many():
    events = [event(n, n / 50, who=n % 78) for n in range(6000)]  # in turn, which would make the quietest the next
    found = joined(events, entities=["who"], entity_memory_mb=SMALL).features[4000:]  # once it has its whole share
    assert np.mean(["who.seconds_since_event" in each for each in found]) > 0.6


def test_the_table_can_be_made_smaller_and_larger():
    driver = Driver(entities=["who"])
    driver.take([event(n, n / 10, who=n if n % 2 else "busy") for n in range(1000)])
    driver.join.follow(settings_with(entities=["who"], entity_memory_mb=SMALL))
    driver.restart()
    result = driver.take([event("next", 100, who="busy")])
    assert result.counts.entity_bytes <= SMALL * 2**20 and result.features[-1]["who.count_2m"] > 300
    driver.join.follow(settings_with(entities=["who"]))
    assert driver.take([event(f"new{n}", 101 + n, who=f"new{n}") for n in range(200)]).counts.entities > 250


@pytest.mark.parametrize(("delay", "shortest"), [(3600, "1h"), (5, "1h"), (10 * 86_400, "1d")])
def test_the_time_scales_are_those_of_the_labels_if_the_wait_is_far_longer(delay, shortest):
    events, labels = steady(3000, share=1, delays=(delay / 300, delay / 300))
    events, labels = (
        [e | {"time": START + 300 * (e["time"] - START), "who": 1} for e in own] for own in (events, labels)
    )
    found = joined(events, labels, label_wait="30d", entities=["who"]).features
    assert f"who.count_{shortest}" in found[-1]
    assert {name for each in found for name in each if ".count_" in name} <= found[-1].keys()  # no others were served


def test_peeking_gives_the_next_events_features_and_changes_nothing():
    events, labels = random_streams(1)
    for later in (0, 0.001):
        driver = Driver([each for each in labels if each["time"] < events[-1]["time"]], **ENTITIES)
        driver.take(events)
        last = events[-1] | {"id": "new", "time": events[-1]["time"] + later}
        before, (columns,) = driver.join.to_bytes(), to_columns([last])
        peeked = driver.join.peek(columns).values
        assert driver.join.to_bytes() == before
        taken = driver.take([last]).features[-1]
        assert {name: peeked[name][0] for name in taken} == taken


@pytest.mark.parametrize("given", [{}, {"default_label": False}])
def test_a_label_with_no_time_that_is_read_before_its_event_is_heard_of_only_after_the_wait(given):
    """As when a history is sent to Kafka again. The other labels have times, and move things on."""
    events = [event(n, n, who="early" if n % 10 == 0 else "other") for n in range(4 * WAIT)]
    labels = [label(n, n + 1, False) for n in range(1, 4 * WAIT, 2)]
    labels.insert(1, label(10, None))
    result = joined(events, labels, entities=["who"], **given)
    heard = [n for n in range(0, 4 * WAIT, 10) if result.features[n].get("who.last_y") == "true"]
    assert result.learned[10] is True
    assert heard and min(heard) > 10 + WAIT
