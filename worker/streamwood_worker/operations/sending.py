"""A file's rows as messages: in which order, under which key, and with which timestamp."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from confluent_kafka.admin import ResourceType

from streamwood.envelopes.change import at
from streamwood.envelopes.opening import opener_of, rows_opener
from streamwood.errors import SettingsError
from streamwood.events.decoder import carried_on
from streamwood.events.sorting import ExternalSort
from streamwood.events.times import NO_TIME, read_times, writes_digits
from streamwood.records.wire import encode_json
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.failures import Denied
from streamwood_worker.kafka.outbox import ANY_PARTITION
from streamwood_worker.kafka.plan import FROM_THE_START, FROM_THE_START_HEADER, keeps_old_timestamps
from streamwood_worker.roles.intake import Headers
from streamwood_worker.snapshots.adoption import adopt, join_settings, stored_settings
from streamwood_worker.snapshots.reader import StateReader
from streamwood_worker.terminal import listing

OWN_TOPICS = ("train", "requests", "labels")


class Outgoing(NamedTuple):
    record: object  # None for a tombstone
    partition: int = 0  # one keeps the file's order
    key: bytes | None = None
    headers: Headers = None
    timestamp: int = 0  # the present


def settings_with_source(cluster: Cluster, given: Mapping[str, Any], name: str) -> WorkerSettings:
    """The published model may know a source that the user's file does not."""
    settings = cluster.settings
    with suppress(Denied):
        if name not in settings.sources and cluster.describe(cluster.names.models, sure=False):
            with closing(StateReader(cluster)) as reader:
                manifest = reader.any_manifest(cluster.names.models)
            if manifest:
                stored = stored_settings(manifest.setup)
                taken = {own: stored[own] for own in join_settings(manifest.setup.settings)}
                settings = adopt(
                    settings, (), taken | ({} if "envelope" in given else {"envelope": stored["envelope"]}), ""
                )
    if name not in settings.sources:
        raise SettingsError(
            f"--to is {name!r}. Give one of {listing([*OWN_TOPICS, *settings.sources])}, or a --config file that has "
            f"[tables.{name}] or [streams.{name}]."
        )
    return settings


def time_field_of(settings: WorkerSettings, to: str) -> str | None:
    if to in OWN_TOPICS:
        return {"requests": settings.time_field, "labels": settings.label_time_field}.get(to)
    return settings.source_time_field(to)


def in_time_order(batches: Iterable[Sequence[Any]], settings: WorkerSettings, to: str) -> Iterator[Sequence[Any]]:
    """As `evaluate` takes them. A table's changes mean something else in another order, and stay as they are."""
    field, opener = time_field_of(settings, to), opener_of(settings, "requests")
    if field is None or settings.envelope == "debezium" or (settings.one_table and to in OWN_TOPICS):
        yield from batches
        return
    sort, digits, last = ExternalSort[Any](), None, NO_TIME
    for records in filter(len, batches):
        values = [at(opener.open(record) if opener else record, field) for record in records]
        digits = writes_digits(values, settings.missing) if digits is None else digits
        times = read_times(values, settings.missing, digits)
        keys = times.starts if to == "requests" else times.ends
        if to in OWN_TOPICS:
            last = (keys := carried_on(keys, last))[-1]
        sort.add(keys, records)
    yield from (each.rows for each in sort)


def messages_of(
    cluster: Cluster, settings: WorkerSettings, to: str, batches: Iterable[Sequence[Any]]
) -> Iterator[Outgoing]:
    if to not in OWN_TOPICS and to in settings.tables:
        return table_rows(batches, settings, to, _first_load(cluster, settings.source_topic(to)))
    # Training rows are dealt out evenly. The others, and a row's changes, keep their order.
    dealt = to == "train" and settings.envelope != "debezium"
    partitions = cluster.existing(cluster.names.train).partitions if dealt else 1
    return (Outgoing(record, number % partitions) for number, record in enumerate(chain.from_iterable(batches)))


def table_rows(
    batches: Iterable[Sequence[Any]], settings: WorkerSettings, name: str, timeless: Outgoing
) -> Iterator[Outgoing]:
    """Each under its key, for compaction. One without a time gets the headers and the timestamp of `timeless`."""
    opener, field = rows_opener(settings, name), settings.source_time_field(name)
    for records in batches:
        records = [record for record in records if record is not None]  # a file's tombstone has lost its key
        rows = [opener.open(record) for record in records] if opener else records
        times = read_times([field and at(row, field) for row in rows], settings.missing).starts
        for record, row, is_timed in zip(records, rows, np.not_equal(times, NO_TIME).tolist(), strict=True):
            key = kafka_key(at(row, settings.sources[name].key))
            yield (Outgoing(None) if is_timed else timeless)._replace(record=record, partition=ANY_PARTITION, key=key)


def kafka_key(value: object) -> bytes:
    """Plain text, unless that would be read as something else. A compacted topic takes an empty key, but not none."""
    if value is None:
        return b""
    return value.encode() if isinstance(value, str) and value[:1].isalnum() else encode_json(value)


def _first_load(cluster: Cluster, topic: str) -> Outgoing:
    """In a file, a table's rows without a time are known from the start. So are those of a topic's first load."""
    if cluster.offsets(topic, "earliest") != cluster.offsets(topic, "latest", uncommitted=True):
        return Outgoing(None)
    if keeps_old_timestamps(cluster.optional_configs(ResourceType.TOPIC, topic)):
        return Outgoing(None, timestamp=FROM_THE_START)
    return Outgoing(None, headers=[(FROM_THE_START_HEADER, b"true")])
