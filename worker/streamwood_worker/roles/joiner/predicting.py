"""The owner's predictions. An event that another worker has served keeps its features and its prediction."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from streamwood.events.arrays import Numbers
from streamwood.events.join import Join, Taken
from streamwood.events.sharing import Share
from streamwood.records.columns import Columns, Values
from streamwood.records.costs import stakes_of
from streamwood.records.notations import Notations
from streamwood.results import THRESHOLD, Predictions
from streamwood_worker.roles.intake import Received
from streamwood_worker.roles.joiner.decisions import Decisions, decisions_in
from streamwood_worker.roles.joiner.given import StandbyReceipts
from streamwood_worker.roles.joiner.others import may_block, owned_by, with_others
from streamwood_worker.roles.joiner.receipts import Receipt, Seal, features_with, predictions_with
from streamwood_worker.roles.joiner.served import predictions_in
from streamwood_worker.roles.joiner.times import stamps_of
from streamwood_worker.roles.request_handler import RequestHandler


class AsServed(NamedTuple):
    added: dict[str, Values]
    predictions: Predictions
    numbers: Numbers  # -1 for an event that this shard will never have learned
    decisions: list[Decisions]  # by row


class Predicting:
    """`rows` are the requests that some shard is to answer, and `since` is a `perf_counter`."""

    def __init__(self, answering: RequestHandler, seal: Seal, given: StandbyReceipts, share: Share) -> None:
        self._answering, self._seal, self._given, self._share = answering, seal, given, share

    def events(
        self, join: Join, taken: Taken, received: Received, rows: Sequence[int], live: bool, since: float
    ) -> AsServed:
        """In a replay, a standby's copy may be weeks behind within seconds. What it served is then predicted again."""
        settings, size = join.settings, len(received.messages)
        kept, stood_in = self._receipts(received)
        if live:
            kept |= stood_in
        owned = owned_by(self._share, join, taken.columns)
        is_own, unserved = owned.tolist(), [row for row in rows if row not in kept]
        asked, others = [row for row in unserved if is_own[row]], [row for row in unserved if not is_own[row]]
        answers = self._answering.answer_rows(
            received, taken.columns, asked, since, _answers_in(kept, is_own), join.budget
        )
        predictions = predictions_with(predictions_in(answers, asked, size, settings.task), kept, settings.task)
        if others and may_block(settings) and (served := self._answering.served):
            predictions = with_others(predictions, served.forest, taken.columns, others)
        caller_blocks = settings.let_through not in (None, 1)  # and has done so by the prediction that came first
        join.note_predictions(taken, predictions_with(predictions, stood_in if caller_blocks else {}, settings.task))
        decisions = list(decisions_in(answers, asked, taken.columns, self._answering.explainer))
        decisions += [msgspec.structs.replace(own.decision, numbers=[row]) for row, own in kept.items() if own.decision]
        added, numbers = features_with(taken.added, kept, size), np.where(owned, taken.numbers, -1)
        return AsServed(added, _with_costs(predictions, join, taken.columns), numbers, decisions)

    def questions(self, join: Join, columns: Columns, received: Received, rows: Sequence[int], since: float) -> None:
        """Dry runs, and updates of rows. Nothing is learned from them, so no prediction is given twice."""
        over_http, stood_in = self._receipts(received)
        is_own = owned_by(self._share, join, columns).tolist()
        asked = [row for row in rows if is_own[row] and row not in over_http and row not in stood_in]
        records = join.peek(columns, stamps_of(received.messages)) if asked else columns
        self._answering.answer_rows(received, records, asked, since, _answers_in(over_http, is_own), join.budget)

    def _receipts(self, received: Received) -> tuple[dict[int, Receipt], dict[int, Receipt]]:
        """By row: of those that were asked over HTTP, and of those that this worker has stood in for."""
        messages = received.messages
        over_http = {row: own for row, own in enumerate(map(self._seal.read, messages)) if own}
        stood_in = {row: own for row, own in enumerate(map(self._given.pop, messages)) if own} if self._given else {}
        return over_http, stood_in


def _with_costs(predictions: Predictions, join: Join, events: Columns) -> Predictions:
    """For the scores. An answer has only the threshold that they came to."""
    decoder = join.decoder
    if (stakes := stakes_of(events, join.settings, decoder.reading, Notations(decoder.known.notations))) is None:
        return predictions
    stakes[:, THRESHOLD] = predictions.own_stakes()[:, THRESHOLD]
    return replace(predictions, stakes=stakes)


def _answers_in(receipts: dict[int, Receipt], is_own: list[bool]) -> dict[int, bytes]:
    return {row: own.answer for row, own in receipts.items() if own.answer is not None and is_own[row]}
