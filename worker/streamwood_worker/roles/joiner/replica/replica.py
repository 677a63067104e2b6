"""This worker's copy of one shard: restore it, follow the journal, and own it whenever the group says so."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

from confluent_kafka import KafkaException

from streamwood.errors import CacheLost
from streamwood.events.journal import Journaled
from streamwood_worker.background import in_background
from streamwood_worker.kafka.cluster import Position
from streamwood_worker.kafka.failures import Cancelled, ClusterError, raise_if_refused
from streamwood_worker.kafka.feed import Input
from streamwood_worker.kafka.ownership import Lease
from streamwood_worker.kafka.plan import PredictionLimits
from streamwood_worker.roles.joiner.following import as_served
from streamwood_worker.roles.joiner.given import StandbyReceipts
from streamwood_worker.roles.joiner.replica.commits import Commits, Superseded
from streamwood_worker.roles.joiner.replica.owner import Owner, Seat
from streamwood_worker.roles.joiner.replica.snapshots import Snapshots
from streamwood_worker.roles.joiner.standing_in import StandIn
from streamwood_worker.roles.joiner.term import Term
from streamwood_worker.roles.joiner.work import Joining
from streamwood_worker.roles.role import Context
from streamwood_worker.snapshots.adoption import adopt, binding_join_settings, join_settings
from streamwood_worker.snapshots.join import JoinNotes
from streamwood_worker.snapshots.join_copy import JoinCopy, restore_copy
from streamwood_worker.snapshots.journal import Replaced
from streamwood_worker.snapshots.manifest import Manifest, ModelVersion, Positions
from streamwood_worker.snapshots.reader import StateReader

FOLLOW_SECONDS = 0.02  # for an entry, between two looks at the requests
LOOK_SECONDS = 0.3  # between looks for a snapshot to begin from
RETRY_SECONDS = 1.0
log = logging.getLogger(__name__)


class JoinTask(NamedTuple):
    """What every shard is given."""

    model_version: ModelVersion
    inputs: Mapping[str, Input]  # by the names that positions are stored under
    origin: Positions  # where a new shard starts
    limits: PredictionLimits
    answer_from: Position


class Replica:
    def __init__(self, context: Context, task: JoinTask, shard: int) -> None:
        self.shard, self.model_version, self.owned, self._given = shard, task.model_version, False, StandbyReceipts()
        self.looked = threading.Event()  # it has a copy, or has found none to follow
        # Once the group has given the shard to another. A lone worker that starts predicts its backlog exactly instead.
        self.is_standby = False
        self._context, self._cluster, self._task, self._stop = context, context.cluster, task, context.supervisor.stop
        self._label = context.cluster.names.joining.label(shard)
        self._copy: JoinCopy | None = None  # it is whole, and has caught up
        self._passed_over: Manifest | None = None  # a snapshot whose journal could not be followed
        self._standing_in: StandIn | None = None
        self._lease: Lease | None = None
        self._owning, self._has_owned = threading.Lock(), False

    @property
    def join(self) -> Journaled | None:
        return copy.join if (copy := self._copy) else None

    @property
    def positions(self) -> Positions:
        return copy.positions if (copy := self._copy) else {}

    @property
    def notes(self) -> JoinNotes:
        return copy.notes if (copy := self._copy) else JoinNotes()

    @property
    def heard_at(self) -> float:
        return copy.heard_at if (copy := self._copy) else time.monotonic()

    @property
    def released(self) -> bool:
        return bool((copy := self._copy) and copy.released)

    def unready(self) -> list[str]:
        is_taking_over = (lease := self._lease) and not lease.ending.is_set() and not self._has_owned
        waits = self._copy is None or (is_taking_over and self._standing_in is None)
        return [f"restoring {self._label.lower()}"] if waits else []

    def hold(self, lease: Lease) -> None:
        """On a thread of its own, for as long as the group gives us the shard."""
        log.info("%s: assigned to this worker", self._label)
        self._lease = lease
        lease.ending.wait()
        while not lease.lost.is_set() and self._owning.locked():
            lease.lost.wait(FOLLOW_SECONDS)
        log.info("%s: %s", self._label, "lost" if lease.lost.is_set() else "released")
        lease.finished.set()

    def run(self) -> None:
        """Whatever goes wrong in the middle of a change, the copy is dropped: Kafka is the only authority."""
        try:
            while not self._stop.is_set():
                try:
                    self._own() if self._lease and not self._lease.ending.is_set() else self._stand_by()
                    continue
                except Cancelled:
                    pass
                except (Superseded, Replaced):
                    log.warning("%s: another worker has gone on with it. It is restored", self._label)
                except CacheLost as error:
                    log.warning("%s: it is restored from Kafka. %s", self._label, error)
                except KafkaException as error:
                    raise_if_refused(error.args[0], f"restoring {self._label.lower()}")
                    log.warning("%s: will start again from its snapshot: %s", self._label, error.args[0].str())
                    self._stop.wait(RETRY_SECONDS)
                self._drop()
        finally:
            self._drop()

    # Standing by

    def _stand_by(self) -> None:
        if self._copy is None:
            self._look_for_snapshot()
            return
        self._copy.apply_next(FOLLOW_SECONDS)
        if self._copy.fault:
            log.warning("%s: its journal cannot be followed: %s", self._label, self._copy.fault)
            self._drop()
        elif self.is_standby or self._has_owned:
            self._standing_in = self._standing_in or StandIn(self._context, self, self._task.limits, self._given)
            self._standing_in.step()

    def _look_for_snapshot(self) -> None:
        """One with no journal is left to the owner, who begins one."""
        with closing(StateReader(self._cluster, self._stop.is_set)) as reader:
            newest = reader.manifest(self._cluster.names.join, self.shard)
        if newest != self._passed_over and JoinNotes.of(newest).journal and (copy := self._restore(self._stop.is_set)):
            if copy.journal:
                self._copy = copy
            else:
                self._passed_over = newest
                copy.close()
        self.looked.set()
        deadline = time.monotonic() + LOOK_SECONDS
        while self._copy is None and time.monotonic() < deadline and not self._stop.wait(FOLLOW_SECONDS):
            if self._lease and not self._lease.ending.is_set():
                return

    def _restore(self, cancelled: Callable[[], bool], settled: bool = False) -> JoinCopy | None:
        started, context = time.monotonic(), self._context
        settings = as_served(context.settings.model_settings(), context.served.current)
        copy = restore_copy(self._cluster, self.shard, settings, cancelled, settled, self._check)
        if copy and copy.fault:
            log.error("%s: its journal is broken, and what came after is joined again: %s", self._label, copy.fault)
        if copy:
            seconds = time.monotonic() - started
            log.info("%s: restored %d events joined, in %.2f s", self._label, copy.join.next_number, seconds)
        return copy

    def _check(self, stored: Manifest) -> None:
        """The join may have been imported, or begun by another worker, since this one looked."""
        if stored.model_version != self.model_version:
            context, topic = self._context, self._cluster.names.join
            forest = context.stored and context.stored.setup
            adopt(context.settings, binding_join_settings(forest), join_settings(stored.setup.settings), topic)
            raise ClusterError(f"The model in {topic} was replaced while this worker ran. Start the worker again.")

    def _stop_standing_in(self) -> None:
        standing_in, self._standing_in = self._standing_in, None
        if standing_in:
            standing_in.close()

    def _drop(self) -> None:
        self._stop_standing_in()
        copy, self._copy = self._copy, None
        if copy:
            copy.close()

    # Owning

    def _own(self) -> None:
        context, cluster, term = self._context, self._cluster, Term(self.shard, lambda: self._lease, self._stop)
        with self._owning, ExitStack() as stack:
            commits = stack.enter_context(closing(Commits(cluster, term, first=not self._has_owned)))
            snapshots = Snapshots(cluster, self.model_version, term, context.settings.snapshot_seconds)
            stack.enter_context(closing(snapshots))
            stack.callback(term.over.set)
            if (owner := self._take_over(Seat(term, commits, snapshots))) is None:
                return
            work = Joining(context, self.model_version, self._task.limits, self._task.answer_from, term, self._given)
            stack.enter_context(closing(work))
            stack.callback(term.over.set)  # so that no write is still waiting for the work when that is closed
            stack.callback(setattr, self, "owned", False)
            owner.run(work, self._task.inputs, self._started)

    def _take_over(self, seat: Seat) -> Owner | None:
        """None if the shard is no longer ours. A warm copy goes on predicting meanwhile."""
        term, end = seat.term, in_background("takeover", seat.commits.take_over)
        newest = in_background("takeover", seat.snapshots.take_over)
        if not self._stand_by_until([end, newest], term):
            return None
        mark, copy = JoinNotes.of(newest.result()).journal, self._copy
        is_current = copy and copy.mark and mark and copy.mark.id == mark.id
        if copy and is_current:
            copy.apply_to(end.result())
        if not (copy and is_current and copy.journal):
            end.result()
            self._drop()
            copy = self._restore(term.ending, settled=True) or self._new_copy()
        seat.snapshots.fallen_back_to = copy.snapshot if copy.fell_back else None
        owner = Owner(self._cluster, seat, copy)
        with ExitStack() as unless_whole:
            unless_whole.callback(copy.close if copy is not self._copy else lambda: None)
            if copy.journal is None:
                owner.begin_journal()
            unless_whole.pop_all()
        self._copy, copy.fell_back = copy, False
        return owner

    def _stand_by_until(self, outcomes: list[Future[Any]], term: Term) -> bool:
        while not all(each.done() for each in outcomes):
            if term.ending() or term.lease is None:
                return False
            self._stand_by() if self._copy else self._stop.wait(FOLLOW_SECONDS)
        return True

    def _new_copy(self) -> JoinCopy:
        context, names = self._context, self._cluster.names
        with closing(StateReader(self._cluster, self._stop.is_set)) as reader:
            if other := reader.any_manifest(names.join):
                self._check(other)
        settings = context.settings
        log.info(
            "Joiner: new, joining %s and %s from %s, and answering from %s",
            *(names.requests, names.labels, settings.train_from, settings.requests_from),
        )
        model = as_served(settings.model_settings(), context.served.current)
        notes = JoinNotes(answer_from=self._task.answer_from)
        return JoinCopy(Journaled(model, self.model_version.identity.record_rules), self._task.origin, notes)

    def _started(self) -> None:
        self._stop_standing_in()
        self.owned = self._has_owned = True
