"""`streamwood produce`: a file's rows onto a topic."""

import json
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamwood.errors import SettingsError, StreamwoodError
from streamwood_worker.cli.options import DataFile, JsonFlag, file_flags, setting_flags
from streamwood_worker.config.load import Given
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.files.dialect import Dialect
from streamwood_worker.terminal import tell, warn

if TYPE_CHECKING:
    from streamwood_worker.files.source import DataSource

DELIVERY_SECONDS = 60.0


@setting_flags(
    *("name", "brokers", "create_topics", "shards", "sharding", "target", "id_field", "label_wait", "entities"),
    *("time_field", "envelope", "connect_timeout_seconds"),
)
@file_flags
def produce(
    file: DataFile,
    given: Given,
    dialect: Dialect,
    to: Annotated[str, typer.Option(metavar="NAME", help="train, requests, labels, or a table or stream.")] = "train",
    rate: Annotated[float | None, typer.Option(metavar="N", help="Records a second.  [default: no limit]")] = None,
    messagepack: Annotated[bool, typer.Option("--messagepack", help="Send MessagePack, not JSON.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Send a file's rows to the topic of training records, requests, labels, a table or a stream."""
    import msgspec
    from confluent_kafka import KafkaException

    from streamwood.records.wire import encode_json, encode_messagepack
    from streamwood_worker.kafka.cluster import Cluster
    from streamwood_worker.kafka.outbox import Outbox
    from streamwood_worker.kafka.plan import source_plan, topic_plan
    from streamwood_worker.kafka.topics import create_planned
    from streamwood_worker.operations.sending import OWN_TOPICS, in_time_order, messages_of, settings_with_source

    if rate is not None and not rate > 0:
        raise SettingsError(f"--rate is {rate}, so nothing would be sent. Give a number above 0.")
    settings = given.cluster()
    if to not in (*OWN_TOPICS, *settings.sources):
        with Cluster(settings) as cluster:
            settings = settings_with_source(cluster, given.values, to)
    source = _opened(
        file, dialect, given.values if to in OWN_TOPICS else msgspec.structs.asdict(settings), settings, to
    )
    plan = topic_plan(settings, to) if to in OWN_TOPICS else source_plan(settings, settings.source_topic(to))
    topic, encode, sent, keyless = plan.name, encode_messagepack if messagepack else encode_json, 0, 0
    with Cluster(settings) as cluster, closing(Outbox(cluster, patience=DELIVERY_SECONDS)) as outbox:
        create_planned(cluster, settings, [plan])
        batches = source.batches()
        if file.is_file() or file.is_dir():  # a pipe may never end
            batches = in_time_order(batches, settings, to)
        started = 0.0
        try:
            for record, partition, key, headers, timestamp in messages_of(cluster, settings, to, batches):
                started = started or time.monotonic()
                if rate and (early := started + sent / rate - time.monotonic()) > 0:
                    time.sleep(early)
                outbox.send(topic, None if record is None else encode(record), key, headers, partition, timestamp)
                sent, keyless = sent + 1, keyless + (key == b"")
        except (KafkaException, ValueError, OverflowError) as error:
            outbox.flush()
            cause = error.args[0].str() if isinstance(error, KafkaException) else str(error)
            raise StreamwoodError(f"{cause.rstrip('.')}. The {sent:,} rows before it were sent to {topic}.") from None
        outbox.flush()
    if keyless:
        warn(f"{keyless:,} rows have no {settings.sources[to].key!r}, which is the key of {to}. The join refuses them.")
    if as_json:
        print(json.dumps({"topic": topic, "records": sent}))
    else:
        tell(f"Sent {sent:,} records to {topic}.")


def _opened(file: Path, dialect: Dialect, values: Mapping[str, Any], settings: WorkerSettings, to: str) -> "DataSource":
    """Its fields are read as `evaluate` reads them, but its envelopes stay on."""
    from streamwood_worker.files.opening import key_fields, named_fields
    from streamwood_worker.files.source import DataSource
    from streamwood_worker.operations.sending import OWN_TOPICS, time_field_of

    if to in OWN_TOPICS:
        id_field, names = settings.label_id_field if to == "labels" else settings.id_field, named_fields(values)
        keys = key_fields(values)
    else:
        id_field, *keys = key_fields(values, to)
        names = frozenset(filter(None, (id_field, *keys, time_field_of(settings, to))))
    return DataSource(
        file, replace(dialect, expected_names=names), id_field, keys, tombstones=settings.envelope is not None
    )
