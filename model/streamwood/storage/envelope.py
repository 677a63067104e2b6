"""The envelope around everything that is stored: a mark, a format version, a checksum, and MessagePack data."""

import io
import struct
import zlib
from collections.abc import Iterator
from itertools import chain

import msgpack

from streamwood.errors import ModelFileError
from streamwood.storage.formats import FORMATS, Body

FORMAT = max(FORMATS)  # the one that is written
MARK = b"\x89STRWOOD"
_HEADER = struct.Struct("<8sII")  # mark, format, CRC-32 of the format and all that follows the header


def seal(kind: str, body: Body) -> bytes:
    sealed, checksum = io.BytesIO(), _checksum(FORMAT, b"")
    sealed.seek(_HEADER.size)
    for piece in _packed([kind, body], levels=3):
        sealed.write(piece)
        checksum = zlib.crc32(piece, checksum)
    sealed.seek(0)
    sealed.write(_HEADER.pack(MARK, FORMAT, checksum))
    return sealed.getvalue()


def _packed(value: object, levels: int) -> Iterator[bytes]:
    """In pieces, so that a large model is never held twice, and other threads get their turns meanwhile."""
    if levels and isinstance(value, list | dict):
        is_map, packer = isinstance(value, dict), msgpack.Packer(buf_size=16)
        yield packer.pack_map_header(len(value)) if is_map else packer.pack_array_header(len(value))
        for item in chain.from_iterable(value.items()) if isinstance(value, dict) else value:
            yield from _packed(item, levels - 1)
    else:
        yield msgpack.packb(value, default=_listed)


def _listed(value: object) -> object:
    """A list may be given as an iterator, whose items are made only now."""
    return list(value) if isinstance(value, Iterator) else value


def format_of(data: bytes) -> int:
    """Of bytes that `unseal` has accepted."""
    return int(_HEADER.unpack_from(data)[1])


def unseal(kind: str, data: bytes) -> tuple[int, Body]:
    """The format that it was written in, and the body as it was written."""
    if len(data) < _HEADER.size or not data.startswith(MARK):
        raise ModelFileError(f"This is not a Streamwood {kind}. Give one that Streamwood wrote.")
    _, version, checksum = _HEADER.unpack_from(data)
    payload = memoryview(data)[_HEADER.size :]
    if checksum != _checksum(version, payload):
        raise damaged(kind, "its checksum does not match")
    if version > FORMAT:
        raise ModelFileError(
            f"The {kind} has format {version}, and this release reads up to format {FORMAT}. Upgrade Streamwood."
        )
    try:
        found, body = msgpack.unpackb(payload)
    except (ValueError, TypeError, msgpack.UnpackException):
        raise damaged(kind, "its data cannot be decoded") from None
    if found != kind or version < 1 or not isinstance(body, dict):
        raise damaged(kind, "it holds something else")
    return version, body


def damaged(kind: str, cause: str) -> ModelFileError:
    return ModelFileError(f"The {kind} is damaged: {cause}. Use another copy of it.")


def _checksum(version: int, payload: bytes | memoryview) -> int:
    return zlib.crc32(payload, zlib.crc32(version.to_bytes(4, "little")))
