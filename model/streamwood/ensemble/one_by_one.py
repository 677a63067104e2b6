"""Answers to a few requests, each on a flat path from its fields to the compiled vote.

A batch costs some 200 µs whatever its size, and this takes a tenth of that. Its answers are the batch's to the bit,
and it leaves to the batch whatever is not an ordinary request.
"""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamwood.ensemble.answers import Prediction, class_answer, number_answer
from streamwood.ensemble.stacked_forest import StackedForest
from streamwood.errors import RecordError
from streamwood.members.chain import Chain
from streamwood.members.intervals import half_widths
from streamwood.members.polling import Poll
from streamwood.online.model_state import ModelState
from streamwood.records.batch import Batch
from streamwood.records.columnar import ColumnarRecords
from streamwood.records.columns import Columns
from streamwood.records.decoder import Payloads, Records
from streamwood.records.features import Reading
from streamwood.records.flatten import flatten
from streamwood.records.one_record import RowReader
from streamwood.records.rules import VERSIONS
from streamwood.records.threshold import answered_classes, threshold_is_unused
from streamwood.records.wire import decode
from streamwood.results import Predictions

_A_FEW = 8  # requests; more are quicker as a batch


class OneByOne:
    """It holds for the model as it stands: make another after learning."""

    def __init__(self, state: ModelState, chains: list[Chain]) -> None:
        self.settings, self._classes, stacked = state.settings, state.classes.names, StackedForest(state)
        reading = Reading(VERSIONS[state.record_rules], self.settings.missing)
        self._reader = RowReader(self.settings, reading, state.vocabulary, state.field_notations)
        self.spellings = [usage.spelling for usage in state.classes.usage.values()]
        self.sorted_spellings = state.classes.sorted_spellings()
        self._errors = [member.errors for member in state.members if member.records]
        blend = stacked.present()
        self._poll, self._spread = Poll(chains, stacked.refitted, blend, state.link), blend and blend.spread

    @classmethod
    def of(cls, state: ModelState) -> Self | None:
        """None for a model whose answers all carry a warning or a threshold, or whose trees are sparse."""
        chains, classes = [member.chain for member in state.members if member.records], state.classes.names
        dense = [chain for chain in chains if isinstance(chain, Chain)]
        if not chains or len(dense) < len(chains) or len(classes) == 1 or state.settings.varies_threshold:
            return None
        return None if threshold_is_unused(state.settings, classes) else cls(state, dense)

    def vote(self, record: object) -> NDArray[np.float64] | None:
        """As `Poll.vote`."""
        try:
            row = self._reader.read(flatten(record))
        except RecordError:
            return None
        return None if row is None else self._poll.vote(row)

    def answers(self, records: Records) -> list[Prediction] | None:
        answers = []
        try:
            for flat in _flat_records(records):
                if (row := self._reader.read(flat)) is None:
                    return None
                answers.append(self._answer(flat.get(self.settings.id_field), self._poll.vote(row)))
        except RecordError:
            return None
        return answers

    def answered_class(self, shares: NDArray[np.float64]) -> int:
        if self.settings.threshold is None:
            return int(shares.argmax())
        predictions = Predictions(self._classes, shares[np.newaxis], np.ones(1, np.bool_), None)
        return int(answered_classes(predictions, self.settings)[0])

    def _answer(self, request_id: object, vote: NDArray[np.float64]) -> Prediction:
        if self._classes:
            best = self.spellings[self.answered_class(vote[:-1])]
            return class_answer(request_id, best, self._classes, vote[:-1].tolist())
        level, claimed = self.settings.interval_level, vote[1:]
        widths = self._spread.half_widths(claimed) if self._spread else half_widths(self._errors, claimed, level)
        return number_answer(request_id, float(vote[0]), float(widths[0]), level)


def are_few(records: Records) -> bool:
    if isinstance(records, Batch | ColumnarRecords):
        return False
    if isinstance(records, Columns):
        return records.size <= _A_FEW and not records.rejected
    return len(records.values if isinstance(records, Payloads) else records) <= _A_FEW


def _flat_records(records: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(records, Payloads):
        return (flatten(decode(value)) for value in records.values)
    if isinstance(records, Columns):
        columns = [_listed(values) for values in records.values.values()]
        return (
            {name: own[row] for name, own in zip(records.values, columns, strict=True)} for row in range(records.size)
        )
    return map(flatten, records)


def _listed(values: Any) -> Any:
    """Of numpy's values, only plain numbers are the same in Python."""
    return values.tolist() if isinstance(values, np.ndarray) and values.dtype.kind in "fiub" else values
