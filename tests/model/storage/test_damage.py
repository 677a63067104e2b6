"""Damaged and hostile model files. Run with NUMBA_BOUNDSCHECK=1, a stray index in a kernel fails these tests.

FUZZ_EXAMPLES=100000 makes it a long run.
"""

import os
import pickle
import random
from functools import cache

import numpy as np
import pytest

from streamwood.ensemble import Ensemble
from streamwood.errors import ModelFileError
from streamwood.storage import envelope
from streamwood.storage.envelope import seal, unseal
from tests.formats.fixtures import stored
from tests.model.streams import KINDS, forest, untidy_stream

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 150))
ODD_VALUES = [None, -1, 0, 1, 3, 2**31, 2**63, 1e308, float("nan"), "", "bagging", b"", [], {}, True]
ODD_BYTES = [
    b"\xff" * 4,
    b"\xff\xff\xff\x7f",
    b"\0" * 8,
    b"\1",
    b"\x40",
    np.float64(np.nan).tobytes(),
    np.float64(1e300).tobytes(),
]


@cache
def sample(task="classification", ensemble="boosting"):
    """A small model in the middle of a trial, so that it has a replacement too."""
    records, model = untidy_stream(1_600, task), forest(task, ensemble=ensemble, trees=2, model_memory_mb=0.12)
    for start in range(0, 1_600, 50):
        model.learn(records[start : start + 50])
        if model.warnings:
            break
    return model.to_bytes(), records[-120:]


def places(value):
    """Every (container, key) inside a decoded body."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list) and key != "names":
            yield from places(value[key])


def mutate(body, chance):
    everywhere = list(places(body))
    if chance.random() < 0.3:
        container, key = chance.choice(everywhere)
        container[key] = chance.choice(ODD_VALUES)
        return
    container, key = chance.choice([(c, k) for c, k in everywhere if isinstance(c[k], bytes) and c[k]])
    data, patch = container[key], chance.choice([*ODD_BYTES, chance.randbytes(2)])
    start = chance.randrange(len(data)) // len(patch) * len(patch)
    container[key] = data[:start] + patch + data[start + len(patch) :]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("task", "ensemble"), KINDS)
def test_a_forged_model_with_a_valid_checksum_is_refused_or_works(task, ensemble):
    (data, records), refused = sample(task, ensemble), 0
    for seed in range(EXAMPLES):
        _, body = unseal("model", data)
        mutate(body, random.Random(seed))
        try:
            model = Ensemble.from_bytes(seal("model", body))
        except ModelFileError:
            refused += 1
            continue
        model.answers(records[:5], explain=True), model.importances(), model.fields()
        model.learn(records)
        assert len(model.answers(records)) == len(records)
    assert 0 < refused < EXAMPLES


def test_a_forged_model_of_an_earlier_format_is_refused_or_opens(monkeypatch):
    data, refused = stored(1, "export.model"), 0
    for seed in range(EXAMPLES):
        version, body = unseal("model", data)
        mutate(body, random.Random(seed))
        with monkeypatch.context() as earlier:
            earlier.setattr(envelope, "FORMAT", version)
            forged = seal("model", body)
        try:
            Ensemble.from_bytes(forged)
        except ModelFileError:
            refused += 1
    assert 0 < refused < EXAMPLES


def test_any_flipped_byte_or_cut_is_noticed():
    data, chance = sample()[0], random.Random(0)
    for position in [*range(24), *chance.sample(range(len(data)), EXAMPLES % len(data))]:
        for bad in (data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :], data[:position]):
            with pytest.raises(ModelFileError):
                Ensemble.from_bytes(bad)


def test_a_later_format_asks_for_an_upgrade(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(envelope, "FORMAT", envelope.FORMAT + 1)
        data = seal("model", {})
    with pytest.raises(ModelFileError, match="Upgrade Streamwood"):
        Ensemble.from_bytes(data)


def test_files_of_other_kinds_are_named_in_the_error(tmp_path):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps({"trees": []}))
    with pytest.raises(ModelFileError, match=r"model\.pkl: This is not a Streamwood model"):
        Ensemble.load(tmp_path / "model.pkl")
    with pytest.raises(ModelFileError, match=r"absent\.model: No such file"):
        Ensemble.load(tmp_path / "absent.model")
