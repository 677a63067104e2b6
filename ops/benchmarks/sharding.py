"""What each `sharding` mode gains and costs, with three shards and records dealt to partitions in turn.

The merged forest answers each 48 records before its shards learn them. Speed is one whole forest's learning time over
the slowest shard's, each run alone: what three workers would give, leaving Kafka aside.
"""

import time

from ops.benchmarks.streams import BATCH, Stream, read_stream
from ops.benchmarks.table import header, row
from streamwood.ensemble import Ensemble, warm_up
from streamwood.scoring.scorer import Scorer

SHARDS, STEP = 3, 48
MODES = {"one shard": (1, 1), "trees": (SHARDS, 1), "records": (SHARDS, SHARDS)}  # shards, and one in how many records


def served_score(stream: Stream, shards: int, stride: int) -> float:
    parts = [Ensemble(stream.settings(), shard, shards) for shard in range(shards)]
    scorer = Scorer(parts[0].settings)
    for start in range(0, len(stream.records), STEP):
        records = stream.records[start : start + STEP]
        published = [Ensemble.from_bytes(part.to_bytes(published=True)) for part in parts]
        scorer.add(Ensemble.merge(published).score(records))
        for shard, part in enumerate(parts):
            part.learn(records[shard % stride :: stride])
    return scorer.cumulative().values[scorer.headline]


def slowest_shard_seconds(stream: Stream, shards: int, stride: int) -> float:
    def seconds(shard: int) -> float:
        part, records = Ensemble(stream.settings(), shard, shards), stream.records[shard % stride :: stride]
        began = time.perf_counter()
        for start in range(0, len(records), BATCH):
            part.learn(records[start : start + BATCH])
        return time.perf_counter() - began

    return max(min(seconds(shard) for _ in range(3)) for shard in range(shards))


if __name__ == "__main__":
    warm_up()
    header("stream", *(f"score, {mode}" for mode in MODES), "speed, trees", "speed, records")
    for stream in map(read_stream, ("elec", "adult", "bike", "fried")):
        form = ".1%" if stream.task == "classification" else ".3g"
        whole, *sharded = (slowest_shard_seconds(stream, *mode) for mode in MODES.values())
        scores = [format(served_score(stream, *mode), form) for mode in MODES.values()]
        row(stream.name, *scores, *(f"{whole / seconds:.1f}" for seconds in sharded))
