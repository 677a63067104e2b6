"""Learning from Avro behind a real registry, beside learning the same records as JSON.

    python -m ops.benchmarks.kafka_avro [--records 300000] [--rounds 3] [STREAM ...]

The worker is a real `streamwood run --role train` on a backlog. confluent-kafka's own serializer writes the Avro.
The two take turns, and each figure is the median of the rounds. Decoding weighs most with `refit = false`.
"""

import argparse
import json
from itertools import cycle, islice
from statistics import median
from typing import Any

import msgspec
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from ops.benchmarks.kafka_training import worker_rate
from ops.benchmarks.streams import read_stream
from ops.benchmarks.table import print_table
from ops.registry.apicurio import Apicurio
from ops.rig.bench import broker_and_folder
from ops.rig.deployment import Deployment

AVRO_TYPES = {bool: "boolean", int: "long", float: "double", str: "string", type(None): "null"}


def schema_of(records: list[dict[str, Any]]) -> str:
    def kind(name: str) -> object:
        found = {AVRO_TYPES[type(record[name])] for record in records}
        kinds = sorted(found - {"long"} if "double" in found else found)
        return kinds if len(kinds) > 1 else kinds[0]

    fields = [{"name": name, "type": kind(name)} for name in records[0]]
    return json.dumps({"type": "record", "name": "Row", "fields": fields})


def measure(name: str, total: int, rounds: int) -> list[list[str]]:
    stream = read_stream(name)
    records = [{key.replace("-", "_"): value for key, value in record.items()} for record in stream.records]
    with (
        broker_and_folder() as (brokers, folder),
        Apicurio(folder) as registry,
        Deployment(brokers, folder, target=stream.target, task=stream.task) as plain,
        Deployment(
            brokers, folder, target=stream.target, task=stream.task, schema_registry={"url": registry.url}
        ) as avro,
    ):
        serialize = AvroSerializer(SchemaRegistryClient({"url": registry.url}), schema_of(records))
        context = SerializationContext(avro.names.train, MessageField.VALUE)
        for model, encode in ((plain, msgspec.json.encode), (avro, lambda record: serialize(record, context))):
            model.create_topics("train")
            model.send("train", islice(cycle(list(map(encode, records))), total))

        def anew(model: Deployment, refit: bool, turn: int) -> float:
            own = {"name": f"{model.settings.name}-{refit}-{turn}", "topics": {"train": model.names.train}}
            return worker_rate(model.start("train", refit=refit, **own), total)

        rows = []
        for refit in (True, False):
            rates = [[anew(model, refit, turn) for model in (plain, avro)] for turn in range(rounds)]
            from_json, from_avro = map(median, zip(*rates, strict=True))
            rows.append(
                [name, str(refit).lower(), f"{from_json:,.0f}", f"{from_avro:,.0f}", f"{from_avro / from_json:.0%}"]
            )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--records", type=int, default=300_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("streams", nargs="*", default=["elec", "adult"])
    options = parser.parse_args()
    rows = [row for name in options.streams for row in measure(name, options.records, options.rounds)]
    print_table(["records/s", "refit", "JSON", "Avro", "Avro over JSON"], rows)


if __name__ == "__main__":
    main()
