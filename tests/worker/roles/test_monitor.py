"""The monitor's decisions, with real forests and no broker."""

import itertools
import random

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamwood.ensemble import Ensemble
from streamwood.events.pages import Page
from streamwood.records.wire import encode_json
from streamwood.results import Predictions
from streamwood.settings import ModelSettings
from streamwood.source_settings import Source
from streamwood_worker.demo.stream import drifting_records
from streamwood_worker.observability.metrics import Metrics
from streamwood_worker.roles.monitor.sampler import MOST_BACKLOG, trimmed
from streamwood_worker.roles.monitor.unseen import RecentForests
from streamwood_worker.roles.monitor.watch import Watch
from streamwood_worker.roles.served import Served

SETTINGS = ModelSettings(target="review", task="classification", trees=10)
RECORDS = list(itertools.islice(drifting_records(flip_every=None), 9000))
POSITIONS = st.dictionaries(st.integers(0, 2), st.integers(0, 20))


def served(forest, positions):
    return Served(forest, None, "version", positions, shards=1, published_at=0.0)


class Watched:
    """A forest that has learned these records, as published, under watch."""

    def __init__(self, learned, settings=SETTINGS):
        forest = Ensemble(settings)
        forest.learn(learned)
        forest = Ensemble.from_bytes(forest.to_bytes(published=True))
        self.metrics = Metrics("m", SETTINGS, shards=1)
        self.watch = Watch(self.metrics.monitor(SETTINGS), served(forest, {0: {0: len(learned)}}))

    def train(self, records, first_offset):
        self.watch.training(list(map(encode_json, records)), [(0, first_offset + n) for n in range(len(records))])

    def ask(self, records):
        self.watch.requests(list(map(encode_json, records)))

    def value(self, name, **labels):
        (value,) = self.metrics.values(f"streamwood_{name}", **labels)
        return value

    def by_field(self, name, **labels):
        families = {family.name: family for family in self.metrics.collect()}
        samples = families[f"streamwood_{name}"].samples
        return {each.labels["field"]: each.value for each in samples if labels.items() <= each.labels.items()}


@given(st.lists(st.dictionaries(st.integers(0, 2), POSITIONS), min_size=1, max_size=4))
def test_a_record_goes_to_the_newest_forest_that_no_shard_has_learned_it_in(versions):
    forests = RecentForests()
    for version, positions in enumerate(versions):
        forests.add(served(version, positions))
    places = list(itertools.product(range(3), range(21)))
    scorers = [(places[index], version) for version, indices in forests.share_out(places) for index in indices]

    expected = {
        (partition, offset): version
        for version, positions in list(enumerate(versions))[-2:]
        for partition, offset in places
        if not any(offset < position.get(partition, 0) for position in positions.values())
    }
    assert sorted(scorers) == sorted(expected.items())


def test_sampling_jumps_only_over_a_backlog_and_keeps_each_partitions_share():
    assert trimmed({0: 10, 1: 7}, {0: 900, 1: 7, 2: 30}) == {0: 10, 1: 7, 2: 0}
    assert trimmed({0: 0, 1: 0}, {0: 80_000, 1: 20_000}) == {
        0: 80_000 - MOST_BACKLOG * 0.8,
        1: 20_000 - MOST_BACKLOG * 0.2,
    }
    assert trimmed({0: 500}, {0: 20}) == {0: 20}  # the topic was re-created


def test_only_new_labelled_records_are_scored_and_the_rest_are_counted():
    model = Watched(RECORDS[:3000])
    model.train([*RECORDS[2000:3600], None, [], {"amount": 3}], first_offset=2000)
    assert model.value("monitor_records_total", outcome="scored") == 600
    assert model.value("monitor_records_total", outcome="passed") == 1003
    assert model.value("monitor_scored_ratio") == pytest.approx(600 / 1603, abs=0.01)
    assert model.value("accuracy", view="served") > 0.8


@pytest.mark.parametrize("topic", ["train", "requests"])
@pytest.mark.parametrize(("field", "value"), [("country", "BR"), ("hour", 3)])
def test_one_shifted_input_raises_its_signal_alone_without_labels(topic, field, value):
    model = Watched(RECORDS[:3000])
    feed = model.ask if topic == "requests" else lambda records: model.train(records, 3000)
    unlabelled = [record | {"review": None} for record in RECORDS]
    feed(unlabelled[3000:7000])
    feed([record | {field: value} for record in unlabelled[7000:8000]])
    shifts = model.by_field("field_shift", source=topic)
    assert shifts.pop(field) > 0.7
    assert len(shifts) == 5
    assert max(shifts.values()) < 0.1


def test_riskier_requests_shift_the_predictions():
    model = Watched(RECORDS[:3000])
    model.ask(RECORDS[3000:7000])
    assert model.value("prediction_shift", source="requests") < 0.05
    model.ask([None, *(record | {"amount": 5000, "hour": 3} for record in RECORDS[7000:8000])])
    assert model.value("prediction_shift", source="requests") > 0.25


def test_a_leaked_label_shows_as_an_important_field_that_requests_lack():
    leaky = [record | {"refunded": record["review"]} for record in RECORDS]
    model = Watched(leaky[:3000])
    model.train(leaky[3000:4000], 3000)
    model.ask(RECORDS[4000:5000])
    lacking = model.by_field("field_lacking_ratio")
    assert lacking.pop("refunded") == model.by_field("field_importance_ratio")["refunded"] > 0.5
    assert set(lacking.values()) == {0}
    assert model.by_field("field_missing_ratio", source="requests")["refunded"] == 1


@pytest.mark.parametrize(
    ("field", "is_lacking"),
    [("refunds.count_7d", False), ("country.words", False), ("title.words", True), ("card.refunded", True)],
)
def test_a_feature_that_the_join_has_stopped_serving_is_not_lacking(field, is_lacking):
    joined = msgspec.structs.replace(SETTINGS, label_wait="1d", streams={"refunds": Source(key="id")})
    learned = [record | {field: float(record["review"])} for record in RECORDS[:1500]]
    model = Watched(learned[:1000], joined)
    model.train(learned[1000:], 1000)
    unanswered = Predictions((), np.zeros((500, 0)), np.zeros(500, bool))
    page = Page.of_joined(np.arange(500), list(map(encode_json, RECORDS[:500])), {}, unanswered)
    model.watch.pages([value for _, value in page.records(joined.task)])
    assert (max(model.by_field("field_lacking_ratio").values()) > 0.1) == is_lacking
    assert (field in model.by_field("field_missing_ratio")) == is_lacking


def test_dates_move_by_nature_and_raise_no_signal():
    dated = [record | {"day": f"{2000 + index // 100}-03-01"} for index, record in enumerate(RECORDS)]
    model = Watched(dated[:1000])
    model.ask(dated[1000:5000])
    assert "day" not in model.by_field("field_shift")
    assert model.by_field("field_missing_ratio")["day"] == 0


def test_neither_wide_records_nor_strangers_fields_can_add_series():
    draw = random.Random(1)
    wide = [record | {f"x{number}": draw.random() for number in range(150)} for record in RECORDS[:400]]
    model = Watched(wide)
    model.ask([{f"invented{number}": 1} for number in range(2000)])
    fields = model.by_field("field_missing_ratio")
    assert len(fields) == 100
    assert not any(field.startswith("invented") for field in fields)
    assert len(model.by_field("field_importance_ratio")) == 20
