"""`streamwood rewind`: the restore points, and the way back to one."""

import json
import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamwood.errors import SettingsError
from streamwood_worker.cli.options import CLUSTER_SETTINGS, DryRun, JsonFlag, WaitSeconds, setting_flags
from streamwood_worker.config.load import Given
from streamwood_worker.config.settings import start_time
from streamwood_worker.terminal import moment, tell

if TYPE_CHECKING:
    from streamwood_worker.kafka.cluster import Cluster
    from streamwood_worker.snapshots.history import Point


def _time(text: str) -> Any:
    return typer.Option(metavar="TIME", help=text)


@setting_flags(*CLUSTER_SETTINGS)
def rewind(
    given: Given,
    to: Annotated[str | None, _time("Go back to before the records of this time.  [default: --skip-from]")] = None,
    skip_from: Annotated[
        str | None, _time("Never learn the training records from this time...  [default: --to]")
    ] = None,
    skip_to: Annotated[str | None, _time("...up to this one, or up to now with `latest`.")] = None,
    forget_skips: Annotated[bool, typer.Option("--forget-skips", help="Learn what earlier rewinds skipped.")] = False,
    dry_run: DryRun = False,
    wait: WaitSeconds = 60,
    as_json: JsonFlag = False,
) -> None:
    """List the restore points; or go back to one, skip bad records and learn the rest again. Workers keep running."""
    from streamwood_worker.kafka.cluster import Cluster
    from streamwood_worker.operations.orders import await_order, command
    from streamwood_worker.operations.rewind import rewinding, skip_between

    to_ms, from_ms = _milliseconds("--to", to or skip_from), _milliseconds("--skip-from", skip_from or to)
    until_ms = _milliseconds("--skip-to", skip_to)
    if (skip_from and not skip_to) or (to_ms is None and (skip_to or forget_skips)):
        raise SettingsError("Give --to TIME to go back, or both --skip-from and --skip-to to go back and skip records.")
    with Cluster(given.cluster()) as cluster:
        if to_ms is None or from_ms is None:
            return _list(cluster, as_json)
        with command(cluster, "rewind") as step:
            stored = step.model()
            skip = None if until_ms is None else skip_between(cluster, from_ms, until_ms)
            order, point = rewinding(step, stored.model_version, to_ms, skip, forget_skips)
            about = _about(point)
            tell(f"Going back to {about['written_at']}, when {about['records_learned']:,} records had been learned.")
            for own in order.model_version.setup.skips:
                tell(f"Skipping the training records from {moment(own.from_ms / 1000)} to {moment(own.to_ms / 1000)}.")
            if not order.model_version.setup.skips:
                tell("Every later record is learned again. To leave out bad ones, give --skip-from and --skip-to.")
            if not dry_run:
                order = step.give(order, stored)
        tell("Nothing was changed." if dry_run else await_order(cluster, order, wait, may_stand_in=False))
    if as_json:
        print(json.dumps({"restore_point": about, "stored": not dry_run}))
    return None


def _milliseconds(flag: str, text: str | None) -> int | None:
    if text is None:
        return None
    found = start_time(flag, text)
    return found if found is not None else 0 if text == "earliest" else int(time.time() * 1000)


def _list(cluster: "Cluster", as_json: bool) -> None:
    from streamwood_worker.operations.rewind import restore_points
    from streamwood_worker.snapshots.current import current_version
    from streamwood_worker.snapshots.history import History

    model_version = current_version(cluster, history := History(cluster))
    skips = model_version.setup.skips if model_version else ()
    points = list(map(_about, restore_points(cluster, history, model_version, skips))) if model_version else []
    skipped = [{"from": moment(skip.from_ms / 1000), "to": moment(skip.to_ms / 1000)} for skip in skips]
    if as_json:
        return print(json.dumps({"restore_points": points, "skipped": skipped}))
    print(f"{'written at':20}  {'records learned':>15}  kept as")
    for point in points:
        print(f"{point['written_at']:20}  {point['records_learned']:15,}  {point['kept_as']}")
    for own in skipped:
        print(f"The records from {own['from']} to {own['to']} are skipped.")
    return None if points else tell(f"{history.topic} holds no restore point whose later records Kafka still has.")


def _about(model: "list[Point]") -> dict[str, Any]:
    newest = max(model, key=lambda point: point.manifest.written_at)
    return {
        "written_at": moment(newest.manifest.written_at),
        "records_learned": max(point.manifest.records_learned for point in model),
        "kept_as": newest.manifest.notes.get("command") or newest.slot.partition("/")[0],
        "positions": [point.position for point in model],
    }
