"""The joiner's work, from one takeover to its end: predict events and log them, and write those to be learned."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress, groupby, islice

import msgspec
import numpy as np
from confluent_kafka import Message

from streamwood.errors import RecordError
from streamwood.events.counts import Counts
from streamwood.events.event_time import FOLLOWERS
from streamwood.events.join import Taken
from streamwood.events.journal import Journaled
from streamwood.events.losses import losses
from streamwood.events.pages import EVENT_BYTES, Page
from streamwood.events.sharing import Share
from streamwood.events.times import NO_TIME
from streamwood.records.columns import Columns
from streamwood.records.selection import DELAY_FIELD, WEIGHT_FIELD
from streamwood.results import Label
from streamwood.settings import DECISION_SETTINGS
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.kafka.cluster import Position
from streamwood_worker.kafka.ends import Ends
from streamwood_worker.kafka.feed import Feed
from streamwood_worker.kafka.outbox import Outbox
from streamwood_worker.kafka.plan import PredictionLimits
from streamwood_worker.roles.dead_letters import dead_letter, letter_about
from streamwood_worker.roles.intake import Intake, Received
from streamwood_worker.roles.joiner.decisions import NotesWriter
from streamwood_worker.roles.joiner.examples import TOO_LARGE, is_shadowed
from streamwood_worker.roles.joiner.following import as_served
from streamwood_worker.roles.joiner.gathering import Linger
from streamwood_worker.roles.joiner.given import StandbyReceipts
from streamwood_worker.roles.joiner.labels import LabelReader
from streamwood_worker.roles.joiner.output import Output
from streamwood_worker.roles.joiner.predicting import Predicting
from streamwood_worker.roles.joiner.receipts import Seal
from streamwood_worker.roles.joiner.requests import RequestReader
from streamwood_worker.roles.joiner.rewinds import Rewinds
from streamwood_worker.roles.joiner.served import losses_by_row, outcomes_of
from streamwood_worker.roles.joiner.sources import Need, Sources
from streamwood_worker.roles.joiner.term import Term
from streamwood_worker.roles.joiner.times import Timing, stamps_of
from streamwood_worker.roles.joiner.training import training_records
from streamwood_worker.roles.joiner.unopened import UnopenedWatch
from streamwood_worker.roles.joiner.waiting import PageReader, PageWriter, Released
from streamwood_worker.roles.predictor import BATCH_REQUESTS
from streamwood_worker.roles.request_handler import RequestHandler
from streamwood_worker.roles.role import Context
from streamwood_worker.snapshots.adoption import as_overruled, same_join, with_sources_of
from streamwood_worker.snapshots.join import LABELS, REQUESTS, WAITING, JoinNotes
from streamwood_worker.snapshots.manifest import ModelVersion, Positions

WAIT_SECONDS = 0.02  # for a request, when there is nothing else to do
QUIET_SECONDS = 0.1  # without a request. Also how long settled events and metrics may wait to be dealt with together
LIVE_MS = 60_000  # events that are joined this soon are live. In a replay, the wall's time would let the future in
IN_FLIGHT_SECONDS = 1.0  # on a live stream, an event this old may still be on its way
RELEASED_BETWEEN_REQUESTS = 128  # a request waits for this many at most
RELEASED_WHILE_QUIET = 1024
BURST_REQUESTS = BATCH_REQUESTS // 4
MOST_PUT_OFF = 500_000  # settled events, during a burst
log = logging.getLogger(__name__)


class Joining:
    def __init__(
        self,
        context: Context,
        model_version: ModelVersion,
        limits: PredictionLimits,
        answer_from: Position,
        term: Term,
        given: StandbyReceipts,
    ) -> None:
        cluster, settings, names = context.cluster, context.settings, context.cluster.names
        self._cluster, self._settings, self._names, self._identity = cluster, settings, names, model_version.identity
        self._share = share = Share(term.shard, model_version.setup.shards)
        self._train_partitions = cluster.existing(names.train).partitions
        self._answer_from, self._notes = answer_from, JoinNotes()  # both until a snapshot says otherwise
        self._intake = Intake(context.registry, term.ending)
        self._timing = Timing(settings, self._intake)
        self._writer = PageWriter(names.waiting, share.shard, model_version.identity.lineage, settings.task)
        self._reader = PageReader(names.waiting, share, ())
        self._for_why = NotesWriter(names.waiting, share.shard, model_version.identity.lineage)
        self._answering = RequestHandler(context, limits, term.cancelled, self._intake, receipts=True)
        self._predicting = Predicting(
            self._answering, Seal(settings.name, model_version.identity.lineage), given, share
        )
        self._dead_letters = Outbox(cluster, term.cancelled, receipts=True)
        self._unopened, self._gathering = UnopenedWatch(settings, names.requests), Linger()
        # Every shard meets each request, label and row, and one speaks for them all.
        passed, refuse = (context.metrics.intake.passed, self._refuse) if share.reports else (_ignore, _ignore)
        self._requests = RequestReader(settings, self._intake, partial(passed, REQUESTS))
        self._labels = LabelReader(settings, Ends(cluster, names.labels), self._intake, partial(passed, LABELS), refuse)
        self._sources = Sources(context, partial(passed, "sources"), refuse)
        self._all_metrics, self._metrics = context.metrics, context.metrics.join(settings, share)
        self._followed, self._rewinds = context.stored, Rewinds(cluster, (), None)
        self._restored_counts, self._logged_losses = Counts.nothing(), dict[str, int]()
        self._asked_at = self._tidied_at = 0.0
        self._served = context.served
        self.unsaved = False  # it has decided something that `status` or a new worker must see, so a snapshot is due
        self._releasing = False  # more events may be released at once
        self._loading = False  # the sources gave rows in the last step, and may have more at once

    def reads(self, source: str, partition: int) -> bool:
        return source != WAITING or partition == self._share.shard

    def step(self, state: Journaled, feeds: Mapping[str, Feed], output: Output) -> bool:
        requests = self._gathering.read(feeds[REQUESTS], BATCH_REQUESTS, 0 if self._releasing else WAIT_SECONDS)
        self._answering.take_newest_model()
        self._follow_served(state)
        batches = self._sources.batches
        events = self._take_in_turn(state, requests, feeds, output) if requests else 0

        now = time.monotonic()
        self._asked_at = now if events else self._asked_at
        quiet, tidying = now - self._asked_at > QUIET_SECONDS, now - self._tidied_at > QUIET_SECONDS
        if quiet and (tidying or self._loading):
            self._catch_up(state, feeds)
        self._loading = self._sources.batches > batches
        # Twice as many go as came, so that a backlog of outcomes shrinks however many requests there are.
        most = RELEASED_WHILE_QUIET if quiet else max(RELEASED_BETWEEN_REQUESTS, 2 * len(requests))
        due = len(state.outcomes)
        worth_it = tidying or self._releasing or due >= RELEASED_BETWEEN_REQUESTS
        if len(requests) >= BURST_REQUESTS and due < MOST_PUT_OFF and self._rows_to_answer(requests[-1:]):
            worth_it = False  # someone waits for the predictions of a burst, and nobody for the training records
        released = self._teach(state, self._reader.release(state, feeds[WAITING], most), output) if worth_it else 0
        self._releasing = released >= most or self._reader.is_behind
        if tidying:
            self._tidied_at = now
            self._report(state)
        if self._sources.unsaved:
            self._sources.unsaved, self.unsaved = False, True
        return bool(requests or released or self._loading)

    def positions(self, feeds: Mapping[str, Feed]) -> Positions:
        return {name: feed.position for name, feed in feeds.items()} | self._sources.positions

    @property
    def notes(self) -> JoinNotes:
        skips, revision = self._rewinds.skips, self._rewinds.revision
        return msgspec.structs.replace(self._notes, skips=skips, revision=revision, sources=self._sources.notes)

    def before_commit(self, state: Journaled, output: Output) -> list[Callable[[], None]]:
        """Between two steps. Returns the waits for what has been sent outside the transaction."""
        self._writer.finish(output)
        output.extend(self._for_why.drain(state.first_open))
        return [self._answering.mark(), self._dead_letters.mark()]

    def restored(self, state: Journaled, positions: Positions, notes: JoinNotes) -> None:
        if notes.answer_from is None:
            notes, self.unsaved = msgspec.structs.replace(notes, answer_from=self._answer_from), True
        self._notes, self._answer_from = notes, notes.answer_from or {}
        if (settings := as_served(self._settings.model_settings(), self._served.current)) != state.settings:
            state.follow(settings)
        self._reader = PageReader(self._names.waiting, self._share, notes.voids)
        self._rewinds, self._restored_counts = Rewinds(self._cluster, notes.skips, notes.revision), state.counts()
        self._metrics.restored(self._restored_counts)
        state.on_labels = partial(self._for_why.add_heard, state)
        self._sources.follow(state, self._read_by(state), (notes.sources, positions))

    def gap(self, source: str, partition: int, records: int) -> None:
        self._labels.missed |= source == LABELS
        consequence = {
            REQUESTS: "Those events are neither answered nor learned",
            LABELS: "The events that they may belong to are not learned",
            WAITING: "The events in them are not learned",
        }[source]
        log.error(
            "Joiner: Kafka deleted %d records of %s[%d] before they were read. %s. Raise the topic's retention",
            *(records, self._settings.topic(source), partition, consequence),
        )

    def close(self) -> None:
        self._metrics.close()
        self._labels.close()
        self._sources.close()
        self._rewinds.close()
        self._answering.close()
        self._dead_letters.close()

    def _catch_up(self, join: Journaled, feeds: Mapping[str, Feed]) -> None:
        none_due = feeds[REQUESTS].lag == 0
        wall = round(1000 * (time.time() - IN_FLIGHT_SECONDS)) if self._notes.live and none_due else NO_TIME
        # Events that are on their way will tell what a tombstone's timestamp is worth.
        more_rows = self._sources.supplier(join, Need.IDLE) if none_due else lambda name: False
        join.catch_up(partial(self._labels.supply, join, feeds, patient=False), wall, more_rows=more_rows)

    def _take_in_turn(self, join: Journaled, requests: list[Message], feeds: Mapping[str, Feed], output: Output) -> int:
        """Returns how many were events."""
        received, are_events = self._requests.sort(join, requests)
        following = list(compress(received.messages, are_events))
        if following:
            following += self._requests.events_among(join, feeds[REQUESTS].peek(self._requests.lookahead))
        events, flags = 0, iter(are_events)
        for part, columns in received.parts():
            self._unopened.saw(columns)
            start = 0
            for is_event, run in groupby(islice(flags, columns.size)):
                rows = slice(start, start := start + len(list(run)))
                own, fields = part.of_rows(rows), columns.between(rows.start, rows.stop)
                if is_event:
                    events += fields.size
                    self._take(join, own, fields, following[events : events + FOLLOWERS], feeds, output)
                else:
                    self._try(join, own, fields)
        return events

    def _try(self, join: Journaled, received: Received, columns: Columns) -> None:
        if rows := self._rows_to_answer(received.messages):
            self._predicting.questions(join, columns, received, rows, time.perf_counter())

    def _take(
        self,
        join: Journaled,
        received: Received,
        columns: Columns,
        following: list[Message],
        feeds: Mapping[str, Feed],
        output: Output,
    ) -> None:
        started, requests = time.perf_counter(), received.messages
        if self._labels.events_reach(reached := max(self._timing.of(requests[-2:]))):
            self._sources.leap()
        live = abs(1000 * time.time() - reached) < min(self._settings.wait_ms, LIVE_MS)
        self._notes = msgspec.structs.replace(self._notes, live=live)
        more_labels, later = partial(self._labels.supply, join, feeds), np.array(self._timing.of(following), np.int64)
        more_rows = self._sources.supplier(join, Need.LIVE if live else Need.HISTORY)
        for taken in join.take(columns, more_labels, stamps_of(requests), later, more_rows=more_rows):
            if taken.columns.size:
                self._serve(join, taken, received.of_rows(taken.rows), tuple(columns.values), started, output)

    def _serve(
        self, join: Journaled, taken: Taken, received: Received, sent: tuple[str, ...], since: float, output: Output
    ) -> None:
        """`sent` names the fields that the events came with."""
        requests, rows = received.messages, self._rows_to_answer(received.messages)
        added, predictions, numbers, decisions = self._predicting.events(
            join, taken, received, rows, self._notes.live, since
        )
        payloads = join.decoder.pseudonyms.in_payloads(received.payloads())
        if large := [row for row, own in enumerate(payloads) if own and len(own) > EVENT_BYTES and numbers[row] >= 0]:
            self._refuse([(requests[row], TOO_LARGE) for row in large])
            payloads = [None if row in large else payload for row, payload in enumerate(payloads)]
        if page := Page.of_joined(numbers, payloads, added, predictions):
            shadowed = is_shadowed(sent, (*added, self._settings.target, WEIGHT_FIELD, DELAY_FIELD))
            self._writer.add(replace(page, shadowed=shadowed), output)
            self._for_why.add_decisions(decisions, numbers.tolist())

    def _rows_to_answer(self, requests: list[Message]) -> Sequence[int]:
        """All but those that were history when the join began."""
        start = self._answer_from
        return [row for row, each in enumerate(requests) if (each.offset() or 0) >= start.get(each.partition() or 0, 0)]

    def _follow_served(self, join: Journaled) -> None:
        if (served := self._answering.served) is None:
            return
        if served.model_version is not self._followed:
            self._followed, before = served.model_version, _decision_of(self._settings)
            self._settings = as_overruled(self._settings, served.model_version.setup)
            if before != _decision_of(self._settings):  # the scores go by them
                self._metrics = self._all_metrics.join(self._settings, self._share)
                self._metrics.restored(join.counts())
            if (settings := as_served(join.settings, served)) != join.settings:
                self.unsaved |= not same_join(settings, join.settings)
                join.follow(settings)
                self._sources.follow(join, self._read_by(join))
            if erasures := join.erased.lacks(served.model_version.setup.forgotten):
                join.forget(erasures)
                self.unsaved = True
                log.info("Joiner: it has forgotten the entities that `streamwood forget` named")
        self.unsaved |= self._rewinds.step(join, served.model_version)

    def _read_by(self, join: Journaled) -> WorkerSettings:
        """With the join's sources. This worker's own may be from before a `change`, or from one not yet published."""
        return with_sources_of(self._settings, join.settings)

    def _teach(self, join: Journaled, released: Released, output: Output) -> int:
        """Each shard reads one partition that has records, so none has to merge, and all learn in one order."""
        served, topic = self._answering.served, self._names.train
        setup = served.model_version.setup if served else self._settings
        partitions = min(setup.shards, self._train_partitions) if setup.sharding == "records" else 1
        records, refused = training_records(join, released, self._score, topic, partitions, self._share)
        output.extend(records)
        self._for_why.add_learned(join, released.outcomes)
        for number, error in refused:
            self._refuse_logged(number, released.offset, error)
        return len(released.outcomes)

    def _score(self, page: Page, labels: list[Label]) -> dict[int, bytes]:
        if not page.predictions.ready.any():
            return {}
        outcomes = outcomes_of(page.predictions, labels, self._settings, self._identity.record_rules)
        self._metrics.score(outcomes)
        return losses_by_row(outcomes, self._settings)

    def _refuse_logged(self, number: int, offset: int, error: RecordError) -> None:
        """An event that is in the waiting log, at that offset or later."""
        letter = letter_about({"topic": self._names.waiting, "partition": self._share.shard, "offset": offset}, error)
        key = b"%b/%d" % (self._names.waiting.encode(), self._share.serial(number))
        self._dead_letters.send(self._names.errors, letter, key)
        log.warning("Joiner: a dead letter to %s (%s)", self._names.errors, error.code)

    def _refuse(self, unusable: list[tuple[Message, RecordError]]) -> None:
        settings = self._settings  # what cannot be read cannot be rid of its entities' ids either
        for message, error in unusable:
            key, value = dead_letter(
                message, error, settings.errors_payload and not (settings.entities or settings.sources)
            )
            self._dead_letters.send(self._names.errors, value, key)
        if codes := ", ".join({error.code for _, error in unusable}):
            log.warning("Joiner: dead letters to %s: %d (%s)", self._names.errors, len(unusable), codes)

    def _report(self, join: Journaled) -> None:
        """Each loss is logged when it begins, and again whenever it has doubled."""
        self._metrics.note(counts := join.counts())
        for name, (lag, trouble) in self._sources.states().items():
            self._metrics.source(name, is_table=name in join.settings.tables, lag=lag, readable=trouble is None)
        for code, count, message in losses(counts.since(self._restored_counts), join.settings):
            if self._share.tells_of(code) and count >= 2 * self._logged_losses.get(code, 0):
                self._logged_losses[code] = count
                log.warning("Joiner: %s", message.removesuffix("."))


def _decision_of(settings: WorkerSettings) -> list[object]:
    return [getattr(settings, name) for name in (*DECISION_SETTINGS, "positive_class")]


def _ignore(*found: object) -> None:
    pass
