"""The settings that shape a model. They are stored with it. Nothing heavy is imported here: `--help` reads this."""

import difflib
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta

from streamwood.durations import milliseconds
from streamwood.errors import SettingsError
from streamwood.source_settings import SOURCE_KINDS, Source, check_sources, parsed_sources

Task = Literal["classification", "regression"]
Envelope = Literal["connect", "debezium"]
Globs = tuple[str, ...]
MAX_COST = 1e18
Cost = Annotated[float, Meta(gt=0, le=MAX_COST)] | Annotated[str, Meta(min_length=1)] | None

MAX_DELAY = 10**12  # records
COST_SETTINGS = ("miss_cost", "false_alarm_cost")
# Three ways to say when the positive class is predicted. Whoever gives one of these gives them all anew.
DECISION_SETTINGS = ("threshold", "budget", *COST_SETTINGS)
_NEED_LABEL_WAIT = ("default_label", "unknown_label", "let_through", "time_field", "labels", "entities", *SOURCE_KINDS)
JOIN_CHANGEABLE = ("entity_memory_mb", "max_waiting_events", "unknown_label", "let_through")  # while a join runs
MOST_ENTITIES = 16


class ModelSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What to predict, from which fields, with what kind of forest."""

    target: Annotated[str, Meta(min_length=1, description="The field to predict. A nested one is dotted.")]
    task: Annotated[Task, Meta(description="Whether the target is a class or a number.")]

    features: Annotated[Globs, Meta(description="Globs of the fields to learn from; all if empty.")] = ()
    ignore: Annotated[Globs, Meta(description="Globs of fields to leave out.")] = ()
    numeric: Annotated[Globs, Meta(description="Globs of fields to read as numbers.")] = ()
    categorical: Annotated[Globs, Meta(description="Globs of fields to read as categories.")] = ()
    missing: Annotated[tuple[str, ...], Meta(description="Spellings that are missing in every field.")] = ()
    envelope: Annotated[
        Envelope | None, Meta(description="Kafka Connect's or Debezium's wrapping, to be taken off each record.")
    ] = None
    id_field: Annotated[str, Meta(description="The field that is copied to predictions, and never learned.")] = "id"
    weight_field: Annotated[str | None, Meta(description="The field that holds a record's weight.")] = None
    class_weight: Annotated[
        dict[str, Annotated[float, Meta(ge=1e-6, le=1e6)]], Meta(description="Weights by class, such as true=10.")
    ] = {}
    positive_class: Annotated[str | None, Meta(description="The class that the AUCs and the threshold are about.")] = (
        None
    )
    threshold: Annotated[
        Annotated[float, Meta(gt=0, lt=1)] | None,
        Meta(description="Predict positive_class from this probability up."),
    ] = None
    budget: Annotated[
        Annotated[float, Meta(ge=1e-5, le=0.5)] | None,
        Meta(description="In place of threshold: the share of predictions to flag, such as 0.005."),
    ] = None
    miss_cost: Annotated[
        Cost, Meta(description="In place of threshold: what a missed positive costs. A number, or a field.")
    ] = None
    false_alarm_cost: Annotated[Cost, Meta(description="What a false alarm costs, in the same way.")] = None
    classes: Annotated[tuple[str, ...], Meta(description="The classes that are allowed; any if empty.")] = ()
    interval_level: Annotated[
        float, Meta(ge=0.5, le=0.99, description="The share of targets that regression intervals should hold.")
    ] = 0.9
    label_delay: Annotated[
        int, Meta(ge=0, le=MAX_DELAY, description="Records learned between a prediction and its label. 0 measures it.")
    ] = 0
    target_reach: Annotated[
        float,
        Meta(ge=0, le=1e18, description="Refuse a target this many ranges outside the range so far; 0 never does."),
    ] = 20.0

    label_wait: Annotated[
        str | None, Meta(description="How long an event waits for its label, such as 7d. Turns the join on.")
    ] = None
    default_label: Annotated[
        str | None, Meta(description="The label of an event that gets none. If unset, it is not learned.")
    ] = None
    unknown_label: Annotated[
        str | None, Meta(description="A label with this value says that the outcome will never be known.")
    ] = None
    let_through: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        Meta(description="The caller blocks predicted positives, but for this share, which say let_through."),
    ] = None
    time_field: Annotated[
        str | None, Meta(description="The time of events and labels, ISO or epoch. If unset, Kafka's timestamp.")
    ] = None
    labels: Annotated[
        dict[Literal["id_field", "time_field"], str],
        Meta(description="The labels' own id_field and time_field, where they differ from the events'."),
    ] = {}
    entities: Annotated[tuple[str, ...], Meta(description="Up to 16 fields that name something with a history.")] = ()
    tables: Annotated[
        dict[str, Source], Meta(description="Side tables: the latest row for each key, as of the event's time.")
    ] = {}
    streams: Annotated[dict[str, Source], Meta(description="Other streams: rows that happen to a key.")] = {}
    entity_memory_mb: Annotated[
        float, Meta(ge=0.01, le=2_048, description="Hard limit on what is kept by entity and by key, in MiB.")
    ] = 1_024.0
    max_waiting_events: Annotated[
        int, Meta(ge=1, le=10**11, description="Hard limit on waiting events. Past it, they are thinned evenly.")
    ] = 3_000_000_000

    trees: Annotated[int, Meta(ge=1, le=10_000, description="Trees in the whole forest.")] = 30
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1, description="Same seed and records, same model.")] = 1
    model_memory_mb: Annotated[
        float, Meta(gt=0, le=65_536, description="Hard limit on the whole forest's state, in MiB.")
    ] = 64.0
    ensemble: Annotated[
        Literal["boosting", "bagging"], Meta(description="Members are boosted chains of trees, or single trees.")
    ] = "boosting"
    refit: Annotated[
        bool, Meta(description="Keep a sample of past records, and fit boosted trees to it again and again.")
    ] = True
    max_features: Annotated[
        Literal["sqrt", "log2"] | int | float | None,
        Meta(description="Features that a leaf considers at once: sqrt, log2, a count or a share."),
    ] = None
    max_depth: Annotated[int | None, Meta(description="No leaf lies deeper than this.")] = None
    split_rule: Annotated[
        Literal["no_split", "second_best"], Meta(description="What the best split must beat by the Hoeffding bound.")
    ] = "no_split"
    grace_period: Annotated[
        int, Meta(ge=2, le=1_000_000, description="Records that a leaf sees before it first tries to split.")
    ] = 8
    split_confidence: Annotated[
        Annotated[float, Meta(gt=0, lt=1)] | None,
        Meta(description="The Hoeffding bound's delta. If unset, 0.03 for classes and 0.05 for numbers."),
    ] = None
    tie_threshold: Annotated[
        float, Meta(ge=0, le=1, description="Split on the best candidate once the bound is below this.")
    ] = 0.05
    drift_signal: Annotated[
        Literal["prequential", "out_of_bag", "off"], Meta(description="The error that members watch for drift.")
    ] = "prequential"

    def __post_init__(self) -> None:
        count = self.max_features
        if (isinstance(count, int) and count < 1) or (isinstance(count, float) and not 0 < count <= 1):
            raise SettingsError(f"max_features is {count}. Give sqrt, log2, a count from 1, or a share up to 1.0.")
        if self.max_depth is not None and self.max_depth < 1:
            raise SettingsError(f"max_depth is {self.max_depth}, which allows no split. Give 1 or more.")
        if self.task == "regression" and (self.class_weight or self.positive_class is not None):
            raise SettingsError("class_weight and positive_class are for classification. Remove them, or change task.")
        if self.weight_field == self.target:
            raise SettingsError(f"weight_field and target are both {self.target!r}. Name two different fields.")
        if self.task == "regression" and (self.threshold is not None or self.classes):
            raise SettingsError("threshold and classes are for classification. Remove them, or change task.")
        self._check_decision()
        self._check_join()

    def _check_decision(self) -> None:
        given = [name for name in DECISION_SETTINGS if getattr(self, name) is not None]
        if given and self.task == "regression":
            raise SettingsError(f"{given[0]} is for classification. Remove it, or change task.")
        if len(given) > 1 and given[0] != "miss_cost":
            raise SettingsError(f"{given[0]} and {given[1]} both say what to flag. Give one of them.")
        if (self.miss_cost is None) != (self.false_alarm_cost is None):
            raise SettingsError("Give both miss_cost and false_alarm_cost, each as a number or the name of a field.")
        if self.target in (self.miss_cost, self.false_alarm_cost):
            raise SettingsError(
                f"A cost cannot be the target {self.target!r}, which requests lack. Name another field."
            )
        if self.miss_cost is not None and self.class_weight:
            raise SettingsError("Costs need true probabilities, and class_weight inflates them. Remove either.")

    def _check_join(self) -> None:
        if self.label_wait is None:
            if given := [name for name in _NEED_LABEL_WAIT if getattr(self, name) not in (None, (), {})]:
                raise SettingsError(f"{given[0]} is for joining events to labels. Set label_wait too, such as 7d.")
            return
        milliseconds(self.label_wait, "label_wait")
        named = [name for name in (self.target, self.id_field, self.time_field, *self.entities) if name is not None]
        if repeated := [name for name in named if named.count(name) > 1]:
            raise SettingsError(
                f"{repeated[0]!r} is named twice among target, id_field, time_field and entities. Name it once."
            )
        if self.unknown_label is not None and self.unknown_label == self.default_label:
            raise SettingsError(f"unknown_label and default_label are both {self.unknown_label!r}. Change either.")
        if self.let_through is not None and self.task == "regression":
            raise SettingsError("let_through is for classification. Remove it, and send unknown_label instead.")
        if "time_field" in self.labels and self.time_field is None:
            raise SettingsError("[labels] names a time_field, and the events have none. Set time_field too.")
        if len(self.entities) > MOST_ENTITIES:
            raise SettingsError(f"entities names {len(self.entities)} fields. Name up to {MOST_ENTITIES}.")
        check_sources(self.tables, self.streams, self.entities)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Check settings from outside. Numbers and booleans may come as text, as they do from the environment."""
        for name in given.keys() - set(cls.__struct_fields__):
            nearest = difflib.get_close_matches(name, cls.__struct_fields__, n=1)
            remedy = f"Did you mean {nearest[0]!r}?" if nearest else "The settings are listed in docs/settings.md."
            raise SettingsError(f"There is no setting {name!r}. {remedy}")
        given = dict(given)
        for name in ("default_label", "unknown_label"):
            if given.get(name) is not None:
                given[name] = _label_text(given[name])
        for name in COST_SETTINGS:
            if isinstance(cost := given.get(name), str):
                with suppress(ValueError):
                    given[name] = float(cost)
        if isinstance(given.get("labels"), Mapping) and (odd := given["labels"].keys() - {"id_field", "time_field"}):
            raise SettingsError(f"There is no setting {min(odd)!r} under [labels]. Give id_field or time_field.")
        given |= {kind: parsed_sources(kind, given[kind]) for kind in SOURCE_KINDS if kind in given}
        if isinstance(given.get("classes"), list | tuple):
            given["classes"] = [_label_text(label) for label in given["classes"]]
        try:
            return msgspec.convert(given, cls, strict=False)
        except msgspec.ValidationError as error:
            raise SettingsError(str(error)) from None

    def model_settings(self) -> "ModelSettings":
        """These settings without whatever a subclass adds, so that no secret is ever stored with a model."""
        return ModelSettings(**{name: getattr(self, name) for name in ModelSettings.__struct_fields__})

    def features_per_leaf(self, available: int) -> int:
        """How many of the available features a leaf considers at once."""
        if self.max_features is None:  # a numeric target has more to gain from a wide choice than a class has
            count = math.ceil(math.sqrt(available) * (2.5 if self.task == "regression" else 1.5))
        elif isinstance(self.max_features, str):
            count = int(math.sqrt(available) if self.max_features == "sqrt" else math.log2(max(available, 1)))
        else:
            count = self.max_features if isinstance(self.max_features, int) else int(self.max_features * available)
        return max(1, min(count, available))

    def trees_of_member(self, member: int) -> int:
        """The trees are dealt out evenly."""
        return len(range(member, self.trees, self.members))

    @property
    def decided_by(self) -> str | None:
        """The setting that says when the positive class is predicted. Without one, the likeliest class is."""
        return next((name for name in DECISION_SETTINGS if getattr(self, name) is not None), None)

    @property
    def varies_threshold(self) -> bool:
        return self.budget is not None or self.miss_cost is not None

    @property
    def wait_ms(self) -> int:
        """`label_wait` in milliseconds; 0 without the join."""
        return 0 if self.label_wait is None else milliseconds(self.label_wait, "label_wait")

    @property
    def label_id_field(self) -> str:
        return self.labels.get("id_field", self.id_field)

    @property
    def label_time_field(self) -> str | None:
        return self.labels.get("time_field", self.time_field)

    @property
    def sources(self) -> dict[str, Source]:
        return self.tables | self.streams

    def source_time_field(self, name: str) -> str | None:
        return self.sources[name].time_field or self.time_field

    @property
    def members(self) -> int:
        """How many independent voters the trees form. A shard needs at least one."""
        return math.ceil(self.trees / self.trees_per_member)

    @property
    def trees_per_member(self) -> int:
        return 5 if self.ensemble == "boosting" else 1


def with_whole_decision(names: Iterable[str]) -> set[str]:
    """Of settings that were given. So a budget takes the place of a stored threshold."""
    given = set(names)
    return given if given.isdisjoint(DECISION_SETTINGS) else given.union(DECISION_SETTINGS)


def _label_text(label: object) -> object:
    """A label may be given as it is in records: `False`, or `0`."""
    return str(label).lower() if isinstance(label, bool | int | float) else label
