"""Labels a fiftieth of the stream late: our loss and processor time, over those of LightGBM fitted 20 times.

python -m ops.benchmarks.late [--seeds 3] [--no-peer] [--only STREAM,...] [SETTING=VALUE ...]
"""

import argparse
import time
from statistics import geometric_mean, mean

import numpy as np

from ops.benchmarks.late_labels import HELD_OUT, late_peers, late_run, loss_of
from ops.benchmarks.streams import DATA, read_stream
from ops.benchmarks.table import header, row
from streamwood.ensemble import warm_up


def peer_run(name: str, delay: int) -> tuple[float, float]:
    """LightGBM's loss, and its processor seconds."""
    from ops.benchmarks.lightgbm_peer import read_frame, refitted_answers

    (x, y), task = read_frame(DATA / f"{name}.csv.gz"), read_stream(name).task
    began = time.process_time()
    answers = refitted_answers(x, y, task, delay)
    seconds = time.process_time() - began
    truth = y.to_numpy() if task == "regression" else np.unique(y, return_inverse=True)[1]
    return loss_of(answers, truth[-len(answers) :]), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-peer", action="store_true", help="do not run LightGBM; its recorded loss is used anyway")
    parser.add_argument("--only", type=lambda names: names.split(","), default=list(late_peers()))
    parser.add_argument("settings", nargs="*")
    options = parser.parse_args()
    given = dict(setting.split("=") for setting in options.settings)

    warm_up()
    header(
        "stream", "delay", "measure", "loss", "LightGBM", "ratio", "worst seed", "LightGBM here", "our time over its"
    )
    ratios = []
    for name in options.only:
        delay, measure, recorded = late_peers()[name]
        runs = [late_run(read_stream(name), delay, seed=seed, **given) for seed in range(1, options.seeds + 1)]
        losses, seconds = [run.loss for run in runs], mean(run.seconds for run in runs)
        ratios.append(mean(losses) / recorded)
        beside = ["", f"{seconds:.1f} s"]
        if not options.no_peer:
            loss, peer_seconds = peer_run(name, delay)
            beside = [f"{loss:.5g}", f"{seconds / peer_seconds:.2f}"]
        figures = f"{mean(losses):.5g}", f"{recorded:.5g}", f"{ratios[-1]:.3f}", f"{max(losses) / recorded:.3f}"
        row(name + " (held out)" * (name in HELD_OUT), delay, measure.replace("_", " "), *figures, *beside)
    row("geometric mean", "", "", "", "", f"{geometric_mean(ratios):.3f}", "", "", "")


if __name__ == "__main__":
    main()
