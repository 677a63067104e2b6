"""A whole data set in memory, as exact trees need it."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from streamwood.ensemble.teaching import stretches
from streamwood.errors import RecordError
from streamwood.online.contents import Contents
from streamwood.records.decoder import Records
from streamwood.records.rules import newest_rules
from streamwood.records.vocabulary import Vocabulary
from streamwood.settings import ModelSettings


@dataclass(frozen=True)
class Table:
    contents: Contents  # the features and classes met, and no members
    matrix: NDArray[np.float64]  # [rows, features]
    targets: NDArray[np.float64]  # [rows]; the number, or the class's index
    weights: NDArray[np.float64]  # [rows]
    rejected: dict[int, RecordError]  # by index among all the records given
    unlabelled: int

    @classmethod
    def read(cls, stream: Iterable[Records], settings: ModelSettings) -> "Table":
        contents = Contents.without_members(settings, newest_rules())
        vocabulary, offset = contents.vocabulary, 0
        parts, targets, weights, rejected = [], [np.empty(0)], [np.empty(0)], {}
        for batch in chain.from_iterable(map(contents.decoder.batches, stream)):
            assert batch.labels is not None
            refused = dict(batch.rejected)
            for rows, stretch_targets in stretches(contents, batch, refused):
                vocabulary.observe(batch, rows, stretch_targets)
                parts.append(vocabulary.encode(batch, rows))
                targets.append(stretch_targets)
                weights.append(batch.labels.weights[rows])
            rejected.update({offset + row: refused[row] for row in sorted(refused)})
            offset += batch.size
        matrix, start = np.full((vocabulary.records, len(vocabulary.features)), np.nan), 0
        for part in parts:  # features that came later are missing from the earlier parts
            matrix[start : (start := start + len(part)), : part.shape[1]] = part
        vocabulary.review_categories()
        matrix[:, [usage.id_like for usage in vocabulary.usage.values()]] = np.nan
        unlabelled = offset - len(matrix) - len(rejected)
        return cls(contents, matrix, np.concatenate(targets), np.concatenate(weights), rejected, unlabelled)

    @property
    def vocabulary(self) -> Vocabulary:
        return self.contents.vocabulary

    @property
    def categorical(self) -> NDArray[np.bool_]:
        return self.vocabulary.categorical

    @property
    def classes(self) -> tuple[str, ...]:
        return self.contents.classes.names
