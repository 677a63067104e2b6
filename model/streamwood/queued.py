"""The records that `learn_one` has been given, until the forest is next looked at.

A model depends on the order of its records and not on their batches. So those that are sure to be taken can wait, and
be learned together at a small part of the cost.
"""

import threading
from collections.abc import Callable, Mapping
from typing import Any

from streamwood.ensemble import Ensemble
from streamwood.errors import RecordError
from streamwood.records.flatten import flatten
from streamwood.results import LearnResult

_LONGEST = 1_024  # records
_FROZEN = frozenset({float, int, str, bool, type(None)})  # the caller cannot change these meanwhile


class LearnQueue:
    def __init__(self, ensemble: Ensemble, on_learned: Callable[[LearnResult], None]) -> None:
        self._ensemble, self._on_learned = ensemble, on_learned
        self._records: list[dict[str, Any]] = []
        self._lock = threading.Lock()  # several threads may ask the forest at once

    def offer(self, record: object) -> bool:
        """False if it might be refused. The caller must then learn it at once, to say so."""
        try:
            flat = flatten(record)
        except RecordError:
            return False
        if not _FROZEN.issuperset(map(type, flat.values())) or not self._has_usual_label(flat):
            return False
        self._records.append(flat)
        if len(self._records) >= _LONGEST:
            self.learned()
        return True

    def learned(self) -> Ensemble:
        """The forest, once it has learned them."""
        if self._records:
            with self._lock:
                try:
                    result = self._ensemble.learn(self._records) if self._records else None
                finally:
                    self._records = []
            if result:
                self._on_learned(result)
        return self._ensemble

    def _has_usual_label(self, flat: Mapping[str, Any]) -> bool:
        state = self._ensemble.state
        settings, label = state.settings, flat.get(state.settings.target)
        if settings.weight_field is not None or settings.label_wait is not None:
            return False
        if settings.task == "regression":
            return type(label) in (float, int) and bool(
                state.outlier_filter[0]["low"] <= label <= state.outlier_filter[0]["high"]
            )
        usage = state.classes.usage.get(str(label).lower() if isinstance(label, bool) else str(label))
        return usage is not None and usage.spelling == label and not settings.classes
