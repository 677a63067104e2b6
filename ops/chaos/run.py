"""One model's chaos run."""

from pathlib import Path

from ops.broker.properties import QUICK, read_properties
from ops.broker.trio import Trio
from ops.chaos.monkey import BROKER_SESSION_SECONDS, SESSION_SECONDS, Monkey
from ops.rig.deployment import Deployment
from ops.rig.events import EventTraffic, check_join_unchanged, labels_were_down
from ops.rig.traffic import Traffic
from ops.rig.verdict import check_nothing_changed
from streamwood_worker.demo import payments
from streamwood_worker.kernels import load_kernels

SETTINGS = {
    "target": "review",
    "task": "classification",
    "model_memory_mb": 4,
    "snapshot_seconds": 1,
    "publish_seconds": 0.3,
    "session_timeout_seconds": SESSION_SECONDS,
}
JOIN_SETTINGS = payments.SETTINGS | {"requests_from": "earliest"}
QUICK_FAILOVER = {
    "broker.session.timeout.ms": str(BROKER_SESSION_SECONDS * 1000),
    "broker.heartbeat.interval.ms": "500",
}


def chaos_cluster(folder: Path, version: str | None = None) -> Trio:
    return Trio(folder, read_properties(QUICK) | QUICK_FAILOVER, version)


def run_chaos(kafka: Trio, folder: Path, shards: int, faults: int, seed: int, joins: bool = False) -> dict[str, object]:
    """Raises if a promise is broken; otherwise tells what happened. With `joins`, the labels come after the events."""
    load_kernels(joins)  # or every worker would compile for itself
    with Deployment(kafka.address, folder, shards=shards, **SETTINGS | (JOIN_SETTINGS if joins else {})) as model:
        monkey = Monkey(model, kafka, seed)
        if joins:
            with EventTraffic(model) as events:
                monkey.strike(faults)
            learned, requests = check_join_unchanged(model, events), len(events.events)
        else:
            with Traffic(model, records_per_second=500) as traffic:
                monkey.strike(faults)
            check_nothing_changed(model, traffic)
            learned, requests = len(traffic.records), len(traffic.request_ids)
        monkey.finish()
        logs = "".join(process.log for process in model.processes)
        return {
            "labels": "joined" + ", and at times down" * labels_were_down(model) if joins else "in the records",
            "shards": shards,
            "faults": ", ".join(f"{count} {fault}" for fault, count in sorted(monkey.faults.items())),
            "restores": logs.count(": restored "),
            "of the join": logs.count("events joined, in "),
            "shards lost or fenced": logs.count(": lost") + logs.count(": fenced"),
            "records, each learned once": learned,
            "requests, each answered": requests,
            "repeated answers": len(model.messages("predictions")) - requests,
        }
