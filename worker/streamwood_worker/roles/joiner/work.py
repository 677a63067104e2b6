"""The joiner's work, from one takeover to its end: take events, answer and log them, and release those that settle."""

import logging
import time
from collections.abc import Mapping, Sequence
from functools import partial

import msgspec
from confluent_kafka import Message

from streamwood.envelopes.opening import opener_of
from streamwood.errors import RecordError
from streamwood.events.join import Join
from streamwood.records.columns import Columns
from streamwood_worker.kafka.cluster import Position
from streamwood_worker.kafka.ends import Ends
from streamwood_worker.kafka.feed import Feed
from streamwood_worker.kafka.outbox import Outbox
from streamwood_worker.kafka.ownership import Lease
from streamwood_worker.kafka.plan import AnswerLimits
from streamwood_worker.kafka.transactions import Record
from streamwood_worker.owned.output import Output
from streamwood_worker.owned.task import Work
from streamwood_worker.roles.answering import Answering
from streamwood_worker.roles.dead_letters import dead_letter
from streamwood_worker.roles.intake import Intake, Received
from streamwood_worker.roles.joiner.answered import losses_by_row, outcomes_of, page_of, predictions_in
from streamwood_worker.roles.joiner.examples import TOO_LARGE, examples
from streamwood_worker.roles.joiner.labels import Labels
from streamwood_worker.roles.joiner.pages import EVENT_BYTES
from streamwood_worker.roles.joiner.times import Timing, stamps_of
from streamwood_worker.roles.joiner.waiting import PageReader, PageWriter, Settled
from streamwood_worker.roles.predictor import BATCH_REQUESTS
from streamwood_worker.roles.role import Context
from streamwood_worker.snapshots.adoption import adopt, as_overruled, binding_join_settings, join_settings
from streamwood_worker.snapshots.join import LABELS, REQUESTS, WAITING, JoinNotes, Void, notes_of
from streamwood_worker.snapshots.manifest import Edition, Manifest, Notes

WAIT_SECONDS = 0.02  # for a request, when there is nothing else to do
QUIET_SECONDS = 0.1  # without a request. Also how long settled events and metrics may wait to be dealt with together
RELEASED_BETWEEN_REQUESTS = 128  # a request waits for this many at most
RELEASED_WHILE_QUIET = 1024
BURST_REQUESTS = BATCH_REQUESTS // 4
MOST_PUT_OFF = 500_000  # settled events, during a burst
REPORT_SECONDS = 10.0  # between two logs of lost events
log = logging.getLogger(__name__)


class Joining(Work[Join]):
    def __init__(
        self, context: Context, edition: Edition, limits: AnswerLimits, answer_from: Position, lease: Lease
    ) -> None:
        cluster, settings, names = context.cluster, context.settings, context.cluster.names
        self._cluster, self._settings, self._names, self._identity = cluster, settings, names, edition.identity
        self._train_partitions = cluster.existing(names.train).partitions
        self._answer_from, self._notes = answer_from, JoinNotes()  # both until a snapshot says otherwise
        self._intake = Intake(context.registry, lease.ending.is_set)
        self._timing = Timing(settings, self._intake)
        self._writer = PageWriter(names.waiting, edition.identity.lineage, settings.task)
        self._reader = PageReader(names.waiting, ())
        self._answering = Answering(context, limits, lease.lost.is_set, self._intake)
        self._dead_letters = Outbox(cluster, lease.lost.is_set)
        self._labels = Labels(
            names.labels, Ends(cluster, names.labels), settings.wait_ms, self._receive_labels, self._refuse
        )
        self._all_metrics, self._metrics = context.metrics, context.metrics.join(settings)
        self._followed = context.stored
        self._asked_at = self._tidied_at = self._reported_at = 0.0
        self._releasing = False  # more events may be released at once

    def reads(self, source: str, partition: int) -> bool:
        return source != WAITING or partition == 0

    def step(self, state: Join, feeds: Mapping[str, Feed], output: Output) -> bool:
        requests = feeds[REQUESTS].read_now(BATCH_REQUESTS, 0 if self._releasing else WAIT_SECONDS)
        self._answering.take_newest_model()
        self._follow_threshold(state)
        for part, columns in self._answering.receive(requests).parts():
            self._take(state, part, columns, feeds[LABELS], output)

        now = time.monotonic()
        self._asked_at = now if requests else self._asked_at
        quiet, tidying = now - self._asked_at > QUIET_SECONDS, now - self._tidied_at > QUIET_SECONDS
        if quiet and tidying:
            state.catch_up(partial(self._labels.supply, state, feeds[LABELS], patient=False))
        # Twice as many go as came, so that a backlog of settled events shrinks however many requests there are.
        most = RELEASED_WHILE_QUIET if quiet else max(RELEASED_BETWEEN_REQUESTS, 2 * len(requests))
        worth_it = tidying or self._releasing or state.releasable >= RELEASED_BETWEEN_REQUESTS
        if len(requests) >= BURST_REQUESTS and state.releasable < MOST_PUT_OFF and self._rows_to_answer(requests[-1:]):
            worth_it = False  # someone waits for the answers to a burst, and nobody for the lessons
        released = self._release(state, feeds[WAITING], most, output) if worth_it else 0
        self._releasing = released >= most
        if tidying:
            self._tidied_at = now
            self._report(state, now)
        return bool(requests or released)

    def before_snapshot(self, state: Join, output: Output) -> Notes:
        self._writer.finish(output)
        self._answering.flush()  # on this thread, or the answers to later requests could keep the flush from ending
        self._dead_letters.flush()
        return notes_of(state, self._notes)

    def check_stored(self, stored: Edition) -> None:
        adopt(
            self._settings,
            binding_join_settings(self._followed and self._followed.setup),
            join_settings(stored.setup.settings),
            self._names.join,
        )

    def restored(self, state: Join, seconds: float, snapshot: Manifest | None, fell_back: bool) -> None:
        stored = notes = JoinNotes.of(snapshot)
        if notes.answer_from is None:
            notes = msgspec.structs.replace(notes, answer_from=self._answer_from)
        if fell_back:  # the lost snapshot's pages are in the log, and their numbers may now go to other events
            end = self._cluster.offsets(self._names.waiting, "latest", [0], uncommitted=True)[0]
            notes = msgspec.structs.replace(notes, voids=(*notes.voids, Void(state.next_number, end)))
        self._notes, self._answer_from, self.unsaved = notes, notes.answer_from or {}, notes != stored
        self._reader = PageReader(self._names.waiting, notes.voids)
        self._metrics.restored(state.counts())
        if snapshot is None:
            log.info(
                "Joiner: new, joining %s and %s from %s, and answering from %s",
                *(self._names.requests, self._names.labels, self._settings.train_from, self._settings.requests_from),
            )

    def gap(self, source: str, partition: int, records: int) -> None:
        consequence = {
            REQUESTS: "Those events are neither answered nor learned",
            LABELS: "Their events are settled as if they had no label",
            WAITING: "The events in them are not learned",
        }[source]
        log.error(
            "Joiner: Kafka deleted %d records of %s[%d] before they were read. %s. Raise the topic's retention",
            *(records, self._settings.topic(source), partition, consequence),
        )

    def wrote(self, topic: str, manifest: Manifest | None, seconds: float) -> None:
        if manifest:
            self.unsaved = False

    def close(self) -> None:
        self._metrics.close()
        self._labels.close()
        self._answering.close(keep_metrics=False)  # a worker that stands by serves no model
        self._dead_letters.close()

    def _receive_labels(self, messages: list[Message]) -> Received:
        received = self._intake.take(messages, opener_of(self._settings, "labels"))
        self._all_metrics.intake.passed("labels", received.reasons)
        return received

    def _take(self, join: Join, received: Received, columns: Columns, labels: Feed, output: Output) -> None:
        started, settings, requests = time.perf_counter(), self._settings, received.messages
        self._labels.events_reach(max(self._timing.of(requests[-2:])))
        stamps = None if settings.time_field else stamps_of(requests)
        taken = join.take(columns, partial(self._labels.supply, join, labels), stamps)
        rows = self._rows_to_answer(requests)
        answers = self._answering.answer_rows(received, taken.columns, rows, started) if rows else []
        predictions = predictions_in(answers, rows, len(requests), settings.task)
        payloads = received.payloads()
        if large := [
            row for row, own in enumerate(payloads) if own and len(own) > EVENT_BYTES and taken.numbers[row] >= 0
        ]:
            self._refuse([(requests[row], TOO_LARGE) for row in large])
            payloads = [None if row in large else payload for row, payload in enumerate(payloads)]
        if page := page_of(payloads, tuple(columns.values), taken, predictions, settings.target):
            self._writer.add(page, output)

    def _rows_to_answer(self, requests: list[Message]) -> Sequence[int]:
        """All but those that were history when the join began."""
        start = self._answer_from
        return [row for row, each in enumerate(requests) if (each.offset() or 0) >= start.get(each.partition() or 0, 0)]

    def _release(self, join: Join, waiting: Feed, most: int, output: Output) -> int:
        released = 0
        while released < most and not output.full and (settled := self._reader.release(join, waiting, most - released)):
            released += len(settled.labels)
            headers = {}
            if settled.page.answers.ready.any():
                outcomes = outcomes_of(
                    settled.page.answers, settled.labels, self._settings, self._identity.record_rules
                )
                self._metrics.score(outcomes)
                headers = losses_by_row(outcomes, self._settings)
            self._teach(settled, headers, output)
        return released

    def _follow_threshold(self, join: Join) -> None:
        """The scores go by it, so they start afresh when a command changes it."""
        if (served := self._answering.served) and served.edition is not self._followed:
            self._followed, before = served.edition, (self._settings.threshold, self._settings.positive_class)
            self._settings = as_overruled(self._settings, served.edition.setup)
            if before != (self._settings.threshold, self._settings.positive_class):
                self._metrics = self._all_metrics.join(self._settings)
                self._metrics.restored(join.counts())

    def _teach(self, settled: Settled, headers: Mapping[int, object], output: Output) -> None:
        """Each shard reads one partition that has records, so none has to merge, and all learn in the events' order."""
        page, labels, source = settled
        served, topic = self._answering.served, self._names.train
        setup = served.edition.setup if served else self._settings
        partitions = min(setup.shards, self._train_partitions) if setup.sharding == "records" else 1
        records, refused = [], []
        for number, example in enumerate(examples(page, self._settings.target, labels), page.first):
            if isinstance(example, bytes):
                records.append(
                    Record(topic, number % partitions, b"%d" % number, example, headers.get(number - page.first))
                )
            elif example is not None:
                refused.append((source, example))
        output.extend(records)
        self._refuse(refused)

    def _refuse(self, unusable: list[tuple[Message, RecordError]]) -> None:
        for message, error in unusable:
            key, value = dead_letter(message, error, self._settings.errors_payload)
            self._dead_letters.send(self._names.errors, value, key)
        if codes := ", ".join({error.code for _, error in unusable}):
            log.warning("Joiner: dead letters to %s: %d (%s)", self._names.errors, len(unusable), codes)

    def _report(self, join: Join, now: float) -> None:
        self._metrics.note(join.counts())
        if self._reader.lost and now - self._reported_at > REPORT_SECONDS:
            log.error(
                "Joiner: %d settled events are not learned, since they are gone from %s",
                *(self._reader.lost, self._names.waiting),
            )
            self._reader.lost, self._reported_at = 0, now
