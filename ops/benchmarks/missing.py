"""Requests that lack 30% of their values: answered as they are, against filled in with medians (modes, for text).

The forest learns the first four fifths of a stream, and is asked about the rest. The mean of five seeds.
"""

import random
import statistics
from typing import Any

from ops.benchmarks.streams import Stream, read_stream
from ops.benchmarks.table import header, row
from streamwood.ensemble import Ensemble
from streamwood.scoring.scorer import Scorer

STREAMS = ("adult", "letter", "fried")
REMOVED = 0.3
SEEDS = range(1, 6)


def typical_values(records: list[dict[str, Any]]) -> dict[str, Any]:
    columns = {name: [record[name] for record in records if record.get(name) is not None] for name in records[0]}
    return {
        name: statistics.mode(values) if isinstance(values[0], str) else statistics.median(values)
        for name, values in columns.items()
    }


def compare(stream: Stream, seeds: range = SEEDS) -> tuple[float, ...]:
    """Accuracy or RMSE with all the values, with gaps, and with the gaps filled."""
    return tuple(map(statistics.mean, zip(*(_scores(stream, seed) for seed in seeds), strict=True)))


def _scores(stream: Stream, seed: int) -> tuple[float, ...]:
    cut, chance = len(stream.records) * 4 // 5, random.Random(seed)
    model, whole = Ensemble(stream.settings(seed=seed)), stream.records[cut:]
    model.learn(stream.records[:cut])
    gapped = [
        {name: value for name, value in r.items() if name == stream.target or chance.random() >= REMOVED} for r in whole
    ]
    typical = typical_values(stream.records[:cut])

    def score(records: list[dict[str, Any]]) -> float:
        scorer = Scorer(model.settings)
        scorer.add(model.score(records))
        return scorer.cumulative().values[scorer.headline]

    return score(whole), score(gapped), score([typical | record for record in gapped])


if __name__ == "__main__":
    header("stream", "score", "nothing removed", "gaps left", "gaps filled with medians")
    for stream in map(read_stream, STREAMS):
        score, form = ("accuracy", ".1%") if stream.task == "classification" else ("RMSE", ".2f")
        row(stream.name, score, *(format(value, form) for value in compare(stream)))
