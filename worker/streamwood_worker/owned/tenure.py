"""One shard, from taking it over until it is let go: restore, then work and write checkpoints."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from functools import partial
from typing import Generic

from streamwood_worker.kafka.cluster import Cluster, Patience
from streamwood_worker.kafka.failures import ClusterError
from streamwood_worker.kafka.feed import Feed
from streamwood_worker.kafka.ownership import Lease
from streamwood_worker.kafka.transactions import FencedProducer
from streamwood_worker.owned.checkpoints import Checkpoints
from streamwood_worker.owned.output import Output
from streamwood_worker.owned.task import State, Task, Work
from streamwood_worker.snapshots.manifest import Edition, Manifest, Positions
from streamwood_worker.snapshots.reader import StateReader
from streamwood_worker.snapshots.restore import NO_SNAPSHOT_REMEDY, restore

FULL_OUTPUT_SECONDS = 0.02  # between looks at whether it has been committed
log = logging.getLogger(__name__)


class Tenure(Generic[State]):
    def __init__(self, cluster: Cluster, task: Task[State], lease: Lease, work: Work[State]) -> None:
        self._cluster, self._task, self._lease, self._work = cluster, task, lease, work
        self._names, self._shard, self._label = task.names, lease.shard, task.names.label(lease.shard)
        self._patience = Patience(cancelled=lease.ending.is_set)

    def run(self) -> None:
        cluster, task, lease, started = self._cluster, self._task, self._lease, time.monotonic()
        with ExitStack() as stack:
            producer = stack.enter_context(closing(FencedProducer(cluster, task.names, self._shard, lease.lost.is_set)))
            producer.take_over(lease.ending.is_set)
            for topic, partition in self._open_transactions():
                producer.end_leftover(topic, partition)
            state, newest = self._restore(started)
            lease.restoring = False

            start = newest[task.names.topic].positions if task.names.topic in newest else task.origin
            feeds = {name: stack.enter_context(closing(self._feed(name, start))) for name in task.inputs}
            output = Output()
            checkpoints = Checkpoints(cluster, task, lease, self._work, producer, output, newest)
            stack.callback(checkpoints.close)

            worked_at = time.monotonic()
            while not lease.ending.is_set():
                checkpoints.write_if_due(state, _positions(feeds), idle_for=time.monotonic() - worked_at)
                if output.full:
                    lease.ending.wait(FULL_OUTPUT_SECONDS)
                elif self._work.step(state, feeds, output):
                    worked_at = time.monotonic()
            checkpoints.write_last(state, _positions(feeds))

    def _open_transactions(self) -> Iterator[tuple[str, int]]:
        """Among the partitions that the shard writes to."""
        task = self._task
        for topic in (task.names.topic, *(view.topic for view in task.views), *task.outputs):
            partitions = None if topic in task.outputs else [self._shard]
            ends = partial(self._cluster.offsets, topic, "latest", partitions, self._patience)
            written, committed = ends(uncommitted=True), ends()
            yield from ((topic, partition) for partition in written if written[partition] > committed[partition])

    def _restore(self, started: float) -> tuple[State, dict[str, Manifest]]:
        """The state; and by topic, the snapshot that it comes from and the last write of each view."""
        task, shard, topic = self._task, self._shard, self._names.topic
        with closing(StateReader(self._cluster, self._lease.ending.is_set)) as reader:
            restored = restore(self._names, shard, partial(reader.log, settled=True), task.codec.decode)
            views = {
                view.topic: last for view in task.views if (last := reader.manifest(view.topic, shard, settled=True))
            }
            if stored := restored.manifest if restored else reader.any_manifest(topic):
                self._require_own(stored.edition)
        if restored:
            seconds = time.monotonic() - started
            self._work.restored(restored.state, seconds, restored.manifest, restored.fell_back)
            records = task.codec.records(restored.state)
            log.info("%s: restored %d %s, in %.2f s", self._label, records, task.codec.unit, seconds)
            return restored.state, views | {topic: restored.manifest}
        if any(last.identity == task.edition.identity for last in views.values()):
            raise ClusterError(
                f"{self._label} has published a model, but its snapshot is gone from {topic}. {NO_SNAPSHOT_REMEDY}"
            )
        state = task.codec.new(shard)
        self._work.restored(state, time.monotonic() - started, None, False)
        return state, views

    def _require_own(self, stored: Edition) -> None:
        """The model may have been imported, or begun by another worker, since this one looked."""
        self._work.check_stored(stored)
        if stored != self._task.edition:
            raise ClusterError(
                f"The model in {self._names.topic} was replaced while this worker ran. Start the worker again."
            )

    def _feed(self, name: str, start: Positions) -> Feed:
        wanted, on_gap = partial(self._work.reads, name), partial(self._work.gap, name)
        return Feed(self._cluster, self._task.inputs[name], start.get(name, {}), wanted, on_gap, self._patience)


def _positions(feeds: Mapping[str, Feed]) -> Positions:
    return {name: feed.position for name, feed in feeds.items()}
