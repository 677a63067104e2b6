"""Test-then-train scores with default settings, beside the best peer's in peers.csv.

python -m ops.benchmarks.accuracy [--seeds 5] [--river-log-loss] [SETTING=VALUE ...]
"""

import argparse
from statistics import geometric_mean, mean

from ops.benchmarks.peers import river_pass
from ops.benchmarks.streams import CLASSIFICATION, REGRESSION, best_peers, prequential, read_stream
from ops.benchmarks.table import header, row


def mean_scores(name: str, seeds: int, given: dict[str, str]) -> dict[str, float]:
    runs = [prequential(read_stream(name), seed=seed, **given).scores for seed in range(1, seeds + 1)]
    return {score: mean(run[score] for run in runs) for score in runs[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--river-log-loss", action="store_true", help="run River too; adult takes it over 15 minutes")
    parser.add_argument("settings", nargs="*")
    options, peers = parser.parse_args(), best_peers()
    given = dict(setting.split("=") for setting in options.settings)

    header("stream", "accuracy (%)", "best peer", "lead", "log loss", "River's log loss")
    leads = []
    for name in CLASSIFICATION:
        scores, (best, peer) = mean_scores(name, options.seeds, given), peers[name]
        leads.append(100 * scores["accuracy"] - best)
        compared = options.river_log_loss and name in ("elec", "adult", "letter")
        river = f"{river_pass(read_stream(name)).log_loss:.3f}" if compared else ""
        row(
            name,
            f"{100 * scores['accuracy']:.2f}",
            f"{best:.2f} {peer}",
            f"{leads[-1]:+.2f}",
            f"{scores['log_loss']:.3f}",
            river,
        )
    row("mean", "", "", f"{mean(leads):+.2f}", "", "")

    print()
    header("stream", "RMSE", "best peer", "ratio", "90% intervals hold")
    ratios = {}
    for name in REGRESSION:
        scores, compared_to = mean_scores(name, options.seeds, given), ["", ""]
        if name in peers:
            best, peer = peers[name]
            ratios[name] = scores["rmse"] / best
            compared_to = [f"{best:.4g} {peer}", f"{ratios[name]:.3f}"]
        row(name, f"{scores['rmse']:,.5g}", *compared_to, f"{scores['interval_coverage']:.1%}")
    row("geometric mean", "", "", f"{geometric_mean(ratios.values()):.3f}", "")


if __name__ == "__main__":
    main()
