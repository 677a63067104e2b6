"""A standby predicts from its copy while the owner is silent, long before Kafka's group has given that one up.

Predictions may be repeated, so this needs no fence. Nothing is logged: the next owner does that.
"""

import logging
import math
import time
from contextlib import suppress
from itertools import groupby, islice

from confluent_kafka import Message

from streamwood.events.journal import Journaled
from streamwood.events.sharing import Share
from streamwood.records.columns import Columns
from streamwood_worker.kafka.failures import Cancelled, ClusterError
from streamwood_worker.kafka.plan import PredictionLimits
from streamwood_worker.roles.intake import Intake, Received
from streamwood_worker.roles.joiner.decisions import decisions_in
from streamwood_worker.roles.joiner.given import StandbyReceipts
from streamwood_worker.roles.joiner.others import owned_by
from streamwood_worker.roles.joiner.receipts import Seal, receipts_for
from streamwood_worker.roles.joiner.requests import RequestReader
from streamwood_worker.roles.joiner.times import stamps_of
from streamwood_worker.roles.joiner.unlogged import UnloggedRequests
from streamwood_worker.roles.predictor import BATCH_REQUESTS
from streamwood_worker.roles.request_handler import RequestHandler
from streamwood_worker.roles.role import Context, JoinReplica
from streamwood_worker.snapshots.join import REQUESTS

LOOK_SECONDS = 0.3  # of silence, before any request is fetched. A busy owner writes three times as often
SILENCE_SECONDS = 1.0  # for which a request lies there, before it is predicted here
STEP_SECONDS = 0.1  # of a backlog, before the journal gets its turn
PATIENCE_SECONDS = 1.0  # for Kafka or the registry
log = logging.getLogger(__name__)


class StandIn:
    def __init__(
        self, context: Context, replica: JoinReplica, limits: PredictionLimits, given: StandbyReceipts
    ) -> None:
        self._replica, self._given, self._metrics = replica, given, context.metrics.predictor()
        self._seal = Seal(context.settings.name, replica.model_version.identity.lineage)
        self._share = Share(replica.shard, replica.model_version.setup.shards)
        self._since = time.monotonic()  # the start of this step
        intake = Intake(context.registry, self._is_overdue)
        self._requests = RequestReader(context.settings, intake, lambda reasons: None)  # the owner counts those
        self._answering = RequestHandler(context, limits, self._is_overdue, intake)
        self._unlogged = UnloggedRequests(context.cluster, BATCH_REQUESTS)
        self._heard_at, self._seen_at = -math.inf, math.inf  # the latter is when a request was first seen to lie there
        self._has_told = False

    def step(self) -> None:
        replica, self._since = self._replica, time.monotonic()
        self._answering.take_newest_model()
        if replica.heard_at != self._heard_at:
            self._heard_at, self._seen_at, self._has_told = replica.heard_at, math.inf, False
            self._unlogged.stop()
            self._given.drop_before(replica.positions[REQUESTS])
        join, answer_from = replica.join, replica.notes.answer_from
        if join is None or answer_from is None or not self._has_waited(self._heard_at, LOOK_SECONDS):
            return
        with suppress(Cancelled):  # the same requests are tried again
            while time.monotonic() - self._since < STEP_SECONDS:
                if not (messages := self._unlogged.next_batch(replica.positions[REQUESTS], answer_from)):
                    return
                self._seen_at = min(self._seen_at, self._since)
                if not self._has_waited(self._seen_at, SILENCE_SECONDS):
                    return
                self._predict(join, [each for each in messages if self._seal.read(each) is None])
                self._unlogged.done()

    def close(self) -> None:
        """What this worker remembers, it will not predict again as the owner. So that must have been stored."""
        self._since = time.monotonic()
        try:
            self._answering.flush()
        except (Cancelled, ClusterError):
            self._given.clear()
        finally:
            self._answering.close()
            self._unlogged.close()

    def _predict(self, join: Journaled, messages: list[Message]) -> None:
        if not messages:
            return
        if not self._has_told and not self._replica.released:
            log.warning("Joiner: the owner is silent while requests wait. This standby predicts them meanwhile")
        self._has_told = True
        received, are_events = self._requests.sort(join, messages, remembering=False)
        flags = iter(are_events)
        for part, columns in received.parts():
            start = 0
            for is_event, run in groupby(islice(flags, columns.size)):
                rows = slice(start, start := start + len(list(run)))
                self._serve(join, part.of_rows(rows), columns.between(rows.start, rows.stop), is_event)

    def _serve(self, join: Journaled, received: Received, columns: Columns, are_events: bool) -> None:
        if not (rows := owned_by(self._share, join, columns).nonzero()[0].tolist()):
            return
        if len(rows) < columns.size:
            received, columns = received.only(rows), columns.of_rows(rows)
        started, stamps = time.perf_counter(), stamps_of(received.messages)
        with join.lock:
            features = join.features_for(columns, stamps) if are_events else {}
            asked = join.with_features(columns, features) if are_events else join.peek(columns, stamps)
        answers = self._answering.answer_rows(received, asked, range(columns.size), started, budget=join.budget)
        self._metrics.stood_in(len(answers))
        decisions = decisions_in(answers, range(columns.size), asked, self._answering.explainer) if are_events else ()
        receipts = receipts_for(features, answers, [None] * len(answers), decisions)
        for request, receipt in zip(received.messages, receipts, strict=True):
            self._given.add(request, receipt)

    def _has_waited(self, since: float, seconds: float) -> bool:
        return self._replica.released or self._since - since >= seconds

    def _is_overdue(self) -> bool:
        return time.monotonic() - self._since > PATIENCE_SECONDS
