"""`streamwood status`: each shard, as of its last snapshot."""

import json

from streamwood_worker.cli.options import JsonFlag, setting_flags
from streamwood_worker.config.load import Given
from streamwood_worker.terminal import printable

_ROW = "{:>5}  {:>15}  {:>12}  {:>12}  {}"


@setting_flags("name", "brokers", "connect_timeout_seconds")
def status(given: Given, as_json: JsonFlag = False) -> None:
    """Show who owns each shard, and how far it had come at its last snapshot."""
    from streamwood_worker.kafka.cluster import Cluster
    from streamwood_worker.snapshots.status import shard_statuses

    settings = given.cluster()
    with Cluster(settings) as cluster:
        shards = shard_statuses(cluster)
    if as_json:
        print(json.dumps({"name": settings.name, "shards": [shard._asdict() for shard in shards]}))
        return
    print(_ROW.format("shard", "records learned", "lag", "snapshot age", "owner"))
    for shard, owner, learned, lag, age in shards:
        saved = ("-", "none yet") if age is None else (f"{lag:,}", f"{age:,.0f} s")
        print(_ROW.format(shard, f"{learned:,}", *saved, printable(owner or "nobody")))
