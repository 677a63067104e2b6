"""The counts and scores that an evaluation keeps, whichever way its labels come."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from streamwood.ensemble import Ensemble
from streamwood.errors import RecordError
from streamwood.events.served import Served
from streamwood.records.columns import Values
from streamwood.results import LearnResult, Outcomes, Predictions
from streamwood.scoring.baselines import Guesses
from streamwood.scoring.scorer import Scorer
from streamwood.settings import ModelSettings
from streamwood_worker.evaluation.flags import FlagCount
from streamwood_worker.evaluation.history import ScoreHistory


@dataclass(frozen=True)
class Predicted:
    """Some rows of the file, and what was predicted for them."""

    file_rows: NDArray[np.int64]  # counted from 0. The other rows are places among these
    ids: Values | None
    rows: NDArray[np.intp]  # those that were answered
    predictions: Predictions
    outcomes: Outcomes  # those of them that have a label
    rejected: dict[int, RecordError]
    times: NDArray[np.int64] | None = None  # of events
    features: Served = field(default_factory=dict)  # of events, if they are kept


@dataclass
class Rejections:
    """The rows that were set aside for one reason."""

    first_row: int  # counted from 1, as users do
    message: str  # of the first
    count: int = 0


class Ledger:
    def __init__(
        self, forest: Ensemble, settings: ModelSettings, history: ScoreHistory | None, positives: int = 0
    ) -> None:
        """`positives` lengthens the window of the recent scores, as it does for a `Scorer`."""
        self.forest, self.history = forest, history
        self.settings = settings  # the forest's, but for what only scores depend on
        self.scorer, self.flags = Scorer(settings, positives=positives), FlagCount(settings)
        self.delay = 0  # rows that each label is held back for
        self.rows_read = self.learned = self.unlabelled = 0
        self._drifts_before, self._replacements_before = forest.drifts, forest.replacements  # of a saved model
        self.rejections: dict[str, Rejections] = {}  # by code
        self.restarts: list[int] = []  # rows, counted from 1
        self.model_seconds = 0.0

    @property
    def drifts(self) -> int:
        return self.forest.drifts - self._drifts_before

    @property
    def replacements(self) -> int:
        return self.forest.replacements - self._replacements_before

    def _score(self, size: int, outcomes: Outcomes, guesses: Guesses | None) -> None:
        """The next `size` rows of the file have been answered."""
        first_row, start = self.rows_read, 0
        self.rows_read += size
        for part in self.history.cut(outcomes) if self.history else [outcomes]:
            rows = slice(start, start := start + len(part.rows))
            self.scorer.add(part, None if guesses is None else guesses[rows])
            if self.history:
                self.history.note_scores(first_row + int(part.rows[-1]) + 1, self.scorer)

    def _note_result(self, result: LearnResult, rows: NDArray[np.int64]) -> None:
        """`rows` gives each taught record's row in the file, from 0."""
        self.learned += len(result.outcomes.rows)
        self.unlabelled += result.unlabelled
        self.restarts += [int(rows[index]) + 1 for index in result.restarts]
        for index, error in sorted(result.rejected.items()):
            self._set_aside(int(rows[index]), error)
        if self.history:
            self.history.note_drifts(int(rows[index]) for index in result.drift_rows)

    def _set_aside(self, row: int, error: RecordError) -> None:
        self.rejections.setdefault(error.code, Rejections(row + 1, error.message)).count += 1

    @contextmanager
    def _timed(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.model_seconds += time.perf_counter() - started
