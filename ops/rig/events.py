"""A steady load of events and their later labels, and the promises that must hold of a join after it."""

import itertools
import json
from collections.abc import Sequence
from typing import Any

from ops.rig.deployment import Deployment
from ops.rig.process import wait_for
from ops.rig.traffic import TICK_SECONDS, Sender
from streamwood.ensemble import Ensemble
from streamwood.events.join import Join
from streamwood.records.decoder import to_columns
from streamwood_worker.demo.payments import payments_and_chargebacks
from streamwood_worker.snapshots.status import join_status

Record = dict[str, Any]


def payments(count: int) -> tuple[list[Record], list[Record]]:
    """The events and the labels among the first so many happenings."""
    stream = list(itertools.islice(payments_and_chargebacks(), count))
    return [e.record for e in stream if e.topic == "requests"], [e.record for e in stream if e.topic == "labels"]


class EventTraffic(Sender):
    """Each label is stored before any later event, as it would be if the stream's time were the wall's."""

    def __init__(self, model: Deployment, per_second: int = 200) -> None:
        super().__init__()
        self.events: list[Record] = []
        self.labels: list[Record] = []
        self._model, self._per_tick = model, round(per_second * TICK_SECONDS)
        self._stream = payments_and_chargebacks()

    def end_with_a_label(self) -> None:
        """One that is later than every event. It shows a worker what the end of a file shows `evaluate`."""
        last = next(each.record for each in self._stream if each.topic == "labels")
        self._model.send("labels", [last], partition=0)
        self.labels.append(last)

    def tick(self) -> None:
        happenings = list(itertools.islice(self._stream, self._per_tick))
        for topic, sent in (("labels", self.labels), ("requests", self.events)):
            records = [each.record for each in happenings if each.topic == topic]
            self._model.send(topic, records, partition=0)
            sent += records


def settled_and_learned(model: Deployment, events: int, settled: int) -> None:
    """Wait until the join's snapshot has taken in so many events, and every shard's has learned those that settled."""

    def joined() -> bool:
        status = join_status(model.cluster)
        return status is not None and status.events_joined >= events

    wait_for(joined, f"{events} events to be joined", every=0.25)
    wait_for(lambda: min(model.caught_up()) >= settled, f"{settled} events to be learned", every=0.25)


def check_same_join(model: Deployment, reference: Ensemble, events: Sequence[Record]) -> None:
    """The cluster's entities and forest are those of a replay, to the last bit."""
    settled_and_learned(model, Join.of(reference).next_number, reference.records_learned)
    exported = model.export()
    if exported.records_learned != reference.records_learned:
        raise AssertionError(f"{reference.records_learned} events settled; {exported.records_learned} were learned.")
    (probes,) = to_columns([event | {"id": "probe"} for event in events[-300:]])
    ours, theirs = (forest.answers(Join.of(forest).peek(probes)) for forest in (exported, reference))
    if ours != theirs:
        raise AssertionError("The cluster's model answers differently from one that replayed the same events.")


def check_join_unchanged(model: Deployment, traffic: EventTraffic) -> int:
    """Every event is answered, and each settled one is learned once, with its label. Returns how many settled.

    The model is also the one that `evaluate` gives, unless some event had to be answered while the labels were down.
    """
    traffic.end_with_a_label()
    events, labels, evaluated = (model.folder / f"{model.settings.name}.{end}" for end in ("events", "labels", "file"))
    for path, records in ((events, traffic.events), (labels, traffic.labels)):
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    model.command("evaluate", events, "--labels", labels, "--model-out", evaluated).check_returncode()
    reference = Ensemble.load(evaluated)
    settled, frauds = reference.records_learned, {label["id"] for label in traffic.labels}
    settled_and_learned(model, len(traffic.events), settled)
    model.answers(event["id"] for event in traffic.events)

    taught = [json.loads(message.value() or b"") for message in model.messages("train")]
    if [(each["id"], each["fraud"]) for each in taught] != [
        (e["id"], e["id"] in frauds) for e in traffic.events[:settled]
    ]:
        raise AssertionError("The training topic does not hold each settled event once, in order and with its label.")
    in_one_go = Ensemble(reference.settings)
    in_one_go.learn(taught)
    if model.export().answers(taught[-300:]) != in_one_go.answers(taught[-300:]):
        raise AssertionError("The cluster's model answers differently from one that learned those events in one go.")
    if not labels_were_down(model):
        check_same_join(model, reference, traffic.events)
    return settled


def labels_were_down(model: Deployment) -> bool:
    return any("no event is settled until" in process.log for process in model.processes)
