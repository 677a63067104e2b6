"""A table's changes give the join of its inserts and its labels, and nothing of what was changed later."""

import numpy as np
import pytest

from streamwood import Forest
from streamwood.ensemble import Ensemble
from streamwood.envelopes.opening import opener_of
from streamwood.events import row_memory
from streamwood.events.changes.events import Kind, kinds_if_next, kinds_of
from streamwood.events.changes.labels import labels_in
from streamwood.events.changes.rows import Changelog
from streamwood.events.join import Join
from streamwood.events.replay import Replay
from streamwood.settings import ModelSettings
from streamwood_worker.demo.payments import SETTINGS
from tests.changes import (
    HOUR,
    Step,
    dated_upsert,
    envelope,
    flattened,
    history,
    iso,
    upsert,
    without_before,
    wrapped,
)

DEBEZIUM, DATED = {"envelope": "debezium"}, {"labels": {"time_field": "updated_at"}}
START = 1_767_225_600_000
EVENT, UPDATED, SNAPSHOT = Kind


def settings_with(**given):
    return ModelSettings.parse(SETTINGS | {"trees": 5} | given)


def replayed(events, labels, /, **given):
    forest = Forest(**SETTINGS | {"trees": 5} | given)
    return forest, forest.replay(events, labels)


@pytest.fixture(scope="module")
def twin():
    events, labels, _ = history(6_000)
    return replayed(events, labels)


@pytest.mark.parametrize(
    ("form", "given", "blank"),
    [
        (envelope, DEBEZIUM, None),
        (without_before, DEBEZIUM, False),
        (wrapped, DEBEZIUM, None),
        (dated_upsert, DATED, False),
    ],
)
def test_one_table_gives_the_predictions_and_the_model_of_its_events_and_labels(twin, form, given, blank):
    events, _, steps = history(6_000, blank)
    changes = list(map(form, steps))
    (forest, result), (expected_forest, expected) = replayed(changes, changes, **given), twin
    inserts = np.array([step.op == "c" for step in steps])
    assert np.array_equal(result.probabilities[inserts], expected.probabilities, equal_nan=True)
    assert result.labels[inserts].tolist() == expected.labels.tolist()
    assert set(result.predictions[~inserts]) == {None}
    assert result.counts == expected.counts and result.counts["settled"]["labelled"] > 10
    assert forest.explain(events[-50:]) == expected_forest.explain(events[-50:])


def test_the_join_does_not_depend_on_how_the_changes_are_batched():
    changes, joins = list(map(dated_upsert, history(4_000)[2])), set()
    for size in (97, 4096):
        replay = Replay(Ensemble(settings_with(**DATED)))
        list(replay.run([changes[start : start + size] for start in range(0, len(changes), size)], None))
        joins.add(replay.join.to_bytes())
    assert len(joins) == 1


@pytest.mark.filterwarnings("ignore:.*no usable 'time'")
def test_a_change_in_a_file_that_does_not_say_when_it_was_made_is_known_at_the_end_of_the_wait():
    events, labels, steps = history(6_000)
    changes = list(map(upsert, steps))
    result = replayed(changes, changes)[1]
    expected = replayed(events, [label | {"time": None} for label in labels])[1]
    inserts = [step.op == "c" for step in steps]
    assert np.array_equal(result.probabilities[inserts], expected.probabilities, equal_nan=True)
    assert result.counts["settled"] == expected.counts["settled"]


def test_an_export_with_the_time_of_each_label_is_learned(twin):
    events, labels, _ = history(6_000)
    reported = {label["id"]: label["time"] for label in labels}
    rows = [event | {"fraud": event["id"] in reported, "updated_at": reported.get(event["id"])} for event in events]
    result = replayed(rows, rows, **DATED)[1]
    assert np.array_equal(result.probabilities, twin[1].probabilities, equal_nan=True)


@pytest.mark.filterwarnings("ignore:.*(no label came|found no event)")
@pytest.mark.parametrize(("form", "given"), [(envelope, DEBEZIUM), (dated_upsert, DATED)])
def test_nothing_is_learned_from_a_snapshots_labelled_rows_nor_from_the_silence_of_the_others(form, given):
    steps = history(12_000)[2]
    begin = steps[0].at + 5 * 24 * HOUR
    table = {step.row["id"]: step for step in steps if step.at < begin}
    snapshot = [step._replace(op="r", before=None) for step in table.values() if step.after]
    steps = [*snapshot, *(step for step in steps if step.at >= begin)]
    changes, frauds = list(map(form, steps)), {step.row["id"] for step in steps if step.row["fraud"]}
    with pytest.warns(UserWarning, match=f"{sum(bool(step.row['fraud']) for step in snapshot)} rows are not learned"):
        result = replayed(changes, changes, **given)[1]
    learned = [(step, label) for step, label in zip(steps, result.labels, strict=True) if label is not None]
    assert len(learned) > 3_000 and all(label == (step.row["id"] in frauds) for step, label in learned)
    assert not any(step.row["fraud"] for step, _ in learned)
    assert min(step.row["time"] for step, _ in learned) > iso(begin - 2 * 24 * HOUR)


def test_a_column_that_starts_at_a_value_is_named_if_that_is_not_the_default_label():
    changes = list(map(envelope, history(3_000, blank=False)[2]))
    with pytest.warns(UserWarning, match="name that as default_label"):
        replayed(changes, changes, default_label=None, **DEBEZIUM)


@pytest.mark.parametrize("form", [without_before, upsert])
def test_with_labels_of_their_own_an_update_after_the_wait_is_no_new_event(twin, form):
    """The time field moves with each update, so the join alone would take it for one."""
    _, labels, steps = history(6_000)
    changes = [form(step._replace(after=step.after and step.after | {"time": iso(step.at)})) for step in steps]
    result = replayed(changes, labels, **DEBEZIUM)[1]
    assert result.counts == twin[1].counts
    assert result.labels[[step.op == "c" for step in steps]].tolist() == twin[1].labels.tolist()


class Table:
    """Both readers of one topic. Between two changes, the join is stored and restored."""

    def __init__(self, form, holds_labels=True, stamps_ahead=0, **given):
        self.join = Join(settings_with(**DEBEZIUM | given))
        self.form, self.holds_labels, self.stamps_ahead, self.labels = form, holds_labels, stamps_ahead, []

    def change(self, op, hour, id, born=0, direct=False, **fields):
        at = START + hour * HOUR
        row = {"id": id, "time": iso(START + born * HOUR), **fields}
        record = opener_of(self.join.settings, "table").open(self.form(Step(op, at, None, row)))
        log = Changelog([record], np.array([at + self.stamps_ahead]), np.array([direct]))
        foreseen = kinds_if_next(self.join, log, self.holds_labels).tolist()
        assert kinds_of(self.join, log, self.holds_labels).tolist() == foreseen
        if self.holds_labels:
            for label in labels_in(self.join, log)[1]:
                hours = (np.datetime64(label["__changed_at"][:-1]).astype(int) - START) / HOUR
                self.labels.append((label["id"], "emptied" if label["__retracted"] else label["fraud"], hours))
        self.join = Join.from_bytes(self.join.to_bytes(), self.join.settings)
        return foreseen[0]


@pytest.mark.parametrize("form", [without_before, flattened, upsert])
def test_a_label_is_a_change_of_the_column_and_is_known_when_it_was_made(form):
    table = Table(form)
    kinds = [table.change("c", 0, 1, fraud=0), table.change("u", 1, 1, fraud=False), table.change("u", 2, 1, fraud=1)]
    kinds += [table.change("u", 3, 1, fraud="true"), table.change("u", 4, 1), table.change("u", 5, 1, fraud=None)]
    kinds += [table.change("u", 6, 1, fraud=False), table.change("c", 7, 2, born=7, fraud=True)]
    assert kinds == [EVENT, *[UPDATED] * 6, EVENT]
    assert table.labels == [(1, 1, 2), (1, "emptied", 5), (1, False, 6), (2, True, 7)]


def test_a_column_may_start_at_text_that_means_nothing():
    table = Table(upsert, stamps_ahead=9000 * HOUR, default_label=None)
    kinds = [table.change("c", 0, 1, fraud="NA"), table.change("u", 1, 1, fraud="NA"), table.change("u", 2, 1, fraud=1)]
    assert (kinds, [label for _, label, _ in table.labels]) == ([EVENT, UPDATED, UPDATED], [1])


def test_in_a_replay_an_upsert_is_known_when_the_new_rows_before_it_were():
    table = Table(upsert, stamps_ahead=9000 * HOUR)
    for hour in range(40):
        table.change("c", hour, hour, born=9999 if hour == 30 else hour, fraud=None)
    table.change("u", 39, 3, born=3, fraud=True)
    assert table.labels == [(3, True, 39)]


@pytest.mark.parametrize(("form", "op"), [(envelope, "r"), (flattened, "r"), (upsert, "r"), (envelope, "c")])
def test_an_old_row_that_is_first_seen_with_its_label_is_no_event_and_no_label(form, op):
    table = Table(form)
    assert [table.change(op, 100, 1, fraud=True), table.change("u", 101, 1, fraud=True)] == [SNAPSHOT, UPDATED]
    assert (table.labels, table.join.counts().not_as_inserted) == ([], 1)


def test_a_snapshots_silent_row_is_an_event_only_if_its_own_time_can_show_its_age():
    assert Table(envelope).change("r", 1, 1, fraud=None) == EVENT
    assert Table(envelope, time_field=None).change("r", 1, 1, fraud=None) == SNAPSHOT


def test_an_event_from_http_gets_its_label_from_the_table_and_never_from_itself():
    table = Table(upsert)
    kinds = [table.change("c", 0, 1, direct=True, fraud=True), table.change("c", 0, 1, direct=True)]
    assert (kinds, table.labels) == ([EVENT, EVENT], [])
    assert (table.change("c", 30, 1, fraud=True), table.labels) == (UPDATED, [(1, True, 30)])


@pytest.mark.parametrize("holds_labels", [False, True])
@pytest.mark.parametrize("form", [without_before, flattened])
def test_a_forgotten_row_is_no_event_when_it_is_updated_or_read_again(monkeypatch, form, holds_labels):
    monkeypatch.setattr(row_memory, "LEAST_ROWS", 2)
    table = Table(form, holds_labels)
    assert {table.change("c", 100 * row, row, born=100 * row) for row in range(6)} == {EVENT}
    assert len(table.join.changes.for_events.rows) == 2
    assert [table.change("u", 600, 0), table.change("r", 600, 1), table.change("r", 600, 1)] == [
        *(UPDATED, SNAPSHOT, UPDATED)
    ]


def test_a_table_goes_on_from_a_join_of_two_files():
    events, labels, _ = history(500)
    replay = Replay(Ensemble(settings_with()))
    list(replay.run([events], [labels]))
    log = Changelog([events[-1] | {"fraud": True}], np.array([START]))
    assert kinds_of(replay.join, log, holds_labels=True).tolist() == [UPDATED]
    assert [label["id"] for label in labels_in(replay.join, log)[1]] == [events[-1]["id"]]
