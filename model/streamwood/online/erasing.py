"""Take what a forest holds of single entities out of it. What its trees have learned from them stays."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from streamwood.online.model_state import ModelState
from streamwood.online.sample import FEATURES, Sample
from streamwood.records.keys import tags_of
from streamwood.records.pseudonyms import Erasure, Pseudonym
from streamwood.records.values import number_codes

_FIELD = attrgetter("field")


def erase(state: ModelState, erasures: Sequence[Erasure]) -> int:
    """Their rows in the sample, their names as categories, and their targets. Returns how many rows there were."""
    refit, vocabulary, rows = state.members[0].refit, state.vocabulary, 0
    for field, own in groupby(sorted(erasures, key=_FIELD), _FIELD):
        hashes = [erasure.hashes for erasure in own]
        codes = np.array([each.code for each in hashes], np.float64)
        if refit is not None:
            rows += refit.drop_rows(_rows_of(state, refit.sample, field, hashes, codes))
        for usage in (usage for feature, usage in vocabulary.usage.items() if feature.field == field):
            usage.names = {code: name for code, name in usage.names.items() if code not in codes}
            if usage.table is not None:
                usage.table.remove(codes)
        vocabulary.replace_features(vocabulary.usage)
    return rows


def _rows_of(
    state: ModelState, sample: Sample, field: str, hashes: list[Pseudonym], codes: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """By the owner that is noted beside each row, or by its own value if the field is a feature."""
    theirs, entities = np.zeros(sample.size, np.bool_), state.settings.entities[: sample.owners.shape[1]]
    if field in entities:
        tags = tags_of(np.array([each.source_key for each in hashes], np.uint64))
        theirs |= np.isin(sample.owners[: sample.size, entities.index(field)], tags)
    for column, feature in enumerate(state.vocabulary.features[: sample.width]):
        if feature.name == field:
            values = sample.rows[:, FEATURES + column]
            theirs |= np.isin(values if feature.categorical else number_codes(values), codes)
    return theirs
