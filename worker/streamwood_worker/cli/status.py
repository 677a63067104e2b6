"""`streamwood status`: each shard, the join and its sources, as of the last snapshot."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from streamwood_worker.cli.options import JsonFlag, setting_flags
from streamwood_worker.config.load import Given
from streamwood_worker.terminal import printable

if TYPE_CHECKING:
    from streamwood_worker.snapshots.status import JoinStatus, SourceStatus

_ROW = "{:>5}  {:>15}  {:>12}  {:>12}  {}"
_JOIN_ROW = "{:>13}  {:>10}  {:>12}  {:>10}  {:>12}  {}"
_SOURCE_ROW = "{:>13}  {:>10}  {:>12}  {:>10}  {:>7}  {:<20}  {}"


@setting_flags("name", "brokers", "connect_timeout_seconds")
def status(given: Given, as_json: JsonFlag = False) -> None:
    """Show who owns each shard and the join, and how far it had come at its last snapshot."""
    from streamwood_worker.kafka.cluster import Cluster
    from streamwood_worker.snapshots.status import join_status, shard_statuses

    settings = given.cluster()
    with Cluster(settings) as cluster:
        shards, join = shard_statuses(cluster), join_status(cluster)
    if as_json:
        shown: dict[str, object] = {"name": settings.name, "shards": [shard._asdict() for shard in shards]}
        if join:
            shown["join"] = join._asdict() | {
                "sources": [own._asdict() for own in join.sources],
                "shards": [own._asdict() for own in join.shards],
            }
        print(json.dumps(shown))
        return
    print(_ROW.format("shard", "records learned", "lag", "snapshot age", "owner"))
    for shard, owner, learned, lag, age in shards:
        saved = ("-", "none yet") if age is None else (f"{lag:,}", f"{age:,.0f} s")
        print(_ROW.format(shard, f"{learned:,}", *saved, printable(owner or "nobody")))
    if join:
        for line in (*_join_lines(join), *_source_lines(join.sources)):
            print(line)
        for loss in join.losses:
            print(printable(f"Since the join began: {loss['message']}"))


def _join_lines(join: "JoinStatus") -> Iterator[str]:
    yield "\n" + _JOIN_ROW.format("events joined", "waiting", "requests lag", "labels lag", "snapshot age", "joiner")
    for shard, owner, *counts, age in join.shards:
        yield _JOIN_ROW.format(
            *("-" if count is None else f"{count:,}" for count in counts),
            "none yet" if age is None else f"{age:,.0f} s",
            (f"shard {shard}: " if len(join.shards) > 1 else "")
            + printable(owner or "nobody")
            + (f" ({join.standing_by} standing by)" if join.standing_by and shard == 0 else ""),
        )


def _source_lines(sources: "list[SourceStatus]") -> Iterator[str]:
    if sources:
        yield "\n" + _SOURCE_ROW.format("rows taken", "ahead", "lag", "look-ups", "matched", "latest row", "source")
    for own in sources:
        counts = (own.rows["taken"], own.rows_ahead, own.lag, own.lookups)
        yield _SOURCE_ROW.format(
            *("-" if count is None else f"{count:,}" for count in counts),
            f"{own.matched / own.lookups:.1%}" if own.lookups else "-",
            own.latest_row or "-",
            printable(f"{own.name} ({own.kind}{f', on {own.topic}' if own.topic else ''})"),
        )
    yield from (
        printable(f"The {own.kind} {own.name!r} is not being read: {own.trouble}") for own in sources if own.trouble
    )
