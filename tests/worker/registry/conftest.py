import threading

import pytest

from ops.registry.stand_in import StandInRegistry
from streamwood_worker.registry import open_registry
from streamwood_worker.roles.intake import Intake
from tests.worker.messages import message


@pytest.fixture
def server():
    with StandInRegistry() as running:
        yield running


@pytest.fixture
def connect():
    stop = threading.Event()
    yield lambda url, **keys: open_registry({"url": url, **keys}, stop)
    stop.set()


@pytest.fixture
def read(server, connect):
    """The records that these values give."""
    intake = Intake(connect(server.url), cancelled=lambda: False)

    def records(*values, headers=None, opener=None):
        return intake.take([message(value=value, headers=headers) for value in values], opener).records

    return records
