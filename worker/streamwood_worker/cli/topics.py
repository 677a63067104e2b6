"""`streamwood topics`: what an administrator must create, for clusters where a worker may not."""

import json

from streamwood_worker.cli.options import JsonFlag, setting_flags
from streamwood_worker.config.load import Given


@setting_flags("name", "shards", "sharding", "model_memory_mb", "label_wait", "join_shards", "http_port")
def topics(given: Given, as_json: JsonFlag = False) -> None:
    """Print the topics, their configs and the least ACLs of each role. Kafka is not contacted."""
    from streamwood_worker.kafka.plan import TOPIC_ACCESS, acls, source_plan, topic_plan

    settings = given.cluster()
    kinds = [kind for kind in settings.topic_kinds if kind != "labels" or not settings.one_table]
    plans = [(kind, topic_plan(settings, kind)) for kind in kinds]
    for name in {settings.source_topic(name): name for name in settings.sources}.values():
        plans.append(
            (
                f"{'tables' if name in settings.tables else 'streams'}.{name}",
                source_plan(settings, settings.source_topic(name)),
            )
        )
    access = {role: acls(settings, role) for role in TOPIC_ACCESS}
    if as_json:
        listed = [{"purpose": kind, **plan._asdict()} for kind, plan in plans]
        print(
            json.dumps({"topics": listed, "acls": {role: [acl._asdict() for acl in access[role]] for role in access}})
        )
        return
    print("# Topics, as arguments of kafka-topics.sh --create. More partitions do no harm.")
    print("# Leave out segment.bytes or min.compaction.lag.ms where your service refuses it.")
    for _, plan in plans:
        configs = "".join(f" --config {key}={value}" for key, value in plan.configs.items())
        print(f"--topic {plan.name} --partitions {plan.partitions}{configs}")
    for role, needed in access.items():
        print(f"\n# ACLs of the role {role}, as arguments of kafka-acls.sh --add --allow-principal User:NAME")
        for acl in needed:
            operations = "".join(f" --operation {operation}" for operation in acl.operations)
            print(f"--{acl.resource} {acl.name} --resource-pattern-type {acl.pattern}{operations}")
