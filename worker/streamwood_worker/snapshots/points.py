"""Restore points: when a shard keeps one, and which of them a model can go back to. No Kafka call is made here."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from streamwood_worker.kafka.cluster import Position
from streamwood_worker.snapshots.history import FIRST, UNDO, Point
from streamwood_worker.snapshots.manifest import ModelVersion, Skip

HOUR, DAY = 3_600, 86_400
HOURS_KEPT, DAYS_KEPT = 24, 7


def slot_due(last: float | None, now: float) -> str | None:
    """Where a shard keeps a snapshot that it writes now, if it does. `last` is when its model last kept one."""
    if last is None:
        return FIRST
    if now // DAY != last // DAY:
        return f"day/{int(now // DAY) % DAYS_KEPT}"
    return f"hour/{int(now // HOUR) % HOURS_KEPT}" if now // HOUR != last // HOUR else None


def of_model(points: Iterable[Point], model_version: ModelVersion) -> list[Point]:
    """Oldest first."""
    own = (point for point in points if point.manifest.identity == model_version.identity and point.slot != UNDO)
    return sorted(own, key=lambda point: point.manifest.written_at)


def is_untouched(point: Point, skips: Sequence[Skip]) -> bool:
    """Whether it would be the same, had the model always skipped just these records."""
    own = point.manifest.setup.skips
    differing = [skip for skip in (*own, *skips) if (skip in own) != (skip in skips)]
    return all(is_before(point.position, skip.starts) for skip in differing)


def is_before(position: Position, limit: Position) -> bool:
    return all(offset <= limit.get(partition, offset) for partition, offset in position.items())


def whole_models(points: Iterable[Point], usable: Callable[[Point], bool] = lambda point: True) -> list[list[Point]]:
    """Each with a point for every shard, all of one setup. The least advanced comes first."""
    by_setup: defaultdict[tuple[int, int], list[Point]] = defaultdict(list)
    for point in filter(usable, points):
        by_setup[point.manifest.setup.revision, point.manifest.setup.shards].append(point)
    models: dict[tuple[int, str], list[Point]] = {}
    for (revision, shards), own in by_setup.items():
        newest: dict[int, Point] = {}
        for point in sorted(own, key=lambda point: point.manifest.written_at):
            newest[point.manifest.shard] = point
            if len(newest) == shards:  # the shards of one hour are written apart, and are one model
                models[revision, point.slot] = [newest[shard] for shard in range(shards)]
    return sorted(models.values(), key=lambda model: (progress(model), written_at(model)))


def progress(model: Sequence[Point]) -> float:
    """The offsets that a shard has passed, on average or in all."""
    shards = len(model) if model[0].manifest.setup.sharding == "trees" else 1
    return sum(sum(point.position.values()) for point in model) / shards


def written_at(model: Sequence[Point]) -> float:
    return max(point.manifest.written_at for point in model)
