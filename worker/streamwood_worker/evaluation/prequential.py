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
from streamwood.results import Outcomes
from streamwood.scoring.scorer import Scorer
from streamwood.settings import ModelSettings
from streamwood_worker.evaluation.history import History
from streamwood_worker.files.dialect import Record

# Held-back labels are released in blocks of this share of the delay, so none waits more than 2% too long.
DELAY_BLOCK_SHARE = 0.01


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
        self.model_seconds = 0.0
        self._held: deque[tuple[int, Batch]] = deque()  # predicted but not yet learned, each with its first row

    @property
    def drifts(self) -> int:
        return self.forest.drifts - self._drifts_before

    @property
    def replacements(self) -> int:
        return self.forest.replacements - self._replacements_before

    def run(self, batches: Iterable[Sequence[Record]]) -> Iterator[Predicted]:
        for records in batches:
            size = max(1, int(self.delay * DELAY_BLOCK_SHARE)) if self.delay else len(records)
            for start in range(0, len(records), size):
                with self._timed():
                    parts = list(self.forest.decoder.batches(records[start : start + size]))
                yield from map(self._step, parts)
        self._release(before=self.rows_read)

    def _step(self, batch: Batch) -> Predicted:
        first_row = self.rows_read
        self.rows_read += batch.size
        if self.delay:
            self._release(before=first_row - self.delay)
            with self._timed():
                outcomes, rejected = self.forest.score(batch), batch.rejected
            self._held.append((first_row, batch))
        else:
            outcomes, rejected = self._learn(first_row, batch)
        for part in self.history.cut(outcomes) if self.history else [outcomes]:
            self.scorer.add(part, reveal=not self.delay)
            if self.history:
                self.history.note_scores(first_row + int(part.rows[-1]) + 1, self.scorer)
        return Predicted(first_row, batch.ids, outcomes, rejected)

    def _release(self, before: int) -> None:
        """Learn the held records that lie wholly before this row."""
        while self._held and self._held[0][0] + self._held[0][1].size <= before:
            outcomes, _ = self._learn(*self._held.popleft())
            self.scorer.reveal(outcomes)

    def _learn(self, first_row: int, batch: Batch) -> tuple[Outcomes, dict[int, RecordError]]:
        with self._timed():
            lesson = self.forest.learn(batch)
        self.learned += len(lesson.outcomes.rows)
        self.unlabelled += lesson.unlabelled
        for index, error in sorted(lesson.rejected.items()):
            self.rejections.setdefault(error.code, Rejections(first_row + index + 1, error.message)).count += 1
        if self.history:
            self.history.note_drifts(first_row + index for index in lesson.drift_rows)
        return lesson.outcomes, lesson.rejected

    @contextmanager
    def _timed(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.model_seconds += time.perf_counter() - started
