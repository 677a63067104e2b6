"""The join on input as companies really have it: the payments with one fault each, and the flights with a safe wait.

    python -m ops.benchmarks.events_faults [--seed 1] [--from-day 27]

The score on payments is the average precision of the last 30 days, against the truth. Blocking is a closed loop: the
replay goes a day at a time, and a payment that gets over 0.3 is never charged back.
"""

import argparse
import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from ops.benchmarks.events import Case, shared_cases
from ops.benchmarks.table import header, row
from streamwood import Forest
from streamwood.records.keys import read_keys

BLOCKED_FROM, LET_THROUGH = 0.3, 0.02
DAY = pd.Timedelta(days=1)


def replayed(case: Case, events: pd.DataFrame, labels: pd.DataFrame, **given: Any) -> np.ndarray:
    return Forest(**case.settings | given).replay(events, labels).probabilities[:, 1]


def blocking(case: Case, start: pd.Timestamp, **given: Any) -> np.ndarray:
    forest, risks, times = Forest(**case.settings | given), np.zeros(len(case.events)), case.times
    chargebacks = case.labels.astype({"fraud": object})
    coming = chargebacks[:0]
    for _, events in case.events.groupby(times.dt.date):
        shares = forest.replay(events, coming).probabilities
        risks[events.index] = np.nan_to_num(shares[:, 1]) if shares.shape[1] == 2 else 0
        blocked = (risks[events.index] >= BLOCKED_FROM) & (times[events.index] >= start).to_numpy()
        if "let_through" in given:  # the draw of `records/threshold.py`
            blocked &= read_keys(events["id"].to_numpy(), ()) % 2**32 >= LET_THROUGH * 2**32
        coming = chargebacks[chargebacks["id"].isin(events["id"][~blocked])]
        if "unknown_label" in given:
            coming = pd.concat([coming, events.loc[blocked, ["id", "time"]].assign(fraud=given["unknown_label"])])
    return risks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--from-day", type=int, default=27, help="when a fault begins, of 72")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    (payments, flights), seed = shared_cases(), {"seed": options.seed}
    events, labels, times = payments.events, payments.labels, payments.times
    first, scored = times.min(), (times >= times.max() - 30 * DAY).to_numpy()
    start = first.floor("D") + options.from_day * DAY
    in_cents = events.assign(amount=events["amount"] * np.where(times.between(start, start + DAY), 100, 1))
    but_ten_days = labels[~pd.to_datetime(labels["time"], utc=True).between(start, start + 10 * DAY)]
    need = int(len(events) * (7 * DAY / (times.max() - first)))
    runs = {
        "clean": lambda: replayed(payments, events, labels, **seed),
        "a day in cents": lambda: replayed(payments, in_cents, labels, **seed),
        "ten days of labels lost": lambda: replayed(payments, events, but_ten_days, **seed),
        "a waiting limit at 88%": lambda: replayed(
            payments, events, labels, max_waiting_events=need * 88 // 100, **seed
        ),
        "room for two thirds of the entities": lambda: replayed(
            payments, events, labels, entity_memory_mb=1.87, **seed
        ),
        "blocked, and nothing said": lambda: blocking(payments, first, **seed),
        "blocked, with unknown_label": lambda: blocking(payments, first, unknown_label="blocked", **seed),
        "blocked, with let_through": lambda: blocking(payments, first, let_through=LET_THROUGH, threshold=0.3, **seed),
        "blocked from the fault's day, and nothing said": lambda: blocking(payments, start, **seed),
        "the same with unknown_label": lambda: blocking(payments, start, unknown_label="blocked", **seed),
    }
    header("payments", "average precision", "of the clean run's")
    scores: list[float] = []
    for name, run in runs.items():
        scores.append(average_precision_score(payments.truth[scored], np.nan_to_num(run())[scored]))
        row(name, f"{scores[-1]:.3f}", f"{scores[-1] / scores[0]:.3f}")
    tight, safe = (flights.our_score(label_wait=wait, **seed) for wait in ("24h", "30d"))
    print(f"\nflights: RMSE {tight:.2f} with a wait of 24h, and {safe:.2f} with 30d; ratio {safe / tight:.3f}")


if __name__ == "__main__":
    main()
