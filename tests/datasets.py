"""The real streams. They are other people's data, so they lie beside the checkout, not in it."""

from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def data_file(name):
    """The path of a shared data file; skips the calling test, saying so, in a clone that has none."""
    path = DATA / name
    if not path.exists():
        pytest.skip(f"needs ../shared/data/{name} beside the checkout")
    return path
