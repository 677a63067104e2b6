"""What must hold after a joined run. The reference is a join in this process, given the request topic in order."""

import itertools
import json
from collections.abc import Collection, Iterator

import numpy as np

from ops.chaos.join_traffic import TABLE, EventTraffic
from ops.rig.deployment import Deployment
from ops.rig.events import Record, settled_and_learned
from ops.rig.process import wait_for
from streamwood.ensemble import Ensemble
from streamwood.events.join import Join
from streamwood.records.decoder import to_columns
from streamwood.records.selection import DELAY_FIELD

BATCH = 4_000
WENT_WITHOUT = ("no event is settled until", "go without")  # in the log of a joiner that stopped waiting for a topic


def times_gone_without(model: Deployment) -> int:
    return sum(process.log.count(words) for process in model.processes for words in WENT_WITHOUT)


def check_predicted(model: Deployment, ids: Collection[str]) -> int:
    """Returns how many predictions of these events were repeats."""

    def counted() -> list[int] | None:
        answers = (json.loads(message.value() or b"") for message in model.read("predictions"))
        found = [answer for answer in answers if answer.get("id") in ids]
        if failed := [answer for answer in found if answer["status"] != "ok"]:
            raise AssertionError(f"{len(failed)} answers hold no prediction, such as {failed[0]}.")
        return [len(found) - len(ids)] if len({answer["id"] for answer in found}) == len(ids) else None

    return wait_for(counted, f"{len(ids)} predictions", every=1)[0]


def check_learned(model: Deployment, traffic: EventTraffic, over_http: Collection[str], exact: int) -> tuple[int, int]:
    """Each settled event is in the training topic once, in order and with its label.

    The first `exact` events of the traffic must have the features of the replay. One that came over HTTP has
    those of the worker that it asked. Returns how many settled, and how many of those had their features compared.
    """
    logged = [json.loads(message.value() or b"") for message in model.read("requests")]
    logged = [event for event in logged if "id" in event]  # not the dry runs
    if lost := set(over_http) - {event["id"] for event in logged}:
        raise AssertionError(f"These got a prediction over HTTP, and are not in the request topic: {sorted(lost)}")
    join = _reference(model, traffic)
    for _ in _replayed(join, logged):
        pass
    join.catch_up(lambda: False)
    settled, frauds = len(join.outcomes), {label["id"] for label in traffic.labels}
    settled_and_learned(model, join.next_number, settled)

    exported, compared = model.export(), {event["id"] for event in traffic.events[:exact]}
    in_one_go, same = Ensemble(exported.settings), 0
    taught = (json.loads(message.value() or b"") for message in model.read("train"))
    expected = itertools.islice(_replayed(_reference(model, traffic), logged), settled)
    while batch := list(itertools.islice(taught, BATCH)):
        for record in batch:
            wanted = next(expected, {"id": "nothing"})
            _check_record(record, wanted | {"fraud": wanted["id"] in frauds}, wanted["id"] in compared)
            same += wanted["id"] in compared
        in_one_go.learn(probes := batch)
    if {exported.records_learned, in_one_go.records_learned} != {settled}:
        found = f"{in_one_go.records_learned} were written, and {exported.records_learned} learned"
        raise AssertionError(f"{settled} events settled; {found}.")
    if exported.answers(probes) != in_one_go.answers(probes):
        raise AssertionError("The cluster's model answers differently from one that learned those events in one go.")
    if exact == len(traffic.events):
        (asked,) = to_columns([event | {"id": "probe"} for event in traffic.events[-300:]])
        if exported.answers(Join.of(exported).peek(asked)) != exported.answers(join.peek(asked)):
            raise AssertionError("The cluster's entities or table differ from those of the replay.")
    return settled, same


def _check_record(record: Record, wanted: Record, with_features: bool) -> None:
    names = (record.keys() | wanted.keys()) - {DELAY_FIELD} if with_features else ("id", "fraud")
    if differences := {name: both for name in names if (both := (record.get(name), wanted.get(name)))[0] != both[1]}:
        raise AssertionError(f"For {wanted['id']}, the training topic and the replay have: {differences}")


def _reference(model: Deployment, traffic: EventTraffic) -> Join:
    join = Join(model.settings.model_settings())
    for columns in to_columns(traffic.labels):
        join.add_labels(columns)
    for columns in to_columns(traffic.rows):
        join.add_rows(TABLE, columns)
    return join


def _replayed(join: Join, events: list[Record]) -> Iterator[Record]:
    """Those that are joined, with their features."""
    for first in range(0, len(events), BATCH):
        own = iter(events[first : first + BATCH])
        for columns in to_columns(events[first : first + BATCH]):
            for taken in join.take(columns, lambda: False):
                added = (each.tolist() if isinstance(each, np.ndarray) else each for each in taken.added.values())
                for number, *values in zip(taken.numbers, *added, strict=True):
                    event, features = next(own), zip(taken.added, values, strict=True)
                    if number >= 0:
                        yield event | {name: value for name, value in features if value == value}
