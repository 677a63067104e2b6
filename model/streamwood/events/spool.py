"""Things that are put by for later, in bounded memory. What does not fit waits in temporary files."""

import os
import pickle
from collections import Counter
from tempfile import TemporaryFile, gettempdir
from typing import IO, Generic, NamedTuple, TypeVar
from weakref import finalize

from streamwood.errors import StreamwoodError

HELD_BYTES = 128 << 20
VALUE_BYTES = 80  # what Python holds for one value of a record, roughly
_FILE_BYTES = 256 << 20  # a file goes as soon as nothing in it is wanted

Item = TypeVar("Item")


class _Place(NamedTuple):
    file: IO[bytes]
    start: int
    size: int


class Spool(Generic[Item]):
    """An item must not be changed while it is here: the change may be lost."""

    def __init__(self) -> None:
        self._held: dict[object, tuple[Item, int]] = {}
        self._places: dict[object, _Place] = {}
        self._items_in: Counter[IO[bytes]] = Counter()
        self._held_bytes = 0
        self._file: IO[bytes] | None = None
        finalize(self, _close_all, self._items_in)

    def put(self, key: object, item: Item, size: int) -> None:
        if self._held_bytes < HELD_BYTES:
            self._held[key] = item, size
            self._held_bytes += size
            return
        data = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
        try:
            if self._file is None or self._file.closed or self._file.tell() > _FILE_BYTES:
                self._file = TemporaryFile()  # noqa: SIM115  # it has no name, and is closed with its last item
            self._places[key] = _Place(self._file, self._file.tell(), len(data))
            self._items_in[self._file] += 1
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise StreamwoodError(
                f"Records that wait cannot be written to {gettempdir()}: {error.strerror}. "
                "Make room there, or name another folder in the variable TMPDIR."
            ) from None

    def get(self, key: object) -> Item:
        if key in self._held:
            return self._held[key][0]
        file, start, size = self._places[key]
        item: Item = pickle.loads(os.pread(file.fileno(), size, start))
        return item

    def pop(self, key: object) -> Item:
        item = self.get(key)
        self.discard(key)
        return item

    def discard(self, key: object) -> None:
        if key in self._held:
            self._held_bytes -= self._held.pop(key)[1]
            return
        file = self._places.pop(key).file
        self._items_in[file] -= 1
        if not self._items_in[file]:
            del self._items_in[file]
            file.close()


def _close_all(files: Counter[IO[bytes]]) -> None:
    for file in files:
        file.close()
