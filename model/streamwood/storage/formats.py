"""Every format that has been stored, frozen. Nothing here follows today's code: a test holds the last one to it.

A released format never changes. docs/model-format.md says how to add one.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

Body = dict[str, Any]


@dataclass(frozen=True)
class Format:
    dtypes: Mapping[str, np.dtype[np.void]]  # of the arrays that have named fields
    # What a model that was stored without one of these gets: the value that keeps it as it was, not today's default.
    settings: Mapping[str, Any]
    timeline: Mapping[str, int]
    new_fields: Mapping[tuple[str, str], float] = field(default_factory=dict)  # by dtype and field
    convert: Callable[[Body], None] = lambda body: None  # whatever else a model of the format before needs


_FORMAT_1 = Format(
    dtypes={
        "node": np.dtype(
            [
                ("threshold", "<f8"),
                ("feature", "<i4"),
                ("left", "<i4"),
                ("weight", "<f8"),
                ("impurity", "<f8"),
                ("slot", "<i4"),
                ("categorical", "u1"),
                ("missing", "u1"),
                ("depth", "<u2"),
            ]
        ),
        "calibration": np.dtype([("sharpness", "<f8"), ("low", "<f8"), ("high", "<f8")]),
        "slot": np.dtype(
            [
                ("owner", "<i4"),
                ("records", "<i4"),
                ("next_attempt", "<i4"),
                ("patience", "<i4"),
                ("squared_weights", "<f8"),
                ("squares", "<f8", (7,)),
                ("outputs", "<i2", (7,)),
                ("tracked", "<i2"),
                ("kept", "<i4"),
            ]
        ),
        "candidate": np.dtype(
            [("cuts", "<f8", (8,)), ("feature", "<i4"), ("count", "u1"), ("categorical", "u1"), ("repeated", "<u2")]
        ),
        "pace": np.dtype(
            [
                ("records", "<i8"),
                ("forgetting", "<f8"),
                ("mean_weight", "<f8"),
                ("usual_loss", "<f8"),
                ("recent_loss", "<f8"),
                ("sharpness_curvature", "<f8"),
            ]
        ),
        "window": np.dtype([("sizes", "<i4", (48,)), ("errors", "<i4", (48,)), ("buckets", "<i4")]),
        "tolerance": np.dtype([("error", "<f8"), ("records", "<i8")]),
    },
    settings={
        "features": (),
        "ignore": (),
        "numeric": (),
        "categorical": (),
        "missing": ("NA", "N/A", "?"),
        "id_field": "id",
        "weight_field": None,
        "class_weight": {},
        "positive_class": None,
        "interval_level": 0.9,
        "trees": 30,
        "seed": 1,
        "model_memory_mb": 64.0,
        "ensemble": "boosting",
        "max_features": None,
        "max_depth": None,
        "split_rule": "no_split",
        "grace_period": 8,
        "split_confidence": None,
        "tie_threshold": 0.05,
        "drift_signal": "prequential",
    },
    timeline={
        "warnings": 0,
        "drifts": 0,
        "replacements": 0,
        "trial_start": 0,
        "last_swap": 0,
        "next_trial": 0,
        "last_drift": -1000,
    },
)


def _to_format_2(body: Body) -> None:
    """`extra` now stays with the model, so an export's training position, which must not, has a key of its own."""
    body["origin"] = body["extra"].pop("kafka", None)
    body["shard_extras"], body["fence"] = [], {}
    for member in body["members"]:
        member.update(track=(0, b""), earlier=None, refit=None)


_FORMAT_2 = replace(
    _FORMAT_1,
    settings={
        **_FORMAT_1.settings,
        "envelope": None,
        "label_delay": 0,
        "target_reach": 0.0,
        "refit": False,
        "threshold": None,
        "classes": (),
        "label_wait": None,
        "default_label": None,
        "time_field": None,
        "entities": (),
        "entity_memory_mb": 256.0,
        "max_waiting_events": 12_000_000,
    },
    convert=_to_format_2,
)


def _to_format_3(body: Body) -> None:
    """The join is stored anew too: `events/format_2.py` reads the one of format 2."""
    delay = body["settings"].get("label_delay") or (4_000 if body["settings"].get("label_wait") else 0)
    body["delay"] = 2 * delay if delay >= 16 else 0  # voters are now judged at half of it
    for member in body["members"]:
        if member["refit"] is not None:  # for the length of one track, it goes on exactly as its release would have
            member["refit"]["rounded_from"] = member["track"][0] + 2_304
            member["refit"]["schedule"].pop("replaced", None)


_FORMAT_3 = replace(
    _FORMAT_2,
    settings={
        **_FORMAT_2.settings,
        "unknown_label": None,
        "let_through": None,
        "labels": {},
        "tables": {},
        "streams": {},
        "budget": None,
        "miss_cost": None,
        "false_alarm_cost": None,
    },
    convert=_to_format_3,
)

FORMATS = {1: _FORMAT_1, 2: _FORMAT_2, 3: _FORMAT_3}
