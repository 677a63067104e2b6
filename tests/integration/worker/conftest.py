"""Models on the shared broker, each under a name of its own."""

from contextlib import ExitStack

import pytest

from ops.rig.deployment import Deployment
from streamwood.ensemble import warm_up

QUICK = {
    "target": "review",
    "task": "classification",
    "trees": 15,
    "model_memory_mb": 2,
    "snapshot_seconds": 1,
    "publish_seconds": 0.3,
    "session_timeout_seconds": 3,
}


@pytest.fixture
def deploy(request, tmp_path):
    """Makes a Deployment from settings; None takes one of the quick ones away. A failure shows the workers' logs."""
    warm_up()  # once, or every worker process would compile for itself
    models = []
    with ExitStack() as running:

        def make(brokers=None, **given):
            settings = {name: value for name, value in (QUICK | given).items() if value is not None}
            models.append(Deployment(brokers or request.getfixturevalue("brokers"), tmp_path, **settings))
            return running.enter_context(models[-1])

        yield make
    for model in models:
        for process in model.processes:
            print(f"--- worker {process.process.pid}, status {process.process.returncode}\n{process.log}")
