"""A body as a file: a mark and the format, the large arrays as raw bytes, the sealed rest, and the length of that.

The rest holds each array's place and checksum. So one pass writes the file, and no array is ever held twice.
"""

import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any

from msgpack import ExtType

from streamwood.events.freezing import give_back
from streamwood.events.stored_arrays import PIECE, Unread
from streamwood.storage.envelope import FORMAT, damaged, seal, unseal
from streamwood.storage.formats import Body

_MARK = b"\x89STRFILE"
_HEADER, _TRAILER = struct.Struct("<8sI"), struct.Struct("<Q")
_PLACE = struct.Struct("<QQI")  # an array's offset, its size and its CRC-32
_ARRAY = 1  # the MessagePack extension that holds a place


def write_body(file: IO[bytes], kind: str, body: Body) -> None:
    """In a frozen child, the arrays are wiped as they are written."""
    end = file.write(_HEADER.pack(_MARK, FORMAT))

    def write_array(pieces: Iterable[memoryview]) -> ExtType:
        nonlocal end
        start, checksum = end, 0
        for piece in pieces:
            checksum, end = zlib.crc32(piece, checksum), end + file.write(piece)
            give_back(piece)
        return ExtType(_ARRAY, _PLACE.pack(start, end - start, checksum))

    def placed(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: placed(own) for name, own in value.items()}
        if isinstance(value, Iterator) or (isinstance(value, list) and value and isinstance(value[0], memoryview)):
            return write_array(value)
        return list(map(placed, value)) if isinstance(value, list) else value

    file.write(_TRAILER.pack(file.write(seal(kind, placed(body)))))


def read_body(file: IO[bytes], kind: str) -> tuple[int, Body]:
    """As `unseal`, whose data it also takes. Each array is read when it is asked for, so the file must stay open."""
    size, _ = file.seek(0, os.SEEK_END), file.seek(0)
    header = file.read(_HEADER.size)
    if not header.startswith(_MARK):
        file.seek(0)
        return unseal(kind, file.read())
    file.seek(size - _TRAILER.size)
    arrays_end = size - _TRAILER.size - _TRAILER.unpack(file.read(_TRAILER.size))[0]
    if arrays_end < _HEADER.size:
        raise damaged(kind, "it is cut short")
    file.seek(arrays_end)
    version, body = unseal(kind, file.read(size - _TRAILER.size - arrays_end))
    if header != _HEADER.pack(_MARK, version):
        raise damaged(kind, "its header does not match")

    def read_array(start: int, end: int, expected: int) -> Iterator[bytes]:
        checksum = 0
        for offset in range(start, end, PIECE):
            file.seek(offset)
            checksum = zlib.crc32(piece := file.read(min(PIECE, end - offset)), checksum)
            if offset + PIECE >= end and checksum != expected:
                raise damaged(kind, "an array's checksum does not match")
            yield piece

    def found(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: found(own) for name, own in value.items()}
        if isinstance(value, ExtType) and len(value.data) == _PLACE.size:
            start, count, checksum = _PLACE.unpack(value.data)
            if start + count > arrays_end:
                raise damaged(kind, "it is cut short")
            return Unread(count, read_array(start, start + count, checksum))
        return list(map(found, value)) if isinstance(value, list) else value

    return version, found(body)
