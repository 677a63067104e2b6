"""How long events wait for a source, on a clock of the test's own."""

from types import SimpleNamespace

import pytest

from streamwood.events.join import Join
from streamwood.records.columns import Columns
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.kafka.ends import Probe
from streamwood_worker.roles.joiner import sources as module
from streamwood_worker.roles.joiner.labels import PATIENCE_SECONDS
from streamwood_worker.roles.joiner.source_reader import RowBatch, SourcePosition
from streamwood_worker.roles.joiner.sources import LIVE_PATIENCE_SECONDS, Need, Sources
from tests.worker.messages import message

GIVEN = {"name": "m", "target": "y", "task": "regression", "label_wait": "1d", "time_field": "time"}
SETTINGS = WorkerSettings.parse(GIVEN | {"tables": {name: {"key": "shop"} for name in ("a", "b")}})
DAY = 86_400_000


class Rig:
    """Its topics give a message every half second."""

    def __init__(self, monkeypatch, at_takeover):
        self.now, self.readers = 100.0, {}
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: self.now))
        monkeypatch.setattr(module, "SourceFetcher", lambda *given: Reader(self, *given))
        self.join = Join(SETTINGS.model_settings())
        self.sources = Sources(SimpleNamespace(cluster=None, registry=None), list, pytest.fail)
        self.sources.follow(self.join, SETTINGS, ({}, {}) if at_takeover else None)

    def wait(self, need):
        """How long a batch of events is held up."""
        started, more_rows = self.now, self.sources.supplier(self.join, need)
        for name in SETTINGS.sources:
            while more_rows(name):
                pass
        return self.now - started


class Reader:
    def __init__(self, rig, cluster, topic, start, decode, closed):
        self.rig, self.decode, rig.readers[topic] = rig, decode, self
        self.messages, self.read, self.flowing, self.trouble = [], 0, True, None

    def take(self, seconds):
        if not self.flowing or self.read == len(self.messages):
            self.rig.now += seconds
            return None
        self.rig.now, self.read = self.rig.now + 0.5, self.read + 1
        return RowBatch(self.decode(self.messages[self.read - 1 : self.read]), SourcePosition("id", {0: self.read}))

    def probes(self, since):
        return [] if self.trouble else [Probe(self.rig.now, {0: len(self.messages)}, {0: len(self.messages)})]


def rig_with_backlog(monkeypatch, at_takeover=False):
    rig = Rig(monkeypatch, at_takeover)
    for reader in rig.readers.values():
        reader.messages += [message(value=b'{"shop": 1}', timestamp=1)] * 20
    return rig


@pytest.mark.parametrize(("need", "at_takeover"), [(Need.HISTORY, False), (Need.LIVE, True)])
def test_a_history_and_a_start_wait_for_every_row(monkeypatch, need, at_takeover):
    rig = rig_with_backlog(monkeypatch, at_takeover)
    rig.wait(need)
    assert rig.sources.positions == {"source/a": {0: 20}, "source/b": {0: 20}}
    assert rig.wait(need) == 0


def test_live_events_wait_once_for_a_backlog_which_is_then_read_between_them(monkeypatch, caplog):
    rig = rig_with_backlog(monkeypatch)
    assert rig.wait(Need.LIVE) <= LIVE_PATIENCE_SECONDS + 1
    assert "a lags" in caplog.text and "b lags" in caplog.text
    assert rig.sources.states()["b"].lag == 19
    assert [rig.wait(Need.LIVE) for _ in range(3)] == [1, 1, 1]  # a batch of each


def test_silent_sources_are_waited_for_once_and_together_and_a_missing_one_never(monkeypatch, caplog):
    rig = rig_with_backlog(monkeypatch, at_takeover=True)
    for reader in rig.readers.values():
        reader.flowing, reader.trouble = False, "There is no topic."
    assert rig.wait(Need.HISTORY) == 0
    assert rig.sources.states()["a"] == (None, "There is no topic.") and "a cannot be read" in caplog.text

    for reader in rig.readers.values():
        reader.trouble = None
    assert rig.wait(Need.HISTORY) == pytest.approx(PATIENCE_SECONDS, abs=0.1)
    assert rig.wait(Need.HISTORY) == rig.wait(Need.LIVE) == 0
    assert "b has gone silent" in caplog.text and rig.sources.states()["b"].trouble

    rig.readers["m.b"].flowing = True
    rig.wait(Need.HISTORY)
    assert rig.sources.states()["b"] == (0, None)


@pytest.mark.parametrize("written", [9_000 * DAY, 4 * DAY], ids=["long after its time", "before its time"])
def test_a_tombstone_removes_a_row_that_has_a_time_of_its_own(monkeypatch, written):
    rig = Rig(monkeypatch, at_takeover=True)
    rows = [b'{"shop": %d, "size": 7, "time": "1970-01-06"}' % shop for shop in (1, 2)]
    rig.readers["m.a"].messages += [message(value=row, timestamp=written) for row in rows]
    rig.readers["m.a"].messages.append(message(value=None, key=b"1", timestamp=written + 1000))
    events = Columns(2, {"id": [1, 2], "shop": [1, 2], "time": ["1970-01-08"] * 2})
    (taken,) = rig.join.take(events, lambda: False, more_rows=rig.sources.supplier(rig.join, Need.HISTORY))
    assert taken.added["a.size"].tolist() == pytest.approx([float("nan"), 7], nan_ok=True)
