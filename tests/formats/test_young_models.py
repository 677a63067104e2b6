"""Format 1 as the tests of its own release stored it: two trees, soon after their start, whole and as published."""

import json
from pathlib import Path

import msgpack
import numpy as np
import pytest

from streamwood.ensemble import Ensemble
from tests.formats.fixtures import restored
from tests.model.streams import KINDS

FIXTURES = Path(__file__).with_name("format-1-young")


def numbers(answer):
    shown = answer.get("probabilities") or answer["interval"]
    return [*shown.values(), answer["explanation"]["baseline"], *answer["explanation"]["contributions"].values()]


@pytest.mark.parametrize("form", ["whole", "published"])
@pytest.mark.parametrize(("task", "ensemble"), KINDS)
def test_a_model_answers_as_it_did_and_goes_on_learning(form, task, ensemble):
    stem = FIXTURES / f"{task}-{ensemble}"
    model, expected = Ensemble.load(f"{stem}-{form}.model"), json.loads(stem.with_suffix(".json").read_text())
    for answer, stored in zip(model.answers(expected["requests"], explain=True), expected["answers"], strict=True):
        assert answer["prediction"] == pytest.approx(stored["prediction"])
        np.testing.assert_allclose(numbers(answer), numbers(stored), atol=1e-12)
    model.learn(expected["requests"])
    assert model.records_learned == expected["records"] + len(expected["requests"])


@pytest.mark.parametrize("kind", ["snapshots", "models"])
def test_a_generation_answers_as_it_did_and_goes_on_learning(kind):
    topics = msgpack.unpackb((FIXTURES / "topics.msgpack").read_bytes())
    forest, manifest, _ = restored(topics[kind], shard=0)
    assert (manifest.positions, manifest.records_learned, forest.records_learned) == ({"train": {0: 300}}, 300, 300)
    shares = [answer["probabilities"]["true"] for answer in forest.answers(topics["requests"])]
    assert shares == pytest.approx(topics["shares"])
    forest.learn(topics["requests"])
    assert forest.records_learned == 300 + len(topics["requests"])
