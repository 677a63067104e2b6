"""The waiting events on disk, and in segments, give the same results as in memory."""

import io
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

from streamwood.errors import CacheError, CacheLost, ModelFileError
from streamwood.events import cache
from streamwood.events.join import Join
from streamwood.events.labels import arena, id_store, segments, waiting_queue
from streamwood.events.labels.layout import RESIDENT_FRAMES
from streamwood.records.columns import Columns
from tests.model.events.joins import START, Driver, event, label, settings_with, steady


@pytest.fixture(autouse=True)
def folder(tmp_path):
    cache.use_folder(str(tmp_path / "cache"))
    yield tmp_path / "cache"
    cache.use_folder(None)


@contextmanager
def on_disk(shift=3):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"FRAME_SHIFT": shift, "RECENT_IDS": 20, "STEP": 4, "PART": 50, "IDS_IN_A_RUN": 700}.items():
            patch.setattr(waiting_queue, name, value)
        patch.setattr(arena, "MEMORY_BYTES", 2_048)
        yield


def unruly(seed, size=2_000):
    """Ids that come again, misdated events, blocking, an outage, and labels of every kind."""
    draw, events, labels = random.Random(seed), [], []
    for number in range(size):
        name, time = draw.randrange(number + 1) if draw.random() < 0.2 else number, number / 4
        risk, off = draw.choice((0.01, 0.01, 0.3, 0.9)), 5_000 * (draw.random() < 0.005)
        events.append(event(name, time + off, who=draw.randrange(9), where=draw.randrange(5), risk=risk))
        for _ in range(0 if risk > 0.5 and number > size // 3 else draw.choice((0, 1, 1, 2))):
            known = time + draw.choice((-200, -5, 0, 3, 30, 60, 101))
            labels += [label(name, known, draw.choice((True, True, False, "?")))] * (not 380 < known < 400)
    return events, sorted(labels, key=lambda each: each["time"])


class Log(dict):
    """Segments by number, of which only the needed ones are kept."""

    def cut(self, join, least=1):
        while (segment := join.cut(least)) is not None:
            self[join.segments.stop - 1] = segment
        for number in self.keys() - join.segments:
            del self[number]

    def restored(self, join):
        self.cut(join)
        join.write(file := io.BytesIO())
        file.seek(0)
        return Join.read(file, join.settings, (self[number] for number in join.segments))


def run(seed, given, restores):
    (events, labels), draw, log, seen = unruly(seed), random.Random(seed), Log(), []
    given = {"entities": ["who"], "unknown_label": "?"} | given
    driver = Driver(labels, label_batch=100, **given)
    while events:
        batch, events = events[: (size := draw.choice((1, 7, 60, 200)))], events[size:]
        seen.append(driver.join.features_for(Columns(1, {name: [value] for name, value in batch[0].items()})))
        driver.take(batch)
        if len(events) < 1_000 <= len(events) + size:
            driver.join.follow(settings_with(**given | {"entities": ["who", "where"]}))
            driver.join.cut_anew()
        log.cut(driver.join, least=50)
        if draw.random() < 0.3:
            copy = log.restored(driver.join)
            assert copy.to_bytes() == driver.join.to_bytes()
            driver.join, other = (copy, driver.join) if restores else (driver.join, copy)
            other.close()
        seen.append((driver.join.segments, dict(log), driver.join.open_numbers()))
    return driver.catch_up(ended=True), seen, driver.join.to_bytes()


@pytest.mark.parametrize(
    "given",
    [
        {"default_label": False},
        {"default_label": False, "max_waiting_events": 150},
        {"max_waiting_events": 60},
        {"threshold": 0.5, "let_through": 0.5},
    ],
)
@pytest.mark.many_cases
def test_results_and_segments_are_the_same_on_disk_and_across_restores(given, monkeypatch, folder):
    monkeypatch.setattr(segments, "SEGMENT_BYTES", 5_000)
    monkeypatch.setattr(waiting_queue, "LEAST_GONE", 16)
    with on_disk(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(waiting_queue, "RECENT_IDS", 10**6)
        patch.setattr(arena, "MEMORY_BYTES", 1 << 24)
        expected = run(1, given, restores=False)
    assert not folder.exists()
    with on_disk():
        np.testing.assert_equal(run(1, given, restores=True), expected)
    assert folder.stat().st_mode & 0o777 == 0o700
    assert len(expected[0].learned) > 50


def flow(join, first, end, ids):
    """A thousand events a second. Every tenth is labelled a little later."""
    numbers = np.arange(first, end)
    labelled = numbers[::10]
    labels = {"id": ids(labelled), "time": START + labelled / 1000 + 20, "y": [True] * len(labelled)}
    join.add_labels(Columns(len(labelled), labels))
    list(join.take(Columns(len(numbers), {"id": ids(numbers), "time": START + numbers / 1000}), lambda: False))
    join.release(len(join.outcomes))


def test_frames_ids_and_segments_are_let_go_as_events_are_forgotten(monkeypatch):
    def ids(numbers):  # some come again after their wait, while they are still remembered
        return np.where(numbers % 1_000 == 0, numbers % 200_000, numbers)

    settings, log = settings_with(label_wait="30s", default_label=False), Log()
    monkeypatch.setattr(waiting_queue, "RECENT_IDS", 10_000)
    monkeypatch.setattr(waiting_queue, "FRAME_SHIFT", 10)
    monkeypatch.setattr(arena, "MEMORY_BYTES", 0)
    join = Join(settings)
    for first in range(0, 500_000, 10_000):
        flow(join, first, first + 10_000, ids)
        log.cut(join)
        join = log.restored(join) if first == 350_000 else join
    queue = join._labels.waiting
    assert join.counts().labels["matched"] == 48_000
    assert join.segments.start > 0 and log.restored(join).to_bytes() == join.to_bytes()
    assert queue._arena._used < 1.15 * 64 * len(queue)
    assert queue.arrays.frames["is_resident"].sum() <= RESIDENT_FRAMES < len(queue) >> 10
    held = {int.from_bytes(key) for key in queue._ids._opened[0].keys()}  # noqa: SIM118
    rows = queue.at(np.arange(queue.marks["expired"], queue.marks["stored"]))[0]
    assert (
        set(rows["key"][~rows["has_later"]].tolist())
        <= held
        <= set(rows["key"].tolist()) | set(queue.at(np.arange(queue.marks["stored"], queue.end))[0]["key"].tolist())
    )


def test_a_segment_that_is_missing_or_damaged_is_refused():
    (events, labels), parts = steady(300), []
    driver = Driver(labels)
    for start in range(0, 300, 100):
        driver.take(events[start : start + 100])
        with pytest.raises(RuntimeError, match="in no segment"):
            driver.join.write(io.BytesIO())
        assert driver.join.cut(least=1_000) is None
        parts.append(driver.join.cut())
    driver.join.write(file := io.BytesIO())
    for wrong in (parts[:2], parts[1:], parts[::2], [*parts[:2], parts[2][:50] + b"\xff\x00" + parts[2][52:]]):
        with pytest.raises(ModelFileError, match="a segment"):
            Join.read(io.BytesIO(file.getvalue()), driver.join.settings, wrong)
    opened = Join.read(io.BytesIO(driver.join.to_bytes()), driver.join.settings)
    assert opened.segments == range(0) and Log().restored(opened).to_bytes() == driver.join.to_bytes()


def test_a_full_disk_is_a_clear_error():
    events, _ = steady(3_000)
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    with on_disk():
        (driver := Driver()).take(events[:100])
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
        try:
            with pytest.raises(CacheError, match=r"File too large.*cache_dir") as raised:
                driver.take(events[100:])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            signal.signal(signal.SIGXFSZ, handler)
    assert raised.type is CacheError


def test_a_folder_that_cannot_be_made_is_a_clear_error_and_not_a_damaged_join(folder):
    (driver := Driver()).take(steady(100)[0])
    folder.touch()
    with on_disk(), pytest.raises(CacheError, match="cache_dir"):
        driver.restart()


def delete(folder):
    shutil.rmtree(folder)


def overwrite(folder):
    for path in folder.rglob("*.sst"):
        with path.open("r+b") as file:
            file.write(bytes(path.stat().st_size // 2))


@pytest.mark.parametrize("harm", [delete, overwrite])
def test_a_folder_that_is_harmed_in_use_is_noticed_and_a_restore_goes_on(harm, folder, monkeypatch):
    monkeypatch.setattr(id_store, "WRITE_BUFFER_BYTES", 1 << 16)
    log = Log()
    with on_disk(shift=8):
        flow(join := Join(settings_with()), 0, 5_000, np.array)
        join = log.restored(join)
        join.write(file := io.BytesIO())
        harm(folder)
        with pytest.raises(CacheLost, match="cache_dir"):
            for first in range(5_000, 90_000, 1_000):
                flow(join, first, first + 1_000, np.array)
        join.close()
        join = Join.read(io.BytesIO(file.getvalue()), join.settings, log.values())
        flow(join, 25_000, 26_000, np.array)
    assert join.counts().labels["matched"] == 500


def test_only_the_subfolders_of_dead_processes_are_removed(folder):
    live = id_store.IdStore()
    (folder / "someone's").mkdir()
    dying = "import os; from streamwood.events import cache; cache.Subfolder(); os._exit(0)"
    subprocess.run([sys.executable, "-c", dying], env=os.environ | {"STREAMWOOD_CACHE_DIR": str(folder)}, check=True)
    assert len(list(folder.iterdir())) == 3
    id_store.IdStore().close()
    assert len(list(folder.iterdir())) == 2
    live.close()
    assert [path.name for path in folder.iterdir()] == ["someone's"]
