"""The score of a fit is what the next rows will see."""

import pickle

import numpy as np
import pandas as pd
import pytest

from streamwood import Forest
from streamwood.ensemble.table import TrainingTable
from streamwood.exact.choosing import fit_table
from streamwood.exact.fitting import FitReport
from streamwood.exact.order import possible_orders
from streamwood.online.sample import TARGET
from streamwood.settings import ModelSettings
from tests.datasets import data_file

each_kind = pytest.mark.parametrize(
    "options", [{}, {"bootstrap": True}, {"single_tree": True}], ids=["boosted", "bagged", "tree"]
)


def spells(rows):
    """A level that holds for 20 rows. The weather gives it away to rows from the same spell, and to no later ones."""
    random = np.random.default_rng(0)
    wind, rain, level = np.repeat(random.normal(size=(3, rows // 20)), 20, axis=1)
    return pd.DataFrame({"wind": wind, "rain": rain, "y": level + random.normal(0, 0.2, rows)})


@each_kind
def test_on_elec_the_score_is_near_that_of_the_next_rows(options):
    rows = pd.read_csv(data_file("elec.csv.gz"))
    forest, later = Forest("class", "classification", trees=10), rows[34_000:]
    report = forest.fit(rows[:34_000], **options)
    assert (report.latest_rows, report.rows) == (6_800, 34_000)
    assert report.accuracy == pytest.approx(np.mean(forest.predict(later) == later["class"]), abs=0.07)
    assert report.shuffled_accuracy > report.accuracy + 0.1
    if not options:  # with a blend that trusts the shuffled rows, the log loss is over 1
        truth = (later["class"].to_numpy()[:, None] == np.array(forest.classes)).astype(bool)
        assert -np.log(np.asarray(forest.predict_proba(later))[truth]).mean() < 0.7


@each_kind
def test_intervals_hold_on_the_next_rows_of_a_time_series(options):
    rows, forest = spells(8_000), Forest("y", "regression", trees=10)
    report, later = forest.fit(rows[:4_000], **options), rows[4_000:]
    assert report.rmse > max(0.85, 1.3 * report.shuffled_rmse)
    assert later["y"].between(*forest.predict_interval(later).T).mean() > 0.8


def table_of(rows, **settings):
    return TrainingTable.read([rows.to_dict("records")], ModelSettings(target="y", **{"task": "regression"} | settings))


def test_the_latest_targets_reach_nothing_that_the_trial_is_given():
    random = np.random.default_rng(0)
    shops = random.integers(0, 1_500, 10_000)
    rows = pd.DataFrame({"shop": [f"s{shop}" for shop in shops], "y": shops % 2 + random.normal(0, 0.1, len(shops))})
    other = rows.assign(y=np.where(rows.index < 8_000, rows["y"], 1 - rows["y"]))
    (known, asked), (other_known, other_asked) = (
        table_of(own).split(np.arange(8_000), np.arange(8_000, 10_000)) for own in (rows, other)
    )
    np.testing.assert_array_equal(known.matrix, other_known.matrix)
    np.testing.assert_array_equal(asked.matrix, other_asked.matrix)

    (batch,) = known.state.decoder.batches(rows[8_000:].to_dict("records"), labelled=False)
    np.testing.assert_array_equal(asked.matrix, known.vocabulary.encode(batch, np.arange(2_000)))
    assert known.vocabulary.sources and np.nanmean(np.abs(asked.matrix[:, -1] - asked.targets)) < 0.3


HOURS = pd.date_range("2025-12-29", periods=100, freq="h")
ARRANGED = {
    "newest first": lambda rows: rows[::-1],
    "by shop, then by time": lambda rows: rows.sort_values("shop", kind="stable"),
    "by target": lambda rows: rows.sort_values("y"),
    "shuffled": lambda rows: rows.sample(frac=1, random_state=0),
}


@pytest.mark.parametrize("arranged", ARRANGED)
@pytest.mark.parametrize("ignore", [(), ("when",)])
@pytest.mark.parametrize("when", [HOURS.strftime("%Y-%m-%dT%H:%M:%SZ"), [int(own.timestamp()) for own in HOURS]])
def test_a_date_field_tells_the_latest_rows(arranged, ignore, when):
    rows = spells(100).assign(when=when, shop=np.arange(100) % 3)
    table = table_of(ARRANGED[arranged](rows), ignore=ignore)
    order, *others = possible_orders(table)
    assert (order.date_field, table.targets[order.split()[1]].tolist()) == ("when", rows["y"][80:].tolist())
    assert len(others) == (arranged == "shuffled")


def test_the_sample_that_a_model_learns_on_from_ends_with_the_latest_rows():
    rows = spells(100).assign(when=HOURS)
    forest, _ = fit_table(table_of(rows[::-1]), None, 1)
    assert forest.state.members[0].refit.sample.rows[:, TARGET].tolist() == rows["y"].tolist()


def test_dates_that_tell_of_something_else_do_not_flatter():
    rows, random = spells(2_000), np.random.default_rng(1)
    born = pd.Timestamp("1950-01-01") + pd.to_timedelta(random.integers(0, 20_000, 2_000), "D")
    refunded = pd.Series(pd.date_range("2020-01-01", periods=2_000)[::-1]).where(rows["y"] > 1)
    report = Forest("y", "regression", trees=10).fit(rows.assign(born=born, refunded=refunded), bootstrap=True)
    assert (report.date_field, report.latest_rows) == (None, 400) and report.rmse > 1.3 * report.shuffled_rmse


@each_kind
@pytest.mark.parametrize("ascending", [True, False])
def test_a_file_that_is_sorted_by_its_label_is_scored_on_random_rows(options, ascending):
    x = np.random.default_rng(0).random(600)
    rows = pd.DataFrame({"x": x, "y": np.array(["b", "c", "a", "d", "e"])[(5 * x).astype(int)]})
    report = Forest("y", "classification", trees=5).fit(rows.sort_values("y", ascending=ascending), **options)
    assert (report.sorted_by_target, report.latest_rows) == (True, 0) and report.accuracy > 0.95


def test_a_last_class_that_the_trial_never_met_is_still_answered():
    x = np.concatenate([np.random.default_rng(0).random(800) * 2, np.full(200, 2.5)])
    forest = Forest("y", "classification", trees=5)
    report = forest.fit(x[:, None], x.astype(int))
    assert (report.accuracy, forest.predict(np.array([[0.5], [1.5], [2.5]])).tolist()) == (0, [0, 1, 2])
    assert report.shuffled_accuracy > 0.95


def test_a_report_that_a_release_pickled_has_the_new_fields():
    old = FitReport.__new__(FitReport)
    vars(old).update(rows=9, validation="out_of_bag", accuracy=0.5, rmse=None, ccp_alpha=0.0)
    assert pickle.loads(pickle.dumps(old)) == FitReport(9, "out_of_bag", 0.5, None, 0.0)
