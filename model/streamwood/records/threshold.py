"""Which class is answered: the positive one from `threshold` up, and otherwise the likeliest.

Only names and settings decide which class is positive, never counts, so that predictors and scorers always agree.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamwood.errors import SettingsError
from streamwood.records import values, values_2
from streamwood.records.columns import Values
from streamwood.records.keys import NO_KEY, read_keys
from streamwood.results import THRESHOLD, Predictions
from streamwood.settings import ModelSettings

POSITIVE_NAMES = ("true", "1", "yes")
_MOST_NAMES_SHOWN = 5


def answered_classes(predictions: Predictions, settings: ModelSettings) -> NDArray[np.intp]:
    """Each row's answer, as a column of `predictions.values`. It means nothing where the row is not ready."""
    shares, classes = predictions.values, predictions.classes
    if len(classes) < 2:
        return np.zeros(len(shares), np.intp)
    thresholds = thresholds_of(predictions, settings)
    if thresholds is not None and (positive := evident_positive(settings, classes)) in classes:
        shares = shares.copy()
        own = shares[:, classes.index(positive)]
        own[:] = np.where(own >= thresholds, np.inf, np.where(own < thresholds, -np.inf, own))
    answered: NDArray[np.intp] = shares.argmax(axis=1)
    return answered


def thresholds_of(predictions: Predictions, settings: ModelSettings) -> NDArray[np.float64] | float | None:
    """NaN for a row that has none."""
    return settings.threshold if predictions.stakes is None else predictions.stakes[:, THRESHOLD]


def predicted_positive(predictions: Predictions, settings: ModelSettings) -> NDArray[np.bool_]:
    classes = predictions.classes
    if (positive := evident_positive(settings, classes)) not in classes:
        return np.zeros(len(predictions.ready), np.bool_)
    flagged: NDArray[np.bool_] = answered_classes(predictions, settings) == classes.index(positive)
    return flagged & predictions.ready


def let_through(predictions: Predictions, ids: Values | None, settings: ModelSettings) -> NDArray[np.bool_]:
    """The predicted positives that the caller is not to block. An id decides, so asking again changes nothing."""
    if not settings.let_through or ids is None:
        return np.zeros(len(predictions.ready), np.bool_)
    keys = read_keys(ids, settings.missing)
    drawn: NDArray[np.bool_] = (keys != NO_KEY) & (keys % 2**32 < settings.let_through * 2**32)
    return drawn & predicted_positive(predictions, settings)


def evident_positive(settings: ModelSettings, classes: Sequence[str] = ()) -> str | None:
    """The class that `threshold` is about. `classes` are those of the model, in the order in which it met them.

    A third class, once met, does not undo the choice: it may be one mistyped label. `threshold_warning` tells of it.
    """
    if settings.positive_class is not None:
        return class_name(settings.positive_class, classes)
    if len(allowed := allowed_classes(settings, classes)) > 2:
        return None
    default = None if settings.default_label is None else class_name(settings.default_label, classes)
    others = [name for name in allowed or classes if name != default]
    candidates = [name for name in others if name.lower() in POSITIVE_NAMES] or (others if default else [])
    return candidates[0] if candidates else None


def threshold_is_unused(settings: ModelSettings, classes: Sequence[str]) -> bool:
    """Whether it is set, and a model with a choice of these classes cannot apply it."""
    return bool(settings.decided_by) and len(classes) > 1 and evident_positive(settings, classes) not in classes


def threshold_warning(settings: ModelSettings, classes: Sequence[str]) -> str | None:
    """What a user should be told if, with these classes, `threshold` may not do what they meant."""
    positive = evident_positive(settings, classes)
    if threshold_is_unused(settings, classes):
        cause = "it is not evident which class it is about" if positive is None else f"no label has been {positive!r}"
        return (
            f"{settings.decided_by} is not applied, since {cause}. The likeliest class is answered. "
            f"Set positive_class to one of {_listed(classes)}."
        )
    if settings.decided_by and settings.positive_class is None and len(classes) > 2:
        return (
            f"{settings.decided_by} is applied to {positive!r}, but the classes are {_listed(classes)}. "
            "Set positive_class to say which is meant, or set classes to refuse mistyped labels."
        )
    return None


def check_named_classes(settings: ModelSettings) -> None:
    """Refuse settings that contradict the list in `classes`."""
    if not (allowed := allowed_classes(settings)):
        return
    for setting, label in (("positive_class", settings.positive_class), ("default_label", settings.default_label)):
        if label is not None and class_name(label) not in allowed:
            raise SettingsError(f"{setting} is {label!r}, but classes allows only {_listed(allowed)}. Change either.")
    if settings.decided_by and evident_positive(settings) is None:
        raise SettingsError(
            f"{settings.decided_by} needs a class to be about. Set positive_class to one of {_listed(allowed)}."
        )


def allowed_classes(settings: ModelSettings, classes: Sequence[str] = ()) -> list[str]:
    return list(dict.fromkeys(class_name(label, classes) for label in settings.classes))


def class_name(label: str, classes: Sequence[str] = ()) -> str:
    """The name of a class that a setting spells. Version 1 of the record rules keeps `True` apart from `true`."""
    first, _ = values.canonical(label.strip())
    return first if first in classes else values_2.canonical(label.strip())[0]


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:_MOST_NAMES_SHOWN])
    return shown if len(names) <= _MOST_NAMES_SHOWN else f"{shown} and {len(names) - _MOST_NAMES_SHOWN:,} more"
