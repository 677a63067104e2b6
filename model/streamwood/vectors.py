"""Short vectors for kernels: 32 bytes that one instruction adds or multiplies, and that stay in a register.

numba makes these only of long, plain loops. Each lane is worked out as a scalar would be, so every machine gives the
same bits.
"""

import operator
from collections.abc import Callable
from typing import Any, Protocol, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

_BYTES = 32
LANES = 8  # of float32; a vector of float64 has four


class Vector(Protocol):
    def __add__(self, other: "Vector") -> "Vector": ...
    def __sub__(self, other: "Vector") -> "Vector": ...
    def __mul__(self, other: "Vector") -> "Vector": ...


def aligned(*shape: int) -> NDArray[np.float32]:
    """Zeros that begin at a whole vector. One that lies across two cache lines is several times slower to add to."""
    space = np.zeros(int(np.prod(shape)) + LANES, np.float32)
    start = -space.ctypes.data % _BYTES // space.itemsize
    return space[start : start + len(space) - LANES].reshape(shape)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lanes = dtype, 8 * _BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


def _model(manager: Any, vector: _VectorType) -> Any:
    return models.PrimitiveModel(
        manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes)
    )


register_model(_VectorType)(_model)


def _define(operation: Any, instruction: str) -> None:
    def typer(left: Any, right: Any) -> Any:
        return left if isinstance(left, _VectorType) and left == right else None

    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)

    type_callable(operation)(lambda context: typer)
    lower_builtin(operation, _VectorType, _VectorType)(generate)


for _name in ("add", "sub", "mul"):
    _define(getattr(operator, _name), f"f{_name}")


def _address(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector, start = _VectorType(signature.args[0].dtype), arguments[1]
    array = target.make_array(signature.args[0])(target, builder, arguments[0])
    if target.enable_boundscheck:
        for place in (start, builder.add(start, start.type(vector.lanes - 1))):
            cgutils.do_boundscheck(target, builder, place, array.nitems)
    return builder.bitcast(builder.gep(array.data, [start]), target.get_value_type(vector).as_pointer())


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order))


def _load(context: Any, array: Any, start: Any) -> Any:
    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(target, builder, signature, arguments), align=4)

    return (_VectorType(array.dtype)(array, types.int64), generate) if array.layout == "C" else None


def _store(context: Any, array: Any, start: Any, vector: Any) -> Any:
    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(target, builder, signature, arguments), align=4)

    return (types.void(array, types.int64, _VectorType(array.dtype)), generate) if array.layout == "C" else None


def _spread(context: Any, number: Any) -> Any:
    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        empty = ir.Constant(target.get_value_type(signature.return_type), None)
        return _shuffled(
            builder, builder.insert_element(empty, arguments[0], ir.IntType(32)(0)), [0] * empty.type.count
        )

    return _VectorType(number)(number), generate


def _four(context: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.Constant(target.get_value_type(signature.return_type), None)
        for index, number in enumerate(arguments):
            vector = builder.insert_element(vector, number, ir.IntType(32)(index))
        return vector

    return _VectorType(types.float64)(*[types.float64] * 4), generate


def _lane(context: Any, vector: Any, index: Any) -> Any:
    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return vector.dtype(vector, types.int64), generate


def _summed(context: Any, vector: Any) -> Any:
    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        while half := sums.type.count // 2:
            sums = builder.fadd(*(_shuffled(builder, sums, list(range(at, at + half))) for at in (0, half)))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return vector.dtype(vector), generate


# `start` counts the entries of the array as if it were flat.
load = cast(Callable[[NDArray[Any], int], Vector], intrinsic(_load))
store = cast(Callable[[NDArray[Any], int, Vector], None], intrinsic(_store))
spread = cast(Callable[[Any], Vector], intrinsic(_spread))  # one number in every lane
four = cast(Callable[[Any, Any, Any, Any], Vector], intrinsic(_four))
lane = cast(Callable[[Vector, int], Any], intrinsic(_lane))
summed = cast(Callable[[Vector], Any], intrinsic(_summed))
