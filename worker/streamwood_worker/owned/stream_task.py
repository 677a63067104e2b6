"""One shard, from taking it over until it is let go: restore, then work and write checkpoints."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from functools import partial
from typing import Generic

from streamwood_worker.kafka.cluster import Cluster, Patience
from streamwood_worker.kafka.failures import ClusterError
from streamwood_worker.kafka.feed import Feed
from streamwood_worker.kafka.ownership import Lease
from streamwood_worker.kafka.transactions import FencedProducer
from streamwood_worker.owned.checkpoints import Checkpoints
from streamwood_worker.owned.task import State, Task, Work
from streamwood_worker.snapshots.manifest import Manifest, ModelVersion, Positions
from streamwood_worker.snapshots.reader import StateReader
from streamwood_worker.snapshots.restore import NO_SNAPSHOT_REMEDY, restore

log = logging.getLogger(__name__)


class StreamTask(Generic[State]):
    def __init__(
        self, cluster: Cluster, task: Task[State], lease: Lease, work: Work[State], outdated: Callable[[bool], bool]
    ) -> None:
        """`outdated` tells whether a command has ordered a later version. With True, it asks Kafka first."""
        self._outdated = outdated
        self._cluster, self._task, self._lease, self._work = cluster, task, lease, work
        self._names, self._shard, self._label = task.names, lease.shard, task.names.label(lease.shard)
        self._patience = Patience(cancelled=lease.ending.is_set)

    def run(self) -> None:
        cluster, task, lease, started = self._cluster, self._task, self._lease, time.monotonic()
        with ExitStack() as stack:
            producer = stack.enter_context(closing(FencedProducer(cluster, task.names, self._shard, lease.lost.is_set)))
            producer.take_over(lease.ending.is_set)
            for topic in (task.names.topic, *(view.topic for view in task.views)):
                producer.end_leftovers(topic, [self._shard], self._patience)
            if (found := self._restore(started)) is None:
                return
            (state, start, newest), lease.restoring = found, False

            feeds = {name: stack.enter_context(closing(self._feed(name, start))) for name in task.inputs}
            checkpoints = Checkpoints(cluster, task, lease, self._work, producer, newest)
            stack.callback(checkpoints.close)

            worked_at = time.monotonic()
            while not lease.ending.is_set():
                if self._outdated(False):  # the order holds all that is to be kept
                    return
                checkpoints.write_if_due(state, self._positions(feeds), idle_for=time.monotonic() - worked_at)
                if self._work.step(state, feeds):
                    worked_at = time.monotonic()
            checkpoints.write_last(state, self._positions(feeds))

    def _restore(self, started: float) -> tuple[State, Positions, dict[str, Manifest]] | None:
        """The state, its positions, and the last write to each topic. None if the task turns out to be outdated."""
        task, shard, topic = self._task, self._shard, self._names.topic
        with closing(StateReader(self._cluster, self._lease.ending.is_set)) as reader:
            restored = restore(self._names, shard, partial(reader.log, settled=True), task.codec.decode)
            views = {
                view.topic: last for view in task.views if (last := reader.manifest(view.topic, shard, settled=True))
            }
            newest = views | ({topic: restored.manifest} if restored else {})
            if restored is None or restored.manifest.setup.revision < task.model_version.setup.revision:
                restored = task.ordered(shard, reader) or restored
            stored = restored.manifest if restored else reader.any_manifest(topic)
        if stored and stored.model_version != task.model_version:
            if self._outdated(True):
                return None
            self._refuse(stored.model_version)
        if restored:
            seconds = time.monotonic() - started
            self._work.restored(restored.state, seconds, restored.manifest, restored.fell_back)
            records = task.codec.records(restored.state)
            log.info("%s: restored %d records learned, in %.2f s", self._label, records, seconds)
            return restored.state, restored.manifest.positions, newest
        if any(last.identity == task.model_version.identity for last in views.values()):
            raise ClusterError(
                f"{self._label} has published a model, but its snapshot is gone from {topic}. {NO_SNAPSHOT_REMEDY}"
            )
        state = task.codec.new(shard)
        self._work.restored(state, time.monotonic() - started, None, False)
        return state, task.origin, views

    def _refuse(self, stored: ModelVersion) -> None:
        """The model may have been imported, or begun by another worker, since this one looked."""
        self._work.check_stored(stored)
        raise ClusterError(
            f"The model in {self._names.topic} was replaced while this worker ran. Start the worker again."
        )

    def _feed(self, name: str, start: Positions) -> Feed:
        wanted, on_gap = partial(self._work.reads, name), partial(self._work.gap, name)
        return Feed(self._cluster, self._task.inputs[name], start.get(name, {}), wanted, on_gap, self._patience)

    def _positions(self, feeds: Mapping[str, Feed]) -> Positions:
        return {name: feed.position for name, feed in feeds.items()}
