import numpy as np
import pytest

from streamwood_worker.observability.metrics import Metrics
from tests.worker.observability.joins import SETTINGS, busy_join, counts, outcomes, refunds


def new_join():
    metrics = Metrics("m", SETTINGS, shards=1)
    return metrics, metrics.join(SETTINGS)


def test_answers_are_scored_at_the_threshold_for_as_long_as_the_join_is_owned():
    metrics, join = busy_join()
    positive = {"view": "answered", "class": "true"}
    assert metrics.values("streamwood_precision", **positive) == [0.5]
    assert metrics.values("streamwood_recall", **positive) == [0.75]
    assert metrics.values("streamwood_pr_auc", view="answered") == [pytest.approx((1 + 1 + 3 / 6 + 4 / 7) / 4)]
    assert metrics.values("streamwood_confusion_total", actual="true") == [1, 3]
    assert metrics.values("streamwood_confusion_total", actual="false") == [5000, 3]
    assert metrics.values("streamwood_labels_matched_ratio") == [pytest.approx(0.9)]
    assert metrics.values("streamwood_label_lateness_seconds_bucket", le="250.0") == [0]
    assert metrics.values("streamwood_label_lateness_seconds_bucket", le="500.0") == [45]
    join.close()
    assert metrics.values("streamwood_precision") == metrics.values("streamwood_events_waiting") == []


def test_counters_start_at_zero_after_a_restore_and_gauges_go_on():
    metrics, join = new_join()
    join.restored(counts(joined=9000, matched=80))
    join.note(counts(joined=9100, matched=81))
    assert metrics.values("streamwood_events_total", outcome="joined") == [100]
    assert metrics.values("streamwood_label_lateness_seconds_count") == [1]
    assert metrics.values("streamwood_events_waiting") == [9100]
    assert metrics.values("streamwood_labels_matched_ratio") == []  # one label says nothing


def test_a_new_owner_counts_a_source_from_zero_but_knows_how_often_it_used_to_match():
    metrics, join = new_join()
    join.restored(counts()._replace(sources=refunds(50, asked=800, matched=200)))
    join.note(counts()._replace(sources=refunds(53, asked=900, matched=200, events_without_key=100)))
    join.source("refunds", is_table=False, lag=None, readable=False)
    assert metrics.values("streamwood_source_rows_total", source="refunds", result="taken") == [3]
    assert metrics.values("streamwood_source_lookups_total") == [0, 100, 100]
    assert metrics.values("streamwood_source_matched_ratio") == [0.2]
    assert metrics.values("streamwood_source_lag_records") == []


def test_labels_with_unknown_ids_lower_the_matched_share_at_once_and_raise_it_if_their_events_come():
    metrics, join = new_join()
    join.note(counts(matched=100_000))
    for unclaimed in range(1, 201):
        join.note(counts(matched=100_000, unclaimed=unclaimed))
    assert metrics.values("streamwood_labels_matched_ratio")[0] < 0.5
    join.note(counts(matched=100_000, early=200))
    assert metrics.values("streamwood_labels_matched_ratio") == [1]


def test_silence_is_counted_from_the_last_label_or_else_the_first_event():
    metrics, join = new_join()

    def silence_after(latest):
        join.note(latest)
        return metrics.values("streamwood_label_silence_seconds") + metrics.values("streamwood_label_silence_events")

    assert silence_after(counts(clock=None)) == []
    assert silence_after(counts(joined=10, clock=1e9)) == [0, 0]
    assert silence_after(counts(joined=500, clock=1e9 + 60)) == [60, 490]
    assert silence_after(counts(joined=600, clock=1e9 + 70, matched=1)) == [0, 0]
    assert silence_after(counts(joined=900, clock=1e9 + 99, matched=1)) == [29, 300]


def test_confusion_counters_are_bounded_and_never_fall():
    metrics, join = new_join()
    before = {}
    for rows in range(1, 31):  # each new class is commoner than all before it
        join.score(outcomes([f"class {rows}"], np.ones((rows, 1)), np.zeros(rows)))
        (family,) = (family for family in metrics.collect() if family.name == "streamwood_confusion")
        now = {(each.labels["actual"], each.labels["predicted"]): each.value for each in family.samples}
        assert all(now[pair] >= count for pair, count in before.items())
        before = now
    assert (len(now), sum(now.values())) == (101, sum(range(31)))
