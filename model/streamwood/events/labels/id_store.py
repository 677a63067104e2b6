"""The positions of the older waiting events, by their ids' keys, in RocksDB."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from weakref import finalize

import numpy as np
import rocksdict

from streamwood.errors import CacheLost
from streamwood.events import cache
from streamwood.events.arrays import NONE, Keys, Numbers, Records
from streamwood.events.labels.layout import FETCHED

WRITE_BUFFER_BYTES = 16 << 20  # there are up to three
_BLOCK_CACHE_BYTES = 96 << 20
_MOST_OPEN_FILES = 500  # half of what a process usually may have
_NO_ROOM = tuple(map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EMFILE)))


class IdStore:
    def __init__(self) -> None:
        with cache.writing():
            self._folder = cache.Subfolder()
        self._opened: list[rocksdict.Rdict] = []
        self.close = finalize(self, _close, self._opened, self._folder, os.getpid())
        self._options, self._unlogged = _options(), rocksdict.WriteOptions()
        self._unlogged.disable_wal = True  # type: ignore[assignment, method-assign]  # it is never opened again
        with self._guarded():
            self._opened.append(rocksdict.Rdict(str(self._folder.path), self._options))

    def get(self, keys: Keys) -> Numbers:
        """NONE for one that is not there."""
        with self._guarded():
            found: list[bytes | None] = self._opened[0].get(_each(keys))  # type: ignore[arg-type, assignment]
        none = NONE.to_bytes(8, signed=True)
        return np.frombuffer(b"".join([each or none for each in found]), ">i8").astype(np.int64)

    def put(self, keys: Keys, positions: Numbers) -> None:
        """Each key once."""
        batch, order = rocksdict.WriteBatch(raw_mode=True), keys.argsort()  # in order, they are quicker to insert
        for key, position in zip(_each(keys[order]), _each(positions[order]), strict=True):
            batch.put(key, position)
        self._write(batch)

    def load(self, runs: Iterable[tuple[Keys, Numbers]], count: int) -> None:
        """Fill an empty store with so many runs of ids, by an external sort. Each key comes once.

        It gives RocksDB finished files that do not overlap, so nothing is left to compact.
        """
        starts = np.arange(count, dtype=np.uint64) * np.uint64((2**64 - 1) // count)  # of as many ranges of keys
        with cache.writing(), cache.unnamed_file() as scratch:
            bounds, written = [], 0
            for keys, positions in runs:
                pairs, order = np.empty(len(keys), FETCHED), keys.argsort()
                pairs["key"], pairs["position"] = keys[order], positions[order]
                cache.write_at(scratch, pairs.view(np.uint8).data, written * FETCHED.itemsize)
                bounds.append((written + np.append(pairs["key"].searchsorted(starts), len(pairs))) * FETCHED.itemsize)
                written += len(pairs)
            for own in range(count):
                parts = (os.pread(scratch.fileno(), run[own + 1] - run[own], run[own]) for run in bounds)
                if len(pairs := np.frombuffer(b"".join(parts), FETCHED)):
                    self._ingest(pairs[pairs["key"].argsort()])

    def _ingest(self, pairs: Records) -> None:
        path = str(self._folder.path / "sorted")
        with self._guarded():
            file, moving = rocksdict.SstFileWriter(self._options), rocksdict.IngestExternalFileOptions()
            file.open(path)
            for part in np.array_split(pairs, len(pairs) // 2**16 + 1):
                for key, position in zip(_each(part["key"]), _each(part["position"]), strict=True):
                    file[key] = position
            file.finish()
            moving.set_move_files(True)
            self._opened[0].ingest_external_file([path], moving)

    def delete(self, keys: Keys) -> None:
        batch = rocksdict.WriteBatch(raw_mode=True)
        for key in _each(np.sort(keys)):
            batch.delete(key)
        self._write(batch)

    def _write(self, batch: rocksdict.WriteBatch) -> None:
        with self._guarded():
            self._opened[0].write(batch, self._unlogged)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # rocksdict raises no narrower class
            if cause := next((each for each in _NO_ROOM if each in str(error)), None):
                raise cache.unwritable(cause) from None
            raise CacheLost(
                f"The index of the waiting events in {self._folder.path} was deleted or damaged while in use "
                f"({error}). It is only a cache, which a new start builds again. Let nothing else change cache_dir."
            ) from None


def _each(numbers: Keys | Numbers) -> list[bytes]:
    """Big-endian, so that their order is that of the numbers."""
    each: list[bytes] = numbers.astype(">u8").view("V8").tolist()
    return each


def _options() -> rocksdict.Options:
    """Nearly every event's id is new, so Bloom filters answer most look-ups. They are paged through the one cache."""
    table = rocksdict.BlockBasedOptions()
    table.set_bloom_filter(6, False)  # bits a key: a false match costs less than a filter that is not in the cache
    table.set_block_cache(rocksdict.Cache(_BLOCK_CACHE_BYTES))
    table.set_cache_index_and_filter_blocks(True)
    table.set_partition_filters(True)
    table.set_index_type(rocksdict.BlockBasedIndexType.two_level_index_search())
    options = rocksdict.Options(raw_mode=True)
    options.set_block_based_table_factory(table)
    options.set_compression_type(rocksdict.DBCompressionType.none())  # the keys are hashes
    options.set_write_buffer_size(WRITE_BUFFER_BYTES)
    options.set_max_write_buffer_number(3)
    options.set_memtable_whole_key_filtering(True)
    options.set_memtable_prefix_bloom_ratio(0.05)
    options.set_max_open_files(_MOST_OPEN_FILES)
    options.set_target_file_size_base(256 << 20)
    options.set_max_log_file_size(1 << 20)
    options.set_keep_log_file_num(2)
    return options


def _close(opened: list[rocksdict.Rdict], folder: cache.Subfolder, process: int) -> None:
    if os.getpid() != process:  # a forked child has none of RocksDB's threads, and would wait for them for ever
        _inherited.append(opened)
        return
    folder.remove()  # first, so that RocksDB gives up at once on saving what it holds
    while opened:
        with suppress(Exception):
            opened.pop().close()


_inherited: list[object] = []
