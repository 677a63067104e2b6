"""One model's chaos run."""

from functools import partial
from pathlib import Path
from statistics import median

from ops.broker.properties import QUICK, read_properties
from ops.broker.trio import Trio
from ops.chaos.fleet import Fleet, Member
from ops.chaos.join_traffic import JOIN_SETTINGS, EventTraffic, HttpTraffic
from ops.chaos.join_verdict import check_learned, check_predicted, times_gone_without
from ops.chaos.monkey import BROKER_SESSION_SECONDS, CACHE_FAULTS, SESSION_SECONDS, WORKERS, Monkey
from ops.rig.callers import post
from ops.rig.deployment import Deployment
from ops.rig.traffic import Traffic
from ops.rig.verdict import check_nothing_changed
from streamwood_worker.kernels import load_kernels

SETTINGS = {
    "target": "review",
    "task": "classification",
    "model_memory_mb": 4,
    "snapshot_seconds": 1,
    "publish_seconds": 0.3,
    "session_timeout_seconds": SESSION_SECONDS,
}
OVER_A_WAIT = 4_500  # events
QUICK_FAILOVER = {
    "broker.session.timeout.ms": str(BROKER_SESSION_SECONDS * 1000),
    "broker.heartbeat.interval.ms": "500",
}

Report = dict[str, object]


def chaos_cluster(folder: Path, version: str | None = None) -> Trio:
    return Trio(folder, read_properties(QUICK) | QUICK_FAILOVER, version)


def run_chaos(kafka: Trio, folder: Path, shards: int, faults: int, seed: int, joins: bool = False) -> Report:
    """Raises if a promise is broken; otherwise tells what happened. With `joins`, the labels come after the events."""
    load_kernels(joins=joins)  # or every worker would compile for itself
    with Deployment(kafka.address, folder, shards=shards, **SETTINGS | (JOIN_SETTINGS if joins else {})) as model:
        if joins:
            model.create_topic("requests", partitions=1)  # so that the events have one order, which a replay can take
        fleet = Fleet(model, kafka.relayed_address, WORKERS)
        monkey = Monkey(model, kafka, fleet, seed)
        checked = _with_join(model, fleet, monkey, faults) if joins else _without_join(model, monkey, faults)
        fleet.finish()
        logs, recoveries = "".join(process.log for process in model.processes), monkey.recovery_seconds or [0]
        return {
            "labels": "joined" if joins else "in the records",
            "shards": shards,
            "faults": ", ".join(f"{count} {fault}" for fault, count in sorted(monkey.faults.items())),
            "restores": logs.count(": restored "),
            "shards lost or fenced": logs.count(": lost") + logs.count(": fenced"),
            "seconds to recover from a fault of Kafka's": f"{median(recoveries):.1f}, at most {max(recoveries):.1f}",
        } | checked


def _without_join(model: Deployment, monkey: Monkey, faults: int) -> Report:
    with Traffic(model, records_per_second=500) as traffic:
        monkey.strike(faults)
    check_nothing_changed(model, traffic)
    return {
        "records, each learned once": len(traffic.records),
        "requests, each answered": len(traffic.request_ids),
        "repeated answers": len(model.messages("predictions")) - len(traffic.request_ids),
    }


def _with_join(model: Deployment, fleet: Fleet, monkey: Monkey, faults: int) -> Report:
    traffic, callers = EventTraffic(model), HttpTraffic(fleet)
    traffic.send(OVER_A_WAIT)
    for member in fleet.members:  # from then on, no answer may be `not_ready`
        member.worker.until(partial(_predicts, member), "it had a model")
    without_lead = faults // 5
    with traffic, callers:
        monkey.strike(faults - without_lead)
        traffic.lead, gone_without = 0, times_gone_without(model)
        monkey.strike(without_lead)
    traffic.send(OVER_A_WAIT)  # so that every event that met a fault is settled
    traffic.end_with_a_label()
    asked = {event["id"] for event in traffic.events[OVER_A_WAIT:]}
    repeats = check_predicted(model, asked)
    exact = traffic.well_led if times_gone_without(model) > gone_without else len(traffic.events)
    settled, compared = check_learned(model, traffic, callers.predicted, exact)
    if any(monkey.faults[fault] for fault in CACHE_FAULTS) and not monkey.cache_files:
        raise AssertionError("No worker had a file in its cache folder, so harming those folders has tested nothing.")
    logs = "".join(process.log for process in model.processes)
    return {
        "faults on the join's owner": monkey.on_join_owner,
        "cache files harmed": monkey.cache_files,
        "times that a running worker found its cache harmed": logs.count("it is restored from Kafka"),
        "restores of the join": logs.count("events joined, in "),
        "times that labels or rows did not come": times_gone_without(model),
        "settled events, each learned once": settled,
        "of those, with the features of a replay": compared,
        "requests on Kafka, each predicted": len(asked),
        "repeated predictions": repeats,
        "requests over HTTP, each predicted": len(callers.predicted),
        "calls for those": callers.calls,
    }


def _predicts(member: Member) -> bool:
    return post(member.http_port, {"amount": 1}, "/predict?dry_run=true")[1]["status"] == "ok"
