"""One pass over a stream in which each record is predicted before its label is learned."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from streamwood.ensemble import Ensemble
from streamwood.errors import RecordError
from streamwood.records.batch import Batch
from streamwood.records.columns import Values
from streamwood.results import Lesson, Outcomes, joined_outcomes
from streamwood.scoring.baselines import Guesses
from streamwood.scoring.scorer import Scorer
from streamwood.settings import ModelSettings
from streamwood_worker.evaluation.history import History
from streamwood_worker.files.dialect import Record


@dataclass(frozen=True)
class Predicted:
    """Consecutive rows of the file, and what was predicted for them."""

    first_row: int  # counted from 0
    ids: Values | None
    outcomes: Outcomes
    rejected: dict[int, RecordError]


@dataclass
class Rejections:
    """The rows that were set aside for one reason."""

    first_row: int  # counted from 1, as users do
    message: str  # of the first
    count: int = 0


class Evaluation:
    """Drives a forest through a stream, and keeps the counts and scores."""

    def __init__(
        self, forest: Ensemble, settings: ModelSettings, delay: int = 0, history: History | None = None
    ) -> None:
        self.forest, self.delay, self.history = forest, delay, history
        self.settings = settings  # the forest's, but for what only scores depend on
        self.scorer = Scorer(settings)
        self.rows_read = self.learned = self.unlabelled = 0
        self._drifts_before, self._replacements_before = forest.drifts, forest.replacements  # of a saved model
        self.rejections: dict[str, Rejections] = {}  # by code
        self.restarts: list[int] = []  # rows, counted from 1
        self.model_seconds = 0.0
        self._held: deque[Batch] = deque()  # read but not yet learned
        self._rows_taught = 0

    @property
    def drifts(self) -> int:
        return self.forest.drifts - self._drifts_before

    @property
    def replacements(self) -> int:
        return self.forest.replacements - self._replacements_before

    def run(self, batches: Iterable[Sequence[Record]]) -> Iterator[Predicted]:
        for records in batches:
            with self._timed():
                parts = list(self.forest.decoder.batches(records))
            for batch in parts:
                yield from self._late(batch) if self.delay else [self._at_once(batch)]
        while self._held:
            self._learn(self._held.popleft())

    def _at_once(self, batch: Batch) -> Predicted:
        lesson = self._learn(batch)
        return self._scored(batch, lesson.outcomes, lesson.rejected, None)

    def _late(self, batch: Batch) -> Iterator[Predicted]:
        """Each row is predicted just before the one `delay` rows ahead of it in the file is learned."""
        self._held.append(batch)
        start = min(max(self.delay - self.rows_read, 0), batch.size)
        if start:
            early = batch.between(0, start)
            with self._timed():
                outcomes = self.forest.score(early)
            guesses = self.scorer.reveal(joined_outcomes([], (), self.settings.task)).repeat(len(outcomes.rows), axis=0)
            yield self._scored(early, outcomes, early.rejected, guesses)
        while start < batch.size:
            due = self._take_held(batch.size - start)
            asked = batch.between(start, start := start + due.size)
            with self._timed():
                lesson, outcomes = self.forest.learn_while_asked(due, asked)
            self._count(lesson, due.size)
            guesses = self.scorer.reveal(lesson.outcomes)[lesson.outcomes.rows.searchsorted(outcomes.rows)]
            yield self._scored(asked, outcomes, asked.rejected, guesses)

    def _take_held(self, most: int) -> Batch:
        oldest = self._held.popleft()
        if oldest.size <= most:
            return oldest
        self._held.appendleft(oldest.between(most, oldest.size))
        return oldest.between(0, most)

    def _scored(
        self, batch: Batch, outcomes: Outcomes, rejected: dict[int, RecordError], guesses: Guesses | None
    ) -> Predicted:
        first_row, start = self.rows_read, 0
        self.rows_read += batch.size
        for part in self.history.cut(outcomes) if self.history else [outcomes]:
            rows = slice(start, start := start + len(part.rows))
            self.scorer.add(part, None if guesses is None else guesses[rows])
            if self.history:
                self.history.note_scores(first_row + int(part.rows[-1]) + 1, self.scorer)
        return Predicted(first_row, batch.ids, outcomes, rejected)

    def _learn(self, batch: Batch) -> Lesson:
        with self._timed():
            lesson = self.forest.learn(batch)
        self._count(lesson, batch.size)
        return lesson

    def _count(self, lesson: Lesson, rows: int) -> None:
        first_row = self._rows_taught
        self._rows_taught += rows
        self.learned += len(lesson.outcomes.rows)
        self.unlabelled += lesson.unlabelled
        self.restarts += [first_row + index + 1 for index in lesson.restarts]
        for index, error in sorted(lesson.rejected.items()):
            self.rejections.setdefault(error.code, Rejections(first_row + index + 1, error.message)).count += 1
        if self.history:
            self.history.note_drifts(first_row + index for index in lesson.drift_rows)

    @contextmanager
    def _timed(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.model_seconds += time.perf_counter() - started
