"""Small generated streams, and shortcuts for learning them."""

import numpy as np

from streamwood.ensemble import Ensemble
from streamwood.records.columnar import ColumnarRecords
from streamwood.settings import ModelSettings

TASKS = ("classification", "regression")
KINDS = [(task, ensemble) for task in TASKS for ensemble in ("boosting", "bagging")]


def settings_for(task="classification", **given):
    return ModelSettings.parse({"target": "y", "task": task, **given})


def forest(task="classification", **given):
    return Ensemble(settings_for(task, **given))


def table(**columns):
    """Records from columns."""
    lists = [np.asarray(column).tolist() for column in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def threshold_stream(rows, seed=0, flip_at=None, noise=0.0):
    """y = a > 0.5, inverted from `flip_at` on; b and c are noise."""
    random = np.random.default_rng(seed)
    a, b, c = random.random((3, rows))
    flipped = np.arange(rows) >= (rows if flip_at is None else flip_at)
    return table(a=a, b=b, c=c, y=(a > 0.5) ^ flipped ^ (random.random(rows) < noise))


def untidy_stream(rows, task, seed=0):
    """Drift, categories, ids, dates, nesting, gaps, bad records, and fields and classes that arrive late."""
    random = np.random.default_rng(seed)
    records = []
    for row in range(rows):
        a, b, late, luck = random.random(4).tolist()
        colour = ["red", "green", "blue", "NA", 7][random.integers(5)]
        score = (a if row < rows // 2 else 1 - a) + 0.5 * (colour == "red") + 0.5 * b * luck
        record = {"a": a, "inner": {"b": b}, "colour": colour, "ticket": f"t{row}", "day": f"2024-03-{row % 28 + 1:02}"}
        record["y"] = score if task == "regression" else min(int(score * 3), 1 + row // 200)
        record["shop"] = f"shop {int(b * 80)}"
        if row > rows // 3:
            record["late"] = late
        if luck < 0.05:
            del record["a"]
        if luck > 0.97:
            record |= {"tags": [1, 2], "nothing": None, f"rare{row % 7}": 1}
        records.append([record] if row % 97 == 50 else record | {"y": None} if row % 89 == 40 else record)
    return records


def hits(lesson):
    """For each record learned, whether it had been predicted right."""
    outcomes = lesson.outcomes
    return (outcomes.predictions.values.argmax(axis=1) == outcomes.truth) & outcomes.predictions.ready


def learn_in_batches(model, records, size):
    return [model.learn(records[start : start + size]) for start in range(0, len(records), size)]


def arrays(model, **columns):
    """A batch straight from columns, for streams too long to build as dicts."""
    return next(model.decoder.batches(ColumnarRecords(columns)))
