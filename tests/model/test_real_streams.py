"""Default settings against the peers' scores on real streams. `make bench ONLY=accuracy` gives the mean of 5 seeds."""

from functools import cache
from statistics import geometric_mean, mean

import pytest

from ops.benchmarks import missing
from ops.benchmarks.late_labels import late_peers, late_run
from ops.benchmarks.streams import CLASSIFICATION, REGRESSION, best_peers, prequential, read_stream
from tests.datasets import data_file

pytestmark = pytest.mark.long


def stream(name):
    data_file(f"{name}.csv.gz")
    return read_stream(name)


@cache
def scores(name):
    return prequential(stream(name)).scores


def test_with_late_labels_the_loss_is_below_refitted_lightgbms_and_well_above_it_nowhere():
    data_file("late_peers.csv")
    ratios = [late_run(stream(name), peer.delay).loss / peer.loss for name, peer in late_peers().items()]
    assert geometric_mean(ratios) <= 0.98 and max(ratios) <= 1.05


def test_accuracy_leads_the_best_peer_by_three_points_and_trails_nowhere():
    leads = [100 * scores(name)["accuracy"] - best_peers()[name][0] for name in CLASSIFICATION]
    assert mean(leads) >= 3 and min(leads) >= -0.2


def test_rmse_is_well_below_the_best_peer_and_above_it_nowhere():
    ratios = [scores(name)["rmse"] / best_peers()[name][0] for name in REGRESSION if name != "california"]
    assert geometric_mean(ratios) <= 0.575 and max(ratios) <= 1
    assert scores("california")["rmse"] <= 52_000


@pytest.mark.parametrize("name", REGRESSION)
def test_ninety_percent_intervals_hold_ninety_percent(name):
    assert 0.88 <= scores(name)["interval_coverage"] <= 0.92


def test_answering_with_gaps_beats_filling_them_with_medians_on_two_streams_and_ties_at_worst():
    leads = []
    for name in missing.STREAMS:
        _, gapped, filled = missing.compare(stream(name), missing.SEEDS if name == "adult" else missing.SEEDS[:1])
        leads.append(gapped / filled if name in CLASSIFICATION else filled / gapped)
    assert sum(lead > 1.05 for lead in leads) >= 2
    assert min(leads) > 0.995  # on adult the seed decides which is ahead, so it gets all five
