"""The features that are found: against a twin that keeps every record, and against a future that is changed."""

import math
import random
import re
from collections import defaultdict
from datetime import datetime
from itertools import combinations, pairwise, product
from statistics import fmean

import numpy as np
import pytest

from streamwood.durations import milliseconds
from streamwood.events.finding import choice
from streamwood.events.finding.use import uses_of
from streamwood.events.sources import rows as reorder_buffer
from streamwood.records.decoder import to_columns
from streamwood.records.values import category_code, hash_text
from tests.model.events.joins import Driver, event, joined, label
from tests.model.events.shop import SETTINGS, Shop, shop

POOLS = {"mean": fmean, "max": max, "min": min, "sum": sum, "share": fmean}
OF_THE_STORE = re.compile(r"time\.|overall\.|(customer|sellers\.country)\.(?!items|y_lift|(count|y_mean)_(6h|1d|7d))")
HIDDEN = Driver(**SETTINGS).join.decoder.source_pseudonyms["refunds"]  # its product is an entity


@pytest.fixture
def all_are_served(monkeypatch):
    monkeypatch.setattr(choice, "MOST_SERVED", 1000)


class Twin:
    """It reads a feature's name, and works that out for one event from all the records. None stands for missing."""

    def __init__(self, whole, event):
        self.event, self.now = event, event["time"]
        self.rows = {name: self.known(own) for name, own in whole.rows.items()}
        self.events, self.labels = self.known(whole.events), self.known(whole.labels)
        self.whole = whole

    def known(self, records):
        return [each for each in records if each.get("time", 0) < self.now]

    def feature(self, name):
        if name == "items.length":
            return None if self.event["items"] is None else len(self.event["items"])
        if "items.product" in name or name.startswith(("items.", "products.", "views.")):
            inner, _, pool = name.rpartition(".")
            values = [self.of(inner, item) for item in self.event["items"] or ()]
            return POOLS[pool](held) if (held := [each for each in values if each is not None]) else None
        return self.of(name, {})

    def of(self, name, item):
        if found := re.fullmatch(
            r"((?:\+?(?:customer|items\.product|sellers\.country))+)\.((?:y_lift|y_mean|last|count|.*usual)_\w+|.*event)",
            name,
        ):
            return self.of_history(found[1].split("+"), found[2], item)
        origin, _, what = name.partition(".")
        if origin == "refunds+items":
            key = [str(self.event["customer"]), item["product"]]
            own = [row for row in self.rows["refunds"] if [row["customer"], row["product"]] == key]
            return self.event["customer"] if key[0] == "None" else self.of_stream("", own, name.split(".")[-1])
        if origin in ("refunds", "views"):
            key = item["product"] if origin == "views" else self.event["customer"]
            own = [row for row in self.rows[origin] if str(row.get("customer", row.get("product"))) == str(key)]
            return None if key is None else self.of_stream(origin, own, what)
        seller = self.row("sellers", "name", self.event["seller"])
        rows = {"items": item, "sellers": seller, "countries": self.row("countries", "code", seller.get("country"))}
        rows["products"] = self.row("products", "product", item.get("product"))
        return self.of_field(rows[origin], what) if origin in rows else self.of_field(self.event, name)

    def row(self, table, key, value, before=math.inf):
        own = [row for row in self.rows[table] if row[key] == value and row.get("time", 0) < before]
        return own[-1] if own else {}

    def of_field(self, record, what):
        field, part = re.fullmatch(r"(\w+)(.*)", what).groups()
        if (value := record.get(field)) is None or not part:
            return value
        if part == ".days_before":
            return (self.now - datetime.fromisoformat(value).timestamp()) / 86_400
        if part[0] == "*":
            return None if record[part[1:]] is None else value * record[part[1:]]
        return (
            len(value) if part == ".length" else float(part[1:] in (str(value), hash_text(category_code(str(value)))))
        )

    def decayed(self, what, pairs):
        """The sum and the count of (time, value) pairs, at the half-life with which `what` ends."""
        life = milliseconds(what.rpartition("_")[2], "") / 1000
        weights = [0.5 ** ((self.now - time) / life) for time, _ in pairs]
        return sum(weight * value for weight, (_, value) in zip(weights, pairs, strict=True)), sum(weights)

    def of_stream(self, name, rows, what):
        if what == "seconds_since_row":
            return self.now - rows[-1]["time"] if rows else None
        if what.startswith("count"):
            return self.decayed(what, [(row["time"], 1) for row in rows])[1]
        field, _, what = what.rpartition(".")
        if "=" in field:  # a category counts from its fourth row
            counted = [row for row in self.rows[name] if self.of_field(row, field)][3:]
            total, count = self.decayed(what, [(row["time"], any(row is own for own in counted)) for row in rows])
            return None if not rows else total / count if what.startswith("share") else total
        if not (pairs := [(row["time"], own) for row in rows if (own := self.of_field(row, field)) is not None]):
            return None
        if what == "last":
            return HIDDEN.in_record({field: pairs[-1][1]})[field]
        total, count = self.decayed(what, pairs)
        if what.startswith("sum"):
            return total
        return pairs[-1][1] - total / count if what.startswith("change") else total / count

    def keys(self, entities, event, item):
        country = self.row("sellers", "name", event["seller"], event["time"]).get("country")
        known = {"customer": event["customer"], "items.product": item.get("product"), "sellers.country": country}
        return [known[entity] for entity in entities]

    def of_history(self, entities, what, item):
        if None in (key := self.keys(entities, self.event, item)):
            return None
        in_items = "items.product" in entities
        met = [(e, i) for e in self.events for i in ((e["items"] or ()) if in_items else [{}])]
        met = [(each, own) for each, own in met if self.keys(entities, each, own) == key]
        if what == "seconds_since_event":
            return self.now - met[-1][0]["time"] if met else None
        if what.startswith("count"):
            return self.decayed(what, [(each["time"], 1) for each, _ in met])[1]
        if what.startswith(("y_", "last")):
            labels, ids = {each["id"]: (each["time"], each["y"]) for each in self.labels}, [e["id"] for e, _ in met]
            heard = [labels[name] for name in labels for _ in range(ids.count(name))]
            if what == "last_y":
                return heard[-1][1] if heard else None
            (everyones, count), (total, own) = self.decayed(what, labels.values()), self.decayed(what, heard)
            if what.startswith("y_mean"):
                return total / own if own > 1e-30 else None
            return (total - own * everyones / count) / (own + 4) if labels else None

        def number(each, own):
            field = what.partition("_vs_usual")[0]
            return (
                own[field.removeprefix("items.")]
                if in_items
                else Twin(Shop([], [], dict.fromkeys(self.rows, ())), each).number(field)
            )

        pairs = [(each["time"], value) for each, own in met if (value := number(each, own)) is not None]
        if not pairs or (value := number(self.event, item)) is None:
            return None
        total, count = self.decayed(what, pairs)
        return (value - total / count) / (value + total / count or 1)

    def number(self, field):
        return self.feature(field)


def kind_of(name):
    return re.sub(r"_\d+[smhd]", "", name)


@pytest.mark.usefixtures("all_are_served")
def test_every_found_feature_is_the_twins():
    whole = shop(1, size=300)  # past the first review
    served, checked = whole.features(), defaultdict(int)
    for row in (*range(40, 250, 35), *range(262, 300, 6)):
        twin, near = Twin(whole, whole.events[row]), served[max(row - 15, 260 * (row > 256)) : row + 1]
        for name in {name for each in near for name in each if not OF_THE_STORE.match(name) and "words" not in name}:
            expected = twin.feature(name)
            wanted = pytest.approx(expected, rel=1e-3, abs=1e-3) if isinstance(expected, float) else expected
            assert served[row].get(name) == wanted, (row, name)
            checked[kind_of(name)] += expected is not None
    assert {
        *("sellers.stars", "sellers.opened.days_before", "countries.tax", "products.weight.max", "due.days_before"),
        *("refunds.count", "refunds.amount.sum", "refunds.amount.change", "refunds.why.last", "refunds.why=late.share"),
        *(
            "refunds+items.product.count.max",
            "views.count.mean",
            "items.length",
            "items.n*price.sum",
            "items.size=L.share",
            "note.length",
        ),
        *("items.product.y_lift.max", "items.product.items.price_vs_usual.mean", "customer.items.length_vs_usual"),
        *("customer+items.product.count.mean", "customer+sellers.country.y_lift", "sellers.country.y_lift"),
    } <= {kind for kind, count in checked.items() if count}


def twin_scores(whole, tokens_of):
    """Each event's score, and its tokens' weights. `tokens_of` gives its tokens, each with a size and a prior."""
    weights, seen, labels, mean, unheard = defaultdict(float), defaultdict(float), 0, 0.0, list(whole.labels)
    for each in whole.events:
        while unheard and unheard[0]["time"] < each["time"]:
            heard = unheard.pop(0)
            if tokens := tokens_of(whole.events[heard["id"]]):
                error = heard["y"] - mean - sum(weights[name] * size for name, (size, _) in tokens.items())
                doubt = 1 + sum(size**2 / (prior + seen[name]) for name, (size, prior) in tokens.items())
                for name, (size, prior) in tokens.items():
                    weights[name] += bool(labels) * error * size / (doubt * (prior + seen[name]))
                    seen[name] += size**2 / doubt
                labels += 1
                mean += error / (4 * math.sqrt(labels)) if labels > 1 else error
        tokens = tokens_of(each)
        score = sum(weights[name] * size for name, (size, _) in tokens.items())
        yield pytest.approx(score, abs=1e-3) if tokens and labels else None, weights


def test_the_linear_models_are_the_twins():
    whole = shop(2, size=120)
    served = whole.features()

    def words(tokens):
        return dict.fromkeys(tokens, (1 / math.sqrt(len(set(tokens)) or 1), 4))

    def of_note(each):
        own = (each["note"] or "").split()
        return words([*own, *pairwise(["", *own])])

    def of_sizes(each):
        return words([item["size"] for item in each["items"] or ()])

    def of_entities(each):
        country = Twin(whole, each).keys(["sellers.country"], each, {})[0]
        entities = [own for own in (("customer", each["customer"]), ("country", country)) if own[1] is not None]
        context = [("day", each["time"] // 86_400 % 7), ("part", each["time"] % 86_400 // 14_400)]
        context += [(name, each[name]) for name in ("seller", "note") if each[name]]
        others = [*combinations(entities, 2), *context, *product(entities, context)]
        return dict.fromkeys(entities, (1, 8)) | dict.fromkeys(others, (1, 64))

    for name, tokens_of in (("note.words", of_note), ("items.size.words", of_sizes), ("overall.score", of_entities)):
        assert [each.get(name) for each in served] == [score for score, _ in twin_scores(whole, tokens_of)]
    *_, (_, weights) = twin_scores(whole, of_entities)
    assert served[-1]["customer.y_effect"] == pytest.approx(weights["customer", whole.events[-1]["customer"]], abs=1e-3)
    *_, (_, weights) = twin_scores(whole, of_note)
    assert weights["urgent"] == max(weights.values()) > 1


@pytest.mark.parametrize(("seed", "settings"), [(1, {}), (2, {"task": "classification", "default_label": 0})])
def test_nothing_from_an_events_own_time_or_later_reaches_it(seed, settings):
    """The future is another shop's, with further fields. The features and their choice stay as they were."""
    whole, other = shop(seed, size=700), shop(seed + 10, size=900)
    served = whole.features(**settings)
    for cut in (30, 420, 690):
        now = whole.events[cut]["time"]

        def spliced(own, others, now=now):
            later = [each | {"new": 1} for each in others if each.get("time", 0) >= now]
            at_once = [each | {"time": now} for each in later[:20]]
            return [each for each in own if each.get("time", 0) < now] + at_once + later

        rows = {name: spliced(whole.rows[name], other.rows[name]) for name in whole.rows}
        events = whole.events[: cut + 1] + spliced([], other.events)[:50]
        labels = spliced(whole.labels, [each | {"id": cut} for each in other.labels])
        assert Shop(events, labels, rows).features(**settings)[: cut + 1] == served[: cut + 1]
    assert len({name for each in served for name in each if "words" in name}) >= 2


def test_events_of_one_moment_know_nothing_of_each_other():
    whole = shop(3, size=100)
    last, first = whole.events[-1] | {"time": whole.events[-1]["time"] + 5}, whole.events[:-1]
    alone = whole._replace(events=[*first, last]).features()[-1]
    assert whole._replace(events=[*first, last | {"id": "twin"}, last]).features()[-1] == alone


@pytest.mark.parametrize("settings", [{}, {"entity_memory_mb": 0.02, "task": "classification"}])
def test_batches_and_restarts_change_nothing(settings, monkeypatch):
    draw, whole = random.Random(1), shop(4, size=900)
    once, driver, start = whole.driver(**settings), whole.driver(label_batch=7, **settings), 0
    expected = once.take(whole.events)
    monkeypatch.setattr(reorder_buffer, "READ_AHEAD", 10)
    while start < len(whole.events):
        cut = driver.take(whole.events[start : (start := start + draw.choice((1, 5, 100)))])
        driver.restart()
    assert cut.features == expected.features
    assert driver.join.to_bytes() == once.join.to_bytes()
    assert expected.counts.entity_bytes <= 2**20 * settings.get("entity_memory_mb", 1)
    assert bool(expected.counts.sources["refunds"].forgotten) == bool(settings)


def test_peeking_gives_the_next_events_features_and_changes_nothing():
    whole = shop(5)
    driver = whole._replace(labels=whole.labels[:200]).driver()
    driver.take(whole.events[:-20])
    before, asked = driver.join.to_bytes(), [whole.events[-1], whole.events[-10]]
    peeked = driver.join.peek(*to_columns(asked)).values
    assert driver.join.to_bytes() == before
    for row, each in enumerate(asked):
        driver.join = type(driver.join).from_bytes(before, driver.join.settings)
        taken = driver.take([each]).features[-1]
        assert {name: peeked[name][row] for name in taken} == taken


def test_the_choice_is_bounded_and_follows_what_is_of_use(monkeypatch):
    monkeypatch.setattr(choice, "MOST_SERVED", 6)
    monkeypatch.setattr(choice, "SAMPLE_ROWS", 1024)
    values = np.random.default_rng(1).normal(size=(500, 40)).round(2).tolist()
    rows = [
        {"who": key, **{f"f{place:02}": value for place, value in enumerate(own)}} for key, own in enumerate(values)
    ]
    events = [event(n, n, who=n % 500) for n in range(5000)]
    labels = [label(n, n + 1, values[n % 500][30 if n < 2000 else 35]) for n in range(5000)]
    driver = Driver(labels, rows={"t": rows}, task="regression", tables={"t": {"key": "who"}})
    served = [{name for name in each if name.startswith("t.")} for each in driver.take(events).features]
    assert max(map(len, served)) == 6
    assert ["t.f30" in served[row] for row in (0, 1900)] == [False, True]
    assert ["t.f35" in served[row] for row in (1900, 4999)] == [False, True]


@pytest.mark.parametrize(("gap", "life"), [(60, "1m"), (3600, "1h"), (7 * 86_400, "7d")])
def test_the_half_lives_follow_the_gaps_and_not_the_wait(gap, life):
    events = [event(n, n * gap / 4, who=n % 4) for n in range(400)]
    rows = [event(n, n * gap / 4, who=n % 4) for n in range(400)]
    found = joined(events, rows={"s": rows}, streams={"s": {"key": "who"}}, label_wait="1d").features[-1]
    lives = [name.removeprefix("s.count_") for name in found if name.startswith("s.count_")]
    assert min(lives, key=lambda text: milliseconds(text, "")) == life


def test_of_two_candidates_that_say_the_same_only_one_is_of_use_and_a_calendar_is_of_none():
    draw = np.random.default_rng(1)
    strong, weak, noise = draw.normal(size=(3, 4000))
    labels = 2 * strong + 0.5 * weak + draw.normal(size=4000) + np.arange(4000) // 2000
    columns = {"strong": strong, "copy": strong**3, "weak": weak, "noise": noise, "date": np.arange(4000.0)}
    uses = uses_of(columns, labels, dict.fromkeys(columns, 1.0) | {"strong": 2.0})
    assert uses["strong"] > uses["weak"] > uses["copy"] and max(uses["noise"], uses["date"]) < 0.001
    assert uses_of(columns, labels, {"copy": 1.0})["copy"] < 0.01  # the other is served in any case


def test_each_class_has_its_own_words():
    texts = {"bill": "my invoice is wrong", "bug": "the app has crashed", "idea": "please add dark mode"}
    classes = [random.Random(n).choice(list(texts)) for n in range(200)]
    events = [event(n, n, text=texts[name]) for n, name in enumerate(classes)]
    found = joined(events, [label(n, n + 1, name) for n, name in enumerate(classes)]).features
    scores = {
        name: tuple(each[own] > 0 for own in each if "words" in own) for name, each in zip(classes, found, strict=True)
    }
    assert len(set(scores.values())) == 3
