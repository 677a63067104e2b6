"""The join and its features, against a twin that keeps every record and looks through them all."""

import random

import pytest

from streamwood.events.entities import BYTES_PER_ENTITY
from streamwood.records.decoder import to_columns
from tests.model.events.joins import WAIT, Driver, event, joined, label, random_streams

LIVES = {"4s": 4, "20s": 20, "2m": 120, "13m": 780}
ENTITIES = {"entities": ["who", "where"]}


def twin_labels(events, labels, default):
    """The last label within the wait, for each event that a later one has passed."""
    settled = [each for each in events if each["time"] + WAIT < events[-1]["time"]]
    last = {each["id"]: each["y"] for each in labels if each["time"] <= events[each["id"]]["time"] + WAIT}
    return [last.get(each["id"], default) for each in settled]


def twin_features(events, labels, row, entity):
    """For labels that come once, after their events and in time."""
    now, name = events[row]["time"], events[row][entity]
    own = [each for each in events[: row + 1] if each[entity] == name]
    known = [each for each in labels if each["time"] <= now and each["id"] < row]
    own_known = [each for each in known if events[each["id"]][entity] == name]
    if not known:
        return {}

    def weight(records, life, field=None):
        return sum(0.5 ** ((now - each["time"]) / life) * (each[field] if field else 1) for each in records)

    usual = weight(known, LIVES["13m"], "y") / weight(known, LIVES["13m"])
    features = {}
    for written, life in LIVES.items():
        overall = (weight(known, life, "y") + 2 * usual) / (weight(known, life) + 2)
        features[f"overall.y_mean_{written}"] = overall
        mean = (weight(own_known, life, "y") + 2 * overall) / (weight(own_known, life) + 2)
        features |= {f"{entity}.y_mean_{written}": mean, f"{entity}.count_{written}": weight(own, life)}
    lacking = [each for each in own if each["id"] not in {one["id"] for one in own_known}]
    features[f"{entity}.unlabelled_share_20s"] = weight(lacking, 20) / weight(own, 20)
    if own_known:
        features[f"{entity}.last_y"] = own_known[-1]["y"]
        features[f"{entity}.seconds_since_label"] = now - own_known[-1]["time"]
    if len(own) > 1:
        features[f"{entity}.seconds_since_event"] = now - own[-2]["time"]
    return features


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("default", [None, False])
def test_the_settled_labels_are_the_twins(seed, default):
    events, labels = random_streams(seed)
    result = joined(events, labels, default_label=default, **ENTITIES)
    assert result.labels == twin_labels(events, labels, default)
    due = sum(each["time"] <= events[-1]["time"] for each in labels)
    assert sum(result.counts.labels.values()) + result.counts.labels_unclaimed == due


@pytest.mark.parametrize("seed", range(3))
def test_the_features_are_the_twins(seed):
    events, labels = random_streams(seed, size=200, numbers=True)
    in_time = {each["id"]: each for each in labels if 0 < each["time"] - events[each["id"]]["time"] <= WAIT}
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


def test_a_rate_is_of_the_class_that_is_not_the_default_and_a_correction_takes_it_back():
    events = [event("a", 0, who=1), event("b", 20, who=1), event("c", 40, who=1)]
    labels = [label("a", 10, "bad"), label("a", 30, "fine")]
    _, told, corrected = joined(events, labels, default_label="fine", entities=["who"]).features
    assert (told["who.y_rate_2m"], told["who.last_y"]) == (pytest.approx(1), "bad")
    assert (corrected["who.y_rate_2m"], corrected["who.last_y"]) == (pytest.approx(0), "fine")


def test_the_time_since_an_entitys_label_changed():
    events = [event(n, 10 * n, who=1) for n in range(6)]
    labels = [label(n, 10 * n + 1, n >= 2) for n in range(6)]
    found = joined(events, labels, entities=["who"]).features
    assert [each.get("who.seconds_since_label_changed") for each in found] == [None, None, None, 9, 19, 29]


def test_an_event_is_not_told_its_own_early_label():
    events = [event("first", 0, who=2), event("second", 1, who=2), event("a", 10, who=1)]
    assert joined(events, [label("a", 5)], **ENTITIES).features == joined(events, **ENTITIES).features


@pytest.mark.parametrize("seed", range(4))
def test_batches_and_restarts_change_nothing(seed):
    draw, (events, labels) = random.Random(seed), random_streams(seed, size=2500)
    for row in draw.sample(range(len(events)), 60):
        odd = draw.choice([{"time": None}, {"time": 4e9}, {"time": 1e9}, {"id": None}, {"id": row - 1}])
        events[row] = events[row] | odd
    settings = {"default_label": False, "entity_memory_mb": 0.01, **ENTITIES}
    whole, driver, start = joined(events, labels, **settings), Driver(labels, 7, **settings), 0
    while start < len(events):
        cut = driver.take(events[start : (start := start + draw.choice((1, 5, 300)))])
        driver.restart()
    assert (cut.labels, cut.features, repr(cut.counts)) == (whole.labels, whole.features, repr(whole.counts))


def test_a_full_table_forgets_the_quiet_entities_and_keeps_the_busy():
    events = [event(n, n / 10, who=f"once{n}" if n % 2 else f"busy{n % 10}") for n in range(4000)]
    labels = [label(n, n / 10 + 50, n % 2 == 1) for n in range(4000)]
    small = joined(events, labels, entities=["who"], entity_memory_mb=0.01)
    assert small.counts.entity_bytes <= 0.01 * 2**20 < small.counts.entity_bytes + BYTES_PER_ENTITY
    assert small.counts.entities + small.counts.entities_forgotten == 2005
    # A forgotten entity's label must not reach the one that took its row.
    assert small.features == joined(events, labels, entities=["who"]).features


def test_peeking_gives_the_next_events_features_and_changes_nothing():
    events, labels = random_streams(1)
    driver, last = Driver(labels, **ENTITIES), events[-1] | {"id": "new"}
    driver.take(events)
    before, (columns,) = driver.join.to_bytes(), to_columns([last])
    peeked = driver.join.peek(columns).values
    assert driver.join.to_bytes() == before
    taken = driver.take([last]).features[-1]
    assert {name: peeked[name][0] for name in taken} == taken


def test_a_flood_of_junk_labels_leaves_nothing_behind():
    def stored_after(count):
        driver = Driver()
        for start in range(0, count, 1000):
            driver.unread = [label(f"x{n}", n, f"junk-{n}") for n in range(start, start + 1000)]
            driver.take([event(start, start + 500), event(start + 1, start + 999)])
        return len(driver.join.to_bytes())

    assert stored_after(40_000) < 2 * stored_after(4_000)
