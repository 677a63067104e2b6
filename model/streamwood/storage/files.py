"""Model files on disk."""

import os
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from streamwood.errors import ModelFileError
from streamwood.storage.envelope import MARK

Model = TypeVar("Model")


def write_atomically(path: Path, data: bytes, private: bool = False) -> None:
    """A crash leaves the old file or the new one, never part of either. Only its owner can read a `private` one."""
    path = path.resolve()
    if path.exists() and not path.is_file():  # such as /dev/null, which must not be replaced
        path.write_bytes(data)
        return
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.touch(0o600 if private else 0o666)
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_model_file(path: Path, decode: Callable[[bytes], Model]) -> Model:
    try:
        with path.open("rb") as file:
            start = file.read(len(MARK))  # a huge file of another kind is refused without being read
            return decode(start + file.read() if start == MARK else start)
    except OSError as error:
        raise ModelFileError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from None
    except ModelFileError as error:
        raise ModelFileError(f"{path}: {error}") from None
