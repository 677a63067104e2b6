"""Stored bytes become arrays, if they are of the right size."""

import math
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import DTypeLike, NDArray

from streamwood.storage.checks import require

Count = Annotated[int, Meta(ge=0, le=2**62)]


def view_of(data: bytes, dtype: DTypeLike, *shape: int) -> NDArray[Any]:
    require(len(data) == math.prod(shape) * np.dtype(dtype).itemsize, "an array has the wrong size")
    return np.frombuffer(data, dtype).reshape(shape)


def array_of(data: bytes, dtype: DTypeLike, *shape: int) -> NDArray[Any]:
    return view_of(data, dtype, *shape).copy()
