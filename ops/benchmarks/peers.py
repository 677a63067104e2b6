"""River's and MOA's adaptive random forests, with 30 trees and their defaults, run test-then-train on a stream."""

import math
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from ops.benchmarks.streams import Stream

TREES = 30


class RiverPass(NamedTuple):
    rows_per_second: float
    log_loss: float


def river_pass(stream: Stream, seconds: float = math.inf) -> RiverPass:
    """Stopping after `seconds` flatters River's speed: its trees are quickest while they are small."""
    from river import forest

    classifying = stream.task == "classification"
    kind = forest.ARFClassifier if classifying else forest.ARFRegressor
    categories = _categories(stream)
    model = kind(n_models=TREES, seed=1, nominal_attributes=sorted(categories))
    codes: dict[str, int] = {}  # the linear models in its regression leaves take no text
    pairs = [
        (
            {
                name: codes.setdefault(value, len(codes)) if name in categories and not classifying else value
                for name, value in record.items()
                if name != stream.target and value is not None
            },
            record[stream.target],
        )
        for record in stream.records
    ]
    rows, loss, began = 0, 0.0, time.perf_counter()
    for features, target in pairs:
        if classifying:
            loss -= math.log(max(model.predict_proba_one(features).get(target, 0.0), 1e-15))
        else:
            model.predict_one(features)
        model.learn_one(features, target)
        rows += 1
        if time.perf_counter() - began > seconds:
            break
    return RiverPass(rows / (time.perf_counter() - began), loss / rows)


def moa_rows_per_second(stream: Stream, warm_up_rows: int = 3_000) -> float | None:
    """The whole stream in CapyMOA's Java loop. None if MOA crashes on it."""
    from capymoa.classifier import AdaptiveRandomForestClassifier
    from capymoa.evaluation import prequential_evaluation
    from capymoa.regressor import AdaptiveRandomForestRegressor
    from capymoa.stream import ARFFStream
    from jpype import JException

    kind = AdaptiveRandomForestClassifier if stream.task == "classification" else AdaptiveRandomForestRegressor
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "stream.arff")
        path.write_text(_as_arff(stream))
        for rows in (warm_up_rows, len(stream.records)):
            source = ARFFStream(path)
            learner = kind(schema=source.get_schema(), ensemble_size=TREES)
            began = time.perf_counter()
            try:
                prequential_evaluation(source, learner, max_instances=rows, window_size=rows)
            except JException:
                return None
    return len(stream.records) / (time.perf_counter() - began)


def _categories(stream: Stream) -> set[str]:
    return {name for record in stream.records for name, value in record.items() if isinstance(value, str)} - {
        stream.target
    }


def _as_arff(stream: Stream) -> str:
    names = list(stream.records[0])
    nominal = _categories(stream) | ({stream.target} if stream.task == "classification" else set())
    codes: dict[str, dict[Any, str]] = {name: {} for name in nominal}

    def cell(name: str, value: Any) -> str:
        if value is None:
            return "?"
        return codes[name].setdefault(value, f"v{len(codes[name])}") if name in nominal else repr(float(value))

    rows = [",".join(cell(name, record.get(name)) for name in names) for record in stream.records]
    kinds = {name: "{" + ",".join(codes[name].values()) + "}" if name in nominal else "numeric" for name in names}
    return "\n".join(["@relation stream", *(f"@attribute {name} {kinds[name]}" for name in names), "@data", *rows, ""])
