"""Which classes and features of a whole data set are worth a place.

A stream must judge a name by its first few records. Here all are counted first, so junk gains nothing by coming early.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import compress
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from streamwood.ensemble.teaching import no_room_for_class, scarce_class
from streamwood.errors import RecordError
from streamwood.online.model_state import ModelState
from streamwood.records.batch import Batch
from streamwood.records.classes import ClassUsage, class_cost
from streamwood.records.decoder import Decoder
from streamwood.records.features import Feature
from streamwood.records.limits import MAX_FIELDS
from streamwood.records.placeholders import holding_placeholders, labels_in_doubt
from streamwood.records.rules import VERSIONS
from streamwood.records.selection import Selection, treatment
from streamwood.records.turnover import SCARCE, crowd
from streamwood.records.vocabulary import MAX_NAMES_PER_FEATURE, Sighting, Vocabulary, feature_cost
from streamwood.results import Label

_CROWD = 32  # names; fewer cost too little to be worth leaving out
_FAR_RARER = 100  # times, than the commonest name

Name = TypeVar("Name")


def whole_decoder(state: ModelState) -> Decoder:
    """For a data set that may be sorted. It leaves every `NA` in place, for `settle_placeholders`."""
    return Decoder(state.settings, state.record_rules, state.notations._replace(whole=True))


def settle_placeholders(state: ModelState, batches: list[Batch]) -> None:
    """In place: `NA` is missing in each field in which no row holds another category."""
    if not VERSIONS[state.record_rules].has_placeholders:
        return
    settings, notations, selection = state.settings, state.notations, Selection.of(state.settings)
    for batch in batches:
        for feature, names in batch.category_names.items():
            if treatment(feature.field, selection) == "any" and not notations.holds_names(feature.field):
                codes = batch.matrix[:, batch.features.index(feature)]
                codes[holding_placeholders(codes, names)] = np.nan
        if batch.labels is not None and not notations.holds_names(settings.target):
            batch.labels.targets[labels_in_doubt(batch.labels, settings)] = np.nan


def kept_for_later(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Without the text that no model would keep, since that of ids can outweigh all the numbers."""
    named: dict[Feature, set[float]] = {}
    for batch in batches:
        names = dict(batch.category_names)
        for feature, own in batch.category_names.items():
            if len(codes := named.setdefault(feature, set())) > 4 * MAX_NAMES_PER_FEATURE:
                names[feature] = {}
            else:
                codes.update(own)
        yield replace(batch, category_names=names, ids=None)


def choose_classes(state: ModelState, batches: list[Batch]) -> tuple[list[NDArray[np.intp]], dict[int, RecordError]]:
    """Admit the classes. Returns each batch's rows to learn from, and the refused ones by index among all records."""
    classes, labelled = state.classes, [batch.labelled_rows() for batch in batches]
    counts: Counter[str] = Counter()  # in the order of their first records
    spellings: dict[str, Label] = {}
    for batch, rows in zip(batches, labelled, strict=True):
        assert batch.labels is not None
        if batch.labels.spellings:
            for position, count in Counter(batch.labels.targets[rows].astype(np.intp).tolist()).items():
                name, spelling = batch.labels.spellings[position]
                counts[name] += count
                spellings.setdefault(name, spelling)
    junk = _junk(counts)
    chosen = _commonest(counts, junk, classes.limit, classes.name_room, class_cost)
    classes.usage = {name: ClassUsage(spellings[name]) for name in counts if name in chosen}

    error = scarce_class(state) if len(chosen) + len(junk) == len(counts) else no_room_for_class(state)
    chosen_rows, rejected, offset = [], {}, 0
    for batch, rows in zip(batches, labelled, strict=True):
        assert batch.labels is not None
        known = classes.indices(batch.labels, rows) >= 0 if counts else np.ones(len(rows), np.bool_)
        refused = batch.rejected | dict.fromkeys(rows[~known].tolist(), error)
        rejected.update({offset + row: refused[row] for row in sorted(refused)})
        chosen_rows.append(rows[known])
        offset += batch.size
    return chosen_rows, rejected


def choose_features(vocabulary: Vocabulary, batches: list[Batch], chosen_rows: list[NDArray[np.intp]]) -> set[Feature]:
    """Those that the vocabulary is to be shown. The others are noted as unused."""
    counts: Counter[Feature] = Counter()
    first_rows: dict[Feature, int] = {}
    offset = 0
    for batch, rows in zip(batches, chosen_rows, strict=True):
        present = ~np.isnan(batch.take(rows))
        for position in np.flatnonzero(present.any(axis=0)).tolist():
            counts[batch.features[position]] += int(np.count_nonzero(present[:, position]))
            first_rows.setdefault(batch.features[position], offset + int(present[:, position].argmax()))
        offset += len(rows)
    counts = Counter({feature: counts[feature] for feature in sorted(counts, key=lambda f: (first_rows[f], f))})
    junk = _junk(counts)
    chosen = _commonest(counts, junk, MAX_FIELDS, vocabulary.feature_room, feature_cost)
    unused: list[Sighting] = [
        (first_rows[feature], feature.field, "scarce" if feature in junk else "no_room")
        for feature in counts.keys() - chosen
    ]
    vocabulary.note_unused(unused)
    return chosen


def with_features(batch: Batch, chosen: set[Feature]) -> Batch:
    kept = [feature in chosen for feature in batch.features]
    if all(kept):
        return batch
    return replace(batch, features=list(compress(batch.features, kept)), matrix=batch.matrix[:, kept])


def _junk(counts: Counter[Name]) -> set[Name]:
    """The scarce names, if they far outnumber the others, and are far rarer. The thin end of a long tail is neither."""
    most = min(SCARCE, max(counts.values(), default=0) // _FAR_RARER)
    scarce = {name: count for name, count in counts.items() if count <= most}
    return set(crowd(scarce, max(_CROWD, 4 * (len(counts) - len(scarce)))))


def _commonest(
    counts: Counter[Name], junk: set[Name], limit: int, room_bytes: int, cost: Callable[[Name], int]
) -> set[Name]:
    """As many as there is room for. Among equals, the earliest."""
    chosen: set[Name] = set()
    for name, _ in counts.most_common():
        if name not in junk and len(chosen) < limit and cost(name) <= room_bytes:
            chosen.add(name)
            room_bytes -= cost(name)
    return chosen
