"""What a scorer reports."""

from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class ClassScores:
    records: int  # that truly were of this class
    precision: float | None  # None if it was never predicted
    recall: float | None  # None if it never occurred


@dataclass(frozen=True)
class ThresholdScores:
    """What answering the positive class from this probability up would have done."""

    threshold: float
    caught: int
    missed: int
    false_alarms: int
    precision: float | None  # None if no record reached it
    recall: float | None  # None if no record was positive


@dataclass(frozen=True)
class Scores:
    """Scores over some records. One that these records leave undefined is absent, never NaN."""

    records: int
    # accuracy, balanced_accuracy, kappa, log_loss, roc_auc, pr_auc, the two costs; or mae, rmse, r2, interval_coverage
    values: dict[str, float] = field(default_factory=dict)
    # The accuracy of "majority" and "last_label", or the RMSE of "mean" and "last_label".
    baselines: dict[str, float] = field(default_factory=dict)
    classes: dict[str, ClassScores] = field(default_factory=dict)
    confusion: dict[str, dict[str, int]] = field(default_factory=dict)  # [true][predicted]; zeros are left out
    positive_class: str | None = None  # what the two AUCs are about
    mean_threshold: float | None = None  # under a budget or costs: of the records that were flagged

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON, with the scores at the top level."""
        parts = {name: part for name, part in asdict(self).items() if part not in (None, {})}
        return {"scored": parts.pop("records"), **parts.pop("values", {}), **parts}


def share(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None
