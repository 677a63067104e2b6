"""Pseudonyms are read as their ids are, and a forgotten entity is as new."""

import io
import json

import numpy as np
import pytest

from streamwood.ensemble import Ensemble
from streamwood.events.finding import choice
from streamwood.events.journal import Journaled
from streamwood.online.erasing import erase
from streamwood.records.decoder import to_columns
from streamwood.records.pseudonyms import Erasure
from streamwood.records.wire import decode, encode_messagepack
from tests.model.events.joins import START, Driver, event, label, settings_with
from tests.model.events.shop import SETTINGS, shop


@pytest.fixture(autouse=True)
def all_are_served(monkeypatch):
    monkeypatch.setattr(choice, "MOST_SERVED", 1000)


def erasure(join, field, value):
    outer, _, inner = field.partition(".")
    if outer == "sellers":
        return Erasure(field, join.decoder.source_pseudonyms[outer].in_record({inner: value})[inner], 1)
    hidden = join.decoder.pseudonyms.in_record({outer: {inner: value}} if inner else {outer: value})[outer]
    return Erasure(field, hidden[inner] if inner else hidden, 1)


def peeked(driver, **fields):
    values = driver.join.peek(next(to_columns([event("next", 10**5, **fields)]))).values
    return {name: own[0] for name, own in values.items() if name not in fields and own[0] == own[0]}


def test_events_with_pseudonyms_get_the_features_of_those_with_ids():
    whole = shop(2)
    driver = whole.driver()
    hidden = [driver.join.decoder.pseudonyms.in_record(each) for each in whole.events]
    assert all(str(own["customer"])[0] in "#N" for own in hidden)
    assert all(item["product"].startswith("#") for own in hidden for item in own["items"] or ())
    assert driver.take(hidden).features == whole.features()


@pytest.mark.parametrize("ids", [["ann", "bob", "Ève", "x"], [17, 18, 19, 20], [1.0, "2", 3, " 4"]])
def test_a_forest_that_learns_pseudonyms_predicts_for_the_ids(ids):
    settings = settings_with(entities=["who"], categorical=["who"], trees=5)
    records = [{"who": ids[n % 4], "n": n % 7, "y": n % 4 == 1} for n in range(600)]
    hidden = list(map(Driver(entities=["who"]).join.decoder.pseudonyms.in_record, records))
    one, other = Ensemble(settings), Ensemble(settings)
    one.learn(records), other.learn(hidden)
    assert one.answers(records[:40]) == other.answers(records[:40]) == other.answers(hidden[:40])
    assert [own["prediction"] for own in other.answers(records[:4])] == [False, True, False, False]


@pytest.mark.parametrize("encode", [lambda own: json.dumps(own).encode(), encode_messagepack])
def test_a_payload_keeps_all_but_the_ids(encode):
    pseudonyms = Driver(entities=["card.owner", "items.sku"]).join.decoder.pseudonyms
    record = {"card": {"owner": "secret", "kind": "gold"}, "items": [{"sku": "secret", "n": 2}], "card.owner": None}
    (payload,) = pseudonyms.in_payloads([encode(record)])
    found = decode(payload)
    assert b"secret" not in payload and (found["card"]["kind"], found["items"][0]["n"]) == ("gold", 2)
    assert pseudonyms.in_payloads([payload, b"secret, and no record"]) == [payload, None]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("later", [0, 1])
def test_a_forgotten_customer_is_as_new_though_its_labels_come_later(restarts, later):
    whole = shop(3, size=200)
    driver, rest = whole.driver(), {"seller": "s1", "items": [{"product": 2, "price": 5}]}
    driver.take(whole.events)
    others = peeked(driver, customer=2, **rest)
    assert peeked(driver, customer=1, **rest) != peeked(driver, customer=99, **rest)
    driver.join.forget([erasure(driver.join, "customer", "1")])
    assert peeked(driver, customer=2, **rest) == others
    if restarts:
        driver.restart()
    if later:
        learned = len(driver.so_far().learned)
        driver.join.reread_sources()
        driver.unread_rows = {name: list(own) for name, own in whole.rows.items()}
        now = whole.events[-1]["time"] - START
        assert len(driver.take([event(f"later {n}", now + 60 * n) for n in range(12)]).learned) > learned
    assert peeked(driver, customer=1, **rest) == peeked(driver, customer=99, **rest)


def test_a_forgotten_product_leaves_its_table_its_stream_and_its_pairs():
    whole = shop(4, size=200)
    (driver := whole.driver()).take(whole.events)

    def features(product):
        found = peeked(driver, customer=1, seller="s1", items=[{"product": product, "price": 5}])
        return {name: own for name, own in found.items() if "product=" not in name}

    assert "products.weight.max" in features(2)
    driver.join.forget([erasure(driver.join, "items.product", 2)])
    driver.catch_up(ended=True)
    assert features(2) == features(99)


def test_a_customer_who_comes_back_starts_a_new_history():
    driver = Driver([label("old", 50), label("new", 60, False)], entities=["who"])
    driver.take([event("old", 1, who="a"), event("twin's", 2, who="nobody")])
    driver.join.forget([erasure(driver.join, "who", "a")])
    driver.unread.append(label("twin", 60, False))
    driver.take([event("new", 10, who="a"), event("twin", 10, who="b"), event("last", 90, who="c")])
    assert driver.so_far().learned == {"old": True, "new": False, "twin": False}
    # A weight depends on how many labels came before its own.
    a, b, never = (peeked(driver, who=own) | {"overall.score": 0} for own in ("a", "b", "never"))
    assert a == b != never


def test_the_journal_names_nobody_and_its_reader_forgets_too():
    settings = settings_with(**SETTINGS)
    driver = Driver([label(1, 5, 1.0) | {"customer": "secret"}], **SETTINGS)
    driver.join, standby = Journaled(settings), Journaled(settings)
    driver.unread_rows = {"refunds": [{"customer": "secret", "product": "secret", "amount": 3, "time": START}]}
    driver.take([event(n, 3 * n, customer="secret", items=[{"product": "secret"}]) for n in range(9)])
    driver.join.forget([erasure(driver.join, "customer", "secret")])
    (calls := driver.join.drain()).seek(0)
    data = calls.read()
    assert b"secret" not in data + driver.join.to_bytes()
    standby.replay(io.BytesIO(data))
    assert standby.to_bytes() == driver.join.to_bytes()


@pytest.mark.parametrize("is_feature", [False, True])
def test_a_forest_loses_their_rows_and_goes_on_learning(is_feature):
    given = {"categorical": ["who"]} if is_feature else {"ignore": ["who"]}
    records = [{"who": f"c{n % 10}", "n": n, "y": n % 3 == 0} for n in range(3_000)]
    (forest := Ensemble(settings_with(entities=["who"], trees=5, **given))).learn(records)
    forest = Ensemble.from_bytes(forest.to_bytes())
    before = forest.state.members[0].refit.sample.size
    assert erase(forest.state, [erasure(Driver(entities=["who"]).join, "who", "c7")]) == 300
    forest = Ensemble.from_bytes(forest.to_bytes())
    sample = forest.state.members[0].refit.sample
    assert sample.size == before - 300 and not np.isin(sample.rows, np.arange(7, 3_000, 10)).any()
    assert b"c7" not in repr([own.names for own in forest.state.vocabulary.usage.values()]).encode()
    forest.learn(records)
    assert forest.records_learned == 6_000
