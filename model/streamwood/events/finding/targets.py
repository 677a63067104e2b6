"""Labels as numbers that can be averaged: the target itself, or ones and zeros for each of the first classes."""

from typing import NamedTuple

import numpy as np

from streamwood.events.arrays import Flags, Keys, Numbers, Reals, Updates
from streamwood.events.decoder import Known

MOST_CLASSES = 32


class Heard(NamedTuple):
    """Labels that have come, changed or gone."""

    before: Numbers  # the event that each comes just before
    numbers: Numbers  # of their own events
    times: Numbers
    entity_keys: Keys
    old: Reals  # [labels, targets]; NaN for none
    new: Reals

    def changes(self, target: int) -> tuple[Reals, Reals]:
        """Of a sum, and of a count."""
        old, new = self.old[:, target], self.new[:, target]
        return np.nan_to_num(new) - np.nan_to_num(old), np.isnan(old).astype(np.float64) - np.isnan(new)

    def tells_of(self, target: int) -> Flags:
        return ~np.isnan(self.old[:, target]) | ~np.isnan(self.new[:, target])


def heard_of(updates: Updates, classes: list[float] | None) -> Heard:
    """The first target is what the entities average. Once a third has come, each of the `classes` has its own."""
    changes = updates.changes
    if not len(changes):  # as before most events that come alone
        nothing, no_labels = np.zeros(0, np.int64), np.zeros((0, 1 + len(_each_apart(classes or []))))
        return Heard(nothing, nothing, nothing, updates.entity_keys, no_labels, no_labels)
    old, new = ([np.where(np.isnan(changes[name]), np.nan, changes[f"{name}_value"])] for name in ("old", "new"))
    if classes is not None:
        codes, firsts = np.unique(changes["new"], return_index=True)
        arrivals = sorted((int(at), float(code)) for code, at in zip(codes, firsts, strict=True) if code == code)
        since = {code: first for first, code in arrivals if code not in classes}
        classes += list(since)[: MOST_CLASSES - len(classes)]
        for code in _each_apart(classes):
            for columns, labels in ((old, changes["old"]), (new, changes["new"])):
                columns.append(np.where(np.isnan(labels), np.nan, labels == code))
                columns[-1][: max(since.get(code, 0), since.get(classes[2], 0))] = np.nan
    about = changes["row"].copy(), changes["number"].copy(), changes["told"].copy(), updates.entity_keys
    return Heard(*about, np.column_stack(old), np.column_stack(new))


def target_names(target: str, classes: list[float], known: Known) -> list[str]:
    return [target, *(f"{target}={known.classes[code][0][:40]}" for code in _each_apart(classes))]


def _each_apart(classes: list[float]) -> list[float]:
    return classes if len(classes) > 2 else []
