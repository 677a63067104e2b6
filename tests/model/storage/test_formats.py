"""Every released format opens whole. A fixture is written once, when its format is new, and never again:

python -m tests.model.storage.test_formats
"""

import json
from pathlib import Path

import numpy as np
import pytest

from streamwood.ensemble import Ensemble
from streamwood.storage.envelope import FORMAT
from tests.model.streams import KINDS, forest, untidy_stream

FIXTURES = Path(__file__).parent / "fixtures"


def numbers(answer):
    shown = answer.get("probabilities") or answer["interval"]
    return [*shown.values(), answer["explanation"]["baseline"], *answer["explanation"]["contributions"].values()]


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
@pytest.mark.parametrize("form", ["whole", "published"])
@pytest.mark.parametrize(("task", "ensemble"), KINDS)
def test_a_stored_model_answers_as_it_did_and_goes_on_learning(version, form, task, ensemble):
    stem = FIXTURES / f"format-{version}" / f"{task}-{ensemble}"
    model, expected = Ensemble.load(f"{stem}-{form}.model"), json.loads(stem.with_suffix(".json").read_text())
    for answer, stored in zip(model.answers(expected["requests"], explain=True), expected["answers"], strict=True):
        assert answer["prediction"] == pytest.approx(stored["prediction"])
        np.testing.assert_allclose(numbers(answer), numbers(stored), atol=1e-12)
    if version == FORMAT:
        assert model.to_bytes() == Path(f"{stem}-{form}.model").read_bytes()
    model.learn(expected["requests"])
    assert model.records_learned == expected["records"] + len(expected["requests"])


def write_fixtures(folder):
    folder.mkdir(parents=True)
    for task, ensemble in KINDS:
        model, records = forest(task, ensemble=ensemble, trees=2, model_memory_mb=0.1), untidy_stream(1_600, task)
        for start in range(0, len(records), 20):  # until a replacement is growing, so that one is stored too
            model.learn(records[start : start + 20])
            if model.warnings:
                break
        requests = [record for record in records[-6:] if isinstance(record, dict) and record["y"] is not None]
        expected = {"records": model.records_learned, "requests": requests, "answers": model.answers(requests, True)}
        (folder / f"{task}-{ensemble}.json").write_text(json.dumps(expected) + "\n")
        (folder / f"{task}-{ensemble}-whole.model").write_bytes(model.to_bytes())
        (folder / f"{task}-{ensemble}-published.model").write_bytes(model.to_bytes(published=True))


if __name__ == "__main__":
    write_fixtures(FIXTURES / f"format-{FORMAT}")
