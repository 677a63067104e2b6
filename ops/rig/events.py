"""Events and their later labels, and the comparison of a cluster's join with a replay of them."""

import itertools
from collections.abc import Sequence
from typing import Any

from ops.rig.deployment import Deployment
from ops.rig.process import wait_for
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
