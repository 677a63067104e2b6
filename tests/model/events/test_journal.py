"""A join that replays another's calls comes to the very same state."""

import io
import random
import threading
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import msgpack
import msgspec
import pytest

from streamwood.envelopes.opening import opener_of
from streamwood.events.changes.rows import Changelog
from streamwood.events.journal import Diverged, Journaled
from streamwood.records.decoder import to_columns
from streamwood.settings import ModelSettings
from streamwood_worker.demo.payments import SETTINGS
from tests.changes import envelope, history
from tests.model.events.joins import START, Driver, event, label, steady
from tests.model.events.shop import shop


def journaled(driver):
    driver.join = Journaled(driver.join.settings)
    return driver, Journaled(driver.join.settings)


def assert_follows(standby, owner):
    standby.replay(owner.drain())
    assert standby.to_bytes() == owner.to_bytes()
    assert standby.recorded_bytes == 0


def restored(owner, segments):
    segments += iter(owner.cut, None)
    owner.drain()
    owner.write(file := io.BytesIO())
    file.seek(0)
    return Journaled.read(file, owner.settings, segments[owner.segments.start :])


@pytest.mark.parametrize("seed", range(3))
def test_a_standby_has_the_owners_state_after_every_entry_from_any_snapshot(seed):
    whole, draw, start, segments = shop(seed), random.Random(seed), 0, []
    driver, standby = journaled(whole.driver(label_batch=draw.choice((3, 50))))
    while events := whole.events[start : (start := start + draw.choice((1, 7, 40)))]:
        driver.take(events)
        for _ in range(draw.randrange(3)):
            driver.catch_up(now=1000 * (events[-1]["time"] + draw.randrange(20)))
        if draw.random() < 0.1:
            driver.join.follow(msgspec.structs.replace(driver.join.settings, max_waiting_events=draw.randrange(5, 50)))
        segments += iter(lambda: driver.join.cut(10), None)
        standby.peek(next(to_columns(events)))
        assert_follows(standby, driver.join)
        assert standby.segments == driver.join.segments
        if draw.random() < 0.3:
            standby = restored(driver.join, segments)
    assert len(driver.so_far().learned) > 100


def test_the_predictions_that_tell_of_blocking_are_replayed():
    events, labels = steady(2000)
    blocked = {each["id"] for each in labels if each["id"] > 500}
    events = [each | {"risk": 0.9 if each["id"] in blocked else 0.01} for each in events]
    driver, standby = journaled(Driver(labels, default_label=False, threshold=0.5, let_through=0.1))
    assert driver.take(events).counts.unknown["blocked"] > 100
    assert_follows(standby, driver.join)


def test_a_tables_changes_are_replayed():
    settings = ModelSettings.parse(SETTINGS | {"envelope": "debezium"})
    owner, standby, opener = Journaled(settings), Journaled(settings), opener_of(settings, "table")
    log = Changelog([opener.open(envelope(step)) for step in history(4_000)[2]] + [None])
    assert len(owner.labels_in_changes(log)[0]) and len(set(owner.kinds_of_changes(log, True))) > 1
    assert_follows(standby, owner)


def nested(depth):
    value = 1
    for _ in range(depth):
        value = [value]
    return value


ODD = (
    *(2**70, -(2**200), float("nan"), b"\xff", "\ud800", True, nested(900), {"a": nested(900)}, (1, 2)),
    *(datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 1, 1), date(2026, 1, 1), time(1, 2), timedelta(days=3)),
    *(Decimal("1.50"), UUID(int=7), [{"b": Decimal(2), b"c": msgpack.ExtType(0, b"x")}]),
    *(msgpack.ExtType(code, b"junk") for code in range(10)),
)


def test_any_value_that_a_decoder_can_give_has_the_same_effect_on_a_standby():
    labels = [label(n, n + 1, value) for n, value in enumerate(ODD)] + [label(value, 50) for value in ODD]
    rows = {"t": [{"who": value, "x": value} for value in ODD] + [{"who": 1, "x": value} for value in ODD]}
    driver, standby = journaled(Driver(labels, rows=rows, entities=["who"], tables={"t": {"key": "who"}}))
    driver.take([event(n, n, who=value, x=value) for n, value in enumerate(ODD)])
    driver.take([event(value, 60, who=1) | {"time": value} for value in ODD])
    driver.join.add_labels(next(to_columns([7, "no object"])))
    assert_follows(standby, driver.join)


def test_time_that_only_passes_is_no_news_and_fills_no_memory():
    driver, _ = journaled(Driver([label(1, 30)], entities=["who"]))
    driver.take([event(1, 1, who=1)])
    driver.catch_up(now=1000 * (START + 2))
    driver.join.drain().close()
    standby = Journaled.from_bytes(driver.join.to_bytes(), driver.join.settings)
    for second in range(2, 30):
        driver.catch_up(now=1000 * (START + second))
    assert driver.join.recorded_bytes == 0
    assert_follows(standby, driver.join)
    driver.catch_up(now=1000 * (START + 31))  # the label is due
    assert driver.join.recorded_bytes > 0
    assert_follows(standby, driver.join)


def test_calls_that_do_not_fit_are_refused():
    driver, standby = journaled(Driver())
    driver.take([event(1, 1)])
    (calls := driver.join.drain()).seek(0)
    with pytest.raises(Diverged):
        standby.replay(io.BytesIO(b"".join(map(msgpack.packb, list(msgpack.Unpacker(calls))[:-1]))))
    for damaged in (b"\xc1", msgpack.packb(7), msgpack.packb(["add_labels", "a secret"])):
        with pytest.raises(Diverged, match=r"damaged \(\w+\)$"):
            standby.replay(io.BytesIO(damaged))


def test_another_thread_can_peek_while_the_owner_waits_for_labels_or_predicts():
    join, columns = journaled(Driver(entities=["who"]))[1], next(to_columns([event(1, 1, who=1)]))

    def can_peek():
        (thread := threading.Thread(target=join.peek, args=(columns,), daemon=True)).start()
        thread.join(30)
        peeked.append(not thread.is_alive())
        return False

    peeked = []
    for _ in join.take(columns, can_peek):
        can_peek()
    assert peeked == [True, True]
