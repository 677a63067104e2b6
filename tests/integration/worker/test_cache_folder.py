"""The cache folder fails under a running worker. Kafka is the only durable state, so every event is learned once."""

import errno
import json
import os
import shutil

import pytest

from ops.rig.process import wait_for
from streamwood.errors import CacheError
from streamwood.events import cache
from streamwood.events.labels import id_store
from streamwood_worker.kernels import load_kernels
from tests.integration.worker.support import failure_of, refusal
from tests.model.events.test_waiting_queue import on_disk


@pytest.fixture
def model(deploy, tmp_path, monkeypatch):
    load_kernels(joins=True)
    monkeypatch.setattr(id_store, "WRITE_BUFFER_BYTES", 1 << 16)
    given = {"target": "y", "task": "regression", "label_wait": "30d", "requests_from": "earliest"}
    (model := deploy(**given, cache_dir=str(tmp_path / "cache"))).create_topics()
    with on_disk(shift=8):
        yield model
    cache.use_folder(None)


def send(model, first, end):
    model.send("requests", [{"id": n, "x": n} for n in range(first, end)], partition=0)
    return end - 1


def test_a_folder_that_is_deleted_is_rebuilt_and_a_full_one_stops_the_worker(model, tmp_path, caplog):
    def no_room(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    full = pytest.raises(CacheError, match=r"No space left.*cache_dir")
    with full, pytest.MonkeyPatch.context() as patch, model.embedded("predict") as worker:
        model.answers([send(model, 0, 2_000)])
        shutil.rmtree(tmp_path / "cache")
        for first in range(2_000, 12_000, 2_000):
            model.answers([send(model, first, first + 2_000)])
        assert "it is restored from Kafka" in caplog.text and any((tmp_path / "cache").iterdir())

        patch.setattr(cache, "reserve", no_room)
        send(model, 12_000, 14_000)
        failure_of(worker)

    with model.embedded("predict"):
        model.answers(range(14_000))
        model.send("labels", [{"id": n, "y": 2 * n} for n in range(0, 14_000, 7)], partition=0)
        wait_for(lambda: len(model.messages("train")) >= 2_000, "them to be learned", every=0.3)
    learned = [json.loads(each.value()) for each in model.messages("train")]
    assert learned == [{"id": n, "x": n, "y": 2 * n} for n in range(0, 14_000, 7)]


def test_a_folder_that_cannot_be_written_to_is_refused_at_the_start(model, tmp_path):
    (tmp_path / "cache").touch()
    assert f"cannot be written to the cache folder {tmp_path / 'cache'}" in refusal(model, "predict")
