"""Find a partition's newest generation without reading the old ones. No Kafka call is made here."""

import io
from collections.abc import Callable, Iterable
from functools import partial
from typing import IO, Any, NamedTuple

from streamwood_worker.snapshots.generations import Assembler, Damage, Generation, manifest_in
from streamwood_worker.snapshots.manifest import Manifest

FileFor = Callable[[int], IO[bytes]]  # to hold about so many bytes


def in_memory(size: int) -> IO[bytes]:
    return io.BytesIO()


class PartitionLog(NamedTuple):
    """One partition, as far as it went when we looked."""

    end: int
    read: Callable[[int, int], Iterable[Any]]  # the committed messages from one offset up to, not including, another


class SearchResult(NamedTuple):
    """Both are None only for a partition that holds nothing at all."""

    generation: Generation | None  # the newest that is whole
    damage: Damage | None  # why there is no newer one


def newest_manifest(log: PartitionLog) -> Manifest | None:
    """The newest that is whole. Its chunks are not checked."""
    last = _last_manifest(log)
    if last and isinstance(last[0], Damage):
        older = newest_generation(log).generation
        return older.manifest if older else None
    return last[0] if last and isinstance(last[0], Manifest) else None


def _last_manifest(log: PartitionLog) -> tuple[Manifest | Damage, int] | None:
    """The last manifest and its offset. It is usually the record before the last, which is a commit marker."""
    end, reach = log.end, 2
    while end > 0:
        start = max(0, end - reach)
        found = [(manifest, message.offset()) for message in log.read(start, end) if (manifest := manifest_in(message))]
        if found:
            return found[-1]
        end, reach = start, reach * 4
    return None


def newest_generation(log: PartitionLog, file_for: FileFor = in_memory) -> SearchResult:
    last = _last_manifest(log)
    new_file = partial(file_for, last[0].size if last and isinstance(last[0], Manifest) else 0)
    if last and isinstance(last[0], Manifest):
        found = _assemble(log.read(max(0, last[1] - last[0].keys), last[1] + 1), new_file)
        if found.generation and not found.damage:
            return found
    return _assemble(log.read(0, log.end), new_file)


def _assemble(messages: Iterable[Any], new_file: Callable[[], IO[bytes]]) -> SearchResult:
    assembler = Assembler(new_file)
    by_slot: dict[int, Generation | Damage] = {}  # what compaction would leave, so that its timing changes nothing
    newest: Generation | Damage | None = None
    for message in messages:
        if completed := assembler.add(message):
            newest = by_slot[assembler.slot] = completed
        elif newest is None:
            newest = Damage("it has records but no manifest", message.offset())
    if isinstance(newest, Generation):
        return SearchResult(newest, None)
    return SearchResult(next((other for other in by_slot.values() if isinstance(other, Generation)), None), newest)
