"""One pass over a file of events and a file of labels, in which the predictions that were really given are scored."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile

import numpy as np

from streamwood.ensemble import Ensemble
from streamwood.events.contributions import Contribution, contributions
from streamwood.events.counts import Counts
from streamwood.events.replay import Replay, Replayed, Taught
from streamwood.results import joined_outcomes
from streamwood.settings import ModelSettings
from streamwood_worker.evaluation.history import ScoreHistory
from streamwood_worker.evaluation.leaks import LeakWatch
from streamwood_worker.evaluation.ledger import Ledger, Predicted
from streamwood_worker.files.dialect import Record
from streamwood_worker.files.progress import progress_bar
from streamwood_worker.observability.join import WINDOW_POSITIVES

Batches = Iterable[Sequence[Record]]


class JoinedEvaluation(Ledger):
    """Like the forest, the baselines know only the labels that had been learned when an event was predicted."""

    def __init__(
        self,
        forest: Ensemble,
        settings: ModelSettings,
        history: ScoreHistory | None = None,
        keep_features: bool = False,
    ) -> None:
        super().__init__(forest, settings, history, WINDOW_POSITIVES)
        self.replay = Replay(forest, None, keep_features)
        self.leaks = LeakWatch(self.replay.join)
        self._counts_before = self.replay.join.counts(ended=True)  # of a saved model
        # The baselines' guesses, each beside the number of events that came before it was in force.
        self._guesses = deque([(np.zeros(1, np.int64), self.scorer.reveal(joined_outcomes([], (), settings.task)))])

    @property
    def counts(self) -> Counts:
        """What became of these two files' rows."""
        return self.replay.join.counts(ended=True).since(self._counts_before)

    @property
    def contributions(self) -> dict[str, Contribution]:
        return contributions(self.replay.join, self.forest.importances(), self.counts, self.replay.sources.unread)

    def run(self, events: Batches, labels: Batches | None, sources: Mapping[str, Batches]) -> Iterator[Predicted]:
        """In the order of the events' times. Without `labels`, the events are a table's changes."""
        replay, rows = self.replay, {name: self._untimed(batches) for name, batches in sources.items()}
        with self._timed():
            steps = replay.run(self._untimed(events), None if labels is None else self._untimed(labels), rows)
        with progress_bar(known=True) as show:
            while True:
                with self._timed():
                    step = next(steps, None)
                if step is None:
                    return
                show(replay.predicted, replay.predicted / max(len(replay.source_rows), 1))
                if isinstance(step, Taught):
                    self._note_taught(step)
                else:
                    yield self._scored(step)

    def _note_taught(self, step: Taught) -> None:
        self._note_result(step.result, np.maximum(step.source_rows, 0))
        self.leaks.add(step.batch)
        if len((learned := step.result.outcomes).rows):
            self._guesses.append((step.known_from[learned.rows], self.scorer.reveal(learned)[1:]))

    def _scored(self, step: Replayed) -> Predicted:
        size = len(step.source_rows)
        while len(self._guesses) > 1 and self._guesses[1][0][0] <= step.first:
            self._guesses.popleft()
        starts, guesses = zip(*takewhile(lambda each: each[0][0] <= step.first + size, self._guesses), strict=True)
        in_force = np.concatenate(starts).searchsorted(step.first + step.outcomes.rows, side="right") - 1
        self._score(size, step.outcomes, np.concatenate(guesses)[in_force])
        self.flags.add(step.predictions, step.times[step.rows])
        for index, error in sorted(step.rejected.items()):
            self._set_aside(int(step.source_rows[index]), error)
        results = step.predictions, step.outcomes, step.rejected
        return Predicted(step.source_rows, step.ids, step.rows, *results, step.times, step.features)

    def _untimed(self, batches: Batches) -> Iterator[Sequence[Record]]:
        """The replay reads the files, and that is no part of the model's time."""
        started = time.perf_counter()
        for records in batches:
            self.model_seconds -= time.perf_counter() - started
            yield records
            started = time.perf_counter()
