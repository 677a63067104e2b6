"""The target and weight of each record in a batch."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamwood.errors import RecordError
from streamwood.records.columns import Values
from streamwood.records.features import Reading, as_numbers, distinct, read_scalar
from streamwood.records.limits import MAX_NAME_LENGTH, MAX_TARGET, MAX_WEIGHT
from streamwood.records.values import Unusable
from streamwood.results import Label
from streamwood.settings import ModelSettings


@dataclass(frozen=True)
class Labels:
    targets: NDArray[np.float64]  # [rows]; the number, or an index into `spellings`; NaN where there is no label
    weights: NDArray[np.float64]  # [rows]; the record's weight times its class's
    spellings: list[tuple[str, Label]]  # (class name, spelling); one class may come under several


def read_labels(
    targets: Values, weights: Values | None, settings: ModelSettings, reading: Reading, rejected: dict[int, RecordError]
) -> Labels:
    """Records whose target or weight cannot be used are added to `rejected`."""
    if settings.task == "classification":
        labels = _read_classes(targets, settings, reading, rejected)
    else:
        numbers, bad = _read_numbers(targets, reading)
        message = f"The target {settings.target!r} must be a number within ±{MAX_TARGET:g}. Correct or rescale it."
        _reject(bad | (np.abs(numbers) > MAX_TARGET), RecordError("bad_target", message), rejected)
        labels = Labels(numbers, np.ones(len(numbers)), [])
    if weights is not None:
        labels.weights[:] *= read_weights(weights, settings.weight_field, reading, rejected)
    return labels


def read_weights(
    values: Values, name: str | None, reading: Reading, rejected: dict[int, RecordError]
) -> NDArray[np.float64]:
    numbers, bad = _read_numbers(values, reading)
    message = f"The weight {name!r} must be a number from 0 to {MAX_WEIGHT:g}. Correct it."
    _reject(bad | (numbers < 0) | (numbers > MAX_WEIGHT), RecordError("bad_weight", message), rejected)
    return np.clip(np.nan_to_num(numbers, nan=1.0), 0, MAX_WEIGHT)


def _read_classes(
    values: Values, settings: ModelSettings, reading: Reading, rejected: dict[int, RecordError]
) -> Labels:
    uniques, index = distinct(values)
    canonical = reading.rules.canonical
    class_weight = {canonical(name.strip())[0]: weight for name, weight in settings.class_weight.items()}
    targets, weights, bad = np.full(len(uniques), np.nan), np.ones(len(uniques)), np.zeros(len(uniques), np.bool_)
    positions: dict[tuple[str, Label], int] = {}
    for position, value in enumerate(uniques):
        scalar = read_scalar(value, reading)
        if isinstance(scalar, Unusable):
            bad[position] = scalar is Unusable.ARRAY
            continue
        name, spelling = canonical(scalar)
        if isinstance(spelling, int) and spelling.bit_length() > 63:  # MessagePack has no such integer
            spelling = name
        bad[position] = len(name) > MAX_NAME_LENGTH
        targets[position] = positions.setdefault((name, spelling), len(positions))
        weights[position] = class_weight.get(name, 1.0)
    message = (
        f"The target {settings.target!r} must be a boolean, a number or text of up to {MAX_NAME_LENGTH} characters. "
        "Send one class per record."
    )
    _reject(bad[index], RecordError("bad_target", message), rejected)
    if allowed := {canonical(name.strip())[0] for name in settings.classes}:
        _reject_other_classes(targets[index], [name for name, _ in positions], allowed, settings, rejected)
    return Labels(targets[index], weights[index], list(positions))


def _reject_other_classes(
    targets: NDArray[np.float64],
    names: list[str],
    allowed: set[str],
    settings: ModelSettings,
    rejected: dict[int, RecordError],
) -> None:
    errors = {
        position: RecordError(
            "unknown_class",
            f"The target {settings.target!r} is {name[:40]!r}, which the setting classes does not list. "
            "Correct the label, or list it.",
        )
        for position, name in enumerate(names)
        if name not in allowed
    }
    for row in np.isin(targets, list(errors)).nonzero()[0].tolist():
        rejected.setdefault(row, errors[int(targets[row])])


def _read_numbers(values: Values, reading: Reading) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Each value as a number, NaN where missing; and which are there, but are no numbers."""
    if (numbers := as_numbers(values, reading)) is not None:
        return numbers, np.zeros(len(numbers), np.bool_)
    uniques, index = distinct(values)
    scalars, forced_number = [read_scalar(value, reading) for value in uniques], reading.rules.forced_number
    numbers = np.array([None if isinstance(s, Unusable) else forced_number(s) for s in scalars], np.float64) + 0.0
    bad = np.isnan(numbers) & np.array([scalar is not Unusable.MISSING for scalar in scalars])
    numbers[np.isinf(numbers)] = np.nan
    return numbers[index], bad[index]


def _reject(rows: NDArray[np.bool_], error: RecordError, rejected: dict[int, RecordError]) -> None:
    for row in rows.nonzero()[0].tolist():
        rejected.setdefault(row, error)
