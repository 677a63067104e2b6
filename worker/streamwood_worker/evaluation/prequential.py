"""One pass over a stream in which each record is predicted before its label is learned."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np

from streamwood.ensemble import Ensemble
from streamwood.ensemble.census import with_features
from streamwood.ensemble.predicting import beside_truth
from streamwood.errors import RecordError
from streamwood.records.batch import Batch
from streamwood.records.decoder import Sent
from streamwood.records.review_budget import ReviewBudget
from streamwood.records.selection import Selection, treatment
from streamwood.results import LearnResult, Outcomes, joined_outcomes
from streamwood.scoring.baselines import Guesses
from streamwood.settings import ModelSettings
from streamwood_worker.evaluation.history import ScoreHistory
from streamwood_worker.evaluation.ledger import Ledger, Predicted


class Evaluation(Ledger):
    """Drives a forest through a stream of records that hold their own labels."""

    def __init__(
        self,
        forest: Ensemble,
        settings: ModelSettings,
        delay: int = 0,
        history: ScoreHistory | None = None,
        hidden: Collection[str] = (),
    ) -> None:
        """With a `delay`, rows are answered without their `hidden` fields."""
        self._hidden = Selection((), (), tuple(hidden), (), ())
        super().__init__(forest, settings, history)
        self.delay = delay
        self._held: deque[Batch] = deque()  # read but not yet learned
        self._rows_taught, self._budget = 0, ReviewBudget()

    def run(self, batches: Iterable[Sent]) -> Iterator[Predicted]:
        for records in batches:
            with self._timed():
                parts = list(self.forest.decoder.batches(records, noting=True))
            for batch in parts:
                yield from self._late(batch) if self.delay else [self._at_once(batch)]
        while self._held:
            self._learn(self._held.popleft())

    def _at_once(self, batch: Batch) -> Predicted:
        result = self._learn(batch)
        return self._scored(batch, result.outcomes, result.rejected, None)

    def _late(self, batch: Batch) -> Iterator[Predicted]:
        """Each row is predicted just before the one `delay` rows ahead of it in the file is learned."""
        self._held.append(batch)
        start = min(max(self.delay - self.rows_read, 0), batch.size)
        if start:
            early = self._as_asked(batch.between(0, start))
            with self._timed():
                outcomes = self.forest.score(early)
            guesses = self.scorer.reveal(joined_outcomes([], (), self.settings.task)).repeat(len(outcomes.rows), axis=0)
            yield self._scored(early, outcomes, early.rejected, guesses)
        while start < batch.size:
            due = self._take_held(batch.size - start)
            asked = self._as_asked(batch.between(start, start := start + due.size))
            with self._timed():
                rows = asked.labelled_rows()
                result, predictions = self.forest.learn_while_asked(due, asked, rows, rows)
                outcomes = beside_truth(predictions, asked, 0, self.settings.task)
            self._count(result, due.size)
            guesses = self.scorer.reveal(result.outcomes)[result.outcomes.rows.searchsorted(outcomes.rows)]
            yield self._scored(asked, outcomes, asked.rejected, guesses)

    def _as_asked(self, batch: Batch) -> Batch:
        shown = {feature for feature in batch.features if treatment(feature.field, self._hidden)}
        return with_features(batch, shown)

    def _take_held(self, most: int) -> Batch:
        oldest = self._held.popleft()
        if oldest.size <= most:
            return oldest
        self._held.appendleft(oldest.between(most, oldest.size))
        return oldest.between(0, most)

    def _scored(
        self, batch: Batch, outcomes: Outcomes, rejected: dict[int, RecordError], guesses: Guesses | None
    ) -> Predicted:
        outcomes = replace(outcomes, predictions=self._budget.decide(outcomes.predictions, self.settings))
        self.flags.add(outcomes.predictions)
        file_rows = self.rows_read + np.arange(batch.size)
        step = Predicted(file_rows, batch.ids, outcomes.rows, outcomes.predictions, outcomes, rejected)
        self._score(batch.size, outcomes, guesses)
        return step

    def _learn(self, batch: Batch) -> LearnResult:
        with self._timed():
            result = self.forest.learn(batch)
        self._count(result, batch.size)
        return result

    def _count(self, result: LearnResult, rows: int) -> None:
        self._note_result(result, self._rows_taught + np.arange(rows))
        self._rows_taught += rows
