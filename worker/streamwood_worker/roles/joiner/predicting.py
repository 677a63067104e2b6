"""The owner's predictions. An event that another worker has served keeps its features and its prediction."""

from collections.abc import Sequence
from typing import NamedTuple

from streamwood.events.join import Join, Taken
from streamwood.records.columns import Columns, Values
from streamwood.results import Predictions
from streamwood_worker.roles.answering import Answering
from streamwood_worker.roles.intake import Received
from streamwood_worker.roles.joiner.given import Given
from streamwood_worker.roles.joiner.receipts import Receipt, Seal, features_with, predictions_with
from streamwood_worker.roles.joiner.served import predictions_in
from streamwood_worker.roles.joiner.times import stamps_of


class AsServed(NamedTuple):
    added: dict[str, Values]
    predictions: Predictions


class Predicting:
    """`rows` are the requests that are to be answered, and `since` is a `perf_counter`."""

    def __init__(self, answering: Answering, seal: Seal, given: Given) -> None:
        self._answering, self._seal, self._given = answering, seal, given

    def events(
        self, join: Join, taken: Taken, received: Received, rows: Sequence[int], live: bool, since: float
    ) -> AsServed:
        """In a replay, a standby's copy may be weeks behind within seconds. What it served is then predicted again."""
        settings, size = join.settings, len(received.messages)
        kept, stood_in = self._receipts(received)
        if live:
            kept |= stood_in
        asked = [row for row in rows if row not in kept]
        answers = self._answering.answer_rows(received, taken.columns, asked, since, _answers_in(kept))
        predictions = predictions_with(predictions_in(answers, asked, size, settings.task), kept, settings.task)
        caller_blocks = settings.let_through not in (None, 1)  # and has done so by the prediction that came first
        join.note_predictions(taken, predictions_with(predictions, stood_in if caller_blocks else {}, settings.task))
        return AsServed(features_with(taken.added, kept, size), predictions)

    def questions(self, join: Join, columns: Columns, received: Received, rows: Sequence[int], since: float) -> None:
        """Dry runs, and updates of rows. Nothing is learned from them, so no prediction is given twice."""
        over_http, stood_in = self._receipts(received)
        asked = [row for row in rows if row not in over_http and row not in stood_in]
        records = join.peek(columns, stamps_of(received.messages)) if asked else columns
        self._answering.answer_rows(received, records, asked, since, _answers_in(over_http))

    def _receipts(self, received: Received) -> tuple[dict[int, Receipt], dict[int, Receipt]]:
        """By row: of those that were asked over HTTP, and of those that this worker has stood in for."""
        messages = received.messages
        over_http = {row: own for row, own in enumerate(map(self._seal.read, messages)) if own}
        stood_in = {row: own for row, own in enumerate(map(self._given.pop, messages)) if own} if self._given else {}
        return over_http, stood_in


def _answers_in(receipts: dict[int, Receipt]) -> dict[int, bytes]:
    return {row: receipt.answer for row, receipt in receipts.items() if receipt.answer is not None}
