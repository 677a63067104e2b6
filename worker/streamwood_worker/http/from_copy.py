"""With a join, this worker predicts from its own copy of it. No Kafka call is made here."""

import time
import uuid
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamwood.envelopes.opening import Passed, opener_of
from streamwood.events.changes.events import as_event
from streamwood.events.journal import Journaled
from streamwood.records.decoder import Payloads, Sent, to_columns
from streamwood.records.wire import decode_all
from streamwood_worker.http.direct import NO_REQUEST
from streamwood_worker.http.keys import keys_of
from streamwood_worker.http.request_log import Event
from streamwood_worker.http.wishes import Wishes
from streamwood_worker.roles.joiner.changes import ASKED_HEADER
from streamwood_worker.roles.joiner.decisions import decisions_in
from streamwood_worker.roles.joiner.receipts import Seal, receipts_for
from streamwood_worker.roles.replies import Replies
from streamwood_worker.roles.role import Context


class ServedEvent(NamedTuple):
    answer: bytes
    event: Event | None  # to be logged


class FromCopy:
    def __init__(self, context: Context) -> None:
        settings, lineage = context.settings, context.replicas[0].model_version.identity.lineage
        self._context, self._replies, self._seal = context, Replies(settings), Seal(settings.name, lineage)
        self._opener = opener_of(settings, "table" if settings.one_table else "events")

    @property
    def join(self) -> Journaled | None:
        """Every shard has every entity. One that is owned here is the newest."""
        replicas = sorted(self._context.replicas.values(), key=lambda replica: not replica.owned)
        return next((join for replica in replicas if (join := replica.join) is not None), None)

    def holds(self, join: Journaled) -> bool:
        return any(replica.join is join for replica in self._context.replicas.values())

    def predict(self, join: Journaled, values: list[bytes], wishes: Sequence[Wishes]) -> list[ServedEvent]:
        """All are dry runs, or none is. Each is predicted as if it came next, so none knows of another."""
        started, now, served = time.perf_counter(), round(1000 * time.time()), self._context.served.current
        metrics, records, predicted = self._context.metrics.predictor(), self._opened(join, values), list[ServedEvent]()
        for columns in to_columns(records):
            rows = slice(len(predicted), len(predicted) + columns.size)
            stamps, headers = np.full(columns.size, now), [own.headers for own in wishes[rows]]
            with join.lock:
                features = None if wishes[0].dry_run else join.features_for(columns, stamps)
                asked = join.peek(columns, stamps) if features is None else join.with_features(columns, features)
                budget = join.budget
            answers = self._replies.answers(asked, headers, served, budget)
            encoded, statuses = self._replies.encoded(answers, values[rows], served)
            metrics.note(answers, served.forest if served else None)
            metrics.answered(statuses, time.perf_counter() - started)
            if features is None:
                predicted += (ServedEvent(answer, None) for answer in encoded)
                continue
            explainer = served.forest if served and self._context.settings.log_explanations else None
            decisions = decisions_in(answers, range(columns.size), asked, explainer)
            keys = keys_of(columns, join.settings.id_field)
            receipts = receipts_for(features, answers, encoded, decisions)
            for row, (value, key, receipt) in enumerate(zip(values[rows], keys, receipts, strict=True)):
                own = [(ASKED_HEADER, b"true"), self._seal.header(receipt, value), *headers[row]]
                # With no key a compacted topic would refuse it, and with another's it would take that one's place.
                event = Event(key or uuid.uuid4().hex.encode(), value, own, now)
                predicted.append(ServedEvent(encoded[row], None if columns.rejected.get(row) is NO_REQUEST else event))
        return predicted

    def _opened(self, join: Journaled, values: list[bytes]) -> Sent:
        """As the joiner will open them."""
        if self._opener is None:
            return Payloads(values)
        (records, refused), one_table = decode_all(values), self._context.settings.one_table
        rows = (self._opener.open(refused.get(row, record)) for row, record in enumerate(records))
        return [NO_REQUEST if isinstance(row, Passed) else as_event(row, join.settings, one_table) for row in rows]
