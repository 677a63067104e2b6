"""The envelope around everything that is stored: a mark, a format version, a checksum, and MessagePack data."""

import struct
import zlib
from typing import Any

import msgpack

from streamwood.errors import ModelFileError

FORMAT = 1
MARK = b"\x89STRWOOD"
_HEADER = struct.Struct("<8sII")  # mark, format, CRC-32 of the format and all that follows the header


def seal(kind: str, body: dict[str, Any]) -> bytes:
    packer = msgpack.Packer(autoreset=False)
    packer.pack([kind, body])
    payload = packer.getbuffer()
    return b"".join([_HEADER.pack(MARK, FORMAT, _checksum(FORMAT, payload)), payload])


def unseal(kind: str, data: bytes) -> dict[str, Any]:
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
    if found != kind or not isinstance(body, dict):
        raise damaged(kind, "it holds something else")
    return body


def damaged(kind: str, cause: str) -> ModelFileError:
    return ModelFileError(f"The {kind} is damaged: {cause}. Use another copy of it.")


def _checksum(version: int, payload: memoryview) -> int:
    return zlib.crc32(payload, zlib.crc32(version.to_bytes(4, "little")))
