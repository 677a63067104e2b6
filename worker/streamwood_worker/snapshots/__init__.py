"""How a shard is stored on the compacted topics, and read back.

`M.snapshots`, `M.models` and `M.join` have a partition for each shard. One write is a generation, in one transaction:

    <shard>/<slot>/0, 1, ...   the bytes, in chunks of 900,000; then tombstones, so a shrunken model leaves none behind
    <shard>/<slot>/manifest    see `manifest`; it has the header streamwood-format

The slot is the sequence mod 2, so compaction keeps exactly two generations. A reader looks back from the end for the
last manifest. The group's offsets are only there to prove membership. An import writes both slots, so that no fallback
can reach the lineage before it.

`M.history` has the slots `first`, `hour/0` to `hour/23`, `day/0` to `day/6`, `order` and `undo`. Its partition 0 holds
only the small `<slot>/<shard>/manifest` and `resent`, so that every trainer can follow it. The chunks are in partition
1.

`M.journal` uses no key twice, and each snapshot deletes what neither it nor the one before it needs:

    <id>/calls/<n>             the join's calls (`events/journal.py`); an entry's last record has streamwood-format
    <id>/segments/<n>          the waiting entries that are new or changed (`events/labels/segments.py`)

An entry of over 64 records takes several transactions, and counts only with its last. A new id begins with a new join,
and after damage.

`M.waiting` is a plain log of pages of events (`events/pages.py`) and of notes for `why` (`roles/joiner/decisions.py`).
A training record from the joiner is keyed by the event's number, times `join_shards`, plus its shard. Its headers are
`streamwood-losses`, two float32 for `compare`, and `streamwood-told`, when the entities heard its label, for `rewind`.
It may have the fields `__weight` and `__delay`.

The compacted topics must not also delete, or an idle shard's only snapshot would expire. `segment.bytes` is small,
since the segment being written is never compacted. `min.compaction.lag.ms` lets a slow reader finish a generation that
has just been replaced.
"""
