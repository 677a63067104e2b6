"""Move a whole model between the cluster and a file: backup, warm start, rollback and resharding."""

import time
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing
from typing import NamedTuple

import msgspec

from streamwood.ensemble import Ensemble
from streamwood.errors import ModelFileError, SettingsError
from streamwood.events.join import JOIN_KEY, Join
from streamwood.events.pages import Page
from streamwood.events.waiting import RECORDS_KEY
from streamwood.online.erasing import erase
from streamwood.settings import ModelSettings
from streamwood_worker.config.settings import Sharding, WorkerSettings, start_time
from streamwood_worker.kafka.cluster import Cluster, Position
from streamwood_worker.kafka.coordinators import check_coordinators
from streamwood_worker.kafka.failures import ClusterError, Fenced
from streamwood_worker.kafka.names import COMMAND, TaskNames
from streamwood_worker.kafka.ownership import holding_every_shard
from streamwood_worker.kafka.plan import JOIN_STATE_TOPICS, STATE_TOPICS
from streamwood_worker.kafka.topics import check_for_join, create_missing, prepare_for_join_shards, prepare_for_shards
from streamwood_worker.kafka.transactions import FencedProducer, Record, transaction_seconds
from streamwood_worker.snapshots.adoption import adopt, differs
from streamwood_worker.snapshots.current import ShardedModel, current_model, current_version, furthest
from streamwood_worker.snapshots.generations import Frozen, next_manifest, records_of
from streamwood_worker.snapshots.history import History
from streamwood_worker.snapshots.join import JOIN_INPUTS
from streamwood_worker.snapshots.join_transfer import (
    JoinOrigin,
    NewJoin,
    export_join,
    join_can_stay,
    new_join,
    with_shards_for_import,
)
from streamwood_worker.snapshots.manifest import TRAIN, Count, LaterFormatError, Manifest, ModelVersion, Setup
from streamwood_worker.snapshots.reader import StateReader
from streamwood_worker.terminal import moment


class Origin(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where an exported model stood, so that an import can go on from there."""

    train_topic_id: str
    sharding: Sharding
    positions: list[dict[Count, Count]]  # by shard
    join: JoinOrigin | None = None


class Exported(NamedTuple):
    forest: Ensemble
    origin: dict[str, object]  # to store with it
    waiting: Iterator[Page] | None  # the records of the events that wait in its join, if records are kept
    left_out: int  # waiting events


class Imported(NamedTuple):
    model_version: ModelVersion
    start: str  # where learning goes on, in words
    joins_anew: bool = False  # `start` is then in the events and the labels
    learned_twice: int = 0  # offsets between `start` and where the model was exported
    without_records: int = 0  # events that wait in the file's join, and cannot be learned


def export_model(cluster: Cluster, keep_records: bool = False, with_waiting: bool = True) -> Exported:
    """The shards' last snapshots as one forest. Trainers may be running."""
    return exported(cluster, current_model(cluster, History(cluster)), keep_records, with_waiting)


def exported(cluster: Cluster, stored: ShardedModel, keep_records: bool, with_waiting: bool) -> Exported:
    (identity, setup), forest = stored.model_version, stored.whole()
    join = export_join(cluster, forest, keep_records, with_waiting) if forest.settings.label_wait else None
    origin = Origin(identity.topic_ids[TRAIN], setup.sharding, stored.positions, join.origin if join else None)
    pages, left_out = (join.pages, join.left_out) if join else (iter(()), 0)
    return Exported(forest, msgspec.to_builtins(origin, str_keys=True), pages if keep_records else None, left_out)


def import_model(
    cluster: Cluster, explicit: Collection[str], forest: Ensemble, replace: bool, train_from: str | None
) -> Imported:
    """Store `forest` under a new lineage, in one transaction. Predictors switch once they hold all of its shards."""
    origin = _origin_of(forest)
    _refuse_future(train_from or ("earliest" if origin else cluster.settings.train_from))
    layout = {"shards": len(origin.positions), "sharding": origin.sharding} if origin else {}
    stored = msgspec.structs.asdict(forest.settings) | {name: layout[name] for name in layout if name not in explicit}
    settings = adopt(cluster.settings, set(explicit) - _outdated(cluster, explicit, stored), stored, "the file")
    join = Join.of(forest) if settings.label_wait else None
    forest.state.extra.pop(JOIN_KEY, None)  # the joiner keeps it, not each of the shards
    records = forest.state.extra.pop(RECORDS_KEY, [])
    shards = forest.split(settings.shards)

    check_coordinators(cluster, transactions=True)
    if join:
        settings = with_shards_for_import(cluster, settings, explicit, origin.join if origin else None)
    create_missing(cluster, settings, ("train", *STATE_TOPICS, *((*JOIN_INPUTS, *JOIN_STATE_TOPICS) if join else ())))
    _refuse_unless_free(cluster, replace)
    prepare_for_shards(cluster, settings)
    setup = _next_setup(cluster, settings, forest.settings)
    for shard in shards:  # a backup may be from before
        erase(shard.state, setup.forgotten)
    train_topic_id = cluster.existing(cluster.names.train).id
    model_version = ModelVersion.new(uuid.uuid4().hex, {TRAIN: train_topic_id}, forest.state.record_rules, setup)
    exported_here = origin if origin and origin.train_topic_id == train_topic_id else None
    if join and not (exported_here and join_can_stay(cluster, settings)):
        _refuse_unless_join_is_free(cluster, settings, replace)
        prepare_for_join_shards(cluster, settings, settings.join_shards)
        begun = new_join(
            cluster, settings, join, records, model_version.identity, origin.join if origin else None, train_from
        )
        # What an earlier join has written there would be learned again as its events are joined again.
        ends = cluster.offsets(cluster.names.train, "latest", uncommitted=True)
        write_lineage(cluster, model_version, shards, [ends] * setup.shards, begun)
        return Imported(
            model_version, begun.start, joins_anew=True, without_records=0 if records else join.counts().waiting
        )
    again = 0
    if train_from is None and exported_here:
        positions, start = resume_positions(exported_here, setup), "where the model was exported"
    else:
        position = cluster.offsets(cluster.names.train, start := train_from or settings.train_from)
        positions, start = [position] * setup.shards, _start_in_words(cluster, start, position)
        learned = furthest(exported_here.positions) if exported_here else {}
        again = sum(max(0, offset - position.get(each, 0)) for each, offset in learned.items())
    write_lineage(cluster, model_version, shards, positions)
    return Imported(model_version, start, learned_twice=again)


def resume_positions(origin: Origin, setup: Setup) -> list[Position]:
    """Unchanged shards keep their own positions. Regrouped ones take the furthest, so nothing is learned twice."""
    if (len(origin.positions), origin.sharding) == (setup.shards, setup.sharding):
        return origin.positions
    return [furthest(origin.positions)] * setup.shards


def _refuse_future(start: str) -> None:
    if (milliseconds := start_time("--train-from", start)) and milliseconds > 1000 * time.time():
        raise SettingsError(
            f"Learning cannot go on from {moment(milliseconds / 1000)}, which is in the future, after the topic's "
            "end. Nothing was changed. Give latest, or an earlier time. A time is in UTC unless it has an offset."
        )


def _start_in_words(cluster: Cluster, start: str, position: Position) -> str:
    at_end = start_time("--train-from", start) is not None and position == cluster.offsets(
        cluster.names.train, "latest"
    )
    return f"the end of {cluster.names.train}, since it has no record as late as {start}" if at_end else start


def _next_setup(cluster: Cluster, settings: WorkerSettings, model: ModelSettings) -> Setup:
    """It overtakes any order that the trainers have yet to carry out."""
    _fence(cluster, cluster.names.training, COMMAND)
    setup = Setup(shards=settings.shards, sharding=settings.sharding, settings=model)
    if (last := _last_version(cluster)) is None:
        return setup
    return msgspec.structs.replace(
        setup, revision=last.setup.revision + 1, overruled=last.setup.overruled, forgotten=last.setup.forgotten
    )


def _outdated(cluster: Cluster, explicit: Collection[str], stored: Mapping[str, object]) -> set[str]:
    """Given settings that differ from the file's, and that a command has overruled: workers pass over those too."""
    differing = {name for name in stored if name in explicit and differs(cluster.settings, name, stored[name])}
    last = _last_version(cluster) if differing and cluster.describe(cluster.names.snapshots) else None
    return differing.intersection(last.setup.overruled) if last else set()


def _last_version(cluster: Cluster) -> ModelVersion | None:
    try:
        return current_version(cluster, History(cluster))
    except LaterFormatError:
        return None


def _origin_of(forest: Ensemble) -> Origin | None:
    try:
        return msgspec.convert(forest.origin, Origin | None, str_keys=True)
    except msgspec.ValidationError as error:
        raise ModelFileError(f"The model file's record of its training position is malformed: {error}.") from None


def _refuse_unless_free(cluster: Cluster, replace: bool) -> None:
    if trainers := cluster.members(cluster.names.trainers):
        raise ClusterError(
            f"Trainers are running ({', '.join(name for name, _ in trainers)}), "
            "and would write over the import. Nothing was changed. "
            "Stop them first; predictors can stay. One that was killed counts until its session times out."
        )
    if not replace and any(cluster.offsets(cluster.names.snapshots, "latest").values()):
        raise ClusterError(
            f"Topic {cluster.names.snapshots} already holds a model. Nothing was changed. "
            "Keep it with `streamwood export`, then give --replace."
        )


def _refuse_unless_join_is_free(cluster: Cluster, settings: WorkerSettings, replace: bool) -> None:
    check_for_join(cluster, settings)
    if joiners := cluster.members(cluster.names.joiners):
        raise ClusterError(
            f"This import begins a new join, and joiners are running ({', '.join(name for name, _ in joiners)}). "
            "Nothing was changed. Stop every worker that has the role predict first."
        )
    if not replace and any(cluster.offsets(cluster.names.join, "latest").values()):
        raise ClusterError(
            f"Topic {cluster.names.join} already holds a join. Nothing was changed. "
            "Give --replace; the events that are waiting in it will not be learned."
        )


def _fence(cluster: Cluster, names: TaskNames, shard: int) -> None:
    with closing(FencedProducer(cluster, names, shard, cluster.deadline())) as producer:
        producer.take_over()


def write_lineage(
    cluster: Cluster,
    model_version: ModelVersion,
    shards: list[Ensemble],
    positions: list[Position],
    join: NewJoin | None = None,
) -> None:
    names = cluster.names.training
    with ExitStack() as stack:
        if join:
            stack.enter_context(holding_every_shard(cluster, cluster.names.joining))
            for shard in range(cluster.existing(cluster.names.join).partitions):
                _fence(cluster, cluster.names.joining, shard)
                _fence(cluster, cluster.names.join_snapshots, shard)
        membership = stack.enter_context(holding_every_shard(cluster, names))
        reader = stack.enter_context(closing(StateReader(cluster)))
        for shard in range(1, cluster.existing(cluster.names.snapshots).partitions):
            _fence(cluster, names, shard)

        def in_both_slots(topic: str, model_version: ModelVersion, shard: int, frozen: Frozen) -> Iterator[Record]:
            """So that no fallback can land in the old lineage."""
            manifest = _previous(reader, topic, shard)
            for _ in range(2):
                manifest = next_manifest(manifest, model_version, shard, frozen)
                yield from records_of(topic, manifest, frozen.data)

        def records() -> Iterator[Record]:
            for shard, (forest, position) in enumerate(zip(shards, positions, strict=True)):
                own = {
                    each: offset for each, offset in position.items() if model_version.setup.learns_from(shard, each)
                }
                for topic in (cluster.names.snapshots, cluster.names.models):
                    frozen = Frozen(
                        forest.to_bytes(topic == cluster.names.models), {TRAIN: own}, forest.records_learned
                    )
                    yield from in_both_slots(topic, model_version, shard, frozen)
            if join:
                frozen = join.freeze()
                for shard in range(join.model_version.setup.shards):
                    yield from in_both_slots(cluster.names.join, join.model_version, shard, frozen)
                yield from join.pages  # only now, so that they lie after the join's position in the log

        seconds = transaction_seconds(cluster)
        slow = f"If it needs more than {seconds:g} s, raise transaction.timeout.ms under [kafka]."
        with closing(FencedProducer(cluster, names, 0, cluster.deadline(extra=seconds))) as producer:
            try:
                producer.take_over()
                if committed := producer.commit(records(), membership):
                    producer.await_markers()
            except Fenced as cause:
                raise ClusterError(
                    f"The import was cut off ({cause}), and is stored whole or not at all. Run it again with "
                    f"--replace. {slow}"
                ) from None
            if not committed:
                raise ClusterError(
                    f"The import was aborted: a trainer may have started. Nothing was changed. Try again. {slow}"
                )


def _previous(reader: StateReader, topic: str, shard: int) -> Manifest | None:
    try:
        return reader.manifest(topic, shard)
    except LaterFormatError:
        return None  # importing a backup is the way back from a later release
