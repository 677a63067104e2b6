"""Two models' losses on the same records."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.ensemble import Ensemble
from streamwood.envelopes.opening import opener_of
from streamwood.records.decoder import Payloads, Sent, to_columns
from streamwood.records.keys import NO_KEY, read_keys
from streamwood.records.threshold import class_name
from streamwood.scoring.losses import losses_of
from streamwood_worker.evaluation.prequential import Evaluation
from streamwood_worker.kafka.cluster import Cluster, Position
from streamwood_worker.kafka.failures import ClusterError
from streamwood_worker.operations.promote import require_same
from streamwood_worker.operations.reading import Opening, last_records, messages_between
from streamwood_worker.operations.rewind import restore_points
from streamwood_worker.roles.dry_run import without_dry_runs
from streamwood_worker.roles.intake import headers_of
from streamwood_worker.roles.joiner.served import LOSSES_HEADER, LOSSES_KIND
from streamwood_worker.snapshots.current import current_model, current_version, furthest, model_at
from streamwood_worker.snapshots.history import History, Point
from streamwood_worker.snapshots.manifest import TRAIN, ModelVersion, Setup
from streamwood_worker.snapshots.points import is_before

SAMPLED_REQUESTS = 2_000
LACKING_SHARE = 0.05  # a field that no more of the requests have is taken for one that comes with the label

Losses = NDArray[np.float64]  # [records, 2], as `losses_of` gives them


class Scored(NamedTuple):
    """Records that both models answered, in this model's order."""

    this: Losses
    other: Losses
    task: str
    classes: Sequence[str] = ()  # the true one of each
    really_given: bool = False
    hidden: Sequence[str] = ()  # fields that the models were asked without
    requests_seen: int = 0


class _Model(NamedTuple):
    cluster: Cluster
    history: History
    model_version: ModelVersion

    @classmethod
    def of(cls, cluster: Cluster) -> "_Model":
        history = History(cluster)
        if (model_version := current_version(cluster, history)) is None:
            raise ClusterError(f"Topic {cluster.names.snapshots} holds no model. Run a trainer first.")
        return cls(cluster, history, model_version)

    def label_delay(self) -> int:
        given = self.model_version.setup.settings.label_delay
        return given or current_model(self.cluster, self.history).shards[0].state.delay


def score_both(cluster: Cluster, others: Cluster, records: int, without: Collection[str]) -> Scored:
    this, other, name = _Model.of(cluster), _Model.of(others), others.settings.name
    require_same(this.model_version, other.model_version, name, ("target", "task"), "their scores cannot be compared.")
    joins = [bool(model.model_version.setup.settings.label_wait) for model in (this, other)]
    if all(joins):
        return _answers_given(this, other, records)
    if any(joins) or this.model_version.identity.topic_ids[TRAIN] != other.model_version.identity.topic_ids[TRAIN]:
        raise ClusterError(
            f"{name} does not read the same records as {cluster.settings.name}. Give both label_wait and the same "
            f'events, or neither, and give {name} train = "{cluster.names.train}" under [topics].'
        )
    return _replayed(this, other, records, without)


def _answers_given(this: _Model, other: _Model, records: int) -> Scored:
    ours, its = _outcomes_by_event(this, records), _outcomes_by_event(other, records)
    shared, task = [key for key in ours if key in its and key != NO_KEY], this.model_version.setup.settings.task
    both = (np.frombuffer(b"".join(own[key][0] for key in shared), LOSSES_KIND) for own in (ours, its))
    first, second = (own.astype(np.float64).reshape(-1, 2) for own in both)
    return Scored(first, second, task, _classes_of([ours[key][1] for key in shared], task), really_given=True)


def _outcomes_by_event(model: _Model, records: int) -> dict[int, tuple[bytes, object]]:
    """Its losses, which the joiner puts on each record that it gives the trainers, and its label."""
    settings, found = model.model_version.setup.settings, dict[int, tuple[bytes, object]]()
    for messages in last_records(model.cluster, model.cluster.names.train, records):
        marked = [(own.value(), mark) for own in messages if (mark := dict(headers_of(own) or ()).get(LOSSES_HEADER))]
        ids, labels = _values_of([Payloads([value for value, _ in marked])], settings.id_field, settings.target)
        outcomes = zip((mark for _, mark in marked), labels, strict=True)
        found |= zip(read_keys(ids, settings.missing).tolist(), outcomes, strict=True)
    return found


def _values_of(payloads: list[Payloads], *fields: str) -> list[list[object]]:
    values: list[list[object]] = [[] for _ in fields]
    for part in (part for own in payloads for part in to_columns(own)):
        for own, field in zip(values, fields, strict=True):
            own.extend(part.values.get(field, [None] * part.size))
    return values


def _classes_of(labels: Iterable[object], task: str) -> list[str]:
    return list(map(cache(class_name), map(str, labels))) if task == "classification" else []


def _replayed(this: _Model, other: _Model, records: int, without: Collection[str]) -> Scored:
    """Both go through the records again from a restore point, and answer each before they learn it."""
    cluster, opening = this.cluster, Opening(this.cluster)
    end = cluster.offsets(cluster.names.train, "latest")
    choices = [_restore_points(cluster, model) for model in (this, other)]
    start = _start(choices, end, records)
    forests = [_brought_to(start, model, own, opening) for model, own in zip((this, other), choices, strict=True)]
    setups = this.model_version.setup, other.model_version.setup
    payloads = list(_payloads(cluster, opening, setups, start, end, records))
    asked, seen = _fields_in_requests(cluster, opening, setups[0])
    trained = _fields_in(payloads[-1:])
    reserved = {setups[0].settings.target, setups[0].settings.weight_field, setups[0].settings.id_field}
    lacking = {name for name in trained.keys() - reserved if seen and asked[name] <= LACKING_SHARE * seen}
    hidden = sorted(lacking | set(without))
    # Labels are as late for both, but never so late that nothing is learned on the way.
    delay = max(1, min(max(this.label_delay(), other.label_delay()), records // 4))
    count = sum(len(own.values) for own in payloads)
    ours, its = (replayed_losses(forest, payloads, count, hidden, delay) for forest in forests)
    answered = ~np.isnan(ours[:, 0] + its[:, 0])
    task, (labels,) = setups[0].settings.task, _values_of(payloads, setups[0].settings.target)
    classes = _classes_of(compress(labels, answered), task)
    return Scored(ours[answered], its[answered], task, classes, False, hidden, seen)


def _restore_points(cluster: Cluster, model: _Model) -> list[list[Point]]:
    """Those with today's settings, if there are any. Only our `cluster` knows the training topic's name."""
    setup = model.model_version.setup
    if not (points := restore_points(cluster, model.history, model.model_version, setup.skips)):
        raise ClusterError(
            f"{model.cluster.settings.name} has no restore point in {model.history.topic} whose later records Kafka "
            "still holds. A trainer keeps one each hour, unless restore_points is false."
        )
    return [own for own in points if own[0].manifest.setup.settings == setup.settings] or points


def _start(choices: list[list[list[Point]]], end: Position, records: int) -> Position:
    """The earliest with up to `records` after it, so that it seldom moves; else the latest with more than that."""
    places = [[furthest([point.position for point in model]) for model in own] for own in choices]
    floor = furthest([own[0] for own in places])
    starts = sorted((furthest([floor, place]) for own in places for place in own), key=lambda own: sum(own.values()))
    left = [(start, sum(end.values()) - sum(start.values())) for start in starts]
    fitting = [start for start, count in left if records // 10 <= count <= records]
    return fitting[0] if fitting else ([starts[0]] + [start for start, count in left if count > records])[-1]


def _brought_to(start: Position, model: _Model, choices: list[list[Point]], opening: Opening) -> Ensemble:
    points = [own for own in choices if all(is_before(point.position, start) for point in own)][-1]
    stored = model_at(model.cluster, model.history, points)
    forest = stored.whole()
    opening.catch_up(forest, model.model_version.setup, stored.furthest, start)
    return forest


def _payloads(
    cluster: Cluster, opening: Opening, setups: tuple[Setup, Setup], start: Position, end: Position, records: int
) -> Iterator[Payloads]:
    opener = opener_of(setups[0].settings, "train", {})
    for messages in messages_between(cluster, cluster.names.train, start, end):
        wanted = [own for own in messages if not any(setup.skips_over(own) for setup in setups)][:records]
        if values := opening(wanted, opener).payloads():
            yield Payloads(values)
        if (records := records - len(wanted)) <= 0:
            return


def _fields_in_requests(cluster: Cluster, opening: Opening, setup: Setup) -> tuple[Counter[str], int]:
    """How many of the latest requests have each field, and how many there were."""
    topic, opener = cluster.names.requests, opener_of(setup.settings, "requests")
    found = last_records(cluster, topic, SAMPLED_REQUESTS) if cluster.describe(topic, sure=False) else ()
    payloads = [Payloads(opening(without_dry_runs(messages), opener).payloads()) for messages in found]
    fields = _fields_in(payloads)
    return fields, max(fields.values(), default=0)


def _fields_in(payloads: list[Payloads]) -> Counter[str]:
    fields: Counter[str] = Counter()
    for columns in (part for own in payloads for part in to_columns(own)):
        fields.update({name: sum(value is not None for value in values) for name, values in columns.values.items()})
    return +fields


def replayed_losses(
    forest: Ensemble, batches: Sequence[Sent], count: int, hidden: Collection[str], delay: int
) -> Losses:
    losses = np.full((count, 2), np.nan)
    for step in Evaluation(forest, forest.settings, delay, hidden=hidden).run(batches):
        if len(step.outcomes.rows):
            losses[step.file_rows[step.outcomes.rows]] = losses_of(step.outcomes, forest.settings)
    return losses
