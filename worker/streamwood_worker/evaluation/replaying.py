"""One pass over a file of events and a file of labels, in which the answers that were really given are scored."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

import numpy as np

from streamwood.ensemble import Ensemble
from streamwood.events.replay import Replay, Replayed, Taught
from streamwood.replaying import Fates, fates_since
from streamwood.results import joined_outcomes
from streamwood.settings import ModelSettings
from streamwood_worker.evaluation.history import History
from streamwood_worker.evaluation.ledger import Ledger, Predicted
from streamwood_worker.files.dialect import Record
from streamwood_worker.observability.join import WINDOW_POSITIVES

Batches = Iterable[Sequence[Record]]


class JoinedEvaluation(Ledger):
    """Like the forest, the baselines know only the labels that had been learned when an event was answered."""

    def __init__(self, forest: Ensemble, settings: ModelSettings, history: History | None = None) -> None:
        super().__init__(forest, settings, history, WINDOW_POSITIVES)
        self.replay = Replay(forest)
        self._counts_before = self.replay.join.counts()  # of a saved model
        # The baselines' guesses, each beside the row from which it is in force.
        self._guesses = deque([(np.zeros(1, np.int64), self.scorer.reveal(joined_outcomes([], (), settings.task)))])

    @property
    def fates(self) -> Fates:
        """What became of these two files' rows."""
        return fates_since(self._counts_before, self.replay.join.counts())

    def run(self, events: Batches, labels: Batches) -> Iterator[Predicted]:
        steps = self.replay.run(self._untimed(events), self._untimed(labels))
        while True:
            with self._timed():
                step = next(steps, None)
            if step is None:
                return
            if isinstance(step, Taught):
                self._note_lesson(step.lesson, step.rows)
                if len((learned := step.lesson.outcomes).rows):
                    self._guesses.append((step.known_from[learned.rows], self.scorer.reveal(learned)[1:]))
            else:
                yield self._scored(step)

    def _scored(self, step: Replayed) -> Predicted:
        while len(self._guesses) > 1 and self._guesses[1][0][0] <= step.first_row:
            self._guesses.popleft()
        starts, guesses = zip(
            *takewhile(lambda each: each[0][0] <= step.first_row + step.size, self._guesses), strict=True
        )
        in_force = np.concatenate(starts).searchsorted(step.first_row + step.outcomes.rows, side="right") - 1
        self._score(step.size, step.outcomes, np.concatenate(guesses)[in_force])
        for index, error in sorted(step.rejected.items()):
            self._set_aside(step.first_row + index, error)
        return Predicted(step.first_row, step.ids, step.rows, step.predictions, step.outcomes, step.rejected)

    def _untimed(self, batches: Batches) -> Iterator[Sequence[Record]]:
        """The replay reads the files as it goes, and that is no part of the model's time."""
        started = time.perf_counter()
        for records in batches:
            self.model_seconds -= time.perf_counter() - started
            yield records
            started = time.perf_counter()
